//! Tests of a ChronosDBBackup's plan.

use chronosdb_api::{ChronosDBBackup, backup::BackupPhase, database_status::UpgradePhase};
use chronosdb_etcd::Version;
use chronosdb_protocol::jobs::report::FailureKind;
use chronosdb_storage::fixtures::{at, from, manifest};
use serde_json::{Value, json};

use super::{
    observe::Observed,
    plan::{Plan, Step, plan},
    slots::{JobSlot, queue::Wait},
};
use crate::{
    config::catalog::Engine,
    controllers::shared::{
        database_info::ClaimState,
        fixtures::{database_info, ended, job, metadata, pod},
    },
    state::{
        backup_summary::NO_HEALTHY_MEMBER_ANNOTATION,
        record::{RestoreLock, Upgrade},
    },
};

/// It is the backup's turn.
fn observed(policy: Value) -> Observed {
    let job_slot = JobSlot { reserved: Some(at(0)), ..JobSlot::default() };
    Observed { database: Some(database_info(policy)), job_slot, ..Observed::default() }
}

/// A backup whose address is in its status.
fn addressed(observed: &Observed) -> ChronosDBBackup {
    let mut backup = from(json!({"metadata": metadata("nightly.1", "0123456789"), "spec": {"database": "orders"}}));
    advance(&mut backup, observed);
    backup
}

