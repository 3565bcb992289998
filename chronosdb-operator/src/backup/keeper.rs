//! Observes and acts for a database's upkeep, on behalf of the database's controller.

use std::time::Duration;

use operator_core::{Context, Failure, Key, Patch, Triggers};
use serde_json::json;

use super::{
    brief::{Brief, EXPIRED_LABEL},
    jobs::archiver_name,
    sources::Sources,
    subject::Subject,
    upkeep::{Observed, Step, prune_job_name},
};
use crate::{
    api::restore::{ChronosDBRestore, Source},
    names::Names,
    store::layout::Scope,
    worker::progress::is_at_work,
};

impl Sources {
    /// Makes the database's controller look again when something of its backups changes.
    pub fn trigger_upkeep(&self, triggers: &Triggers) {
        let database_of = |restore: &operator_core::Object| {
            restore.decode::<ChronosDBRestore>().ok().map(|it| restore.meta.key.sibling(&it.spec.database))
        };
        triggers
            .owns(&self.restores)
            .watches(&self.restores, database_of)
            .watches(&self.backups, |backup| [backup.meta.key.sibling(&backup.summary.database)]);
    }

    pub async fn observe_upkeep(&self, subject: &Subject) -> Result<Observed, Failure> {
        let database = subject.site.names().0;
        let all = self.backups.within(&database.namespace).into_iter().filter(|backup| !backup.meta.deleting);
        let backups: Vec<Brief> =
            all.filter(|it| *it.summary.database == *database.name).map(|it| it.summary.clone()).collect();
        let restores = self.restores.within("").into_iter().filter(|restore| !restore.meta.deleting);
        let restores: Vec<ChronosDBRestore> = restores.filter_map(|restore| restore.decode().ok()).collect();
        let (prune, archiver) = (prune_job_name(&database.name), archiver_name(&database.name));
        let archivers =
            self.pods(&database, |owner| owner.rsplit_once('-').is_some_and(|(name, _)| name == archiver))?;
        let running = archivers.iter().find(|pod| pod.metadata.deletion_timestamp.is_none() && is_at_work(pod));
        let state = match running {
            Some(pod) => self.state_of(pod).await,
            None => None,
        };
        let destination = subject.destination();
        // A look at the user's own claim costs a request, and an archiver that answers has shown that it exists.
        let is_proven = state.is_some() && destination.named_claim().is_some();
        let needs_claim = subject.site.policy.is_continuous() && !is_proven;
        Ok(Observed {
            being_read: restores.iter().any(|restore| reads(restore, subject, &backups)),
            restores: restores.into_iter().filter(|it| Key::of(it).sibling(&it.spec.database) == database).collect(),
            backups,
            prune_job: self.job(&database.sibling(&prune))?,
            prune_pods: self.pods(&database, |owner| owner == prune)?,
            has_archiver: self.deployments.get(&database.sibling(&archiver)).is_some(),
            archiver_pods: archivers,
            archiver: state,
            claim: if needs_claim { self.claim(&database, &destination).await? } else { None },
        })
    }

    pub async fn keep_up(&self, names: &Names, step: Step, context: &Context<'_>) -> Result<(), Failure> {
        let namespace = names.namespace();
        match step {
            Step::Request(backup) => self.request(namespace, &backup).await?,
            Step::CreateClaim(claim) => self.create_claim(namespace, &claim).await?,
            Step::Expire { name, uid } => {
                let mark = Patch::Merge(json!({"metadata": {"uid": uid, "labels": {EXPIRED_LABEL: "true"}}}));
                self.backups.patch(&names.0.sibling(&name), &mark).await?;
            }
            Step::Forget { name, uid } => {
                if let Some(backup) = self.backups.get(&names.0.sibling(&name)).filter(|it| *it.meta.uid == *uid) {
                    self.backups.delete(&backup.meta).await?;
                }
            }
            Step::StartPruning(mut job) => {
                job.metadata.owner_references = Some(vec![serde_json::from_value(context.owner_reference())?]);
                match self.jobs.create(namespace, &job).await {
                    Err(error) if error.code() == Some(409) => {
                        return Err(Failure::wait(Duration::from_secs(1), "the last prune Job is being deleted"));
                    }
                    created => drop(created.map_err(|error| Failure::from(error).during("create the prune Job"))?),
                }
            }
            Step::EndPruning => {
                let key = names.0.sibling(&prune_job_name(names.database()));
                if let Some(job) = self.jobs.get(&key) {
                    self.jobs.delete(&job.meta).await?;
                }
                self.runs.forget(|job| *job == key);
            }
            Step::Unlock { holder } => {
                let held =
                    self.records.get(names).filter(|it| it.restore.as_ref().is_some_and(|lock| lock.uid == holder));
                if let Some(record) = held {
                    self.records.write(names, &record.with(|record| record.restore = None)).await?;
                }
            }
            Step::Record(record) => self.records.write(names, &record).await?,
            Step::Publish(event) => context.publish(event).await,
            Step::NoteBreak { record, event } => {
                self.records.write(names, &record).await?;
                context.publish(event).await;
            }
        }
        Ok(())
    }
}

/// Whether a restore, in any namespace, may be reading what `subject` has stored.
fn reads(restore: &ChronosDBRestore, subject: &Subject, backups: &[Brief]) -> bool {
    let is_near = restore.metadata.namespace.as_ref() == Some(&subject.site.namespace);
    let Source { backup_name, path, .. } = &restore.spec.source;
    let is_ours = |scope: Scope| format!("/{}", scope.database()).ends_with(&format!("/{}", subject.site.path()));
    !restore.has_ended()
        && match (backup_name, path) {
            (Some(name), _) => is_near && backups.iter().any(|backup| backup.name == *name),
            (None, Some(path)) => path.parse().is_ok_and(is_ours),
            (None, None) => is_near && restore.spec.database == subject.site.database,
        }
}
