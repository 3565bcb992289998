//! The comparison of each backup with a replay, and base backups by the amount to replay.

use chronosdb_api::conditions::ARCHIVE_PROVEN;

use super::*;

fn archived(seconds: &[i64], until: i64, state: Value) -> ObservedBackups {
    let window = json!({"fromTime": at(0), "toTime": at(until), "fromRevision": 1, "toRevision": until});
    let mut all =
        json!({"incarnation": INCARNATION, "noticesBreaks": true, "archivedUntil": at(until), "window": window});
    all.as_object_mut().unwrap().extend(state.as_object().unwrap().clone());
    let backup = |&second: &i64| backup_summary(&format!("at-{second}"), Trigger::Schedule, Completed, second);
    ObservedBackups { archiver: Some(from(all)), ..with(seconds.iter().map(backup).collect()) }
}

fn continuous(more: Value) -> DatabaseInfo {
    let mut database = database_info(json!({"continuous": more, "retention": {"count": 1}, "schedule": "@yearly"}));
    database.record.move_agent("agent:1");
    database
}

/// Starts the Job that is due, and ends it with this pod.
fn proven_by(database: &DatabaseInfo, pod: k8s_openapi::api::core::v1::Pod) -> ObservedBackups {
    let observed = archived(&[10, 20], 21, json!({}));
    let [PolicyStep::StartJob(job)] = &first(database, &observed, 21).steps[..] else { panic!("no Job") };
    let mut job = Job::clone(job);
    (job.metadata.uid, job.metadata.creation_timestamp) = (Some("job-uid".into()), Some(from(json!(at(21)))));
    ObservedBackups { prove_job: Some(job), job_pods: vec![pod], ..observed }
}

fn expires(planned: &PolicyPlan) -> bool {
    planned.steps.iter().any(|step| matches!(step, PolicyStep::Expire { .. }))
}

#[test]
fn retention_waits_for_the_comparison_but_not_for_one_that_cannot_run() {
    let database = continuous(json!({"enabled": true}));
    assert_eq!(first(&database, &archived(&[10, 20], 19, json!({})), 21).steps, []);
    assert!(expires(&first(&database, &archived(&[10, 20], 19, json!({})), 99)));
    assert_eq!(first(&database, &proven_by(&database, pod(json!({"running": {}}))), 30).steps, []);

    let failed = proven_by(&database, ended(1, json!({"failed": "no key"})));
    let planned = first(&database, &failed, 30);
    assert!(expires(&planned) && planned.unknown == [ARCHIVE_PROVEN] && planned.summary.proven_to_revision.is_none());
    assert_eq!(first(&database, &failed, 21 + HOUR).steps, [PolicyStep::EndProving]);
}

#[test]
fn a_job_that_ran_out_of_time_is_reported_and_pauses_from_its_end() {
    let database = continuous(json!({"enabled": true}));
    let mut observed = ObservedBackups { job_pods: vec![], ..proven_by(&database, pod(json!({"running": {}}))) };
    let failed =
        json!({"type": "Failed", "status": "True", "reason": "DeadlineExceeded", "lastTransitionTime": at(2 * HOUR)});
    observed.prove_job.as_mut().unwrap().status = Some(from(json!({"conditions": [failed]})));
    assert_eq!(first(&database, &observed, 2 * HOUR + 1).unknown, [ARCHIVE_PROVEN]);
    assert!(first(&database, &observed, 3 * HOUR).steps.contains(&PolicyStep::EndProving));
}

#[test]
fn retention_removes_what_a_comparison_does_not_need_while_that_runs() {
    let database = continuous(json!({"enabled": true}));
    let running = proven_by(&database, pod(json!({"running": {}})));
    let observed = ObservedBackups { backups: archived(&[5, 10, 20, 25], 30, json!({})).backups, ..running };
    let steps = first(&database, &observed, 30).steps;
    assert!(matches!(&steps[..], [PolicyStep::Expire { name, .. }] if name == "at-5"), "{steps:?}");
}

