//! What becomes of one ChronosDBBackup. Pure.

use std::time::Duration;

use chrono::SubsecRound;
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{PersistentVolumeClaim, Pod},
};
use kube::ResourceExt;
use operator_core::{Child, Event, Health, Time};

use super::{
    brief::Brief,
    jobs::{self, Address},
    subject::{ClaimState, Subject},
};
use crate::{
    api::backup::{BackupPhase, BackupStatus, ChronosDBBackup},
    store::manifest::{Manifest, Trigger},
    worker::{
        deadline::Deadline,
        pod::child_name,
        progress::{Progress, is_at_work, progress},
    },
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Observed {
    pub subject: Option<Subject>,
    /// The claim that the backup goes to. Looked at only before its Job is created.
    pub claim: Option<ClaimState>,
    pub job: Option<Job>,
    pub cleanup: Option<Job>,
    /// Those of both Jobs.
    pub pods: Vec<Pod>,
}

/// The one step that there is: create the default volume.
pub(super) type Plan = operator_core::Plan<Box<PersistentVolumeClaim>, BackupStatus>;

pub(super) fn job_name(backup: &ChronosDBBackup) -> String {
    child_name(&backup.name_any(), &backup.uid().unwrap_or_default(), "backup")
}

pub(super) fn cleanup_name(backup: &ChronosDBBackup) -> String {
    child_name(&backup.name_any(), &backup.uid().unwrap_or_default(), "cleanup")
}

pub(super) fn plan(backup: &ChronosDBBackup, observed: &Observed, now: Time) -> Plan {
    let brief = Brief::of(backup);
    let attempt = Attempt { backup, brief: &brief, observed, now: now.trunc_subsecs(0) };
    match brief.phase() {
        BackupPhase::Completed => report(brief.status.clone()).with_children(Vec::new()),
        BackupPhase::Failed => attempt.clean_up(),
        BackupPhase::Pending | BackupPhase::Running | BackupPhase::Verifying => attempt.within_timeout(),
    }
}

struct Attempt<'a> {
    backup: &'a ChronosDBBackup,
    brief: &'a Brief,
    observed: &'a Observed,
    now: Time,
}