/// A backup with the Job that its plan has asked for.
fn started(policy: Value) -> (ChronosDBBackup, Observed) {
    let mut observed = observed(policy);
    let mut backup = addressed(&observed);
    let mut job = advance(&mut backup, &observed).children.unwrap()[0].manifest().clone();
    job["metadata"]["uid"] = json!("job-uid");
    (observed.job, observed.job_slot) = (Some(from(job)), JobSlot::default());
    (backup, observed)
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
fn the_default_volume_is_created_without_an_owner_and_a_foreign_claim_is_not_used() {
    let mut observed = observed(json!({}));
    let backup = addressed(&observed);
    observed.claim = Some(ClaimState::Absent);
    let Step::CreateClaim(claim) = plan(&backup, &observed, at(10)).steps.pop().unwrap() else { panic!() };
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
        job_slot: JobSlot::default(),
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
    later.database.as_mut().unwrap().record = *record;
    let mut backup = addressed(&later);
    let search = advance(&mut backup, &later);
    assert_eq!((task(&search), &search.status.destination), (&json!("find"), &completed.destination));
    (later.job, later.pods) = (Some(job()), vec![ended(0, json!({"done": null}))]);
    assert!(failure(&advance(&mut backup, &later)).contains("use another name"));
}

#[test]
fn the_timeout_names_what_the_backup_was_waiting_for() {
    let waiting = pod(json!({"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}}));
    let (backup, mut observed) = started(json!({"timeout": "5m"}));
    observed.pods = vec![waiting];
    assert_eq!(plan(&backup, &observed, at(299)).status.phase, Some(BackupPhase::Pending));
    assert_eq!(
        failure(&plan(&backup, &observed, at(300))),
        "it did not finish within its timeout of 5m: the pod pod cannot start: ImagePullBackOff: no such image"
    );
}

#[test]
fn during_a_minor_upgrade_a_backup_waits_for_an_etcd_that_opens_every_snapshot() {
    let mut observed = observed(json!({}));
    let backup = addressed(&observed);
    let mut verifier = |phase| {
        let record = &mut observed.database.as_mut().unwrap().record;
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

const FULL: JobSlot = JobSlot { reserved: None, wait: Some(Wait::Operator(2)), is_first: true };

#[test]
fn the_time_in_the_queue_is_added_to_the_timeout() {
    let mut observed = Observed { job_slot: FULL, ..observed(json!({"timeout": "1m"})) };
    let mut backup = addressed(&observed);
    let waiting = advance(&mut backup, &observed);
    assert!(waiting.children.is_none() && waiting.health.message.starts_with("waiting for its turn"), "{waiting:?}");
    assert_eq!(plan(&backup, &observed, at(9000)).status, waiting.status);

    observed.job_slot = JobSlot::default();
    assert_eq!(plan(&backup, &observed, at(9010)).steps, [Step::TakeSlot]);
    observed.job_slot.reserved = Some(at(9010));
    let starting = plan(&backup, &observed, at(9010));
    assert_eq!((task(&starting), starting.status.queued_seconds), (&json!("verify"), Some(9000)));
    backup.status = Some(starting.status);
    (observed.job, observed.pods) = (Some(job()), vec![pod(json!({"running": {}}))]);
    assert_eq!(plan(&backup, &observed, at(9059)).status.phase, Some(BackupPhase::Verifying));
    assert!(failure(&plan(&backup, &observed, at(9060))).contains("timeout of 1m"));
}

#[test]
fn a_backup_that_a_restore_or_an_upgrade_awaits_does_not_wait() {
    let mut observed = Observed { job_slot: FULL, ..observed(json!({})) };
    let mut backup = addressed(&observed);
    let record = &mut observed.database.as_mut().unwrap().record;
    let (from, to, phase) = (record.engine.clone(), record.engine.clone(), UpgradePhase::BackingUp);
    let awaited = Some("nightly.1".into());
    record.upgrade =
        Some(Upgrade { from, to, phase, since: at(0), backup: awaited, cause: None, failed_generation: None });
    assert_eq!(task(&plan(&backup, &observed, at(10))), "verify");

    backup.metadata.name = Some("undo-before-01234567".into());
    backup.metadata.labels = Some([("db.novacraft.com/trigger".into(), "restore".into())].into());
    assert_eq!(plan(&backup, &observed, at(10)).children, None, "a label is no proof");
    let lock = RestoreLock { name: "undo".into(), uid: "0123456789".into(), ..Default::default() };
    observed.database.as_mut().unwrap().record.restore = Some(lock);
    assert_eq!(task(&plan(&backup, &observed, at(10))), "verify");
}

#[test]
fn a_job_that_cannot_start_is_deleted_only_for_a_backup_that_wants_its_slot() {
    let no_image = vec![pod(json!({"waiting": {"reason": "ErrImagePull", "message": "no such image"}}))];
    let mut no_mount = pod(json!({"waiting": {"reason": "PodInitializing"}}));
    no_mount.status.as_mut().unwrap().init_container_statuses = None;
    for (pods, stuck_at) in [(no_image, 30), (Vec::new(), 30), (vec![no_mount], 130)] {
        let (mut backup, mut observed) = started(json!({}));
        (observed.pods, observed.job_slot) = (pods, FULL);
        advance(&mut backup, &observed);
        assert_eq!(plan(&backup, &observed, at(stuck_at - 1)).status.blocked, None);
        backup.status = Some(plan(&backup, &observed, at(stuck_at)).status);
        assert_eq!(plan(&backup, &observed, at(stuck_at)).children, Some(vec![]));
        observed.job_slot = JobSlot::default();
        assert_eq!(plan(&backup, &observed, at(999)).children, None);
    }
}

#[test]
fn a_slot_is_not_kept_for_a_job_that_is_refused() {
    let mut observed = Observed { refusal: Some("exceeded quota".into()), ..observed(json!({})) };
    let backup = addressed(&observed);
    observed.job_slot.wait = FULL.wait;
    assert_eq!(task(&plan(&backup, &observed, at(9))), "verify");
    let plan = plan(&backup, &observed, at(10));
    assert!(plan.steps == [Step::ReleaseSlot] && plan.health.message.ends_with("since exceeded quota"), "{plan:?}");
}

#[test]
fn a_corrected_spec_replaces_a_job_but_no_other_change_stops_one_that_is_running() {
    let bucket = |name, secret| json!({"destination": {"s3": {"bucket": name, "credentialsSecret": secret}}});
    let after = |is_running: bool, change: Value| {
        let (mut backup, mut observed) = started(bucket("b", "old"));
        observed.pods.extend(is_running.then(|| pod(json!({"running": {}}))));
        advance(&mut backup, &observed);
        let mut policy = bucket("b", "old");
        policy.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        observed.database = Some(database_info(policy));
        advance(&mut backup, &observed).children?;
        (observed.job, observed.pods) = (None, Vec::new());
        advance(&mut backup, &observed).status.destination?.s3.map(|it| (it.bucket, it.credentials_secret.unwrap()))
    };
    let recreated = |bucket: &str, secret: &str| Some((bucket.into(), secret.into()));
    assert_eq!(after(false, json!({})), None);
    assert_eq!(after(false, bucket("other", "new")), recreated("other", "new"));
    assert_eq!(after(true, bucket("b", "new")), recreated("b", "new"));
    assert_eq!(after(true, json!({"resources": {"limits": {"memory": "1Gi"}}})), recreated("b", "old"));
    assert_eq!([after(true, bucket("other", "new")), after(true, json!({"schedule": "@daily"}))], [None, None]);
}

#[test]
fn a_pod_that_ran_out_of_memory_is_named_with_its_limit() {
    let (backup, mut observed) = started(json!({}));
    let mut killed = pod(json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}}));
    killed.spec = Some(from(json!({"containers": [{"name": "", "resources": {"limits": {"memory": "64Mi"}}}]})));
    observed.pods = vec![killed];
    let cause = "its pod ran out of memory, with a limit of 64Mi: raise spec.backup.resources";
    assert_eq!(failure(&plan(&backup, &observed, at(10))), cause);
}

#[test]
fn a_cleanup_that_has_not_started_an_hour_after_the_failure_is_given_up() {
    let (mut backup, mut observed) = started(json!({}));
    observed.pods = vec![ended(137, Value::Null)];
    failure(&advance(&mut backup, &observed));
    (observed.job, observed.pods, observed.job_slot) = (None, Vec::new(), FULL);
    for cleanup in [None, Some(job())] {
        observed.cleanup = cleanup;
        backup.status = Some(plan(&backup, &observed, at(3609)).status);
        assert!(backup.status.as_ref().unwrap().path.is_some());
        let end = plan(&backup, &observed, at(3610));
        assert_eq!((end.status.path, end.status.queued_since, end.children), (None, None, Some(vec![])));
        assert_eq!(end.events[0].reason, "CleanupFailed");
    }
    observed.pods = vec![pod(json!({"running": {}}))];
    assert!(plan(&backup, &observed, at(3610)).status.path.is_some());
}

#[test]
fn a_backup_before_a_restore_is_marked_before_it_fails_for_lack_of_members() {
    let (mut backup, mut observed) = started(json!({}));
    backup.metadata.labels = Some([("db.novacraft.com/trigger".into(), "restore".into())].into());
    observed.pods = vec![ended(FailureKind::NoHealthyMember.exit_code().into(), json!({"failed": "nobody answers"}))];
    let marking = advance(&mut backup, &observed);
    assert!(marking.steps == [Step::MarkNoHealthyMember] && !backup.phase().is_final(), "{marking:?}");

    backup.metadata.annotations = Some([(NO_HEALTHY_MEMBER_ANNOTATION.into(), "true".into())].into());
    assert_eq!(failure(&advance(&mut backup, &observed)), "nobody answers");
}
