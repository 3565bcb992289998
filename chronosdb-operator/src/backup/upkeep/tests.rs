use kube::ResourceExt;
use serde_json::json;

use super::*;
use crate::{
    api::{
        backup::BackupPhase::{Completed, Failed, Running},
        policy::Window,
    },
    backup::fixtures::{INCARNATION, at, brief, ended, from, metadata, subject},
    record::RestoreLock,
};

const HOUR: i64 = 3600;

fn with(backups: Vec<Brief>) -> Observed {
    Observed { backups, has_archiver: true, ..Observed::default() }
}

fn requested(upkeep: &Upkeep) -> Vec<String> {
    upkeep
        .steps
        .iter()
        .filter_map(|step| if let Step::Request(it) = step { Some(it.name_any()) } else { None })
        .collect()
}

fn condition<'a>(upkeep: &'a Upkeep, name: &str) -> (bool, &'a str) {
    upkeep.conditions.iter().find(|it| it.name == name).map(|it| (it.holds, it.reason)).unwrap()
}

fn first(subject: &Subject, observed: &Observed, second: i64) -> Upkeep {
    plan(subject, &BackupSummary::default(), observed, at(second))
}

#[test]
fn missed_runs_collapse_into_one_that_is_not_repeated() {
    let hourly = subject(json!({"schedule": "@hourly"}));
    let late = first(&hourly, &with(vec![]), 100 * HOUR + 60);
    assert_eq!(requested(&late), ["orders-19700105-0400"]);
    assert_eq!(late.summary.next_schedule_time, Some(at(101 * HOUR)));

    let ran = first(
        &hourly,
        &with(vec![brief("orders-19700105-0400", Trigger::Schedule, Failed, 100 * HOUR)]),
        100 * HOUR + 70,
    );
    assert_eq!(ran.steps, []);
    let after_its_deletion = plan(&hourly, &ran.summary, &with(vec![]), at(100 * HOUR + 80));
    assert_eq!(after_its_deletion.steps, []);
}

#[test]
fn runs_never_overlap_and_none_is_made_of_a_database_at_rest() {
    let hourly = subject(json!({"schedule": "@hourly"}));
    assert_eq!(first(&hourly, &with(vec![brief("slow", Trigger::Schedule, Running, HOUR)]), 2 * HOUR).steps, []);
    for resting in [Subject { paused: true, ..hourly.clone() }, Subject { hibernated: true, ..hourly }] {
        assert_eq!(first(&resting, &with(vec![]), 2 * HOUR).steps, []);
    }
}

#[test]
fn status_tells_of_failures_until_a_backup_succeeds() {
    let plain = subject(json!({}));
    let mut observed =
        with(vec![brief("good", Trigger::Manual, Completed, 1), brief("bad", Trigger::Schedule, Failed, 2)]);
    assert_eq!(condition(&first(&plain, &observed, 9), BACKUP_FAILING), (true, "LastBackupFailed"));
    observed.backups.push(brief("better", Trigger::Schedule, Completed, 3));
    let upkeep = first(&plain, &observed, 9);
    assert_eq!(condition(&upkeep, BACKUP_FAILING), (false, "LastBackupVerified"));
    assert_eq!(condition(&upkeep, BACKUPS_AT_RISK), (true, "SameNamespace"));
    assert_eq!(upkeep.summary.last_success.unwrap(), "better");

    let misplaced = subject(json!({"schedule": "@daily", "timeZone": "Mars/Olympus"}));
    assert_eq!(condition(&first(&misplaced, &observed, 9), BACKUP_FAILING), (true, "InvalidSchedule"));
}

