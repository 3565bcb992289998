//! A backup's place under `--max-backup-jobs`: waiting for one, and giving it up when its Job cannot start.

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

/// A Job that ends wakes whoever is next. No watch shows a place that was left without one.
const LOOK_SOON: Duration = Duration::from_secs(3);
const LOOK_LATER: Duration = Duration::from_secs(60);
/// How long a place is kept for a Job that the API server refuses.
const CREATED_WITHIN: TimeDelta = TimeDelta::seconds(10);

impl Planner<'_> {
    /// Adds `job` to a plan that only reports, once it is this backup's turn.
    pub fn in_turn(&self, mut plan: Plan, info: &DatabaseInfo, job: Job, address: &BackupAddress) -> Plan {
        let (job_slot, mut job) = (self.observed.job_slot, info.stamp(job, Some(&address.destination)));
        if info.awaits(&self.summary.name) {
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
            Some(cause) => format!("{wait}. It gave up its place, since {cause}"),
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
            LOOK_SOON
        } else {
            LOOK_LATER
        });
        plan
    }

    /// For a Job without a running pod. If it cannot start it stays, so that a cluster autoscaler sees its pod, but only
    /// until another backup wants its place. Merely not counting it would let all such Jobs start at once.
    pub fn while_waiting(&self, mut plan: Plan, job: &Job, cause: String) -> Plan {
        let since = self.summary.status.pending_since.unwrap_or(self.now);
        plan.status.pending_since = Some(since);
        plan.wake_within(LOOK_SOON);
        if self.is_outdated(job, false) {
            return plan.with_children(Vec::new());
        }
        if is_stuck(job, &self.observed.pods, self.now - since) {
            // The cause is written first, since nothing tells of it once the Job is gone.
            let is_told = plan.status.blocked.replace(cause).is_some();
            if is_told && self.observed.job_slot.wait.is_some() && !job.annotations().contains_key(URGENT) {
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
        self.observed.info.as_ref().is_some_and(|info| {
            let destination = match self.summary.phase() {
                BackupPhase::Failed => self.summary.destination([&info.destination()]),
                _ if is_active && self.status.start_time.is_none() => self.status.destination.clone(),
                _ => Some(self.destination(info)),
            };
            info.has_outdated(job, destination.as_ref(), is_active)
        })
    }
}
