//! Observes one ChronosDBBackup: its database, its Jobs and their pods.

use chronosdb_api::ChronosDBBackup;
use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use operator_core::{Failure, Key};

use super::{
    context::{Backups, entry},
    slots::JobSlot,
};
use crate::{
    controllers::shared::{
        caches::refusal,
        database_info::{ClaimState, DatabaseInfo},
        job_progress::PodRejections,
    },
    state::{backup_summary::BackupSummary, job_names},
};

#[derive(Default)]
pub struct Observed {
    pub info: Option<DatabaseInfo>,
    pub job_slot: JobSlot,
    /// Why its Job or claim could not be created a moment ago.
    pub refusal: Option<String>,
    /// The claim that the backup goes to. One of the user's is looked at only before the Job is created.
    pub claim: Option<ClaimState>,
    pub job: Option<Job>,
    pub cleanup: Option<Job>,
    /// Those of both Jobs, and of an earlier object of this name.
    pub pods: Vec<Pod>,
    pub pod_rejections: PodRejections,
}

impl Backups {
    pub async fn observe(&self, backup: &ChronosDBBackup) -> Result<Observed, Failure> {
        let (caches, summary) = (&self.caches, BackupSummary::of(backup));
        if summary.is_remembered {
            self.job_slots.release(&Key::of(backup));
            return Ok(Observed::default());
        }
        let database = Key::of(backup).sibling(&summary.database);
        let names = [job_names::backup_job_name(backup), job_names::cleanup_job_name(backup)];
        let job = caches.job_cache.job(&database.sibling(&names[0]))?;
        let claim = match &summary.status.destination {
            // The operator's own may be replaced under a Job that is waiting for it.
            Some(it) if job.is_none() || it.is_default_volume() => caches.claim(&database, it).await?,
            _ => None,
        };
        let cleanup = caches.job_cache.job(&database.sibling(&names[1]))?;
        let pods = caches.job_cache.pods(&database, |owner| names.iter().any(|name| stem(name) == stem(owner)))?;
        Ok(Observed {
            pod_rejections: caches
                .pod_rejections([&job, &cleanup].into_iter().flatten().collect::<Vec<_>>(), &pods)
                .await,
            info: caches.database_info(&database)?,
            job_slot: self.job_slots.look(&entry(backup)),
            refusal: self.resources.get(&Key::of(backup)).and_then(|it| refusal(&it)),
            claim,
            job,
            cleanup,
            pods,
        })
    }
}

/// A Job's name without the UID, which is the same for an earlier object of the backup's name.
fn stem(job: &str) -> Option<&str> {
    Some(job.rsplit_once('-')?.0)
}
