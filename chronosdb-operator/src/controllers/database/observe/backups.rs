//! Observes a database's backups, restores, archiver and backup volume.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use chronosdb_api::{ChronosDBRestore, destination::Destination};
use chronosdb_protocol::jobs::archive::ArchiverState;
use chronosdb_storage::keys::{IDENTITY, Key, KeyId};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{Container, PersistentVolumeClaim, Pod, Secret},
};
use operator_core::{Failure, Kind};

use super::workers::Worker;
use crate::{
    controllers::shared::{
        caches::{Caches, refusal},
        database_info::{ClaimState, DatabaseInfo, initial_restore_name},
        job_progress::PodRejections,
    },
    state::{
        backup_summary::BackupSummary,
        job_names::{archiver_name, prove_job_name, prune_job_name},
    },
};

#[derive(Clone, Debug, Default)]
pub struct ObservedBackups {
    /// The backups of every database that has had this name.
    pub backups: Vec<BackupSummary>,
    /// The unfinished restores in this namespace, and those in other namespaces that are reading their source.
    pub restores: Vec<Arc<ChronosDBRestore>>,
    /// The restore for the present `spec.restoreFrom`.
    pub initial_restore: Option<ChronosDBRestore>,
    /// Why that restore cannot create its Job.
    pub initial_refusal: Option<String>,
    pub prune_job: Option<Job>,
    pub prove_job: Option<Job>,
    /// The pods of those two Jobs.
    pub job_pods: Vec<Pod>,
    pub job_rejections: PodRejections,
    /// The keys in each Secret that the database or one of its backups has used, or why it has none.
    pub keys: BTreeMap<String, Result<Vec<KeyId>, String>>,
    /// Whether the archiver's Deployment exists.
    pub has_archiver: bool,
    /// The container in that Deployment.
    pub archiver_container: Option<Container>,
    pub archiver_pods: Vec<Pod>,
    /// Why the API server does not admit the archiver's pod.
    pub archiver_refusal: Option<String>,
    pub archiver: Option<ArchiverState>,
    /// The claim that the archive goes to.
    pub claim: Option<ClaimState>,
    /// The backup claim that the operator has created.
    pub default_claim: Option<PersistentVolumeClaim>,
    /// The size in bytes to which a resize of that claim was recently refused, and why.
    pub resize_refusal: Option<(u64, String)>,
}

impl Caches {
    pub async fn observe_backups(&self, info: &DatabaseInfo) -> Result<ObservedBackups, Failure> {
        let database = info.pod_config.names().0;
        let all = self.backups.within(&database.namespace).into_iter().filter(|backup| !backup.meta.deleting);
        let backups: Vec<BackupSummary> =
            all.filter(|it| *it.summary.database == *database.name).map(|it| it.summary.clone()).collect();
        let mut unsettled = self.unsettled_restores.within(&database.namespace);
        unsettled.extend(
            self.reading_restores.within("").into_iter().filter(|(key, _)| key.namespace != database.namespace),
        );
        let initial = initial_restore_name(info).and_then(|name| self.restores.get(&database.sibling(&name)));
        let claim_key = database.sibling(&Destination::default().claim(&database.name));
        let default_claim = self
            .claims
            .get(&claim_key)
            .filter(|it| !it.meta.deleting && it.meta.instance == Some(database.name.clone()));
        let Worker { deployment, pods: archivers, refusal: archiver_refusal, state } =
            self.worker::<ArchiverState>(&database, &archiver_name(&database.name)).await?;
        let (prune, prove) = (prune_job_name(&database.name), prove_job_name(&database.name));
        let prune_job = self.job_cache.job(&database.sibling(&prune)).await?;
        let prove_job = self.job_cache.job(&database.sibling(&prove)).await?;
        let job_pods = self.job_cache.pods(&database, |owner| owner == prune || owner == prove)?;
        let job_rejections =
            self.pod_rejections(prune_job.iter().chain(&prove_job).collect::<Vec<_>>(), &job_pods).await;
        let destination = info.destination();
        // Checking a user's own claim costs a request, and an archiver that answers proves that the claim exists.
        let is_proven = state.is_some() && destination.named_claim().is_some();
        let needs_claim = info.pod_config.policy.is_continuous() && !is_proven;
        Ok(ObservedBackups {
            restores: unsettled.into_iter().map(|(_, restore)| restore).collect(),
            initial_refusal: initial.as_deref().and_then(refusal),
            initial_restore: initial.filter(|it| !it.meta.deleting).and_then(|it| it.decode().ok()),
            default_claim: default_claim.map(|claim| claim.decode()).transpose()?,
            resize_refusal: self.resize_refusal(&claim_key),
            keys: self.keys(info, &backups).await?,
            backups,
            prune_job,
            prove_job,
            job_pods,
            job_rejections,
            has_archiver: deployment.is_some(),
            archiver_container: deployment.and_then(|it| it.spec?.template.spec?.containers.into_iter().next()),
            archiver_refusal,
            archiver_pods: archivers,
            archiver: state,
            claim: if needs_claim { self.claim(&database, &destination).await? } else { None },
        })
    }

    /// The user's Secrets are not ours to label, so they are read rather than watched.
    async fn keys(
        &self,
        info: &DatabaseInfo,
        backups: &[BackupSummary],
    ) -> Result<BTreeMap<String, Result<Vec<KeyId>, String>>, Failure> {
        let of_backups = backups.iter().filter_map(|it| it.status.encryption.as_ref()?.secret.as_deref());
        let (database, mut keys) = (info.pod_config.names().0, BTreeMap::new());
        for name in info.pod_config.key_secrets().into_iter().chain(of_backups).collect::<BTreeSet<_>>() {
            let secret = self.api.get::<Secret>(&Kind::of::<Secret>(), &database.sibling(name)).await?;
            let ids = match secret.as_ref().map(|secret| secret.data.as_ref().and_then(|data| data.get(IDENTITY))) {
                None => Err("it does not exist".into()),
                Some(None) => Err(format!("it has no key {IDENTITY}")),
                Some(Some(bytes)) => Key::all_in(&String::from_utf8_lossy(&bytes.0)).map_err(|error| error.to_string()),
            };
            keys.insert(name.into(), ids.map(|all| all.iter().map(Key::id).collect()));
        }
        Ok(keys)
    }
}
