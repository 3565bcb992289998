//! Observes a database's backups, restores, archiver and backup volume.

use std::sync::Arc;

use chronosdb_api::{ChronosDBRestore, destination::Destination};
use chronosdb_protocol::jobs::archive::ArchiverState;
use k8s_openapi::api::{
    apps::v1::Deployment,
    batch::v1::Job,
    core::v1::{Container, PersistentVolumeClaim, Pod},
};
use operator_core::Failure;

use crate::{
    controllers::shared::{
        caches::{Caches, refusal},
        database_info::{ClaimState, DatabaseInfo, initial_restore_name},
        job_progress::{PodRejections, is_active},
    },
    state::{
        backup_summary::BackupSummary,
        job_names::{archiver_name, prune_job_name},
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
    pub prune_pods: Vec<Pod>,
    pub prune_rejections: PodRejections,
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
        let (prune, archiver) = (prune_job_name(&database.name), archiver_name(&database.name));
        let archivers =
            self.job_cache.pods(&database, |owner| owner.rsplit_once('-').is_some_and(|(name, _)| name == archiver))?;
        let running = archivers.iter().find(|pod| pod.metadata.deletion_timestamp.is_none() && is_active(pod));
        let state = match running {
            Some(pod) => self.states.of_pod(pod).await,
            None => None,
        };
        let deployment = self.deployments.get(&database.sibling(&archiver));
        let deployment = deployment.map(|it| it.decode::<Deployment>()).transpose()?;
        let podless = deployment.as_ref().filter(|_| archivers.is_empty());
        let archiver_refusal = match podless.and_then(|it| Some((it, it.spec.as_ref()?))) {
            Some((deployment, spec)) => self.pod_refusal(deployment, &spec.template).await,
            None => None,
        };
        let prune_job = self.job_cache.job(&database.sibling(&prune))?;
        let prune_pods = self.job_cache.pods(&database, |owner| owner == prune)?;
        let prune_rejections = self.pod_rejections(prune_job.as_ref(), &prune_pods).await;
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
            backups,
            prune_job,
            prune_pods,
            prune_rejections,
            has_archiver: deployment.is_some(),
            archiver_container: deployment.and_then(|it| it.spec?.template.spec?.containers.into_iter().next()),
            archiver_refusal,
            archiver_pods: archivers,
            archiver: state,
            claim: if needs_claim { self.claim(&database, &destination).await? } else { None },
        })
    }
}
