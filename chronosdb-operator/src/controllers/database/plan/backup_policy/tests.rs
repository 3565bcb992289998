//! Tests of the backup policy's plan.

use std::sync::Arc;

use chronosdb_api::{
    ChronosDBRestore,
    backup::BackupPhase::{Completed, Failed, Running},
    conditions::{
        ARCHIVING, BACKUP_FAILING, BACKUP_VOLUME_DIFFERS, BACKUPS_AT_RISK, RESTORE_FROM_IGNORED, RETENTION_DELAYED,
    },
    policy::{DatabaseBackupStatus, Window},
};
use chronosdb_storage::{
    fixtures::{INCARNATION, at, from},
    manifest::Trigger,
};
use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    archiving, plan,
    steps::{PolicyPlan, PolicyStep},
};
use crate::{
    controllers::{
        database::observe::backups::ObservedBackups,
        shared::{
            database_info::{ClaimState, DatabaseInfo},
            fixtures::{backup_summary, database_info, ended, metadata, pod},
        },
    },
    state::{backup_summary::BackupSummary, record::RestoreLock},
};

const HOUR: i64 = 3600;

fn with(backups: Vec<BackupSummary>) -> ObservedBackups {
    ObservedBackups { backups, has_archiver: true, ..ObservedBackups::default() }
}

fn requested(planned: &PolicyPlan) -> Vec<String> {
    planned
        .steps
        .iter()
        .filter_map(|step| if let PolicyStep::Request(it) = step { Some(it.name_any()) } else { None })
        .collect()
}

fn condition<'a>(planned: &'a PolicyPlan, name: &str) -> (bool, &'a str) {
    planned.conditions.iter().find(|it| it.name == name).map(|it| (it.holds, it.reason)).unwrap()
}

fn restore(namespace: &str, database: &str, source: Value, phase: &str) -> Arc<ChronosDBRestore> {
    Arc::new(from(json!({
        "metadata": {"namespace": namespace, "name": "r"},
        "spec": {"database": database, "source": source},
        "status": {"phase": phase, "startTime": at(0)},
    })))
}

/// Scheduled backups that went to this bucket, oldest first.
fn stored_in(s3: &Value, names: &[&str]) -> Vec<BackupSummary> {
    let stored = |(name, second): (&&str, i64)| {
        let mut backup = backup_summary(name, Trigger::Schedule, Completed, second);
        backup.status.destination = Some(from(json!({"s3": s3})));
        backup
    };
    names.iter().zip(1..).map(stored).collect()
}

fn prune_job(database: &DatabaseInfo, observed: &ObservedBackups) -> Job {
    let Some(PolicyStep::StartPruning(mut job)) = first(database, observed, 9).steps.pop() else { panic!() };
    (job.metadata.uid, job.metadata.creation_timestamp) = (Some("job-uid".into()), Some(from(json!(at(0)))));
    *job
}

fn first(database: &DatabaseInfo, observed: &ObservedBackups, second: i64) -> PolicyPlan {
    plan(database, &DatabaseBackupStatus::default(), observed, at(second))
}

#[test]
fn missed_runs_collapse_into_one_that_is_not_repeated() {
    let hourly = database_info(json!({"schedule": "@hourly"}));
    let late = first(&hourly, &with(vec![]), 100 * HOUR + 60);
    assert_eq!(requested(&late), ["orders-19700105-0400"]);
    assert_eq!(late.summary.next_schedule_time, Some(at(101 * HOUR)));

    let ran = first(
        &hourly,
        &with(vec![backup_summary("orders-19700105-0400", Trigger::Schedule, Failed, 100 * HOUR)]),
        100 * HOUR + 70,
    );
    assert_eq!(ran.steps, []);
    let after_its_deletion = plan(&hourly, &ran.summary, &with(vec![]), at(100 * HOUR + 80));
    assert_eq!(after_its_deletion.steps, []);
}

