//! How a backup waits for a slot under `--max-backup-jobs`, and gives the slot up when its Job cannot start.

use std::time::Duration;

use chrono::TimeDelta;
use chronosdb_api::backup::{BackupPhase, BackupStatus};
use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use operator_core::Child;

use super::{Plan, Planner, Step};
use crate::{
    controllers::{
        backup::{
            report::report,
            slots::{URGENT, queue::Wait},
        },
        shared::{database_info::DatabaseInfo, job_progress::is_stuck},
    },
    state::backup_summary::BackupAddress,
};

/// A Job that ends wakes the next backup. A slot that is released without a Job triggers nothing, so it is polled for.
const POLL_SOON: Duration = Duration::from_secs(3);
const POLL_LATER: Duration = Duration::from_secs(60);
/// How long a slot is kept for a Job that the API server refuses.
const CREATED_WITHIN: TimeDelta = TimeDelta::seconds(10);

impl Planner<'_> {
    /// Adds `job` to a plan that only reports, once it is this backup's turn.
    pub fn in_turn(&self, mut plan: Plan, database: &DatabaseInfo, job: Job, address: &BackupAddress) -> Plan {
        let (job_slot, mut job) = (self.observed.job_slot, database.stamp(job, Some(&address.destination)));
        if database.awaits(&self.summary.name) {
            job.annotations_mut().insert(URGENT.into(), "true".into());
        } else if job_slot.reserved.is_none_or(|since| job_slot.wait.is_some() && self.now - since >= CREATED_WITHIN) {
            return self.queued(plan.status);
        }
        plan.wake_within(CREATED_WITHIN.to_std().unwrap_or_default());
        plan.with_children(vec![Child::new(&job).once()])
    }

    fn queued(&self, status: BackupStatus) -> Plan {
        let (job_slot, before) = (self.observed.job_slot, &self.summary.status);
        let waiting = job_slot.wait.filter(|_| !self.summary.phase().is_final()).map(|wait| match &status.blocked {
            Some(cause) => format!("{wait}. It gave up its slot, since {cause}"),
            None => wait.to_string(),
        });
        let mut plan = report(BackupStatus {
            message: waiting.or(status.message.clone()),
            queued_since: before.queued_since.or(Some(self.now)),
            queued_seconds: before.queued_seconds,
            ..status
        });
        plan.steps.extend(job_slot.wait.is_none().then_some(Step::TakeSlot));
        plan.wake_within(if job_slot.is_first || job_slot.wait == Some(Wait::Counting) {
            POLL_SOON
        } else {
            POLL_LATER
        });
        plan
    }

    /// For a Job without a running pod. A Job that cannot start is kept, so that a cluster autoscaler sees its pod,
    /// until another backup needs its slot. If such Jobs were merely not counted, they could all start at once.
    pub fn while_waiting(&self, mut plan: Plan, job: &Job, cause: String) -> Plan {
        let since = self.summary.status.pending_since.unwrap_or(self.now);
        plan.status.pending_since = Some(since);
        plan.wake_within(POLL_SOON);
        if self.is_outdated(job, false) {
            return plan.with_children(Vec::new());
        }
        if is_stuck(job, &self.observed.pods, self.now - since) {
            // The cause goes into the status first, since it cannot be read once the Job is gone.
            let is_reported = plan.status.blocked.replace(cause).is_some();
            if is_reported && self.observed.job_slot.wait.is_some() && !job.annotations().contains_key(URGENT) {
                return plan.with_children(Vec::new());
            }
        }
        plan
    }

    /// A Job of an outdated spec is deleted, and then created again.
    pub fn while_running(&self, mut plan: Plan, job: &Job) -> Plan {
        plan.status.blocked = None;
        if self.is_outdated(job, true) { plan.with_children(Vec::new()) } else { plan }
    }

    fn is_outdated(&self, job: &Job, is_active: bool) -> bool {
        self.observed.database.as_ref().is_some_and(|database| {
            let destination = match self.summary.phase() {
                BackupPhase::Failed => self.summary.destination([&database.destination()]),
                _ if is_active && self.status.start_time.is_none() => self.status.destination.clone(),
                _ => Some(self.destination(database)),
            };
            database.has_outdated(job, destination.as_ref(), is_active)
        })
    }
}
