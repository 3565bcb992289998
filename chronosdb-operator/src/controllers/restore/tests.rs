//! Tests of a ChronosDBRestore's plan.

mod external;
mod scenario;

use chronosdb_api::{ChronosDBRestore, backup::BackupPhase, restore::RestorePhase};
use chronosdb_protocol::{Ordinal, jobs::report::FailureKind};
use chronosdb_storage::{
    archive::timeline::Target,
    fixtures::{INCARNATION, at, from},
    manifest::Trigger,
};
use proptest::{collection::vec, prelude::*};
use scenario::{Scenario, volume};
use serde_json::{Value, json};

use super::{
    observe::{Observed, Volume},
    plan::{Plan, Step, plan},
    source::{ResolvedSource, resolve},
};
use crate::{
    controllers::shared::{
        database_info::DatabaseInfo,
        fixtures::{backup_summary, database_info, ended, job, metadata, pod},
    },
    render::jobs::seed::SeedTarget,
    state::{
        names,
        record::{Record, RestoreLock},
    },
};

proptest! {
    #[test]
    fn wherever_the_operator_dies_the_data_is_saved_and_then_replaced_once(deaths in vec(any::<bool>(), 0..24)) {
        let mut scenario = Scenario::of_backup();
        for dies in deaths {
            scenario.reconcile(dies);
            prop_assert!(scenario.commits == 0 || scenario.observed.saved.is_some());
        }
        prop_assert_eq!(scenario.end(), (RestorePhase::Completed, "restored 3 keys as of revision 5".into()));
        prop_assert_eq!((scenario.commits, scenario.record().restore.clone()), (1, None));
        prop_assert!(scenario.record().members.keys().eq(&[Ordinal(1)]));
        prop_assert_eq!((scenario.set_aside(), scenario.record().replaced.len()), (vec![], 1));
        prop_assert_eq!(scenario.restore.status.unwrap().previous_state_backup.unwrap(), "undo-before-01234567");
    }
}

#[test]
fn a_backup_on_a_volume_is_served_to_a_seed_on_the_members_node() {
    let mut scenario = Scenario::of_backup();
    insta::assert_yaml_snapshot!((0..6).find_map(|_| scenario.reconcile(false).children));
}

#[test]
fn the_volumes_server_is_asked_for_as_long_as_the_seed_runs() {
    let mut scenario = Scenario::of_backup();
    scenario.run_until(RestorePhase::Preparing);
    scenario.reconcile(false);
    (scenario.observed.seed, scenario.observed.pods) = (Some(job()), vec![pod(json!({"running": {}}))]);
    let children = scenario.reconcile(false).children.unwrap();
    let names: Vec<_> = children.iter().map(|child| child.name()).collect();
    assert_eq!(names, ["orders-backups", "undo-serve-01234567", "undo-seed-01234567"]);
    let failed = json!({"status": {"conditions": [{"type": "Failed", "status": "True"}]}});
    (scenario.observed.pods, scenario.observed.server) = (vec![pod(json!({"running": {}}))], Some(from(failed)));
    assert_eq!(scenario.reconcile(false).children.unwrap().len(), 2, "so that it is recreated");
}

#[test]
fn a_restore_that_is_created_again_does_not_run_again() {
    let mut scenario = Scenario::of_backup();
    scenario.end();
    scenario.recreate();
    scenario.observed.backup = None;
    let (phase, message) = scenario.end();
    assert!(
        phase == RestorePhase::Completed && message.contains("has run before") && scenario.commits == 1,
        "{message}"
    );
}

#[test]
fn a_restore_that_failed_stays_failed_from_the_moment_that_it_says_so() {
    let mut scenario = Scenario { seed_report: json!({"failed": "the bucket is away"}), ..Scenario::of_backup() };
    scenario.run_until(RestorePhase::Failed);
    scenario.recreate();
    scenario.seed_report = Scenario::of_backup().seed_report;
    scenario.assert_refused("has failed before");

    // With its annotations, as Velero brings it back, it needs no record.
    let mut restored = Scenario::of_backup();
    restored.restore = ChronosDBRestore { status: None, ..scenario.restore.clone() };
    restored.assert_refused("has failed before");

    scenario.recreate();
    scenario.restore.spec.backup_first = Some(false);
    assert_eq!(scenario.end().0, RestorePhase::Completed);
}

