//! What becomes of one ChronosDBBackup. Pure.

mod queueing;

use std::time::Duration;

use chrono::{SubsecRound, TimeDelta};
use chronosdb_api::{
    ChronosDBBackup,
    backup::{BackupPhase, BackupStatus},
    destination::Destination,
};
use chronosdb_protocol::jobs::{
    backup::{BackupArgs, BackupResult},
    find::FindArgs,
    report::FailureKind,
};
use chronosdb_storage::manifest::{BackupOrigin, Trigger};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{PersistentVolumeClaim, Pod},
};
use kube::ResourceExt;
use operator_core::{Event, Time};

use super::{observe::Observed, report::report};
use crate::{
    controllers::{
        self,
        shared::{
            database_info::DatabaseInfo,
            deadline::Deadline,
            job_cache::is_collected,
            job_progress::{JobProgress, is_active},
        },
    },
    render::jobs::backup,
    state::{
        backup_summary::{BackupAddress, BackupSummary},
        job_names::{backup_job_name, cleanup_job_name},
        outcome::Outcome,
        record::Record,
    },
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);
/// From when the backup failed. A Job's own deadline would begin anew each time that it gives up its place.
const CLEANUP_STARTS_WITHIN: TimeDelta = TimeDelta::hours(1);
/// No watch of this backup shows the pods of an earlier object.
const LOOK_AGAIN: Duration = Duration::from_secs(2);
const NOT_THERE: &str =
    "this name stands for an earlier backup, which is not in its destination; to take a new one, use another name";

#[derive(Debug, PartialEq)]
pub enum Step {
    /// Reserves a place until its Job exists.
    TakeSlot,
    ReleaseSlot,
    /// The default volume.
    CreateClaim(Box<PersistentVolumeClaim>),
    /// Notes where the backup of this name is.
    Record(Box<Record>),
    /// Tells the restore that waits for this backup why it has failed.
    MarkNoHealthyMember,
    Remember(Box<Outcome<BackupStatus>>),
}

pub type Plan = operator_core::Plan<Step, BackupStatus>;

pub fn plan(backup: &ChronosDBBackup, observed: &Observed, now: Time) -> Plan {
    let summary = BackupSummary::of(backup);
    if summary.is_remembered {
        return report(summary.status).with_children(Vec::new());
    }
    let (before, now) = (&summary.status, now.trunc_subsecs(0));
    let waited = before.queued_since.map(|since| u32::try_from((now - since).num_seconds()).unwrap_or_default());
    let queued_seconds = waited.into_iter().chain(before.queued_seconds).reduce(u32::saturating_add);
    let status = BackupStatus { queued_since: None, queued_seconds, pending_since: None, ..before.clone() };
    let attempt = Planner { backup, summary: &summary, status, observed, now };
    let mut plan = match summary.phase() {
        BackupPhase::Failed if summary.status.path.is_some() => attempt.clean_up_in_time(),
        BackupPhase::Completed | BackupPhase::Failed => attempt.remember(),
        BackupPhase::Pending | BackupPhase::Running | BackupPhase::Verifying => attempt.within_timeout(),
    };
    // From when its Job exists, that is its place.
    if observed.job_slot.reserved.is_some() && plan.children.as_ref().is_none_or(Vec::is_empty) {
        plan.steps.insert(0, Step::ReleaseSlot);
    }
    plan
}

struct Planner<'a> {
    backup: &'a ChronosDBBackup,
    summary: &'a BackupSummary,
    /// The last one, as it is if the backup no longer waits for its turn or its pod.
    status: BackupStatus,
    observed: &'a Observed,
    now: Time,
}

