//! Observes one ChronosDBRestore: its database, its source, the members' volumes and its Jobs.

use std::collections::BTreeMap;

use chronosdb_api::{ChronosDB, ChronosDBRestore, destination::Destination};
use chronosdb_protocol::Ordinal;
use futures::future::try_join_all;
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{PersistentVolumeClaim, Pod},
};
use kube::ResourceExt;
use operator_core::{Failure, Key};
use serde::de::IgnoredAny;

use super::{
    context::Restores,
    source::{ResolvedSource, resolve},
};
use crate::{
    controllers::shared::{
        database_info::{ClaimState, DatabaseInfo},
        job_progress::PodRejections,
    },
    render::jobs::seed::SeedTarget,
    state::{backup_summary::BackupSummary, job_names, names::Names, outcome::RestoreOutcome},
};

#[derive(Default)]
pub struct Observed {
    pub database: Option<DatabaseInfo>,
    /// The backup that the source names.
    pub backup: Option<BackupSummary>,
    /// The present destination of the database that this backup was taken from.
    pub backups_destination: Option<Destination>,
    /// The claim that the source is on. Checked only while there is no seed Job.
    pub claim: Option<ClaimState>,
    /// The members' claims that are not being deleted.
    pub volumes: BTreeMap<Ordinal, Volume>,
    pub has_member_pods: bool,
    /// The database has users that its present cluster has not been given yet.
    pub lacks_users: bool,
    pub inspections: BTreeMap<Ordinal, Job>,
    pub seed: Option<Job>,
    /// The Job that serves the backup volume.
    pub server: Option<Job>,
    /// The pods of all the restore's Jobs.
    pub pods: Vec<Pod>,
    pub pod_rejections: PodRejections,
    /// The backup of the data that is being replaced.
    pub saved: Option<BackupSummary>,
}

#[derive(Clone, Debug, Default)]
pub struct Volume {
    /// The UID of its claim.
    pub claim: String,
    pub is_bound: bool,
    pub seed_target: SeedTarget,
    /// Whether the member's agent answers, since a pod on a dead node stays Running. Probed only while the restore
    /// holds the lock and has no seed Job.
    pub answers: bool,
}

impl Restores {
    pub async fn observe(&self, restore: &ChronosDBRestore) -> Result<Observed, Failure> {
        if restore.is_settled() {
            return Ok(Observed::default());
        }
        let (caches, key, source) = (&self.caches, Key::of(restore), &restore.spec.source);
        let database = key.sibling(&restore.spec.database);
        let (names, info) = (Names(database.clone()), caches.database_info(&database)?);
        if restore.has_ended() {
            return Ok(Observed { database: info, ..Observed::default() });
        }
        let seed_name = job_names::restore_job_name(restore, "seed");
        let (seed, backup) = (
            caches.job_cache.job(&key.sibling(&seed_name)).await?,
            source.backup_name.as_ref().and_then(|name| caches.backup(&key.sibling(name))),
        );
        // Probing an agent that does not answer is slow, so restores that only wait would hold up all others.
        let lock = info.as_ref().and_then(|info| info.record.restore.as_ref());
        let asks = seed.is_none() && lock.is_some_and(|lock| Some(&lock.uid) == restore.metadata.uid.as_ref());
        let volumes = try_join_all(Ordinal::all().map(|ordinal| self.volume(&names, ordinal, asks))).await?;
        let server = caches
            .jobs
            .get(&key.sibling(&job_names::restore_job_name(restore, "serve")))
            .map(|job| job.decode())
            .transpose()?;
        let mut inspections = BTreeMap::new();
        for ordinal in Ordinal::all() {
            let job = caches.job_cache.job(&key.sibling(&job_names::inspect_job_name(restore, ordinal))).await?;
            inspections.extend(job.map(|job| (ordinal, job)));
        }
        let mut observed = Observed {
            server,
            inspections,
            backups_destination: backup.as_ref().and_then(|backup| {
                let database: ChronosDB = caches.databases.get(&key.sibling(&backup.database))?.decode().ok()?;
                database.spec.backup?.destination
            }),
            volumes: volumes.into_iter().flatten().collect(),
            lacks_users: info.as_ref().zip(caches.user_cache.list(&names)).is_some_and(|(info, stored)| {
                info.record.settings.auth && stored.list.cluster_id != info.cluster.as_ref().map(|cluster| cluster.id)
            }),
            has_member_pods: Ordinal::all().any(|ordinal| caches.pods.get(&names.member(ordinal)).is_some()),
            // The names of a restore's Jobs all end in its UID: see `job_names::child_name`.
            pods: caches.job_cache.pods(&database, |owner| owner.rsplit('-').next() == seed_name.rsplit('-').next())?,
            saved: caches.backup(&key.sibling(&job_names::previous_state_backup_name(
                &restore.name_any(),
                &restore.uid().unwrap_or_default(),
            ))),
            ..Observed::default()
        };
        if let (Some(info), None) = (&info, &seed)
            && let Ok(ResolvedSource::Stored { destination, .. }) =
                resolve(source, info, backup.as_ref(), observed.backups_destination.as_ref())
        {
            observed.claim = caches.claim(&database, &destination).await?;
        }
        let jobs: Vec<_> = seed.iter().chain(&observed.server).chain(observed.inspections.values()).collect();
        observed.pod_rejections = caches.pod_rejections(jobs, &observed.pods).await;
        Ok(Observed { database: info, backup, seed, ..observed })
    }

    async fn volume(&self, names: &Names, ordinal: Ordinal, asks: bool) -> Result<Option<(Ordinal, Volume)>, Failure> {
        let Some(claim) = self.caches.claims.get(&names.claim(ordinal)).filter(|claim| !claim.meta.deleting) else {
            return Ok(None);
        };
        let pod: Pod =
            self.caches.pods.get(&names.member(ordinal)).map(|pod| pod.decode()).transpose()?.unwrap_or_default();
        let volume = Volume {
            claim: claim.meta.uid.to_string(),
            is_bound: claim.decode::<PersistentVolumeClaim>()?.spec.is_some_and(|spec| spec.volume_name.is_some()),
            answers: asks && self.caches.states.of_pod::<IgnoredAny>(&pod).await.is_some(),
            seed_target: SeedTarget { ordinal, node: pod.spec.and_then(|spec| spec.node_name) },
        };
        Ok(Some((ordinal, volume)))
    }
}