#[test]
fn a_restore_outlasts_its_job_in_every_phase() {
    for turns in 1..12 {
        let mut scenario = Scenario::of_backup();
        (0..turns).for_each(|_| drop(scenario.reconcile(false)));
        (scenario.observed.seed, scenario.observed.pods) = (None, Vec::new());
        assert_eq!((scenario.end().0, scenario.commits), (RestorePhase::Completed, 1), "after {turns} turns");
    }
}

#[test]
fn a_rescue_keeps_the_originals_moves_the_agent_and_says_what_may_be_missing() {
    let mut scenario = Scenario::new(json!({"survivor": true}));
    scenario.database().serves = false;
    scenario.end();
    scenario.database().serves = true;
    let (phase, message) = scenario.end();
    assert!(
        phase == RestorePhase::Completed && message.contains("orders-0 (its volume is gone), orders-2 (its"),
        "{message}"
    );
    assert_eq!((scenario.set_aside().len(), scenario.record().agent_image.as_str()), (3, "agent:1"));
}

#[test]
fn data_is_not_set_aside_under_a_name_that_is_discarded_already() {
    let mut scenario = Scenario::of_backup();
    scenario.database().storage.discard = vec![INCARNATION.into()];
    scenario.assert_refused("which is the present data");
}

#[test]
fn a_database_may_start_from_the_same_source_as_an_earlier_one_of_its_name() {
    let mut scenario = Scenario::of_backup();
    scenario.end();
    scenario.recreate();
    scenario.restore.metadata.labels = Some([(operator_core::MANAGED_BY.into(), names::OPERATOR.into())].into());
    (scenario.database().cluster, scenario.record().cluster) = (None, None);
    scenario.run_until(RestorePhase::Starting);
}

#[test]
fn authentication_that_comes_on_during_a_restore_stops_it() {
    let mut scenario = Scenario::of_backup();
    scenario.run_until(RestorePhase::Starting);
    scenario.record().auth_since = Some(at(61));
    scenario.assert_refused("authentication off");
}

/// If the identity changed, as through a new field with a default, a restore that GitOps creates again would replace
/// live data.
#[test]
fn a_restores_identity_stays_the_same_in_every_release() {
    let s3 = json!({
        "bucket": "b", "prefix": "p", "endpoint": "https://e", "region": "r", "credentialsSecret": "k", "caSecret": "c",
    });
    let mut scenario = Scenario::new(json!({"destination": {"s3": s3}, "path": "shop/orders", "revision": 5}));
    scenario.end();
    assert_eq!(scenario.record().restored, ["059df23d8a9f0b36"]);
}

#[test]
fn bad_data_is_refused_before_anything_is_saved_or_replaced() {
    let mut scenario = Scenario { seed_report: json!({"failed": "it is corrupt"}), ..Scenario::of_backup() };
    scenario.assert_refused("it is corrupt. The database is as it was");
    assert_eq!(scenario.observed.saved, None);
}

#[test]
fn a_missing_or_failed_backup_is_refused_without_taking_the_lock() {
    for (backup, cause) in [
        (None, "no ChronosDBBackup"),
        (Some(backup_summary("nightly", Trigger::Manual, BackupPhase::Failed, 5)), "failed"),
    ] {
        let mut scenario = Scenario::of_backup();
        scenario.observed.backup = backup;
        scenario.assert_refused(cause);
        assert_eq!(scenario.record().restore, None);
    }
}

#[test]
fn data_that_cannot_be_saved_fails_the_restore_or_is_set_aside() {
    let failed = |serves, found_no_healthy_member| {
        let mut scenario = Scenario::of_backup();
        let mut saved = backup_summary("saved", Trigger::Restore, BackupPhase::Failed, 50);
        // Only the annotation counts, not the message.
        (saved.status.message, saved.found_no_healthy_member) =
            (Some("no healthy member".into()), found_no_healthy_member);
        (scenario.observed.saved, scenario.database().serves) = (Some(saved), serves);
        scenario
    };
    failed(true, true).assert_refused("backupFirst: false");
    failed(false, false).assert_refused("backupFirst: false");
    let mut broken = failed(false, true);
    assert_eq!((broken.end().0, broken.commits), (RestorePhase::Starting, 1));
    assert_eq!(broken.set_aside(), ["1-aaaaaa on 0", "1-aaaaaa on 1", "1-aaaaaa on 2"]);

    // Other members may have had more than the one that answered.
    let mut partly = Scenario::of_backup();
    let mut saved = backup_summary("saved", Trigger::Restore, BackupPhase::Completed, 50);
    saved.status.without_quorum = Some(true);
    partly.observed.saved = Some(saved);
    assert!(partly.end().1.ends_with("set aside as 1-aaaaaa") && partly.record().replaced.is_empty());
}

