use serde_json::{Value, json};

use super::{
    fixtures::{at, ended, from, job, metadata, pod, subject},
    plan::{Observed, Plan, Step, plan},
    subject::ClaimState,
};
use crate::{
    api::{
        backup::{BackupPhase, ChronosDBBackup},
        database_status::UpgradePhase,
    },
    engine::Version,
    record::{Engine, Upgrade},
    store::manifest::tests::manifest,
};

fn observed(policy: Value) -> Observed {
    Observed { subject: Some(subject(policy)), ..Observed::default() }
}

/// A backup whose address is in its status.
fn addressed(observed: &Observed) -> ChronosDBBackup {
    let mut backup = from(json!({"metadata": metadata("nightly.1", "0123456789"), "spec": {"database": "orders"}}));
    advance(&mut backup, observed);
    backup
}

fn advance(backup: &mut ChronosDBBackup, observed: &Observed) -> Plan {
    let plan = plan(backup, observed, at(10));
    backup.status = Some(plan.status.clone());
    plan
}

fn failure(plan: &Plan) -> &str {
    assert!(plan.status.phase == Some(BackupPhase::Failed) && plan.health.is_stalled(), "{plan:?}");
    &plan.health.message
}

#[test]
fn a_backup_to_a_bucket_is_one_job_whose_order_stays_text() {
    let observed = observed(json!({
        "destination": {"s3": {"bucket": "b", "prefix": "/$(HOME)/", "credentialsSecret": "keys"}},
        "serviceAccountName": "backups",
        "nodeSelector": {"pool": "batch"},
        "resources": {"limits": {"memory": "1Gi"}},
    }));
    let plan = advance(&mut addressed(&observed), &observed);
    assert_eq!(plan.status.location.unwrap(), "s3://b/$(HOME)/shop/orders/backups/19700101T000000Z-nightly.1-01234567");
    assert!(!serde_json::to_string(&plan.children).unwrap().contains('$'));
    insta::assert_yaml_snapshot!(plan.children);
}

#[test]
fn the_default_volume_is_created_without_an_owner_and_a_strangers_is_not_used() {
    let mut observed = observed(json!({}));
    let backup = addressed(&observed);
    observed.claim = Some(ClaimState::Absent);
    let Step::CreateClaim(claim) = plan(&backup, &observed, at(10)).steps.remove(0) else { panic!() };
    assert_eq!((claim.metadata.name.as_deref(), claim.metadata.owner_references), (Some("orders-backups"), None));
    observed.claim = Some(ClaimState::Foreign);
    assert!(failure(&plan(&backup, &observed, at(10))).contains("belongs to something else"));
}

#[test]
fn a_backup_is_completed_only_by_the_report_of_its_verification() {
    let mut observed = Observed { job: Some(job()), pods: vec![pod(json!({"running": {}}))], ..observed(json!({})) };
    let mut backup = addressed(&observed);
    assert_eq!(backup.phase(), BackupPhase::Verifying);
    observed.pods = vec![ended(0, json!({"done": manifest("1-aaaaaa", 42, 9)}))];
    let completed = advance(&mut backup, &observed);
    assert_eq!((backup.phase(), completed.status.revision), (BackupPhase::Completed, Some(42)));
    assert_eq!((completed.children, advance(&mut backup, &observed).children), (None, Some(vec![])));
}

#[test]
fn a_killed_pod_fails_the_backup_and_what_it_left_is_removed() {
    let mut observed = observed(json!({}));
    let mut backup = addressed(&observed);
    (observed.job, observed.pods) = (Some(job()), vec![ended(137, Value::Null)]);
    assert_eq!(failure(&advance(&mut backup, &observed)), "its pod was killed");

    (observed.job, observed.pods) = (None, vec![pod(json!({"running": {}}))]);
    assert_eq!(advance(&mut backup, &observed).children, Some(vec![]), "a pod could still write");
    observed.pods.clear();
    assert_eq!(advance(&mut backup, &observed).children.unwrap()[0].name(), "nightly-1-cleanup-01234567");
    (observed.cleanup, observed.pods) = (Some(job()), vec![ended(0, json!({"done": null}))]);
    assert_eq!(advance(&mut backup, &observed).status.path, None);
}

fn task(plan: &Plan) -> &Value {
    &plan.children.as_ref().unwrap()[0].manifest()["spec"]["template"]["spec"]["containers"][0]["name"]
}