#[test]
fn scheduled_backups_never_overlap_and_skip_a_paused_or_hibernated_database() {
    let hourly = database_info(json!({"schedule": "@hourly"}));
    assert_eq!(
        first(&hourly, &with(vec![backup_summary("slow", Trigger::Schedule, Running, HOUR)]), 2 * HOUR).steps,
        []
    );
    for resting in [DatabaseInfo { paused: true, ..hourly.clone() }, DatabaseInfo { hibernated: true, ..hourly }] {
        assert_eq!(first(&resting, &with(vec![]), 2 * HOUR).steps, []);
    }
}

#[test]
fn status_reports_failures_until_a_backup_succeeds() {
    let plain = database_info(json!({}));
    let mut observed = with(vec![
        backup_summary("good", Trigger::Manual, Completed, 1),
        backup_summary("bad", Trigger::Schedule, Failed, 2),
    ]);
    assert_eq!(condition(&first(&plain, &observed, 9), BACKUP_FAILING), (true, "LastBackupFailed"));
    observed.backups.push(backup_summary("better", Trigger::Schedule, Completed, 3));
    let planned = first(&plain, &observed, 9);
    assert_eq!(condition(&planned, BACKUP_FAILING), (false, "LastBackupVerified"));
    assert_eq!(condition(&planned, BACKUPS_AT_RISK), (true, "SameNamespace"));
    assert_eq!(planned.summary.last_success.unwrap(), "better");

    let misplaced = database_info(json!({"schedule": "@daily", "timeZone": "Mars/Olympus"}));
    assert_eq!(condition(&first(&misplaced, &observed, 9), BACKUP_FAILING), (true, "InvalidSchedule"));
}

