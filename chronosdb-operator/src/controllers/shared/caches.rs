//! The caches that the controllers share, and the reads and writes that more than one of them needs.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use chrono::{TimeDelta, Utc};
use chronosdb_api::{
    ChronosDB, ChronosDBBackup, ChronosDBRestore, conditions::STALLED, destination::Destination, restore::RestorePhase,
    time_of,
};
use futures::future::join_all;
use k8s_openapi::api::{
    apps::v1::Deployment,
    batch::v1::Job,
    core::v1::{ConfigMap, PersistentVolumeClaim, Pod, PodTemplateSpec, Secret},
};
use kube::{Resource, ResourceExt};
use operator_core::{Api, Cache, Failure, Json, Key, Kind, Meta, Object, Operator, Summary, Triggers, Watch};
use parking_lot::Mutex;

use super::{
    database_info::{ClaimState, DatabaseInfo},
    dry_run,
    index::Index,
    job_cache::{JobCache, is_collected},
    job_progress::{PodRejections, has_ended, owns},
    state_client::StateClient,
    user_cache::UserCache,
};
use crate::{
    config::Config,
    state::{
        backup_summary::BackupSummary,
        names::{DATABASE_LABEL, Names},
        outcome::RestoreOutcome,
        prune_protection::with_prune_protection,
        record::{Records, copies::RecordState},
    },
};

const ANSWER_WITHIN: Duration = Duration::from_secs(2);
const POD_APPEARS_WITHIN: TimeDelta = TimeDelta::seconds(2);

#[derive(Clone)]
pub struct Caches {
    pub config: Arc<Config>,
    pub databases: Cache,
    pub records: Records,
    pub backups: Cache<BackupSummary>,
    pub unsettled_backups: Arc<Index<BackupSummary, BackupSummary>>,
    pub restores: Cache,
    pub unsettled_restores: Arc<Index<Json, ChronosDBRestore>>,
    /// At most one for each database.
    pub reading_restores: Arc<Index<Json, ChronosDBRestore>>,
    pub claims: Cache,
    pub deployments: Cache,
    pub jobs: Cache,
    pub pods: Cache,
    pub secrets: Cache,
    pub user_cache: UserCache,
    pub job_cache: JobCache,
    /// By claim.
    pub resize_refusals: Arc<Mutex<HashMap<Key, ResizeRefusal>>>,
    pub api: Api,
    pub states: StateClient,
}

pub struct ResizeRefusal {
    pub at: Instant,
    pub bytes: u64,
    pub message: String,
}

impl Caches {
    pub fn new(operator: &mut Operator, config: &Config) -> Self {
        let (jobs, pods) = (operator.children::<Job>(), operator.children::<Pod>());
        let backups: Cache<BackupSummary> = operator.summaries(Watch::all(Kind::of::<ChronosDBBackup>()));
        let restores = operator.resources::<ChronosDBRestore>();
        let (databases, records) = (operator.resources::<ChronosDB>(), operator.children::<ConfigMap>());
        let secrets = operator.children::<Secret>();
        Self {
            user_cache: UserCache::new(operator, &secrets, &databases, &records),
            unsettled_backups: Index::new(&backups, |it| (!it.summary.is_remembered).then(|| it.summary.clone())),
            unsettled_restores: Index::new(&restores, |it| {
                it.decode().ok().filter(|it: &ChronosDBRestore| !it.is_settled())
            }),
            reading_restores: Index::new(&restores, |it| {
                it.decode().ok().filter(|it: &ChronosDBRestore| it.phase() == RestorePhase::Preparing)
            }),
            api: operator.api(),
            resize_refusals: Arc::default(),
            job_cache: JobCache::new(operator.api(), jobs.clone(), pods.clone()),
            config: Arc::new(config.clone()),
            databases,
            records: Records(records),
            secrets,
            backups,
            restores,
            claims: operator.children::<PersistentVolumeClaim>(),
            deployments: operator.children::<Deployment>(),
            jobs,
            pods,
            states: StateClient::new(),
        }
    }

    /// None if there is no such database, or it has no record of its own that can be relied on.
    pub fn database_info(&self, database: &Key) -> Result<Option<DatabaseInfo>, Failure> {
        let Some(found) = self.databases.get(database).filter(|found| !found.meta.deleting) else { return Ok(None) };
        let names = Names(database.clone());
        let RecordState::Current(record) = self.records.read(&names, &self.claims)?.choose(&names) else {
            return Ok(None);
        };
        Ok(DatabaseInfo::new(&found.decode()?, *record, &self.config))
    }

    /// Whether a ChronosDBRestore waits to rebuild the database from its volumes.
    pub fn has_waiting_rescue(&self, database: &Key) -> bool {
        self.unsettled_restores.within(&database.namespace).iter().any(|(_, restore)| {
            *restore.spec.database == *database.name
                && restore.spec.source.survivor == Some(true)
                && !restore.has_ended()
        })
    }

    pub fn backup(&self, key: &Key) -> Option<BackupSummary> {
        self.backups.get(key).map(|found| found.summary.clone())
    }

