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
    pub database: Option<DatabaseInfo>,
    pub job_slot: JobSlot,
    /// Why the API server refused to create the backup's Job or claim in the last reconcile.
    pub refusal: Option<String>,
    /// The claim that the backup is written to. A user's own claim is checked only before the Job is created.
    pub claim: Option<ClaimState>,
    pub job: Option<Job>,
    pub cleanup: Option<Job>,
    /// The pods of both Jobs, and those of an earlier backup object of the same name.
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
        let job = caches.job_cache.job(&database.sibling(&names[0])).await?;
        let claim = match &summary.status.destination {
            // The default claim may be replaced while a Job is waiting for it.
            Some(it) if job.is_none() || it.is_default_volume() => caches.claim(&database, it).await?,
            _ => None,
        };
        let cleanup = caches.job_cache.job(&database.sibling(&names[1])).await?;
        let pods = caches.job_cache.pods(&database, |owner| names.iter().any(|name| stem(name) == stem(owner)))?;
        Ok(Observed {
            pod_rejections: caches
                .pod_rejections([&job, &cleanup].into_iter().flatten().collect::<Vec<_>>(), &pods)
                .await,
            database: caches.database_info(&database)?,
            job_slot: self.job_slots.observe(&entry(backup)),
            refusal: self.resources.get(&Key::of(backup)).and_then(|it| refusal(&it)),
            claim,
            job,
            cleanup,
            pods,
        })
    }
}

/// A Job's name without its UID suffix. An earlier backup object of the same name has the same stem.
fn stem(job: &str) -> Option<&str> {
    Some(job.rsplit_once('-')?.0)
}