#[test]
fn data_on_a_volume_that_was_deleted_or_replaced_is_never_committed() {
    for volumes in [[].into(), [volume(1, "another")].into()] {
        let mut scenario = Scenario::of_backup();
        scenario.run_until(RestorePhase::Starting);
        scenario.observed.volumes = volumes;
        scenario.assert_refused("volume was deleted");
    }
}

#[test]
fn a_survivor_is_not_committed_over_a_quorum_that_came_back() {
    let mut scenario = Scenario::new(json!({"survivor": true}));
    scenario.database().serves = false;
    scenario.run_until(RestorePhase::Starting);
    scenario.database().serves = true;
    scenario.assert_refused("the quorum has come back");
}

#[test]
fn a_hibernated_database_is_replaced_only_when_it_need_not_be_saved() {
    let mut scenario = Scenario::of_backup();
    scenario.database().hibernated = true;
    scenario.assert_refused("wake it");
    scenario.recreate();
    scenario.restore.spec.backup_first = Some(false);
    assert_eq!(scenario.end().0, RestorePhase::Completed);
}

#[test]
fn the_result_of_one_restore_starts_before_the_next_takes_the_lock() {
    let mut scenario = Scenario::of_backup();
    scenario.end();
    (scenario.restore.status, scenario.restore.metadata.name, scenario.database().serves) =
        (None, Some("next".into()), false);
    assert_eq!(scenario.end(), (RestorePhase::Pending, "waiting for the database to start".into()));
}

#[test]
fn restores_take_turns() {
    let mut scenario = Scenario::of_backup();
    scenario.record().restore = Some(RestoreLock { name: "other".into(), uid: "other".into(), ..Default::default() });
    assert_eq!(scenario.end(), (RestorePhase::Pending, "waiting for ChronosDBRestore other to end".into()));
    let Some(Step::Record(noted)) = plan(&scenario.restore, &scenario.observed, at(7200)).steps.pop() else { panic!() };
    *scenario.record() = *noted;
    assert_eq!(plan(&scenario.restore, &scenario.observed, at(7200)).status.phase, Some(RestorePhase::Failed));
}

#[test]
fn a_source_is_read_as_people_type_it() {
    let source = json!({"destination": {"volume": {}}, "path": "/shop/stock/", "time": "1970-01-01 01:00:10+01:00"});
    let Ok(ResolvedSource::Stored { destination, target, .. }) =
        resolve(&from(source), &database_info(json!({})), None, None)
    else {
        panic!()
    };
    assert_eq!((destination.claim("orders").as_str(), target), ("stock-backups", Target::Time(at(10))));
    Scenario::new(json!({"time": "2030-02-30T00:00:00Z"})).assert_refused("is not a time");
}

#[test]
fn a_backup_is_restored_with_the_secret_that_its_bucket_has_today() {
    let bucket = |name: &str, secret: &str| json!({"s3": {"bucket": name, "credentialsSecret": secret}});
    let mut backup = backup_summary("nightly", Trigger::Schedule, BackupPhase::Completed, 5);
    backup.status.destination = Some(from(bucket("b", "old")));
    let secret = |target: Value, origin: Option<Value>| {
        let (source, target) = (from(json!({"backupName": "nightly"})), database_info(json!({"destination": target})));
        let resolved = resolve(&source, &target, Some(&backup), origin.map(from).as_ref()).unwrap();
        resolved.destination().unwrap().s3.clone().unwrap().credentials_secret.unwrap()
    };
    assert_eq!(secret(bucket("b", "new"), None), "new");
    assert_eq!(secret(bucket("b", "copys"), Some(bucket("b", "new"))), "new");
    assert_eq!(secret(bucket("another", "new"), None), "old");
}