#[test]
fn a_job_whose_result_was_lost_runs_again_and_nothing_is_cleaned_up() {
    let finished = from(
        json!({"metadata": metadata("job", "job-uid"), "status": {"conditions": [{"type": "Complete", "status": "True"}]}}),
    );
    let mut observed = Observed { job: Some(finished), ..observed(json!({})) };
    let mut backup = addressed(&observed);
    assert_eq!(advance(&mut backup, &observed).children, Some(vec![]));
    observed.job = None;
    advance(&mut backup, &observed);
    assert_eq!(task(&advance(&mut backup, &observed)), "verify");
}

#[test]
fn a_backup_that_was_verified_while_the_operator_was_away_beyond_its_timeout_is_completed() {
    let mut observed = observed(json!({"timeout": "1m"}));
    let mut backup = addressed(&observed);
    backup.status = Some(plan(&backup, &observed, at(99)).status);
    assert_eq!((backup.phase(), task(&advance(&mut backup, &observed))), (BackupPhase::Failed, &json!("find")));
    (observed.cleanup, observed.pods) = (Some(job()), vec![ended(0, json!({"done": manifest("1-aaaaaa", 42, 9)}))]);
    assert_eq!(advance(&mut backup, &observed).status.phase, Some(BackupPhase::Completed));
}

#[test]
fn a_completed_backup_that_is_created_again_is_not_taken_again() {
    let elsewhere = json!({"destination": {"volume": {"claimName": "first"}}});
    let mut backup = addressed(&observed(elsewhere.clone()));
    let done = Observed {
        job: Some(job()),
        pods: vec![ended(0, json!({"done": manifest("1-aaaaaa", 42, 9)}))],
        ..observed(elsewhere)
    };
    let completed = advance(&mut backup, &done).status;
    let Ok([Step::Record(record), Step::Remember(outcome)]) = <[Step; 2]>::try_from(advance(&mut backup, &done).steps)
    else {
        panic!()
    };

    // With its annotations it needs neither a database nor a Job, unless it is a copy under another name.
    (backup.status, backup.metadata.annotations) = (None, Some([outcome.annotation().unwrap()].into()));
    assert_eq!(plan(&backup, &Observed::default(), at(99)).status, completed);
    backup.metadata.name = Some("another".into());
    assert_eq!(plan(&backup, &Observed::default(), at(99)).status.phase, Some(BackupPhase::Pending));

    // Without them it is looked for where it was, though the database's destination has changed.
    let mut later = observed(json!({}));
    later.subject.as_mut().unwrap().record = *record;
    let mut backup = addressed(&later);
    let search = advance(&mut backup, &later);
    assert_eq!((task(&search), &search.status.destination), (&json!("find"), &completed.destination));
    (later.job, later.pods) = (Some(job()), vec![ended(0, json!({"done": null}))]);
    assert!(failure(&advance(&mut backup, &later)).contains("use another name"));
}

#[test]
fn the_timeout_names_what_the_backup_was_waiting_for() {
    let waiting = pod(json!({"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}}));
    let observed = Observed { job: Some(job()), pods: vec![waiting], ..observed(json!({"timeout": "5m"})) };
    let backup = addressed(&observed);
    assert_eq!(plan(&backup, &observed, at(299)).status.phase, Some(BackupPhase::Pending));
    assert_eq!(
        failure(&plan(&backup, &observed, at(300))),
        "it did not finish within its timeout of 5m: the pod pod cannot start: ImagePullBackOff: no such image"
    );
}

#[test]
fn during_a_minor_upgrade_a_backup_waits_for_an_engine_that_opens_every_snapshot() {
    let mut observed = observed(json!({}));
    let backup = addressed(&observed);
    let mut verifier = |phase| {
        let record = &mut observed.subject.as_mut().unwrap().record;
        let to = Engine { version: Version::new(3, 6, 0), image: "etcd:v3.6.0".into(), ..record.engine.clone() };
        let from = record.engine.clone();
        record.upgrade =
            Some(Upgrade { from, to, phase, since: at(0), backup: None, cause: None, failed_generation: None });
        let job = plan(&backup, &observed, at(10)).children?.pop()?;
        job.manifest()["spec"]["template"]["spec"]["containers"][0]["image"].as_str().map(String::from)
    };
    assert_eq!(verifier(UpgradePhase::BackingUp).unwrap(), "etcd:v3.5.30");
    assert_eq!(verifier(UpgradePhase::Canary), None);
    assert_eq!(verifier(UpgradePhase::Rolling).unwrap(), "etcd:v3.6.0");
}
