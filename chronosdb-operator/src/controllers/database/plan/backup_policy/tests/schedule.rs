//! When scheduled backups are requested, and how their results are reported.

use super::*;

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
