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

pub use self::{pruning::prune_job_name, restoring::initial_restore_name};
use super::{
    brief::BackupSummary,
    schedule::Schedule,
    subject::{ClaimState, DatabaseInfo},
};
use crate::{
    api::{backup::ChronosDBBackup, policy::DatabaseBackupStatus, restore::ChronosDBRestore, values::Size},
    archive::archiver::ArchiverState,
    record::Record,
    store::manifest::Trigger,
    worker::progress::PodRejections,
};

pub const BACKUP_FAILING: &str = "BackupFailing";
pub const BACKUPS_AT_RISK: &str = "BackupsAtRisk";
pub const BACKUP_VOLUME_DIFFERS: &str = "BackupVolumeDiffers";
pub const RETENTION_DELAYED: &str = "RetentionDelayed";
pub const ARCHIVING: &str = "Archiving";
pub const RESTORE_FROM_IGNORED: &str = "RestoreFromIgnored";

#[derive(Clone, Debug, Default)]
pub struct ObservedBackups {
    /// Of all databases that had this name.
    pub backups: Vec<BackupSummary>,
    /// The unfinished ones of its namespace, and those of other namespaces that are reading.
    pub restores: Vec<Arc<ChronosDBRestore>>,
    /// The one for the present `spec.restoreFrom`.
    pub initial_restore: Option<ChronosDBRestore>,
    /// Why it cannot create its Job.
    pub initial_refusal: Option<String>,
    pub prune_job: Option<Job>,
    pub prune_pods: Vec<Pod>,
    pub prune_rejections: PodRejections,
    /// Whether its Deployment exists.
    pub has_archiver: bool,
    /// As that Deployment has it.
    pub archiver_container: Option<Container>,
    pub archiver_pods: Vec<Pod>,
    /// Why the API server does not admit its pod.
    pub archiver_refusal: Option<String>,
    pub archiver: Option<ArchiverState>,
    /// The claim that the archive goes to.
    pub claim: Option<ClaimState>,
    /// The one that the operator has created.
    pub default_claim: Option<PersistentVolumeClaim>,
    /// The bytes that it could not be resized to a moment ago, and why.
    pub resize_refusal: Option<(u64, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PolicyStep {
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
pub struct PolicyPlan {
    pub children: Vec<Child>,
    pub steps: Vec<PolicyStep>,
    pub summary: DatabaseBackupStatus,
    pub conditions: Vec<Condition>,
    pub gauges: Vec<Gauge>,
    pub wake: Option<Duration>,
    /// Why the database cannot get its first data.
    pub stall: Option<Health>,
    /// Its one child is a restore that does not exist yet.
    pub begins_restore: bool,
    /// What keeps the policy from being carried out, beside failed backups.
    failure_reason: Option<(&'static str, String)>,
}

impl PolicyPlan {
    fn wake_at(&mut self, time: Time, now: Time) {
        let delay = (time - now).to_std().unwrap_or_default();
        self.wake = Some(self.wake.map_or(delay, |wake| wake.min(delay)));
    }

    /// Whether a backup may be requested now. Runs never overlap.
    fn may_request(&self, info: &DatabaseInfo, observed: &ObservedBackups) -> bool {
        let running = |backup: &BackupSummary| backup.recurs_for(info.record.lineage()) && !backup.phase().is_final();
        info.readable(false).is_ok()
            && !observed.backups.iter().any(running)
            && !self.steps.iter().any(|step| matches!(step, PolicyStep::Request(_)))
    }

    fn request(&mut self, info: &DatabaseInfo, name: &str, trigger: Trigger) {
        self.steps.push(PolicyStep::Request(Box::new(info.backup_request(name, trigger))));
    }
}

/// `before` is the summary in the database's status.
pub fn plan(info: &DatabaseInfo, before: &DatabaseBackupStatus, observed: &ObservedBackups, now: Time) -> PolicyPlan {
    let mut policy_plan = PolicyPlan::default();
    restoring::plan(&mut policy_plan, info, observed);
    pruning::plan(&mut policy_plan, info, observed, now);
    volume::plan(&mut policy_plan, info, observed);
    keep_schedule(&mut policy_plan, info, before, observed, now);
    archiving::plan(&mut policy_plan, info, before, observed, now);
    reporting::plan(&mut policy_plan, info, before, observed);
    let encrypts = info.destination().s3.is_some_and(|s3| s3.server_side_encryption.is_some());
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
