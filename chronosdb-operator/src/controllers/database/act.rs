//! Carries out the steps of a ChronosDB's plan.

mod auth;
mod backups;
mod certificates;

use std::time::Duration;

use chrono::Utc;
use chronosdb_api::ChronosDB;
use chronosdb_etcd::{
    Incarnation,
    admin::{AdminCall, AdminError},
};
use chronosdb_protocol::Ordinal;
use chronosdb_storage::manifest::Trigger;
use operator_core::{Cache, Context, Failure, Key, Meta, Patch};
use serde_json::{Value, json};

use super::{
    auth::AuthStep,
    context::{Databases, recent_failures::FailedStep},
    observe::objects,
    plan::{Action, Chains, Kept, backup_policy::steps::PolicyStep},
    relabel::Relabel,
};
use crate::{
    config::catalog::Engine,
    controllers::shared::caches::Caches,
    lifecycle::{OwnerChange, Step},
    render::{database, member},
    state::{
        backup_summary, labels,
        names::{
            CLASS_ANNOTATION, DISCARD_ANNOTATION, DRAINED_ANNOTATION, ENGINE_CONTAINER, ENGINE_IMAGE_ANNOTATION,
            ENGINE_VERSION_ANNOTATION, EVICTABLE_ANNOTATION, MOVED_ANNOTATION, NUDGED_ANNOTATION, Names,
            RESIZED_ANNOTATION, SERVING_LABEL,
        },
        record::{Record, copies::RECORD_COPY_ANNOTATION, store::create_or_reclaim},
    },
};

const RETRY_AFTER: Duration = Duration::from_millis(500);

struct Actor<'a> {
    databases: &'a Databases,
    database: &'a ChronosDB,
    names: Names,
    context: &'a Context<'a>,
}

impl Databases {
    pub async fn act(&self, database: &ChronosDB, chains: Chains, context: &Context<'_>) -> Result<(), Failure> {
        let actor = Actor { databases: self, database, names: Names(Key::of(database)), context };
        let mut outcome = Ok(());
        for chain in chains.0 {
            outcome = outcome.and(actor.run_chain(chain).await);
        }
        outcome
    }
}