#[test]
fn an_expired_backups_object_goes_only_after_its_data_and_never_under_a_restore() {
    let keeping_one = subject(json!({"retention": {"count": 1}}));
    let mut observed =
        with(vec![brief("old", Trigger::Schedule, Completed, 1), brief("new", Trigger::Schedule, Completed, 2)]);
    assert_eq!(first(&keeping_one, &Observed { being_read: true, ..observed.clone() }, 9).steps, []);

    assert_eq!(first(&keeping_one, &observed, 9).steps, [Step::Expire { name: "old".into(), uid: "uid-old".into() }]);
    observed.backups[0].expired = true;
    assert_eq!(first(&subject(json!({})), &observed, 9).steps.len(), 1, "it goes on without the policy");

    let Ok([Step::StartPruning(mut job)]) = <[Step; 1]>::try_from(first(&keeping_one, &observed, 9).steps) else {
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
    let forget = Step::Forget { name: "old".into(), uid: "uid-old".into() };
    assert_eq!(first(&keeping_one, &observed, 9).steps, [forget, Step::EndPruning]);
}

#[test]
fn a_gap_starts_one_base_backup_and_failures_back_off() {
    let continuous = subject(json!({"continuous": {"enabled": true}}));
    let gap = |backups| Observed {
        archiver: Some(from(
            json!({"incarnation": INCARNATION, "needsBaseFrom": 50, "needsBaseSince": at(50), "archivedUntil": at(100)}),
        )),
        ..with(backups)
    };
    let upkeep = first(&continuous, &gap(vec![brief("before-the-gap", Trigger::Archive, Completed, 40)]), 100);
    assert_eq!(requested(&upkeep), ["orders-base-19700101-000140"]);
    assert_eq!(condition(&upkeep, ARCHIVING), (false, "AwaitingBase"));
    insta::assert_yaml_snapshot!(upkeep.children);

    for phase in [Running, Completed, Failed] {
        assert_eq!(first(&continuous, &gap(vec![brief("base", Trigger::Archive, phase, 90)]), 100).steps, []);
    }
    assert_eq!(requested(&first(&continuous, &gap(vec![brief("base", Trigger::Archive, Failed, 90)]), 120)).len(), 1);
}

#[test]
fn an_archiver_that_no_base_satisfies_gets_ever_fewer() {
    let continuous = subject(json!({"continuous": {"enabled": true}}));
    // The first release does not say since when it needs one, and one that breaks again and again always has a new need.
    for is_always_new in [false, true] {
        let mut observed = with(vec![]);
        for second in (0..24 * HOUR).step_by(10) {
            let state = json!({"incarnation": INCARNATION, "needsBaseFrom": 1_000_000, "needsBaseSince": is_always_new.then(|| at(second))});
            observed.archiver = Some(from(state));
            let names = requested(&first(&continuous, &observed, second));
            observed.backups.extend(names.iter().map(|name| brief(name, Trigger::Archive, Completed, second)));
        }
        assert_eq!(observed.backups.len(), 5);
    }
}

#[test]
fn a_break_in_the_archive_is_told_once() {
    let mut continuous = subject(json!({"continuous": {"enabled": true}}));
    let state = json!({"incarnation": INCARNATION, "afterBreak": {"run": "1-aaaaaa.5", "cause": "put back"}});
    let observed = Observed { archiver: Some(from(state)), ..with(vec![]) };
    let Some(Step::NoteBreak { record, event }) = first(&continuous, &observed, 9).steps.pop() else { panic!() };
    assert!(event.reason == "ArchiveBroken" && record.encode().unwrap().contains(r#""format":2"#));
    continuous.record = *record;
    assert_eq!(first(&continuous, &observed, 9).steps, []);
}

#[test]
fn a_gap_keeps_its_gauge_while_the_archiver_is_away() {
    let mut continuous = subject(json!({"continuous": {"enabled": true}}));
    let has_gauge =
        |subject: &Subject, time: f64| first(subject, &with(vec![]), 99).gauges.contains(&archiving::LAST_GAP.at(time));
    assert!(has_gauge(&continuous, 0.0));
    continuous.record.archive_run = Some("1-aaaaaa.50000000".into());
    assert!(has_gauge(&continuous, 50.0));
}

#[test]
fn the_gap_of_an_archiver_of_the_first_release_is_told_too_but_not_its_start() {
    let continuous = subject(json!({"continuous": {"enabled": true}}));
    let state = json!({"incarnation": INCARNATION, "needsBaseFrom": 50});
    let observed = Observed { archiver: Some(from(state)), ..with(vec![]) };
    let is_told = |window| {
        let steps = plan(&continuous, &BackupSummary { window, ..BackupSummary::default() }, &observed, at(99)).steps;
        steps.iter().any(|step| matches!(step, Step::Publish(event) if event.reason == "ArchiveBroken"))
    };
    assert!(is_told(Some(Window { from_time: at(1), from_revision: 1, to_time: at(9), to_revision: 9 })));
    assert!(!is_told(None));
}

#[test]
fn the_archiver_moves_to_a_new_release_only_when_it_is_made_anew() {
    let mut continuous = subject(json!({"continuous": {"enabled": true}}));
    let image =
        |upkeep: Upkeep| upkeep.children[0].manifest()["spec"]["template"]["spec"]["containers"][0]["image"].clone();
    assert_eq!(image(first(&continuous, &with(vec![]), 9)), "agent:0");
    let Some(Step::Record(record)) = first(&continuous, &Observed::default(), 9).steps.pop() else { panic!() };
    continuous.record = *record;
    continuous.site.agent_image = "agent:2".into();
    assert_eq!(image(first(&continuous, &with(vec![]), 9)), "agent:1");
}

#[test]
fn no_archiver_writes_to_a_strangers_claim() {
    let continuous = subject(json!({"continuous": {"enabled": true}}));
    let upkeep = first(&continuous, &Observed { claim: Some(ClaimState::Foreign), ..with(vec![]) }, 9);
    assert_eq!((&upkeep.children[..], condition(&upkeep, ARCHIVING)), (&[][..], (false, "NoVolume")));
}

#[test]
fn the_windows_end_moves_once_a_minute() {
    let continuous = subject(json!({"continuous": {"enabled": true}}));
    let window = |to| Window { from_time: at(1), from_revision: 1, to_time: at(to), to_revision: to };
    let shown = |to| {
        let state = from(json!({"incarnation": INCARNATION, "window": window(to), "archivedUntil": at(to)}));
        let before = BackupSummary { window: Some(window(100)), ..BackupSummary::default() };
        plan(&continuous, &before, &Observed { archiver: Some(state), ..with(vec![]) }, at(to)).summary.window
    };
    assert_eq!([shown(159), shown(160)], [Some(window(100)), Some(window(160))]);
}

#[test]
fn the_lock_of_a_restore_that_failed_or_is_gone_is_freed() {
    let mut locked = subject(json!({}));
    locked.record.restore = Some(RestoreLock { name: "r".into(), uid: "holder".into(), ..Default::default() });
    let steps = |uid, phase| {
        let spec = json!({"database": "orders", "source": {"revision": 1}});
        let restore = from(json!({"metadata": metadata("r", uid), "spec": spec, "status": {"phase": phase}}));
        first(&locked, &Observed { restores: vec![restore], ..with(vec![]) }, 9).steps
    };
    let unlock = [Step::Unlock { holder: "holder".into() }];
    assert_eq!(steps("holder", "Preparing"), []);
    assert_eq!(steps("holder", "Failed"), unlock);
    assert_eq!(steps("a-namesake", "Pending"), unlock);
}

#[test]
fn restore_from_is_ignored_once_there_is_data_and_says_so() {
    let running = Subject { restore_from: Some(from(json!({"backupName": "b"}))), ..subject(json!({})) };
    assert_eq!(first(&running, &with(vec![]), 9).children, []);
    assert_eq!(condition(&first(&running, &with(vec![]), 9), RESTORE_FROM_IGNORED), (true, "HasData"));
    assert_eq!(first(&Subject { cluster: None, ..running }, &with(vec![]), 9).children.len(), 1);
}