impl Planner<'_> {
    fn within_timeout(&self) -> Plan {
        let policy = self.observed.info.as_ref().and_then(|info| info.pod_config.policy.timeout.clone());
        let timeout = self.backup.spec.timeout.clone().or(policy).unwrap_or(DEFAULT_TIMEOUT.into());
        let queued = TimeDelta::seconds(self.status.queued_seconds.unwrap_or_default().into());
        let deadline = Deadline::new(timeout, self.summary.created + queued, self.now);
        let mut plan = match &self.observed.job {
            Some(job) => self.follow(job),
            None => self.start(&deadline),
        };
        if plan.status.phase.is_some_and(BackupPhase::is_final) {
            return plan;
        }
        if deadline.remaining().is_zero() {
            let (timeout, last) = (deadline.timeout, plan.status.blocked.or(plan.status.message).unwrap_or_default());
            // A pod that has a node may start at any moment.
            let has_node = |pod: &Pod| pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_some());
            // A Job that is gone may have run while the operator was away.
            let untouched = self.observed.job.is_some()
                && plan.status.phase == Some(BackupPhase::Pending)
                && !self.observed.pods.iter().any(has_node);
            return self.fail(&format!("it did not finish within its timeout of {timeout}: {last}"), untouched);
        }
        if plan.status.queued_since.is_none() {
            plan.wake_within(deadline.remaining());
        }
        plan
    }

    /// Also after a Job was lost: the next one finds its snapshot if that was verified, and otherwise takes another.
    fn start(&self, deadline: &Deadline) -> Plan {
        let (database, name) = (&self.summary.database, &self.summary.name);
        let Some(info) = &self.observed.info else {
            return self.going(BackupPhase::Pending, format!("waiting for a ChronosDB {database} in this namespace"));
        };
        let earlier = info.record.ledger.destination_of(name);
        let is_first_data = info.cluster.is_none()
            && info.restore_from.as_ref().is_some_and(|source| source.backup_name.as_ref() == Some(name));
        let cluster = match info.readable(self.summary.trigger == Trigger::Restore) {
            _ if earlier.is_some() || is_first_data => None,
            Ok(cluster) => Some(cluster),
            Err(hold) => return self.going(BackupPhase::Pending, format!("waiting: {database} {hold}")),
        };
        if let Some(pod) = self.observed.pods.iter().find(|pod| is_active(pod)) {
            let mut plan =
                self.going(BackupPhase::Pending, format!("waiting for the earlier pod {} to end", pod.name_any()));
            plan.wake_within(LOOK_AGAIN);
            return plan.with_children(Vec::new());
        }
        let refusal = self.observed.refusal.clone();
        let mut plan = self.going(BackupPhase::Pending, refusal.clone().unwrap_or("starting".into()));
        plan.status.blocked = refusal.or(plan.status.blocked);
        // The address is recorded before anything is written there, so that it is never lost.
        let destination = self.destination(info);
        let Some(address) = BackupAddress::of(self.summary).filter(|address| address.destination == destination) else {
            let path = info.pod_config.path().backup(name, &self.summary.uid, self.summary.created).to_string();
            plan.status.location = Some(destination.url(database, plan.status.path.get_or_insert(path)));
            plan.status.destination = Some(destination);
            return plan;
        };
        match info.provide(&address.destination, self.observed.claim) {
            Err(cause) => self.fail(&cause, true),
            Ok(Some(claim)) => {
                plan.steps.push(Step::CreateClaim(claim.into()));
                plan
            }
            Ok(None) => {
                let (name, deadline) = (backup_job_name(self.backup), deadline.for_job());
                let job = match cluster {
                    Some(cluster) => {
                        let origin = BackupOrigin {
                            namespace: info.pod_config.namespace.clone(),
                            database: database.clone(),
                            name: self.summary.name.clone(),
                            incarnation: cluster.incarnation.clone(),
                            trigger: self.summary.trigger,
                        };
                        backup::backup(&info.verification_pod_config(), cluster, &name, origin, &address, deadline)
                    }
                    None => backup::find(&info.pod_config, &name, &address),
                };
                self.in_turn(plan, info, job, &address)
            }
        }
    }

    /// It follows the database's spec to another place only until a pod has been at work.
    fn destination(&self, info: &DatabaseInfo) -> Destination {
        let (present, own) = (info.destination(), self.backup.spec.destination.as_ref());
        let used = self.status.destination.as_ref().filter(|_| self.status.start_time.is_some());
        match (used.or(info.record.ledger.destination_of(&self.summary.name)), own) {
            (Some(used), Some(own)) if used == own => own.clone(),
            (Some(used), _) => used.reached_as(&present, &self.summary.database, own.is_some()).unwrap_or(used.clone()),
            (None, Some(own)) => own.clone(),
            (None, None) => present,
        }
    }

    fn follow(&self, job: &Job) -> Plan {
        let mut plan = match self.observed.pod_rejections.progress::<BackupArgs>(job, &self.observed.pods) {
            JobProgress::Waiting(cause) => {
                let mut plan = self.while_waiting(self.going(self.summary.phase(), cause.clone()), job, cause);
                plan.steps.extend(self.replaced_claim().filter(|_| plan.children.is_none()));
                return plan;
            }
            JobProgress::Running { last_step: false } => {
                self.while_running(self.going(BackupPhase::Running, "taking the snapshot".into()), job)
            }
            JobProgress::Running { last_step: true } => {
                let message = "reading the snapshot back and restoring it";
                self.while_running(self.going(BackupPhase::Verifying, message.into()), job)
            }
            JobProgress::Done(Some(verified)) => return self.complete(verified),
            JobProgress::Done(None) => self.fail(NOT_THERE, true),
            JobProgress::Lost => {
                self.going(self.summary.phase(), "its pod was deleted".into()).with_children(Vec::new())
            }
            // The mark comes first, so that the restore never sees the failure without it.
            JobProgress::Failed { cause, kind: FailureKind::NoHealthyMember, .. }
                if self.summary.trigger == Trigger::Restore && !self.summary.found_no_healthy_member =>
            {
                let mut plan = self.going(self.summary.phase(), cause);
                plan.steps.push(Step::MarkNoHealthyMember);
                plan
            }
            JobProgress::Failed { cause, tidy, .. } => self.fail(&cause, tidy),
        };
        plan.status.start_time.get_or_insert(self.now);
        plan
    }

    /// The default claim is deleted if it never had a volume and the spec has changed.
    fn replaced_claim(&self) -> Option<Step> {
        let info = self.observed.info.as_ref()?;
        let destination = Some(self.destination(info)).filter(Destination::is_default_volume)?;
        Some(Step::CreateClaim(info.provide(&destination, self.observed.claim).ok()??.into()))
    }

    /// Leaves the children alone: the Job goes only once the status holds its report.
    fn complete(&self, result: BackupResult) -> Plan {
        controllers::backup::report::completed(self.status.clone(), &self.summary.database, result)
    }

    /// Puts the end where it outlives the status: into an annotation, and for a name that a user chose into the record.
    fn remember(&self) -> Plan {
        let BackupSummary { name, status, trigger, .. } = self.summary;
        let mut plan = report(status.clone()).with_children(Vec::new());
        if let (Some(info), Some(destination)) = (&self.observed.info, &status.destination)
            && (*trigger, self.summary.phase()) == (Trigger::Manual, BackupPhase::Completed)
            && info.record.ledger.destination_of(name).is_none()
        {
            let noted = info.record.with(|record| record.ledger.note_backup(name.clone(), destination.clone()));
            plan.steps.push(Step::Record(noted.into()));
        }
        plan.steps.push(Step::Remember(Outcome::new(self.backup, &self.backup.spec, status.clone(), true).into()));
        plan
    }

    fn fail(&self, cause: &str, tidy: bool) -> Plan {
        controllers::backup::report::failed(self.status.clone(), cause, tidy, self.now)
    }

    /// A Job that is at work may finish.
    fn clean_up_in_time(&self) -> Plan {
        let (mut plan, end) = (self.clean_up(), self.summary.time() + CLEANUP_STARTS_WITHIN);
        let is_working = self.observed.cleanup.as_ref().is_some_and(|job| {
            let progress = self.observed.pod_rejections.progress::<FindArgs>(job, &self.observed.pods);
            matches!(progress, JobProgress::Running { .. })
        });
        let is_open = plan.status.phase == Some(BackupPhase::Failed) && !is_working;
        let Some(path) = plan.status.path.clone().filter(|_| is_open) else { return plan };
        if self.now < end {
            plan.wake_within((end - self.now).to_std().unwrap_or_default());
            return plan;
        }
        let cause = plan.status.blocked.map(|cause| format!(": {cause}")).unwrap_or_default();
        let mut plan = report(BackupStatus { path: None, blocked: None, ..self.status.clone() });
        let note = format!("files may be left in {path}: no Job could remove them within an hour{cause}");
        plan.events.push(Event::warning("CleanupFailed", note));
        plan.with_children(Vec::new())
    }

    fn clean_up(&self) -> Plan {
        let mut plan = report(self.status.clone()).with_children(Vec::new());
        let Some(info) = &self.observed.info else { return plan };
        let Some(address) = BackupAddress::present(self.summary, &info.destination()) else { return plan };
        let is_running = self.observed.job.as_ref().is_some_and(|job| !is_collected(job));
        match &self.observed.cleanup {
            // A pod that is being stopped could still write.
            None if is_running || self.observed.pods.iter().any(is_active) => {}
            None => {
                let job = backup::find(&info.pod_config, &cleanup_job_name(self.backup), &address);
                return self.in_turn(plan, info, job, &address);
            }
            Some(job) => {
                match self.observed.pod_rejections.progress::<FindArgs>(job, &self.observed.pods) {
                    JobProgress::Lost => return plan,
                    JobProgress::Waiting(cause) => return self.while_waiting(report(plan.status), job, cause),
                    JobProgress::Running { .. } => return self.while_running(report(plan.status), job),
                    // It had succeeded, and only the news of that was lost.
                    JobProgress::Done(Some(verified)) => return self.complete(verified),
                    JobProgress::Done(None) => {}
                    JobProgress::Failed { cause, .. } => {
                        let note = format!("files may be left in {}: {cause}", address.path);
                        plan.events.push(Event::warning("CleanupFailed", note));
                    }
                }
                (plan.status.path, plan.status.blocked, plan.children) = (None, None, None);
            }
        }
        plan
    }

    fn going(&self, phase: BackupPhase, message: String) -> Plan {
        report(BackupStatus { phase: Some(phase), message: Some(message), ..self.status.clone() })
    }
}