/// A scene whose Jobs exist as they were asked for, and have no pods.
fn with_jobs() -> Scenario {
    let mut scenario = Scenario::of_backup();
    let children = (0..6).find_map(|_| scenario.reconcile(false).children).unwrap();
    let job = |nth: usize, uid| {
        let mut job = children[nth].manifest().clone();
        (job["metadata"]["uid"], job["metadata"]["creationTimestamp"]) = (json!(uid), json!(at(0)));
        Some(from(job))
    };
    (scenario.observed.server, scenario.observed.seed, scenario.observed.pods) =
        (job(1, "server"), job(2, "job-uid"), Vec::new());
    scenario
}

#[test]
fn jobs_that_cannot_start_are_recreated_from_a_corrected_spec() {
    let mut scenario = with_jobs();
    let stuck = plan(&scenario.restore, &scenario.observed, at(60));
    assert!(stuck.steps.is_empty() && stuck.status.blocked.is_some() && stuck.children.unwrap().len() == 3);
    scenario.database().revision = "corrected".into();
    assert_eq!(
        plan(&scenario.restore, &scenario.observed, at(60)).steps,
        [Step::RunAgain("undo-seed-01234567".into())]
    );
    scenario.observed.pods = vec![pod(json!({"running": {}}))];
    assert_eq!(
        plan(&scenario.restore, &scenario.observed, at(60)).children.unwrap().len(),
        2,
        "all but the server stay"
    );
}

#[test]
fn a_restore_outlasts_a_volume_whose_node_is_drained() {
    let mut scenario = with_jobs();
    scenario.observed.pods =
        vec![ended(FailureKind::VolumeServerUnreachable.exit_code().into(), json!({"failed": "refused"}))];
    assert_eq!(
        plan(&scenario.restore, &scenario.observed, at(60)).steps,
        [Step::RunAgain("undo-seed-01234567".into())]
    );
    assert_eq!(scenario.end().0, RestorePhase::Completed);
}

#[test]
fn a_backup_is_not_read_with_the_server_or_the_keys_of_another_database_or_prefix() {
    let stored = json!({"s3": {"bucket": "b", "prefix": "p", "endpoint": "https://a", "credentialsSecret": "old"}});
    for (database, prefix, endpoint) in
        [("stock", "p", "https://b"), ("stock", "p", "https://a"), ("orders", "q", "https://a")]
    {
        let mut backup = backup_summary("nightly", Trigger::Schedule, BackupPhase::Completed, 5);
        (backup.database, backup.status.destination) = (database.into(), Some(from(stored.clone())));
        let s3 = json!({"bucket": "b", "prefix": prefix, "endpoint": endpoint, "credentialsSecret": "new"});
        let target = database_info(json!({"destination": {"s3": s3}}));
        let resolved = resolve(&from(json!({"backupName": "nightly"})), &target, Some(&backup), None).unwrap();
        assert_eq!(json!(resolved.destination()), stored);
    }
}

#[test]
fn a_backup_that_is_not_at_the_new_endpoint_is_restored_from_the_old_one() {
    let bucket = |endpoint: &str| json!({"s3": {"bucket": "b", "endpoint": endpoint, "credentialsSecret": "keys"}});
    let fail_at = |scenario: &mut Scenario, endpoint: &str| {
        let children = (0..6).find_map(|_| scenario.reconcile(false).children).unwrap();
        let mut job = children[0].manifest().clone();
        assert!(job.to_string().contains(endpoint), "{job}");
        job["metadata"]["uid"] = json!("job-uid");
        (scenario.observed.seed, scenario.observed.pods) =
            (Some(from(job)), vec![ended(1, json!({"failed": endpoint}))]);
    };
    let moved = || {
        let mut scenario = Scenario::of_backup();
        scenario.observed.database = Some(database_info(json!({"destination": bucket("https://new")})));
        scenario.observed.backup.as_mut().unwrap().status.destination = Some(from(bucket("https://old")));
        fail_at(&mut scenario, "https://new");
        scenario
    };
    assert_eq!(moved().end().0, RestorePhase::Completed);
    let mut nowhere = moved();
    fail_at(&mut nowhere, "https://old");
    nowhere.assert_refused("https://new; with the backup's status.destination: https://old");
}