#[test]
fn an_expired_backups_object_goes_only_after_its_data_and_never_under_a_restore() {
    let keeping_one = database_info(json!({"retention": {"count": 1}}));
    let mut observed = with(vec![
        backup_summary("old", Trigger::Schedule, Completed, 1),
        backup_summary("new", Trigger::Schedule, Completed, 2),
    ]);
    let restores = vec![restore("shop", "orders", json!({"revision": 1}), "Pending")];
    let held = first(&keeping_one, &ObservedBackups { restores, ..observed.clone() }, 9);
    assert_eq!((&held.steps[..], condition(&held, RETENTION_DELAYED)), (&[][..], (true, "BeingRestored")));

    assert_eq!(
        first(&keeping_one, &observed, 9).steps,
        [PolicyStep::Expire { name: "old".into(), uid: "uid-old".into() }]
    );
    observed.backups[0].expired = true;
    assert_eq!(first(&database_info(json!({})), &observed, 9).steps.len(), 1, "it goes on without the policy");

    let Ok([PolicyStep::StartPruning(mut job)]) = <[PolicyStep; 1]>::try_from(first(&keeping_one, &observed, 9).steps)
    else {
        panic!()
    };
    assert!(
        serde_json::to_string(&job)
            .unwrap()
            .contains(r#"[\"shop/orders/backups/old\"],\"histories\":{\"1-aaaaaa\":2}"#)
    );
    job.metadata.uid = Some("job-uid".into());
    (observed.prune_job, observed.prune_pods) = (Some(*job), vec![ended(1, json!({"failed": "denied"}))]);
    let failed = first(&keeping_one, &observed, 9);
    assert_eq!((&failed.steps[..], condition(&failed, BACKUP_FAILING)), (&[][..], (true, "RetentionFailed")));

    observed.prune_pods = vec![ended(0, json!({"done": null}))];
    let forget = PolicyStep::Forget { name: "old".into(), uid: "uid-old".into() };
    assert_eq!(first(&keeping_one, &observed, 9).steps, [forget, PolicyStep::EndPruning]);
}

#[test]
fn a_gap_starts_one_base_backup_and_failures_back_off() {
    let continuous = database_info(json!({"continuous": {"enabled": true}}));
    let gap = |backups| ObservedBackups {
        archiver: Some(from(
            json!({"incarnation": INCARNATION, "needsBaseFrom": 50, "needsBaseSince": at(50), "archivedUntil": at(100)}),
        )),
        ..with(backups)
    };
    let planned =
        first(&continuous, &gap(vec![backup_summary("before-the-gap", Trigger::Archive, Completed, 40)]), 100);
    assert_eq!(requested(&planned), ["orders-base-19700101-000140"]);
    assert_eq!(condition(&planned, ARCHIVING), (false, "AwaitingBase"));
    insta::assert_yaml_snapshot!(planned.children);

    for phase in [Running, Completed, Failed] {
        assert_eq!(first(&continuous, &gap(vec![backup_summary("base", Trigger::Archive, phase, 90)]), 100).steps, []);
    }
    assert_eq!(
        requested(&first(&continuous, &gap(vec![backup_summary("base", Trigger::Archive, Failed, 90)]), 120)).len(),
        1
    );
}

#[test]
fn an_archiver_that_is_up_before_the_members_is_not_failing() {
    let mut database = database_info(json!({"continuous": {"enabled": true}}));
    let archiver = Some(from(json!({"incarnation": INCARNATION, "error": "no healthy member"})));
    let observed = ObservedBackups { archiver, ..with(vec![]) };
    assert_eq!(condition(&first(&database, &observed, 100), ARCHIVING), (false, "Failing"));
    database.record.starting = Some(from(json!({"cause": "Restore", "since": at(90)})));
    database.serves = false;
    assert_eq!(condition(&first(&database, &observed, 100), ARCHIVING), (false, "Starting"));
}

#[test]
fn an_archiver_that_keeps_asking_for_bases_gets_them_less_and_less_often() {
    let continuous = database_info(json!({"continuous": {"enabled": true}}));
    // The first release's archiver does not say since when it needs a base. An archiver that keeps breaking always has
    // a new need.
    for is_always_new in [false, true] {
        let mut observed = with(vec![]);
        for second in (0..24 * HOUR).step_by(10) {
            let state = json!({"incarnation": INCARNATION, "needsBaseFrom": 1_000_000, "needsBaseSince": is_always_new.then(|| at(second))});
            observed.archiver = Some(from(state));
            let names = requested(&first(&continuous, &observed, second));
            observed.backups.extend(names.iter().map(|name| backup_summary(name, Trigger::Archive, Completed, second)));
        }
        assert_eq!(observed.backups.len(), 5);
    }
}

#[test]
fn a_break_in_the_archive_is_reported_once() {
    let mut continuous = database_info(json!({"continuous": {"enabled": true}}));
    let state = json!({"incarnation": INCARNATION, "afterBreak": {"run": "1-aaaaaa.5", "cause": "put back"}});
    let observed = ObservedBackups { archiver: Some(from(state)), ..with(vec![]) };
    let Some(PolicyStep::NoteBreak { record, event }) = first(&continuous, &observed, 9).steps.pop() else { panic!() };
    assert!(event.reason == "ArchiveBroken" && record.encode().unwrap().contains(r#""format":2"#));
    continuous.record = *record;
    assert_eq!(first(&continuous, &observed, 9).steps, []);
}

#[test]
fn a_gap_keeps_its_gauge_while_the_archiver_is_away() {
    let mut continuous = database_info(json!({"continuous": {"enabled": true}}));
    let has_gauge = |database: &DatabaseInfo, time: f64| {
        first(database, &with(vec![]), 99).gauges.contains(&archiving::LAST_GAP.at(time))
    };
    assert!(has_gauge(&continuous, 0.0));
    continuous.record.archive_run = Some("1-aaaaaa.50000000".into());
    assert!(has_gauge(&continuous, 50.0));
}

#[test]
fn the_gap_of_an_archiver_of_the_first_release_is_reported_too_but_not_its_start() {
    let continuous = database_info(json!({"continuous": {"enabled": true}}));
    let state = json!({"incarnation": INCARNATION, "needsBaseFrom": 50});
    let observed = ObservedBackups { archiver: Some(from(state)), ..with(vec![]) };
    let is_reported = |window| {
        let steps =
            plan(&continuous, &DatabaseBackupStatus { window, ..DatabaseBackupStatus::default() }, &observed, at(99))
                .steps;
        steps.iter().any(|step| matches!(step, PolicyStep::Publish(event) if event.reason == "ArchiveBroken"))
    };
    assert!(is_reported(Some(Window { from_time: at(1), from_revision: 1, to_time: at(9), to_revision: 9 })));
    assert!(!is_reported(None));
}

#[test]
fn the_archiver_moves_to_a_new_release_only_when_it_is_recreated() {
    let mut continuous = database_info(json!({"continuous": {"enabled": true}}));
    let image = |planned: PolicyPlan| {
        planned.children[0].manifest()["spec"]["template"]["spec"]["containers"][0]["image"].clone()
    };
    assert_eq!(image(first(&continuous, &with(vec![]), 9)), "agent:0");
    let Some(PolicyStep::Record(record)) = first(&continuous, &ObservedBackups::default(), 9).steps.pop() else {
        panic!()
    };
    continuous.record = *record;
    continuous.pod_config.agent_image = "agent:2".into();
    assert_eq!(image(first(&continuous, &with(vec![]), 9)), "agent:1");
}

#[test]
fn no_archiver_writes_to_a_foreign_claim() {
    let continuous = database_info(json!({"continuous": {"enabled": true}}));
    let planned = first(&continuous, &ObservedBackups { claim: Some(ClaimState::Foreign), ..with(vec![]) }, 9);
    assert_eq!((&planned.children[..], condition(&planned, ARCHIVING)), (&[][..], (false, "NoVolume")));
}

#[test]
fn the_windows_end_moves_once_a_minute() {
    let continuous = database_info(json!({"continuous": {"enabled": true}}));
    let window = |to| Window { from_time: at(1), from_revision: 1, to_time: at(to), to_revision: to };
    let shown = |to| {
        let state = from(json!({"incarnation": INCARNATION, "window": window(to), "archivedUntil": at(to)}));
        let before = DatabaseBackupStatus { window: Some(window(100)), ..DatabaseBackupStatus::default() };
        plan(&continuous, &before, &ObservedBackups { archiver: Some(state), ..with(vec![]) }, at(to)).summary.window
    };
    assert_eq!([shown(159), shown(160)], [Some(window(100)), Some(window(160))]);
}

#[test]
fn the_lock_of_a_restore_that_failed_or_is_gone_is_freed() {
    let mut locked = database_info(json!({}));
    locked.record.restore = Some(RestoreLock { name: "r".into(), uid: "holder".into(), ..Default::default() });
    let steps = |uid, phase| {
        let spec = json!({"database": "orders", "source": {"revision": 1}});
        let restore = from(json!({"metadata": metadata("r", uid), "spec": spec, "status": {"phase": phase}}));
        first(&locked, &ObservedBackups { restores: vec![Arc::new(restore)], ..with(vec![]) }, 9).steps
    };
    let unlock = [PolicyStep::Record(locked.record.with(|record| record.restore = None).into())];
    assert_eq!(steps("holder", "Preparing"), []);
    assert_eq!(steps("holder", "Failed"), unlock);
    assert_eq!(steps("same-name-other-uid", "Pending"), unlock);
}

#[test]
fn restore_from_is_ignored_once_there_is_data_and_says_so() {
    let running = DatabaseInfo { restore_from: Some(from(json!({"backupName": "b"}))), ..database_info(json!({})) };
    assert_eq!(first(&running, &with(vec![]), 9).children, []);
    assert_eq!(condition(&first(&running, &with(vec![]), 9), RESTORE_FROM_IGNORED), (true, "HasData"));
    assert_eq!(first(&DatabaseInfo { cluster: None, ..running }, &with(vec![]), 9).children.len(), 1);
}

#[test]
fn a_restore_holds_back_only_what_it_really_reads() {
    let s3 = json!({"bucket": "b", "prefix": "team", "credentialsSecret": "keys"});
    let keeping_one = database_info(json!({"retention": {"count": 1}, "destination": {"s3": s3}}));
    let expiring = |namespace, source: Value, phase, second| {
        let restores = vec![restore(namespace, "copy", source, phase)];
        let planned =
            first(&keeping_one, &ObservedBackups { restores, ..with(stored_in(&s3, &["a", "b", "c"])) }, second);
        assert_eq!(planned.conditions.iter().any(|it| it.name == RETENTION_DELAYED), planned.steps.len() < 2);
        planned.steps.len()
    };
    let path = |bucket: &str, path: &str| json!({"destination": {"s3": {"bucket": bucket}}, "path": path});
    assert_eq!(expiring("other", path("b", "team/shop/orders"), "Preparing", 9), 0);
    assert_eq!(expiring("other", path("b", "team/shop/orders/backups/a"), "Preparing", 9), 1);
    assert_eq!(expiring("shop", json!({"backupName": "a"}), "Pending", 9), 1);
    assert_eq!(expiring("shop", json!({"backupName": "c", "revision": 9}), "Preparing", 9), 0);
    for (namespace, source, phase, second) in [
        ("other", path("b", "team/shop/orders"), "Pending", 9),
        ("shop", path("b", "team/shop/orders"), "Pending", 9),
        ("other", path("b", "team/shop/orders"), "Preparing", 2 * HOUR),
        ("other", path("b", "team/shop/orders"), "Starting", 9),
        ("other", path("b", "staging/shop/orders"), "Preparing", 9),
        ("other", path("another", "team/shop/orders"), "Preparing", 9),
        ("other", json!({"backupName": "a"}), "Preparing", 9),
    ] {
        assert_eq!(expiring(namespace, source.clone(), phase, second), 2, "{namespace} {source} {phase}");
    }
}

#[test]
fn backups_are_pruned_with_the_secrets_and_the_endpoint_of_today() {
    let then = json!({"bucket": "b", "endpoint": "https://old", "credentialsSecret": "old", "caSecret": "old"});
    let now = json!({"bucket": "b", "endpoint": "https://new", "credentialsSecret": "new", "caSecret": "new"});
    let mut observed = with(stored_in(&then, &["first", "second"]));
    observed.backups[0].expired = true;
    let before = database_info(json!({"destination": {"s3": then}}));
    (observed.prune_job, observed.prune_pods) =
        (Some(prune_job(&before, &observed)), vec![ended(1, json!({"failed": "the Secret old does not exist"}))]);
    assert_eq!(first(&before, &observed, 9).steps, []);

    let renamed = database_info(json!({"destination": {"s3": now}}));
    assert_eq!(first(&renamed, &observed, 9).steps, [PolicyStep::EndPruning]);
    observed.prune_job = None;
    let job = serde_json::to_string(&prune_job(&renamed, &observed)).unwrap();
    assert!(!job.contains("old\"") && !job.contains("old\\") && job.contains("backups/second"), "{job}");

    let moved = database_info(json!({"destination": {"s3": {"bucket": "another", "credentialsSecret": "new"}}}));
    assert!(serde_json::to_string(&prune_job(&moved, &observed)).unwrap().contains("https://old"));
}

#[test]
fn a_locked_backup_stays_restorable_and_is_tried_again_when_its_lock_ends() {
    let s3 = json!({"bucket": "b", "credentialsSecret": "keys"});
    let keeping_one = database_info(json!({"retention": {"count": 1}, "destination": {"s3": s3}}));
    let mut observed = with(stored_in(&s3, &["locked", "free", "kept"]));
    observed.backups[..2].iter_mut().for_each(|backup| backup.expired = true);
    (observed.prune_job, observed.prune_pods) =
        (Some(prune_job(&keeping_one, &observed)), vec![ended(0, json!({"done": [[0, HOUR]]}))]);
    let postpone = PolicyStep::Postpone { name: "locked".into(), uid: "uid-locked".into(), until: at(HOUR) };
    let forget = PolicyStep::Forget { name: "free".into(), uid: "uid-free".into() };
    assert_eq!(first(&keeping_one, &observed, 9).steps, [postpone, forget, PolicyStep::EndPruning]);

    let mut observed = with(stored_in(&s3, &["locked", "kept"]));
    observed.backups[0].locked_until = Some(at(HOUR));
    let waiting = first(&keeping_one, &observed, HOUR - 1);
    assert_eq!((&waiting.steps[..], condition(&waiting, RETENTION_DELAYED)), (&[][..], (true, "ObjectLock")));
    assert_eq!(condition(&waiting, BACKUP_FAILING), (false, "LastBackupVerified"));
    assert!(matches!(first(&keeping_one, &observed, HOUR).steps[..], [PolicyStep::Expire { .. }]));
}

#[test]
fn a_lowered_count_frees_a_full_volume_though_no_backup_succeeds() {
    let done = |name, second| backup_summary(name, Trigger::Schedule, Completed, second);
    let observed = with(vec![done("old", 1), done("new", 2), backup_summary("full", Trigger::Schedule, Failed, 3)]);
    let steps = |count| first(&database_info(json!({"retention": {"count": count}})), &observed, 9).steps;
    assert_eq!((steps(2), steps(1)), (vec![], vec![PolicyStep::Expire { name: "old".into(), uid: "uid-old".into() }]));
}

#[test]
fn a_claim_that_may_hold_backups_is_never_deleted() {
    let corrected = database_info(json!({"destination": {"volume": {"size": "5Gi"}}}));
    let deletes = |field: &str, value: Value| {
        let spec = json!({"resources": {"requests": {"storage": "5Ti"}}, field: value});
        let observed = ObservedBackups { default_claim: Some(from(json!({"spec": spec}))), ..with(vec![]) };
        matches!(first(&corrected, &observed, 9).steps[..], [PolicyStep::DeleteEmptyClaim { .. }])
    };
    assert!(deletes("volumeName", Value::Null));
    assert!(!deletes("volumeName", json!("v")) && !deletes("selector", json!({})));
    assert!(!deletes("dataSource", json!({"kind": "VolumeSnapshot", "name": "s"})));
}

#[test]
fn restore_from_is_tried_again_when_the_spec_has_changed() {
    let new = |policy| DatabaseInfo {
        cluster: None,
        restore_from: Some(from(json!({"backupName": "b"}))),
        ..database_info(policy)
    };
    let asked = first(&new(json!({})), &with(vec![]), 9).children[0].manifest().clone();
    for (status, reason) in [
        (json!({"phase": "Failed", "message": "out of memory"}), "RestoreFailed"),
        (json!({"phase": "Preparing", "blocked": "no node"}), "RestoreBlocked"),
    ] {
        let initial_restore = Some(ChronosDBRestore { status: Some(from(status)), ..from(asked.clone()) });
        let observed = ObservedBackups { initial_restore, ..with(vec![]) };
        assert_eq!(first(&new(json!({})), &observed, 9).stall.unwrap().reason, reason);
        assert_eq!(first(&new(json!({"serviceAccountName": "other"})), &observed, 9).children, []);
    }
}

#[test]
fn an_archiver_that_ran_out_of_memory_is_named_as_such() {
    let mut killed = pod(json!({"waiting": {"reason": "CrashLoopBackOff", "message": "back-off"}}));
    let status = killed.status.as_mut().and_then(|it| it.container_statuses.as_mut()).unwrap();
    status[0].last_state = Some(from(json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}})));
    let observed = ObservedBackups { archiver_pods: vec![killed], ..with(vec![]) };
    let planned = first(&database_info(json!({"continuous": {"enabled": true}})), &observed, 9);
    assert_eq!(condition(&planned, ARCHIVING), (false, "OutOfMemory"));
}

