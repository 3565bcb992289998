//! A database's own part in its backups: the schedule, retention, the archiver, and what its status says of them.
//! Pure; the database's plan takes the result in.

mod archiving;
mod pruning;
mod readers;
mod reporting;
mod restoring;
mod retention;
pub mod steps;
#[cfg(test)]
mod tests;
mod volume;

use chronosdb_api::policy::DatabaseBackupStatus;
use chronosdb_storage::manifest::Trigger;
use operator_core::Time;

use self::steps::{PolicyPlan, PolicyStep};
use crate::controllers::{
    database::{observe::backups::ObservedBackups, schedule::Schedule},
    shared::database_info::DatabaseInfo,
};

/// `before` is the summary in the database's status.
pub fn plan(info: &DatabaseInfo, before: &DatabaseBackupStatus, observed: &ObservedBackups, now: Time) -> PolicyPlan {
    let mut policy_plan = PolicyPlan::default();
    restoring::plan(&mut policy_plan, info, observed);
    pruning::plan(&mut policy_plan, info, observed, now);
    volume::plan(&mut policy_plan, info, observed);
    keep_schedule(&mut policy_plan, info, before, observed, now);
    archiving::plan(&mut policy_plan, info, before, observed, now);
    reporting::plan(&mut policy_plan, info, before, observed);
    let encrypts = info.destination().asks_for_encryption();
    if encrypts != info.record.encrypts_uploads {
        policy_plan
            .steps
            .push(PolicyStep::Record(info.record.with(|record| record.encrypts_uploads = encrypts).into()));
    }
    if info.paused {
        policy_plan.steps.clear();
    }
    policy_plan
}

fn keep_schedule(
    policy_plan: &mut PolicyPlan,
    info: &DatabaseInfo,
    before: &DatabaseBackupStatus,
    observed: &ObservedBackups,
    now: Time,
) {
    policy_plan.summary.last_schedule_time = before.last_schedule_time;
    let schedule = match Schedule::of(&info.pod_config.policy) {
        None => return,
        Some(Err(cause)) => {
            return policy_plan.failure_reason = Some(("InvalidSchedule", format!("spec.backup: {cause}")));
        }
        Some(Ok(schedule)) => schedule,
    };
    policy_plan.summary.next_schedule_time = schedule.next(now);
    if let Some(next) = policy_plan.summary.next_schedule_time {
        policy_plan.wake_at(next, now);
    }
    let Some(due) = schedule.due(before.last_schedule_time.unwrap_or(info.created), now) else { return };
    // The name follows from the time, so that a run is not repeated when its status was never written.
    let name = format!("{}-{}", info.pod_config.database, due.format("%Y%m%d-%H%M"));
    if observed.backups.iter().any(|backup| backup.name == name) {
        policy_plan.summary.last_schedule_time = Some(due);
    } else if policy_plan.may_request(info, observed) {
        policy_plan.request(info, &name, Trigger::Schedule);
    }
}
