//! A backup's place under `--max-backup-jobs`: waiting for one, and giving it up when its Job cannot start.

use std::time::Duration;

use chrono::TimeDelta;
use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use operator_core::Child;

use super::{Attempt, Plan, Step, report};
use crate::{
    api::backup::{BackupPhase, BackupStatus},
    backup::{jobs::Address, places::URGENT, queue::Wait, subject::Subject},
    worker::progress::is_stuck,
};

/// A Job that ends wakes whoever is next. No watch shows a place that was left without one.
const LOOK_SOON: Duration = Duration::from_secs(3);
const LOOK_LATER: Duration = Duration::from_secs(60);
/// How long a place is kept for a Job that the API server refuses.
const CREATED_WITHIN: TimeDelta = TimeDelta::seconds(10);

impl Attempt<'_> {
    /// Adds `job` to a plan that only reports, once it is this backup's turn.
    pub(super) fn in_turn(&self, mut plan: Plan, subject: &Subject, job: Job, address: &Address) -> Plan {
        let (place, mut job) = (self.observed.place, subject.stamp(job, Some(&address.destination)));
        if subject.awaits(&self.brief.name) {
            job.annotations_mut().insert(URGENT.into(), "true".into());
        } else if place.reserved.is_none_or(|since| place.wait.is_some() && self.now - since >= CREATED_WITHIN) {
            return self.queued(plan.status);
        }
        plan.wake_within(CREATED_WITHIN.to_std().unwrap_or_default());
        plan.with_children(vec![Child::new(&job).once()])
    }

    fn queued(&self, status: BackupStatus) -> Plan {
        let (place, before) = (self.observed.place, &self.brief.status);
        let waiting = place.wait.filter(|_| !self.brief.phase().is_final()).map(|wait| match &status.blocked {
            Some(cause) => format!("{wait}. It gave up its place, since {cause}"),
            None => wait.to_string(),
        });
        let mut plan = report(BackupStatus {
            message: waiting.or(status.message.clone()),
            queued_since: before.queued_since.or(Some(self.now)),
            queued_seconds: before.queued_seconds,
            ..status
        });
        plan.steps.extend(place.wait.is_none().then_some(Step::TakePlace));
        plan.wake_within(if place.is_first || place.wait == Some(Wait::Counting) { LOOK_SOON } else { LOOK_LATER });
        plan
    }

    /// For a Job without a running pod. If it cannot start it stays, so that a cluster autoscaler sees its pod, but only
    /// until another backup wants its place. Merely not counting it would let all such Jobs start at once.
    pub(super) fn while_waiting(&self, mut plan: Plan, job: &Job, cause: String) -> Plan {
        let since = self.brief.status.pending_since.unwrap_or(self.now);
        plan.status.pending_since = Some(since);
        plan.wake_within(LOOK_SOON);
        if self.is_outdated(job, false) {
            return plan.with_children(Vec::new());
        }
        if is_stuck(job, &self.observed.pods, self.now - since) {
            // The cause is written first, since nothing tells of it once the Job is gone.
            let is_told = plan.status.blocked.replace(cause).is_some();
            if is_told && self.observed.place.wait.is_some() && !job.annotations().contains_key(URGENT) {
                return plan.with_children(Vec::new());
            }
        }
        plan
    }

    /// A Job of an outdated spec is deleted, and then created again.
    pub(super) fn while_running(&self, mut plan: Plan, job: &Job) -> Plan {
        plan.status.blocked = None;
        if self.is_outdated(job, true) { plan.with_children(Vec::new()) } else { plan }
    }

    fn is_outdated(&self, job: &Job, is_at_work: bool) -> bool {
        self.observed.subject.as_ref().is_some_and(|subject| {
            let destination = match self.brief.phase() {
                BackupPhase::Failed => self.brief.destination([&subject.destination()]),
                _ if is_at_work && self.status.start_time.is_none() => self.status.destination.clone(),
                _ => Some(self.destination(subject)),
            };
            subject.has_outdated(job, destination.as_ref(), is_at_work)
        })
    }
}