    /// Asks the API server why pods are refused, for each Job that should have a pod by now and has none among `pods`.
    pub async fn pod_rejections(&self, jobs: impl IntoIterator<Item = &Job>, pods: &[Pod]) -> PodRejections {
        let lacks_pod = |job: &&Job| {
            job.metadata.creation_timestamp.as_ref().is_some_and(|it| Utc::now() - time_of(it) >= POD_APPEARS_WITHIN)
                && !(has_ended(job) || is_collected(job) || pods.iter().any(|pod| owns(job, pod)))
        };
        let mut asking = Vec::new();
        for (job, spec) in jobs.into_iter().filter(lacks_pod).filter_map(|job| Some((job, job.spec.as_ref()?))) {
            asking.push(async { Some((job.name_any(), self.pod_refusal(job, &spec.template).await?)) });
        }
        PodRejections(join_all(asking).await.into_iter().flatten().collect())
    }

    /// A slow admission webhook must not keep the reconciles of other namespaces waiting.
    pub async fn pod_refusal(
        &self,
        owner: &impl Resource<DynamicType = ()>,
        template: &PodTemplateSpec,
    ) -> Option<String> {
        tokio::time::timeout(ANSWER_WITHIN, dry_run::of_pod(&self.api, owner, &owner.name_any(), template))
            .await
            .ok()?
    }

    /// None for a bucket. A user's claim is not cached, so this may ask the API server.
    pub async fn claim(&self, database: &Key, destination: &Destination) -> Result<Option<ClaimState>, Failure> {
        let key = database.sibling(&destination.claim(&database.name));
        let found = match self.claims.get(&key) {
            _ if !destination.is_volume() => return Ok(None),
            Some(cached) => Some(cached.decode::<PersistentVolumeClaim>()?),
            None => match self.claims.fetch(&key).await {
                // No claim can have that name.
                Err(error) if error.code() == Some(400) => None,
                live => live?.map(|live| live.decode()).transpose()?,
            },
        };
        Ok(Some(match found.map(|claim| claim.metadata.labels.unwrap_or_default()) {
            None => ClaimState::Absent,
            Some(labels) if labels.get(DATABASE_LABEL).is_some_and(|name| **name == *database.name) => ClaimState::Ours,
            Some(_) => ClaimState::Foreign,
        }))
    }

    /// Succeeds if the claim exists, since another backup may just have created it.
    pub async fn create_claim(&self, namespace: &str, claim: &PersistentVolumeClaim) -> Result<(), Failure> {
        match self.claims.create(namespace, &with_prune_protection(claim)?).await {
            Err(error) if error.code() != Some(409) => Err(Failure::from(error).during("create the backup volume")),
            _ => Ok(()),
        }
    }

    pub async fn request(&self, namespace: &str, backup: &ChronosDBBackup) -> Result<(), Failure> {
        let created = self.backups.create(namespace, &with_prune_protection(backup)?).await;
        created.map(drop).map_err(|error| Failure::from(error).during("create a ChronosDBBackup"))
    }
}

/// The API server's refusal, if the last reconcile of an unfinished backup or restore could not create its Job or
/// claim.
pub fn refusal(resource: &Object) -> Option<String> {
    let resource: serde_json::Value = resource.decode().ok()?;
    let conditions = resource["status"]["conditions"].as_array()?;
    let stalled = conditions.iter().find(|it| it["type"] == STALLED && it["status"] == "True")?;
    stalled["message"].as_str().filter(|_| stalled["reason"] != "Failed").map(Into::into)
}

/// The resources whose Job runs this pod. See [`crate::state::job_names::child_name`].
pub fn owners_of<S: Summary, T: Send + Sync + 'static>(
    resources: &Index<S, T>,
    uid: fn(&T) -> &str,
    pod: &Meta,
) -> Vec<Key> {
    let suffix = pod.owner.as_ref().and_then(|job| job.name.rsplit('-').next()).filter(|suffix| suffix.len() == 8);
    let Some(suffix) = suffix else { return Vec::new() };
    let all = resources.within(&pod.key.namespace).into_iter();
    all.filter(|(_, resource)| uid(resource).starts_with(suffix)).map(|(key, _)| key).collect()
}

impl Caches {
    /// Reconciles a database when one of its backups or restores changes.
    pub fn watch_backups(&self, triggers: &Triggers) {
        let database_of = |restore: &operator_core::Object| {
            restore.decode::<ChronosDBRestore>().ok().map(|it| restore.meta.key.sibling(&it.spec.database))
        };
        triggers
            .owns(&self.restores)
            .watches(&self.restores, database_of)
            .watches(&self.backups, |backup| [backup.meta.key.sibling(&backup.summary.database)]);
    }

    pub fn resize_refusal(&self, claim: &Key) -> Option<(u64, String)> {
        let mut refusals = self.resize_refusals.lock();
        refusals.retain(|_, refusal| refusal.at.elapsed() < RESIZE_AGAIN_AFTER);
        refusals.get(claim).map(|refusal| (refusal.bytes, refusal.message.clone()))
    }
}

const RESIZE_AGAIN_AFTER: Duration = Duration::from_mins(1);
