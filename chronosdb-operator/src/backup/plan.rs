//! What becomes of one ChronosDBBackup. Pure.

use std::time::Duration;

use chrono::{SecondsFormat, SubsecRound};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{PersistentVolumeClaim, Pod},
};
use kube::ResourceExt;
use operator_core::{Child, Event, Health, Time};

use super::{
    brief::Brief,
    find::Verified,
    jobs::{self, Address},
    subject::{ClaimState, Subject},
};
use crate::{
    api::backup::{BackupPhase, BackupStatus, ChronosDBBackup},
    outcome::Outcome,
    record::Record,
    store::manifest::Trigger,
    worker::{
        deadline::Deadline,
        pod::child_name,
        progress::{Progress, is_at_work, progress},
        runs::is_collected,
    },
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);
/// No watch of this backup shows the pods of an earlier object.
const LOOK_AGAIN: Duration = Duration::from_secs(2);
const NOT_THERE: &str =
    "this name stands for an earlier backup, which is not in its destination; to take a new one, use another name";

#[derive(Default)]
pub struct Observed {
    pub subject: Option<Subject>,
    /// The claim that the backup goes to. Looked at only before its Job is created.
    pub claim: Option<ClaimState>,
    pub job: Option<Job>,
    pub cleanup: Option<Job>,
    /// Those of both Jobs, and of an earlier object of this name.
    pub pods: Vec<Pod>,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    /// The default volume.
    CreateClaim(Box<PersistentVolumeClaim>),
    /// Notes where the backup of this name is.
    Record(Box<Record>),
    Remember(Box<Outcome<BackupStatus>>),
}