impl Attempt<'_> {
    fn within_timeout(&self) -> Plan {
        let policy = self.observed.subject.as_ref().and_then(|subject| subject.site.policy.timeout.clone());
        let timeout = self.backup.spec.timeout.clone().or(policy).unwrap_or(DEFAULT_TIMEOUT.into());
        let deadline = Deadline::new(timeout, self.brief.created, self.now);
        let mut plan = match &self.observed.job {
            Some(job) => self.follow(job),
            None if self.brief.status.start_time.is_some() => self.fail("its Job was deleted", false),
            None => self.start(&deadline),
        };
        if plan.status.phase.is_some_and(BackupPhase::is_final) {
            return plan;
        }
        if deadline.remaining().is_zero() {
            let (timeout, last) = (deadline.timeout, plan.status.message.unwrap_or_default());
            // A pod that has a node may start at any moment.
            let has_node = |pod: &Pod| pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_some());
            let untouched = plan.status.phase == Some(BackupPhase::Pending) && !self.observed.pods.iter().any(has_node);
            return self.fail(&format!("it did not finish within its timeout of {timeout}: {last}"), untouched);
        }
        plan.wake_within(deadline.remaining());
        plan
    }

    fn start(&self, deadline: &Deadline) -> Plan {
        let database = &self.brief.database;
        let Some(subject) = &self.observed.subject else {
            return self.going(BackupPhase::Pending, format!("waiting for a ChronosDB {database} in this namespace"));
        };
        let cluster = match subject.readable(self.brief.trigger == Trigger::Restore) {
            Ok(cluster) => cluster,
            Err(hold) => return self.going(BackupPhase::Pending, format!("waiting: {database} {hold}")),
        };
        let mut plan = self.going(BackupPhase::Pending, "starting".into());
        // The address is recorded before anything is written there, so that it is never lost.
        let Some(address) = Address::of(self.brief) else {
            let destination = self.backup.spec.destination.clone().unwrap_or_else(|| subject.destination());
            let path = subject.site.path().backup(&self.brief.name, &self.brief.uid, self.brief.created);
            plan.status.location = Some(destination.url(database, &path.to_string()));
            plan.status.destination = Some(destination);
            plan.status.path = Some(path.into());
            return plan;
        };
        match subject.provide(&address.destination, self.observed.claim) {
            Err(cause) => return self.fail(&cause, true),
            Ok(Some(claim)) => plan.steps.push(Box::new(claim)),
            Ok(None) => {
                let (name, deadline) = (job_name(self.backup), deadline.for_job());
                let job = jobs::backup(&subject.verifying_site(), cluster, &name, self.brief, &address, deadline);
                plan.children = Some(vec![Child::new(&job).once()]);
            }
        }
        plan
    }

    fn follow(&self, job: &Job) -> Plan {
        let mut plan = match progress::<Manifest>(job, &self.observed.pods) {
            Progress::Waiting(cause) => self.going(self.brief.phase(), cause),
            Progress::Running { last_step: false } => self.going(BackupPhase::Running, "taking the snapshot".into()),
            Progress::Running { last_step: true } => {
                self.going(BackupPhase::Verifying, "reading the snapshot back and restoring it".into())
            }
            Progress::Done(manifest) => return self.complete(manifest),
            Progress::Failed { cause, tidy } => self.fail(&cause, tidy),
        };
        plan.status.start_time.get_or_insert(self.now);
        plan
    }

    /// Leaves the children alone: the Job goes only once the status holds its report.
    fn complete(&self, manifest: Manifest) -> Plan {
        let message =
            format!("verified by restoring it: {} keys at revision {}", manifest.key_count, manifest.revision);
        let mut plan = report(BackupStatus {
            phase: Some(BackupPhase::Completed),
            message: Some(message.clone()),
            size_bytes: Some(manifest.stored.size_bytes),
            revision: Some(manifest.revision),
            key_count: Some(manifest.key_count),
            checksum: Some(manifest.stored.checksum),
            engine_version: Some(manifest.engine_version.to_string()),
            incarnation: Some(manifest.origin.incarnation.to_string()),
            start_time: Some(manifest.start_time),
            completion_time: Some(manifest.completion_time),
            ..self.brief.status.clone()
        });
        plan.events.push(Event::normal("Completed", message));
        plan
    }

    /// `tidy` if nothing can be left in the destination. Otherwise the path stays in the status until it is cleaned.
    fn fail(&self, cause: &str, tidy: bool) -> Plan {
        let old = self.brief.status.clone();
        report(BackupStatus {
            phase: Some(BackupPhase::Failed),
            message: Some(cause.into()),
            completion_time: Some(self.now),
            path: old.path.clone().filter(|_| !tidy),
            location: None,
            ..old
        })
    }

    fn clean_up(&self) -> Plan {
        let mut plan = report(self.brief.status.clone()).with_children(Vec::new());
        let (Some(address), Some(subject)) = (Address::of(self.brief), &self.observed.subject) else { return plan };
        match &self.observed.cleanup {
            // A pod that is being stopped could still write.
            None if self.observed.job.is_some() || self.observed.pods.iter().any(is_at_work) => {}
            None => {
                let name = cleanup_name(self.backup);
                let job =
                    jobs::prune(&subject.site, &name, &address.destination, vec![address.path], Default::default());
                plan.children = Some(vec![Child::new(&job).once()]);
            }
            Some(job) => {
                plan.children = None;
                match progress::<()>(job, &self.observed.pods) {
                    Progress::Waiting(_) | Progress::Running { .. } => return plan,
                    Progress::Done(()) => {}
                    Progress::Failed { cause, .. } => {
                        let note = format!("files may be left in {}: {cause}", address.path);
                        plan.events.push(Event::warning("CleanupFailed", note));
                    }
                }
                plan.status.path = None;
            }
        }
        plan
    }

    fn going(&self, phase: BackupPhase, message: String) -> Plan {
        report(BackupStatus { phase: Some(phase), message: Some(message), ..self.brief.status.clone() })
    }
}

fn report(status: BackupStatus) -> Plan {
    let message = status.message.clone().unwrap_or_default();
    let health = match status.phase.unwrap_or_default() {
        BackupPhase::Pending => Health::reconciling("Pending", message),
        BackupPhase::Running => Health::reconciling("Running", message),
        BackupPhase::Verifying => Health::reconciling("Verifying", message),
        BackupPhase::Completed => Health::ready("Completed", message),
        BackupPhase::Failed => Health::stalled("Failed", message),
    };
    Plan::new(status, health)
}
