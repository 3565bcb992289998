//! Damaged reports of the archiver and of backups. They carry numbers and times from the destination into the plan.

use fuzzing::{Fuzz, json_round_trip};

use super::*;

#[test]
fn archiver_states_and_backup_outcomes() {
    let database = database_info(json!({"schedule": "@daily", "continuous": {"enabled": true}}));
    let mut base = backup_summary("base", Trigger::Archive, Completed, 40);
    (base.status.start_time, base.status.size_bytes) = (Some(at(30)), Some(612));
    let state = json!({
        "incarnation": INCARNATION, "needsBaseFrom": 50, "needsBaseSince": at(50), "archivedUntil": at(HOUR),
        "window": {"fromTime": at(40), "toTime": at(HOUR), "fromRevision": 40, "toRevision": 90},
        "growth": {"total": 9_000_000, "samples": [[40, 0]]}, "keys": ["abcdefgh"], "noticesBreaks": true,
    });
    Fuzz::json([json!([state, base.status]).to_string()]).cases(1500).run(|json| {
        let (state, status) = json_round_trip(json)?;
        let observed =
            ObservedBackups { archiver: Some(state), ..with(vec![BackupSummary { status, ..base.clone() }]) };
        first(&database, &observed, HOUR);
        Some(())
    });
}
