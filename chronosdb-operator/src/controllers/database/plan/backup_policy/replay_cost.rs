//! How much a restore of the latest state would replay: whether that calls for a new base backup, and how long it takes.

use chrono::TimeDelta;
use chronosdb_api::{backup::BackupPhase, policy::DatabaseBackupStatus, values::Size};
use chronosdb_protocol::jobs::{archive::ArchiverState, prove::replay_work};
use operator_core::{Metric, Time};

use super::steps::PolicyPlan;
use crate::{
    controllers::{database::observe::backups::ObservedBackups, shared::database_info::DatabaseInfo},
    state::backup_summary::BackupSummary,
};

static ESTIMATE: Metric =
    Metric::new("restore_estimate_seconds", "About how long a restore of the latest state would take.");

const BASE_AFTER_REVISIONS: i64 = 1_000_000;
const BASE_AFTER_BYTES: u64 = 1 << 30;
const BASE_AT_MOST_EVERY: TimeDelta = TimeDelta::minutes(1);
/// Until a prove Job has measured it in this cluster.
const ASSUMED_WORK_PER_SECOND: u64 = 1000;
/// For the Job's pod and the first member to start.
const START_SECONDS: u64 = 15;

/// The backups of the present data in the present destination, oldest first.
pub fn bases<'a>(database: &DatabaseInfo, observed: &'a ObservedBackups) -> Vec<&'a BackupSummary> {
    let (incarnation, present) = (database.backed_up().map(|it| it.incarnation.to_string()), database.destination());
    let is_base = |backup: &&BackupSummary| {
        backup.phase() == BackupPhase::Completed
            && !backup.expired
            && backup.status.incarnation == incarnation
            && backup.destination([&present]).as_ref() == Some(&present)
    };
    let mut bases: Vec<_> = observed.backups.iter().filter(is_base).collect();
    bases.sort_by_key(|backup| backup.time());
    bases
}

/// The revisions and bytes that are archived after `base`.
fn after(base: &BackupSummary, state: &ArchiverState) -> Option<(u64, u64)> {
    let revision = base.status.revision?;
    Some((
        state.window?.to_revision.saturating_sub(revision).try_into().unwrap_or(0),
        state.growth.bytes_after(revision),
    ))
}

pub fn calls_for_base(state: &ArchiverState, database: &DatabaseInfo, observed: &ObservedBackups, now: Time) -> bool {
    let limits = database.pod_config.policy.continuous.clone().unwrap_or_default();
    let newest = bases(database, observed).pop().filter(|base| now - base.time() >= BASE_AT_MOST_EVERY);
    newest.and_then(|base| after(base, state)).is_some_and(|(revisions, bytes)| {
        revisions >= limits.base_after_revisions.unwrap_or(BASE_AFTER_REVISIONS).unsigned_abs()
            || bytes >= limits.base_after_size.as_ref().map_or(BASE_AFTER_BYTES, Size::bytes)
    })
}

/// A restore does about the work of a backup and its verification, and replays in between.
pub fn report(
    plan: &mut PolicyPlan,
    database: &DatabaseInfo,
    before: &DatabaseBackupStatus,
    observed: &ObservedBackups,
) {
    let Some(base) = bases(database, observed).pop() else { return };
    let base_seconds = base.status.start_time.map_or(0, |start| (base.time() - start).num_seconds().unsigned_abs());
    let work =
        observed.archiver.as_ref().and_then(|state| after(base, state)).map(|(all, bytes)| replay_work(all, bytes));
    let rate = database.record.archive_proof.as_ref().and_then(|it| it.proof.work_per_second);
    let replay_seconds = work.unwrap_or(0) / rate.unwrap_or(ASSUMED_WORK_PER_SECOND).max(1);
    let seconds = replay_seconds.saturating_add(START_SECONDS + base_seconds).checked_next_multiple_of(10);
    let estimate = seconds.and_then(|seconds| i64::try_from(seconds).ok());
    // It changes only along with other fields, since each change to the status is a write.
    let is_news = (&plan.summary.window, &plan.summary.last_success) != (&before.window, &before.last_success);
    plan.summary.restore_estimate_seconds = before.restore_estimate_seconds.filter(|_| !is_news).or(estimate);
    plan.gauges.extend(plan.summary.restore_estimate_seconds.map(|seconds| ESTIMATE.at(seconds as f64)));
}