pub(super) type Plan = operator_core::Plan<Step, BackupStatus>;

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
        _ if brief.is_remembered => report(brief.status.clone()).with_children(Vec::new()),
        BackupPhase::Failed if brief.status.path.is_some() => attempt.clean_up(),
        BackupPhase::Completed | BackupPhase::Failed => attempt.remember(),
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
            None => self.start(&deadline),
        };
        if plan.status.phase.is_some_and(BackupPhase::is_final) {
            return plan;
        }
        if deadline.remaining().is_zero() {
            let (timeout, last) = (deadline.timeout, plan.status.message.unwrap_or_default());
            // A pod that has a node may start at any moment.
            let has_node = |pod: &Pod| pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_some());
            // A Job that is gone may have run while the operator was away.
            let untouched = self.observed.job.is_some()
                && plan.status.phase == Some(BackupPhase::Pending)
                && !self.observed.pods.iter().any(has_node);
            return self.fail(&format!("it did not finish within its timeout of {timeout}: {last}"), untouched);
        }
        plan.wake_within(deadline.remaining());
        plan
    }

    /// Also after a Job was lost: the next one finds its snapshot if that was verified, and otherwise takes another.
    fn start(&self, deadline: &Deadline) -> Plan {
        let (database, name) = (&self.brief.database, &self.brief.name);
        let Some(subject) = &self.observed.subject else {
            return self.going(BackupPhase::Pending, format!("waiting for a ChronosDB {database} in this namespace"));
        };
        let earlier = subject.record.ledger.destination_of(name);
        let is_first_data = subject.cluster.is_none()
            && subject.restore_from.as_ref().is_some_and(|source| source.backup_name.as_ref() == Some(name));
        let cluster = match subject.readable(self.brief.trigger == Trigger::Restore) {
            _ if earlier.is_some() || is_first_data => None,
            Ok(cluster) => Some(cluster),
            Err(hold) => return self.going(BackupPhase::Pending, format!("waiting: {database} {hold}")),
        };
        let mut plan = self.going(BackupPhase::Pending, "starting".into());
        // The address is recorded before anything is written there, so that it is never lost.
        let Some(address) = Address::of(self.brief) else {
            let destination = earlier.or(self.backup.spec.destination.as_ref()).cloned();
            let destination = destination.unwrap_or_else(|| subject.destination());
            let path = subject.site.path().backup(name, &self.brief.uid, self.brief.created);
            plan.status.location = Some(destination.url(database, &path.to_string()));
            plan.status.destination = Some(destination);
            plan.status.path = Some(path.into());
            return plan;
        };
        if let Some(pod) = self.observed.pods.iter().find(|pod| is_at_work(pod)) {
            let mut plan =
                self.going(BackupPhase::Pending, format!("waiting for the earlier pod {} to end", pod.name_any()));
            plan.wake_within(LOOK_AGAIN);
            return plan.with_children(Vec::new());
        }
        match subject.provide(&address.destination, self.observed.claim) {
            Err(cause) => return self.fail(&cause, true),
            Ok(Some(claim)) => plan.steps.push(Step::CreateClaim(claim.into())),
            Ok(None) => {
                let (name, deadline) = (job_name(self.backup), deadline.for_job());
                let job = match cluster {
                    Some(cluster) => {
                        jobs::backup(&subject.verifying_site(), cluster, &name, self.brief, &address, deadline)
                    }
                    None => jobs::find(&subject.site, &name, &address),
                };
                plan.children = Some(vec![Child::new(&job).once()]);
            }
        }
        plan
    }

    fn follow(&self, job: &Job) -> Plan {
        let mut plan = match progress::<Option<Verified>>(job, &self.observed.pods) {
            Progress::Waiting(cause) => self.going(self.brief.phase(), cause),
            Progress::Running { last_step: false } => self.going(BackupPhase::Running, "taking the snapshot".into()),
            Progress::Running { last_step: true } => {
                self.going(BackupPhase::Verifying, "reading the snapshot back and restoring it".into())
            }
            Progress::Done(Some(verified)) => return self.complete(verified),
            Progress::Done(None) => self.fail(NOT_THERE, true),
            Progress::Lost => self.going(self.brief.phase(), "its pod was deleted".into()).with_children(Vec::new()),
            Progress::Failed { cause, tidy } => self.fail(&cause, tidy),
        };
        plan.status.start_time.get_or_insert(self.now);
        plan
    }

    /// Leaves the children alone: the Job goes only once the status holds its report.
    fn complete(&self, Verified { manifest, earlier }: Verified) -> Plan {
        let (mut status, taken) = (self.brief.status.clone(), manifest.snapshot_time);
        let mut message =
            format!("verified by restoring it: {} keys at revision {}", manifest.key_count, manifest.revision);
        let mut event = Event::normal("Completed", &message);
        if let Some(path) = earlier {
            let taken = taken.to_rfc3339_opts(SecondsFormat::Secs, true);
            message = format!("this name stands for the snapshot of {taken}, so no new one was taken; {message}");
            (status.path, event) = (Some(path.into()), Event::warning("TakenBefore", &message));
        }
        let place = status.destination.as_ref().zip(status.path.as_ref());
        let mut plan = report(BackupStatus {
            phase: Some(BackupPhase::Completed),
            message: Some(message),
            location: place.map(|(destination, path)| destination.url(&self.brief.database, path)),
            size_bytes: Some(manifest.stored.size_bytes),
            revision: Some(manifest.revision),
            key_count: Some(manifest.key_count),
            checksum: Some(manifest.stored.checksum),
            engine_version: Some(manifest.engine_version.to_string()),
            incarnation: Some(manifest.origin.incarnation.to_string()),
            without_quorum: manifest.without_quorum.then_some(true),
            start_time: Some(manifest.start_time),
            completion_time: Some(manifest.completion_time),
            ..status
        });
        plan.events.push(event);
        plan
    }

    /// Puts the end where it outlives the status: into an annotation, and for a name that a user chose into the record.
    fn remember(&self) -> Plan {
        let Brief { name, status, trigger, .. } = self.brief;
        let mut plan = report(status.clone()).with_children(Vec::new());
        if let (Some(subject), Some(destination)) = (&self.observed.subject, &status.destination)
            && (*trigger, self.brief.phase()) == (Trigger::Manual, BackupPhase::Completed)
            && subject.record.ledger.destination_of(name).is_none()
        {
            let noted = subject.record.with(|record| record.ledger.note_backup(name.clone(), destination.clone()));
            plan.steps.push(Step::Record(noted.into()));
        }
        plan.steps.push(Step::Remember(Outcome::new(self.backup, &self.backup.spec, status.clone(), true).into()));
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
        let is_running = self.observed.job.as_ref().is_some_and(|job| !is_collected(job));
        match &self.observed.cleanup {
            // A pod that is being stopped could still write.
            None if is_running || self.observed.pods.iter().any(is_at_work) => {}
            None => {
                let job = jobs::find(&subject.site, &cleanup_name(self.backup), &address);
                plan.children = Some(vec![Child::new(&job).once()]);
            }
            Some(job) => {
                match progress::<Option<Verified>>(job, &self.observed.pods) {
                    Progress::Lost => return plan,
                    Progress::Waiting(_) | Progress::Running { .. } => return report(plan.status),
                    // It had succeeded, and only the news of that was lost.
                    Progress::Done(Some(verified)) => return self.complete(verified),
                    Progress::Done(None) => {}
                    Progress::Failed { cause, .. } => {
                        let note = format!("files may be left in {}: {cause}", address.path);
                        plan.events.push(Event::warning("CleanupFailed", note));
                    }
                }
                (plan.status.path, plan.children) = (None, None);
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
