//! The archiver's Deployment, its base backups and its condition.

use super::*;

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
