//! Observes and acts for a database's upkeep, on behalf of the database's controller.

use std::time::{Duration, Instant};

use k8s_openapi::api::apps::v1::Deployment;
use operator_core::{Context, Event, Failure, Key, Patch, Triggers};
use serde_json::json;

use super::{
    brief::{BackupSummary, EXPIRED_LABEL, LOCKED_ANNOTATION, NOT_COPIED_ANNOTATION},
    jobs::{RESIZED_TO, archiver_name},
    sources::{Caches, ResizeRefusal, refusal},
    subject::DatabaseInfo,
    upkeep::{ObservedBackups, PolicyStep, initial_restore_name, prune_job_name},
};
use crate::{
    api::{destination::Destination, restore::ChronosDBRestore, values::Size},
    names::Names,
    worker::progress::is_active,
};

const RESIZE_AGAIN_AFTER: Duration = Duration::from_mins(1);

impl Caches {
    /// Makes the database's controller look again when something of its backups changes.
    pub fn watch_backups(&self, triggers: &Triggers) {
        let database_of = |restore: &operator_core::Object| {
            restore.decode::<ChronosDBRestore>().ok().map(|it| restore.meta.key.sibling(&it.spec.database))
        };
        triggers
            .owns(&self.restores)
            .watches(&self.restores, database_of)
            .watches(&self.backups, |backup| [backup.meta.key.sibling(&backup.summary.database)]);
    }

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
            self.runs.pods(&database, |owner| owner.rsplit_once('-').is_some_and(|(name, _)| name == archiver))?;
        let running = archivers.iter().find(|pod| pod.metadata.deletion_timestamp.is_none() && is_active(pod));
        let state = match running {
            Some(pod) => self.state_of(pod).await,
            None => None,
        };
        let deployment = self.deployments.get(&database.sibling(&archiver));
        let deployment = deployment.map(|it| it.decode::<Deployment>()).transpose()?;
        let podless = deployment.as_ref().filter(|_| archivers.is_empty());
        let archiver_refusal = match podless.and_then(|it| Some((it, it.spec.as_ref()?))) {
            Some((deployment, spec)) => self.pod_refusal(deployment, &spec.template).await,
            None => None,
        };
        let prune_job = self.runs.job(&database.sibling(&prune))?;
        let prune_pods = self.runs.pods(&database, |owner| owner == prune)?;
        let prune_rejections = self.refusals(prune_job.as_ref(), &prune_pods).await;
        let destination = info.destination();
        // A look at the user's own claim costs a request, and an archiver that answers has shown that it exists.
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

    pub async fn keep_up(&self, names: &Names, step: PolicyStep, context: &Context<'_>) -> Result<(), Failure> {
        let namespace = names.namespace();
        let default_claim = names.0.sibling(&Destination::default().claim(names.database()));
        match step {
            PolicyStep::Request(backup) => self.request(namespace, &backup).await?,
            PolicyStep::CreateClaim(claim) => self.create_claim(namespace, &claim).await?,
            PolicyStep::ResizeClaim(size) => self.resize(default_claim, &size).await?,
            PolicyStep::DeleteEmptyClaim { version } => {
                // It may have been bound since the watch showed it. No pod starts on a claim that is being deleted.
                let live = self.claims.fetch(&default_claim).await?;
                let Some(claim) = live.filter(|it| it.meta.resource_version.to_string() == version) else {
                    return Err(Failure::wait(Duration::from_secs(1), "the backup volume's claim has changed"));
                };
                self.claims.delete(&claim.meta).await?;
                let note = format!("{} never had a volume, and is made anew as the spec now says", default_claim.name);
                context.publish(Event::normal("BackupVolumeReplaced", note)).await;
            }
            PolicyStep::Postpone { name, uid, until } => {
                let (labels, annotations) = (json!({EXPIRED_LABEL: null}), json!({LOCKED_ANNOTATION: until}));
                let note =
                    Patch::Merge(json!({"metadata": {"uid": uid, "labels": labels, "annotations": annotations}}));
                self.backups.patch(&names.0.sibling(&name), &note).await?;
            }
            PolicyStep::MarkNotCopied { name, uid } => {
                let mark = json!({"metadata": {"uid": uid, "annotations": {NOT_COPIED_ANNOTATION: "true"}}});
                self.backups.patch(&names.0.sibling(&name), &Patch::Merge(mark)).await?;
            }
            PolicyStep::Expire { name, uid } => {
                let mark = Patch::Merge(json!({"metadata": {"uid": uid, "labels": {EXPIRED_LABEL: "true"}}}));
                self.backups.patch(&names.0.sibling(&name), &mark).await?;
            }
            PolicyStep::Forget { name, uid } => {
                if let Some(backup) = self.backups.get(&names.0.sibling(&name)).filter(|it| *it.meta.uid == *uid) {
                    self.backups.delete(&backup.meta).await?;
                }
            }
            PolicyStep::StartPruning(mut job) => {
                job.metadata.owner_references = Some(vec![serde_json::from_value(context.owner_reference())?]);
                match self.jobs.create(namespace, &job).await {
                    Err(error) if error.code() == Some(409) => {
                        return Err(Failure::wait(Duration::from_secs(1), "the last prune Job is being deleted"));
                    }
                    created => drop(created.map_err(|error| Failure::from(error).during("create the prune Job"))?),
                }
            }
            PolicyStep::EndPruning => self.runs.discard(&names.0.sibling(&prune_job_name(names.database()))).await?,
            PolicyStep::Unlock { holder } => {
                let held =
                    self.records.get(names).filter(|it| it.restore.as_ref().is_some_and(|lock| lock.uid == holder));
                if let Some(record) = held {
                    self.records.write(names, &record.with(|record| record.restore = None)).await?;
                }
            }
            PolicyStep::Record(record) => self.records.write(names, &record).await?,
            PolicyStep::Publish(event) => context.publish(event).await,
            PolicyStep::NoteBreak { record, event } => {
                self.records.write(names, &record).await?;
                context.publish(event).await;
            }
        }
        Ok(())
    }

    /// A refusal is no failure of the database, whose backups go on.
    async fn resize(&self, claim: Key, size: &Size) -> Result<(), Failure> {
        let request = Patch::Merge(json!({
            "metadata": {"annotations": {RESIZED_TO: size.bytes().to_string()}},
            "spec": {"resources": {"requests": {"storage": size}}},
        }));
        match self.claims.patch(&claim, &request).await {
            Err(error) if matches!(error.code(), Some(403 | 422)) => {
                let refusal = ResizeRefusal { at: Instant::now(), bytes: size.bytes(), words: error.to_string() };
                self.resize_refusals.lock().insert(claim, refusal);
            }
            answer => drop(answer.map_err(|error| Failure::from(error).during("resize the backup volume"))?),
        }
        Ok(())
    }

    fn resize_refusal(&self, claim: &Key) -> Option<(u64, String)> {
        let mut refusals = self.resize_refusals.lock();
        refusals.retain(|_, refusal| refusal.at.elapsed() < RESIZE_AGAIN_AFTER);
        refusals.get(claim).map(|refusal| (refusal.bytes, refusal.words.clone()))
    }
}