#[test]
fn no_program_of_the_first_release_uploads_where_encryption_is_asked_for() {
    let s3 = json!({"bucket": "b", "credentialsSecret": "keys", "serverSideEncryption": {"algorithm": "AES256"}});
    let mut planned =
        first(&database_info(json!({"continuous": {"enabled": true}, "destination": {"s3": s3}})), &with(vec![]), 9);
    assert_eq!(planned.children[0].manifest()["spec"]["template"]["spec"]["containers"][0]["image"], "agent:1");
    let Some(PolicyStep::Record(record)) = planned.steps.pop() else { panic!() };
    assert!(record.encode().unwrap().contains(r#""format":2"#));
}

fn archiver_container(database: &DatabaseInfo, observed: &ObservedBackups) -> Value {
    first(database, observed, 99).children[0].manifest()["spec"]["template"]["spec"]["containers"][0].clone()
}

fn archiving_to(s3: Value) -> DatabaseInfo {
    database_info(json!({"continuous": {"enabled": true}, "destination": {"s3": s3}}))
}

#[test]
fn the_operators_proxy_does_not_restart_an_archiver_of_the_first_release() {
    let mut continuous = archiving_to(json!({"bucket": "b"}));
    let before = archiver_container(&continuous, &with(vec![]));
    continuous.pod_config.policy.env.push(from(json!({"name": "HTTPS_PROXY", "value": "http://proxy"})));
    assert_eq!(archiver_container(&continuous, &with(vec![])), before);
    continuous.record.move_agent("agent:1");
    assert_eq!(archiver_container(&continuous, &with(vec![]))["env"][0]["name"], "HTTPS_PROXY");
}

#[test]
fn an_archiver_that_encrypts_is_not_restarted_by_later_upgrades() {
    let mut encrypting = archiving_to(json!({"bucket": "b", "serverSideEncryption": {"algorithm": "AES256"}}));
    let moved = archiver_container(&encrypting, &with(vec![]));
    (encrypting.record.archiver_image, encrypting.pod_config.agent_image) = (Some("agent:1".into()), "agent:2".into());
    assert_eq!(archiver_container(&encrypting, &with(vec![])), moved);
}

#[test]
fn an_archiver_of_the_first_release_is_replaced_when_it_restarts_anyway_or_fails() {
    let before = archiving_to(json!({"bucket": "b"}));
    let running = |container| ObservedBackups { archiver_container: Some(from(container)), ..with(vec![]) };
    let old = running(archiver_container(&before, &with(vec![])));
    assert_eq!(archiver_container(&before, &old)["image"], "agent:0");

    let corrected = archiving_to(json!({"bucket": "b", "caSecret": "self-signed"}));
    let new = archiver_container(&corrected, &old);
    assert_eq!(new["image"], "agent:1");
    assert_eq!(archiver_container(&corrected, &running(new.clone())), new, "though the record was not written");

    let state = json!({"incarnation": INCARNATION, "error": "Content-MD5 is missing"});
    assert_eq!(
        archiver_container(&before, &ObservedBackups { archiver: Some(from(state)), ..old })["image"],
        "agent:1"
    );
}

#[test]
fn a_backup_that_was_not_copied_to_the_new_endpoint_is_pruned_at_the_old_one() {
    let bucket = |endpoint: &str| json!({"bucket": "b", "endpoint": endpoint, "credentialsSecret": "keys"});
    let moved = database_info(json!({"destination": {"s3": bucket("https://new")}}));
    let mut observed = with(stored_in(&bucket("https://old"), &["first", "second"]));
    observed.backups[0].expired = true;
    let job = prune_job(&moved, &observed);
    assert!(json!(job).to_string().contains(r#"\"moved\":[0]"#));
    let done =
        ObservedBackups { prune_job: Some(job), prune_pods: vec![ended(0, json!({"done": [0]}))], ..observed.clone() };
    let mark = PolicyStep::MarkNotCopied { name: "first".into(), uid: "uid-first".into() };
    assert_eq!(first(&moved, &done, 9).steps, [mark, PolicyStep::EndPruning]);

    observed.backups[0].not_copied = true;
    let job = json!(prune_job(&moved, &observed)).to_string();
    assert!(job.contains("https://old") && !job.contains("moved"), "{job}");
}

#[test]
fn a_size_that_was_a_mistake_is_taken_back() {
    let corrected = database_info(json!({"destination": {"volume": {"size": "1Gi"}}}));
    let planned = |request: &str, ours: u64, resize_refusal| {
        let default_claim = Some(from(json!({
            "metadata": {"annotations": {"db.novacraft.com/resized-to": ours.to_string()}},
            "spec": {"volumeName": "v", "resources": {"requests": {"storage": request}}},
            "status": {"capacity": {"storage": "1Gi"}},
        })));
        first(&corrected, &ObservedBackups { default_claim, resize_refusal, ..with(vec![]) }, 9)
    };
    let least: u64 = 1025 << 20;
    assert_eq!(planned("5Ti", 5 << 40, None).steps, [PolicyStep::ResizeClaim(from(json!(least.to_string())))]);
    assert_eq!(planned("1025Mi", least, None).steps, []);
    assert_eq!(planned("9Gi", 5 << 40, None).steps, [], "somebody else asked for that");
    let refused = planned("5Ti", 5 << 40, Some((least, "forbidden".into())));
    assert_eq!((&refused.steps[..], condition(&refused, BACKUP_VOLUME_DIFFERS)), (&[][..], (true, "ResizeRefused")));
}