impl Actor<'_> {
    async fn run_chain(&self, chain: Vec<Action>) -> Result<(), Failure> {
        let caches = &self.databases.caches;
        for action in chain {
            // What is missing may have been deleted with the database, while the cache still has that. Most of these
            // objects have no owner at first, so they would stay for ever.
            if self.creates(&action) {
                self.context.confirm_resource().await?;
            }
            match action {
                Action::Lifecycle(step) => self.lifecycle_step(step).await?,
                Action::BackupPolicy(step) => caches.act_on_backups(&self.names, step, self.context).await?,
                Action::Certificates { update, over } => self.write_certificates(update, over).await?,
                Action::Auth(step) => self.auth_step(step).await?,
                Action::Relabel(Relabel { of, meta, patch: change }) => {
                    patch(self.databases.cache_of(of), &meta.key, &meta.uid, change).await?;
                }
                Action::SetOwner { of, meta, owner } => {
                    let cache = match of {
                        Kept::Record => &caches.records.0,
                        Kept::Secret => &caches.secrets,
                    };
                    let change = json!({"metadata": {"ownerReferences": self.owners(owner).await?}});
                    patch(cache, &meta.key, &meta.uid, change).await?;
                }
            }
        }
        Ok(())
    }

    fn creates(&self, action: &Action) -> bool {
        match action {
            Action::Lifecycle(Step::Begin(_) | Step::Record(_) | Step::BeginReplacement(_))
            | Action::BackupPolicy(PolicyStep::Record(_) | PolicyStep::NoteBreak { .. }) => {
                self.databases.caches.records.0.get(&self.names.record()).is_none()
            }
            Action::Lifecycle(step) => matches!(step, Step::CreateClaim(_) | Step::TakeBackup { .. }),
            Action::BackupPolicy(step) => {
                matches!(step, PolicyStep::Request(_) | PolicyStep::CreateClaim(_) | PolicyStep::StartJob(_))
            }
            Action::Certificates { over, .. } | Action::Auth(AuthStep::WriteList { over, .. }) => over.is_none(),
            Action::Auth(_) | Action::Relabel(_) | Action::SetOwner { .. } => false,
        }
    }

    async fn lifecycle_step(&self, step: Step) -> Result<(), Failure> {
        let (Databases { caches, sets, .. }, names) = (self.databases, &self.names);
        let Caches { claims, pods, .. } = caches;
        match step {
            Step::Begin(record) | Step::Record(record) => self.write(&record).await,
            Step::BeginReplacement(record) => self.begin_replacement(&record).await,
            Step::CopyRecord { ordinal, uid, owner } => self.copy_record(ordinal, &uid, owner).await,
            Step::LabelClaim { ordinal, uid } => {
                patch(claims, &names.claim(ordinal), &uid, json!({"metadata": {"labels": names.labels()}})).await
            }
            Step::CreateClaim(ordinal) => self.create_claim(ordinal).await,
            Step::ResizeClaim { ordinal, uid, bytes } => self.resize_claim(ordinal, &uid, bytes).await,
            Step::DeleteClaim { ordinal, uid } => delete(claims, &names.claim(ordinal), &uid, json!({})).await,
            Step::DeletePod { ordinal, uid, force } => {
                delete(pods, &names.member(ordinal), &uid, json!({"gracePeriodSeconds": force.then_some(0)})).await
            }
            Step::SetImage { ordinal, uid, to } => patch(pods, &names.member(ordinal), &uid, set_image(&to)).await,
            Step::SetServing { ordinal, uid, serving } => {
                patch(pods, &names.member(ordinal), &uid, serve(serving)).await
            }
            Step::RefreshCertificates { ordinal, uid } => patch(pods, &names.member(ordinal), &uid, nudge()).await,
            Step::AllowEviction { ordinal, uid } => patch(pods, &names.member(ordinal), &uid, allow_eviction()).await,
            Step::Discard { ordinal, uid, names: data } => {
                patch(pods, &names.member(ordinal), &uid, discard(&data)).await
            }
            Step::RecreateStatefulSet { uid } => {
                delete(sets, &names.0, &uid, json!({"propagationPolicy": "Orphan"})).await
            }
            Step::ResyncStatefulSet { uid } => patch(sets, &names.0, &uid, nudge()).await,
            Step::RetrySeed => self.delete_seed_jobs().await,
            Step::TakeBackup { name, lineage } => {
                let backup = backup_summary::request(
                    &name,
                    names.database(),
                    &self.database.spec.labels,
                    &lineage,
                    Trigger::Upgrade,
                );
                caches.request(names.namespace(), &backup).await
            }
            Step::EtcdCall(ordinal, request) => self.call_etcd(ordinal, request).await,
            Step::EmitEvent(event) => {
                self.context.publish(event).await;
                Ok(())
            }
        }
    }

    async fn begin_replacement(&self, record: &Record) -> Result<(), Failure> {
        let _counting = self.databases.replacing.lock().await;
        if self.databases.replacements_are_full(&record.owner) {
            return Err(Failure::wait(Duration::from_secs(5), "other databases are replacing members"));
        }
        self.write(record).await
    }

    async fn write(&self, record: &Record) -> Result<(), Failure> {
        self.databases.caches.records.write_labelled(&self.names, record, &self.database.spec.labels).await
    }

    async fn copy_record(&self, ordinal: Ordinal, uid: &str, owner: OwnerChange) -> Result<(), Failure> {
        let (Caches { records, claims, .. }, key) = (&self.databases.caches, self.names.claim(ordinal));
        let Some(record) = records.get(&self.names).filter(|_| claims.get(&key).is_some()) else { return Ok(()) };
        let annotations = json!({RECORD_COPY_ANNOTATION: record.encode()?});
        let metadata = json!({"annotations": annotations, "ownerReferences": self.owners(owner).await?});
        patch(claims, &key, uid, json!({"metadata": metadata})).await
    }

    async fn create_claim(&self, ordinal: Ordinal) -> Result<(), Failure> {
        let (Caches { records, claims, .. }, names) = (&self.databases.caches, &self.names);
        let labels = member::merged([json!(names.labels()), json!(member::selector(names))]);
        // The first claim must carry a copy of the record from the start. A claim without one blocks the bootstrap.
        let record = records.get(names).ok_or_else(|| Failure::wait(RETRY_AFTER, "the record has changed"))?;
        let mut annotations = json!({RECORD_COPY_ANNOTATION: record.encode()?});
        if let Some(class) = &self.database.spec.storage.storage_class_name {
            annotations[CLASS_ANNOTATION] = class.as_str().into();
        }
        let metadata = json!({"name": &*names.claim(ordinal).name, "labels": labels, "annotations": annotations});
        let claim = json!({"metadata": metadata, "spec": database::claim_spec(&self.database.spec.storage)});
        create_or_reclaim(claims, names, &labels::added(&self.database.spec.labels, claim), has_copy).await
    }

    async fn resize_claim(&self, ordinal: Ordinal, uid: &str, bytes: u64) -> Result<(), Failure> {
        let size = &self.database.spec.storage.size;
        let request = if bytes == size.bytes() { size.as_str().into() } else { bytes.to_string() };
        let annotations = json!({RESIZED_ANNOTATION: format!("{bytes} {}", Utc::now().to_rfc3339())});
        let spec = json!({"resources": {"requests": {"storage": request}}});
        let change = json!({"metadata": {"uid": uid, "annotations": annotations}, "spec": spec});
        match self.databases.caches.claims.patch(&self.names.claim(ordinal), &Patch::Merge(change)).await {
            Err(refusal) if matches!(refusal.code(), Some(403 | 422)) => {
                // The status names the first claim, so the first refusal is the one to keep.
                let (recent_failures, step) = (&self.databases.recent_failures, FailedStep::Growth(size.bytes()));
                if recent_failures.recent(&self.names.0, step).is_none() {
                    recent_failures.note(&self.names.0, step, &refusal);
                }
                Ok(())
            }
            grown => Ok(grown.map(drop)?),
        }
    }

    async fn delete_seed_jobs(&self) -> Result<(), Failure> {
        let (jobs, prefix) = (&self.databases.caches.jobs, self.names.with_suffix("seed-").name);
        for job in jobs.of(&self.names.0) {
            if self.owns(&job.meta) && job.meta.key.name.starts_with(&*prefix) {
                jobs.delete(&job.meta).await?;
            }
        }
        self.databases
            .caches
            .job_cache
            .forget(|job| job.namespace == self.names.0.namespace && job.name.starts_with(&*prefix));
        Ok(())
    }

    async fn call_etcd(&self, ordinal: Ordinal, request: AdminCall) -> Result<(), Failure> {
        let name = self.names.member(ordinal).name;
        let admin = self.databases.probes.admin(&self.names.0, ordinal);
        let mut admin = admin.ok_or_else(|| Failure::wait(RETRY_AFTER, format!("{name} no longer answers")))?;
        let reconfigures = matches!(request, AdminCall::AddLearner { .. } | AdminCall::Remove(_));
        let Err(error) = admin.perform(request.clone(), || self.context.confirm_leadership()).await else {
            tracing::info!(member = %name, ?request, "done");
            if reconfigures {
                self.databases.refusals.forget(&self.names.0);
            }
            return Ok(());
        };
        if matches!(error, AdminError::NotYet(_)) {
            if reconfigures {
                self.databases.refusals.note(&self.names.0, ordinal, &error, Utc::now());
            }
            return Err(Failure::wait(RETRY_AFTER, error.to_string()));
        }
        if request == AdminCall::Defragment {
            self.databases.recent_failures.note(&self.names.0, FailedStep::Defragmentation, &error);
        }
        Err(Failure::transient("EngineError", format!("{name} failed to {request}: {error}")))
    }

    /// The change as a strategic patch of `ownerReferences`.
    async fn owners(&self, change: OwnerChange) -> Result<Vec<Value>, Failure> {
        let mut owners: Vec<_> = change.remove.map(|uid| json!({"$patch": "delete", "uid": uid})).into_iter().collect();
        if change.add {
            self.context.confirm_resource().await?;
            owners.push(self.context.owner_reference());
        }
        Ok(owners)
    }

    fn owns(&self, meta: &Meta) -> bool {
        objects::database_owner(meta).is_some_and(|uid| self.database.metadata.uid.as_deref() == Some(uid))
    }
}

