//! A database's own part in its backups: the schedule, retention, the archiver, and what its status says of them.
//! Pure; the database's plan takes the result in.

mod archiving;
mod pruning;
mod readers;
mod reporting;
mod restoring;
#[cfg(test)]
mod tests;
mod volume;

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{Container, PersistentVolumeClaim, Pod},
};
use operator_core::{Child, Condition, Event, Gauge, Health, Time};

pub use self::{pruning::job_name as prune_job_name, restoring::initial_restore_name};
use super::{
    brief::{self, Brief},
    schedule::Schedule,
    subject::{ClaimState, Subject},
};
use crate::{
    api::{backup::ChronosDBBackup, policy::BackupSummary, restore::ChronosDBRestore, values::Size},
    archive::archiver,
    record::Record,
    store::manifest::Trigger,
    worker::progress::Refusals,
};

pub const BACKUP_FAILING: &str = "BackupFailing";
pub const BACKUPS_AT_RISK: &str = "BackupsAtRisk";
pub const BACKUP_VOLUME_DIFFERS: &str = "BackupVolumeDiffers";
pub const RETENTION_DELAYED: &str = "RetentionDelayed";
pub const ARCHIVING: &str = "Archiving";
pub const RESTORE_FROM_IGNORED: &str = "RestoreFromIgnored";

#[derive(Clone, Debug, Default)]
pub struct Observed {
    /// Of all databases that had this name.
    pub backups: Vec<Brief>,
    /// The unfinished ones of its namespace, and those of other namespaces that are reading.
    pub restores: Vec<Arc<ChronosDBRestore>>,
    /// The one for the present `spec.restoreFrom`.
    pub initial_restore: Option<ChronosDBRestore>,
    /// Why it cannot create its Job.
    pub initial_refusal: Option<String>,
    pub prune_job: Option<Job>,
    pub prune_pods: Vec<Pod>,
    pub prune_refusals: Refusals,
    /// Whether its Deployment exists.
    pub has_archiver: bool,
    /// As that Deployment has it.
    pub archiver_container: Option<Container>,
    pub archiver_pods: Vec<Pod>,
    /// Why the API server does not admit its pod.
    pub archiver_refusal: Option<String>,
    pub archiver: Option<archiver::State>,
    /// The claim that the archive goes to.
    pub claim: Option<ClaimState>,
    /// The one that the operator has created.
    pub default_claim: Option<PersistentVolumeClaim>,
    /// The bytes that it could not be resized to a moment ago, and why.
    pub resize_refusal: Option<(u64, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Request(Box<ChronosDBBackup>),
    /// Marks a backup whose data is to be removed.
    Expire {
        name: String,
        uid: String,
    },
    /// Takes that mark off a backup that Object Lock has kept whole.
    Postpone {
        name: String,
        uid: String,
        until: Time,
    },
    /// Sends the next prune Job to the endpoint that the backup was written to.
    MarkNotCopied {
        name: String,
        uid: String,
    },
    /// Deletes the object alone.
    Forget {
        name: String,
        uid: String,
    },
    CreateClaim(Box<PersistentVolumeClaim>),
    ResizeClaim(Size),
    /// Unless it has changed since this resource version.
    DeleteEmptyClaim {
        version: String,
    },
    StartPruning(Box<Job>),
    EndPruning,
    /// Frees the restore lock, if the restore with this UID still has it.
    Unlock {
        holder: String,
    },
    Record(Box<Record>),
    /// The archive has begun a new run.
    NoteBreak {
        record: Box<Record>,
        event: Event,
    },
    Publish(Event),
}

#[derive(Debug, Default)]
pub struct Upkeep {
    pub children: Vec<Child>,
    pub steps: Vec<Step>,
    pub summary: BackupSummary,
    pub conditions: Vec<Condition>,
    pub gauges: Vec<Gauge>,
    pub wake: Option<Duration>,
    /// Why the database cannot get its first data.
    pub stall: Option<Health>,
    /// Its one child is a restore that does not exist yet.
    pub begins_restore: bool,
    /// What keeps the policy from being carried out, beside failed backups.
    trouble: Option<(&'static str, String)>,
}

impl Upkeep {
    fn wake_at(&mut self, time: Time, now: Time) {
        let delay = (time - now).to_std().unwrap_or_default();
        self.wake = Some(self.wake.map_or(delay, |wake| wake.min(delay)));
    }

    /// Whether a backup may be requested now. Runs never overlap.
    fn may_request(&self, subject: &Subject, observed: &Observed) -> bool {
        let running = |backup: &Brief| backup.recurs_for(subject.record.lineage()) && !backup.phase().is_final();
        subject.readable(false).is_ok()
            && !observed.backups.iter().any(running)
            && !self.steps.iter().any(|step| matches!(step, Step::Request(_)))
    }

    fn request(&mut self, subject: &Subject, name: &str, trigger: Trigger) {
        self.steps.push(Step::Request(Box::new(brief::request(
            name,
            &subject.site,
            subject.record.lineage(),
            trigger,
        ))));
    }
}

/// `before` is the summary in the database's status.
pub fn plan(subject: &Subject, before: &BackupSummary, observed: &Observed, now: Time) -> Upkeep {
    let mut upkeep = Upkeep::default();
    restoring::plan(&mut upkeep, subject, observed);
    pruning::plan(&mut upkeep, subject, observed, now);
    volume::plan(&mut upkeep, subject, observed);
    keep_schedule(&mut upkeep, subject, before, observed, now);
    archiving::plan(&mut upkeep, subject, before, observed, now);
    reporting::plan(&mut upkeep, subject, before, observed);
    let encrypts = subject.destination().s3.is_some_and(|s3| s3.server_side_encryption.is_some());
    if encrypts != subject.record.encrypts_uploads {
        upkeep.steps.push(Step::Record(subject.record.with(|record| record.encrypts_uploads = encrypts).into()));
    }
    if subject.paused {
        upkeep.steps.clear();
    }
    upkeep
}

fn keep_schedule(upkeep: &mut Upkeep, subject: &Subject, before: &BackupSummary, observed: &Observed, now: Time) {
    upkeep.summary.last_schedule_time = before.last_schedule_time;
    let schedule = match Schedule::of(&subject.site.policy) {
        None => return,
        Some(Err(cause)) => return upkeep.trouble = Some(("InvalidSchedule", format!("spec.backup: {cause}"))),
        Some(Ok(schedule)) => schedule,
    };
    upkeep.summary.next_schedule_time = schedule.next(now);
    if let Some(next) = upkeep.summary.next_schedule_time {
        upkeep.wake_at(next, now);
    }
    let Some(due) = schedule.due(before.last_schedule_time.unwrap_or(subject.created), now) else { return };
    // The name follows from the time, so that a run is not repeated when its status was never written.
    let name = format!("{}-{}", subject.site.database, due.format("%Y%m%d-%H%M"));
    if observed.backups.iter().any(|backup| backup.name == name) {
        upkeep.summary.last_schedule_time = Some(due);
    } else if upkeep.may_request(subject, observed) {
        upkeep.request(subject, &name, Trigger::Schedule);
    }
}