#[test]
fn backups_are_compared_also_after_the_revision_has_gone_back() {
    let mut observed = archived(&[5, 10, 20], 21, json!({}));
    observed.backups[0].status.revision = Some(9000);
    let steps = first(&continuous(json!({"enabled": true})), &observed, 21).steps;
    assert!(matches!(&steps[..], [PolicyStep::StartJob(_), ..]), "{steps:?}");
}

#[test]
fn many_bases_for_the_amount_do_not_delay_one_after_a_gap() {
    let database = continuous(json!({"enabled": true}));
    let gap = json!({"window": null, "needsBaseFrom": 100, "needsBaseSince": at(90)});
    let mut observed = archived(&[10, 20, 30, 40, 50], 99, gap);
    for backup in &mut observed.backups {
        backup.trigger = Trigger::Archive;
        backup.name = format!("{}-busy-{}", database.pod_config.database, backup.name);
    }
    assert_eq!(requested(&first(&database, &observed, 99)).len(), 1);
}

#[test]
fn a_result_is_recorded_before_its_job_goes_and_a_defect_is_announced_once() {
    let defect = json!({"defect": {"time": at(25), "message": "wrong checksum"}});
    for (result, expected) in
        [(json!({"proven": {"revision": 20, "time": at(20)}}), (true, "Proven")), (defect, (false, "Defective"))]
    {
        let mut database = continuous(json!({"enabled": true}));
        let observed = proven_by(&database, ended(0, json!({"done": result})));
        database.record = match first(&database, &observed, 30).steps.pop() {
            Some(PolicyStep::Record(record)) if expected.0 => *record,
            Some(PolicyStep::NoteBreak { record, .. }) if !expected.0 => *record,
            other => panic!("{other:?}"),
        };
        assert_eq!(database.record.encode().unwrap().contains(r#""format":2"#), !expected.0);
        let planned = first(&database, &observed, 30);
        assert_eq!(
            (&planned.steps[..], condition(&planned, ARCHIVE_PROVEN)),
            (&[PolicyStep::EndProving][..], expected)
        );
        assert_eq!(planned.summary.proven_to_revision, expected.0.then_some(20));
        assert!(expires(&first(&database, &archived(&[10, 20], 30, json!({})), 30)));
    }
}

#[test]
fn a_base_is_taken_by_revisions_or_by_bytes_and_the_estimate_grows_with_them() {
    let by_default = continuous(json!({"enabled": true}));
    let wants_base =
        |database, observed: ObservedBackups, second| !requested(&first(database, &observed, second)).is_empty();
    let behind = |revisions: i64| json!({"window": {"fromTime": at(0), "toTime": at(99), "fromRevision": 1, "toRevision": 10 + revisions}});
    assert!(!wants_base(&by_default, archived(&[10], 99, behind(999_999)), 99));
    assert!(wants_base(&by_default, archived(&[10], 99, behind(1_000_000)), 99));
    assert!(!wants_base(&by_default, archived(&[10], 60, behind(1_000_000)), 60), "at most once a minute");

    let (small, grown) = (
        continuous(json!({"enabled": true, "baseAfterSize": "10Mi"})),
        json!({"growth": {"total": 20 << 20, "samples": [[10, 0]]}}),
    );
    assert!(wants_base(&small, archived(&[10], 99, grown.clone()), 99));
    assert!(
        !wants_base(&small, archived(&[11], 99, grown.clone()), 99)
            && !wants_base(&by_default, archived(&[10], 99, grown), 99)
    );

    let estimate =
        |revisions| first(&by_default, &archived(&[10], 99, behind(revisions)), 99).summary.restore_estimate_seconds;
    assert_eq!([estimate(0), estimate(600_000)], [Some(20), Some(620)]);
}

#[test]
fn an_impossible_window_gives_no_false_estimate() {
    let database = continuous(json!({"enabled": true}));
    let window = json!({"window": {"fromTime": at(0), "toTime": at(99), "fromRevision": 1, "toRevision": i64::MIN}});
    assert_eq!(first(&database, &archived(&[10], 99, window), 99).summary.restore_estimate_seconds, Some(20));
}