fn set_image(Engine { image, version, .. }: &Engine) -> Value {
    let now = Utc::now().to_rfc3339();
    let annotations =
        json!({ENGINE_IMAGE_ANNOTATION: image, ENGINE_VERSION_ANNOTATION: version, MOVED_ANNOTATION: now});
    json!({"metadata": {"annotations": annotations}, "spec": {"containers": [{"name": ENGINE_CONTAINER, "image": image}]}})
}

fn serve(serving: bool) -> Value {
    let annotations = json!({DRAINED_ANNOTATION: (!serving).then(|| Utc::now().to_rfc3339())});
    json!({"metadata": {"labels": {SERVING_LABEL: serving.to_string()}, "annotations": annotations}})
}

fn discard(names: &[Incarnation]) -> Value {
    json!({"metadata": {"annotations": {DISCARD_ANNOTATION: member::list(names)}}})
}

fn allow_eviction() -> Value {
    json!({"metadata": {"annotations": {EVICTABLE_ANNOTATION: member::AGENT_VOLUME}}})
}

fn nudge() -> Value {
    json!({"metadata": {"annotations": {NUDGED_ANNOTATION: Utc::now().to_rfc3339()}}})
}

fn has_copy(claim: &Value) -> bool {
    claim["metadata"]["annotations"][RECORD_COPY_ANNOTATION].is_string()
}

/// Patches the object with this UID. If the object has been replaced in the meantime, the plan is made again.
async fn patch(cache: &Cache, key: &Key, uid: &str, mut change: Value) -> Result<(), Failure> {
    change["metadata"]["uid"] = uid.into();
    match cache.patch(key, &Patch::Strategic(change)).await {
        Err(error) if error.to_string().contains("metadata.uid") => {
            Err(Failure::wait(RETRY_AFTER, format!("{} was replaced", key.name)))
        }
        patched => patched.map(drop).map_err(|error| Failure::from(error).during(format!("change {}", key.name))),
    }
}

async fn delete(cache: &Cache, key: &Key, uid: &str, options: Value) -> Result<(), Failure> {
    tracing::info!(object = %key.name, %options, "deleting");
    let meta = Meta { key: key.clone(), uid: uid.into(), ..Meta::default() };
    cache.delete_with(&meta, options).await.map_err(|error| Failure::from(error).during(format!("delete {}", key.name)))
}
