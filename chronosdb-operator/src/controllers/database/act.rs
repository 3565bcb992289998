//! Carries out the plan's steps.

mod backups;
mod certificates;

use std::time::Duration;

use chrono::Utc;
use chronosdb_api::{ChronosDB, database::WhenDeleted};
use chronosdb_etcd::{Incarnation, admin::AdminCall};
use chronosdb_protocol::Ordinal;
use chronosdb_storage::manifest::Trigger;
use futures::future::try_join_all;
use operator_core::{Cache, Context, Failure, Key, Meta, Patch};
use serde_json::{Value, json};

use super::{
    context::{Databases, recent_failures::FailedStep},
    observe::objects,
    plan::{Action, Chains, Kept},
    relabel::Relabel,
};
use crate::{
    config::catalog::Engine,
    lifecycle::Step,
    render::{database, member},
    state::{
        backup_summary, labels,
        names::{
            CLASS_ANNOTATION, DATABASE_LABEL, DISCARD_ANNOTATION, DRAINED_ANNOTATION, ENGINE_CONTAINER,
            ENGINE_IMAGE_ANNOTATION, ENGINE_VERSION_ANNOTATION, EVICTABLE_ANNOTATION, MOVED_ANNOTATION,
            NUDGED_ANNOTATION, Names, RESIZED_ANNOTATION, SERVING_LABEL,
        },
        record::{Record, copies::RECORD_COPY_ANNOTATION, store::create_or_reclaim},
    },
};

const ASK_AGAIN: Duration = Duration::from_millis(500);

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
            outcome = outcome.and(actor.follow(chain).await);
        }
        outcome
    }
}

impl Actor<'_> {
    async fn follow(&self, chain: Vec<Action>) -> Result<(), Failure> {
        let Databases { records, secrets, caches, .. } = self.databases;
        for action in chain {
            match action {
                Action::Lifecycle(step) => self.take(step).await?,
                Action::BackupPolicy(step) => caches.keep_up(&self.names, step, self.context).await?,
                Action::Certificates { update, over } => self.write_certificates(update, over).await?,
                Action::Relabel(Relabel { of, meta, patch: change }) => {
                    patch(self.databases.cache_of(of), &meta.key, &meta.uid, change).await?;
                }
                Action::SetOwner { of, meta } => {
                    let cache = match of {
                        Kept::Record => &records.0,
                        Kept::Authorities => secrets,
                    };
                    let change = json!({"metadata": {"ownerReferences": self.owners(&meta).await?}});
                    patch(cache, &meta.key, &meta.uid, change).await?;
                }
            }
        }
        Ok(())
    }

    async fn take(&self, step: Step) -> Result<(), Failure> {
        let (Databases { claims, pods, .. }, names) = (self.databases, &self.names);
        match step {
            Step::Begin(record) => self.begin(&record).await,
            Step::Record(record) => self.write(&record).await,
            Step::BeginReplacement(record) => self.begin_replacement(&record).await,
            Step::CopyRecord { ordinal, uid } => self.copy_record(ordinal, &uid).await,
            Step::CreateClaim(ordinal) => self.create_claim(ordinal).await,
            Step::ResizeClaim { ordinal, uid, bytes } => self.resize_claim(ordinal, &uid, bytes).await,
            Step::DeleteClaim { ordinal, uid } => delete(claims, &names.claim(ordinal), &uid, json!({})).await,
            Step::DeletePod { ordinal, uid, force } => {
                delete(pods, &names.member(ordinal), &uid, json!({"gracePeriodSeconds": force.then_some(0)})).await
            }
            Step::SetImage { ordinal, uid, to } => patch(pods, &names.member(ordinal), &uid, move_to(&to)).await,
            Step::SetServing { ordinal, uid, serving } => {
                patch(pods, &names.member(ordinal), &uid, serve(serving)).await
            }
            Step::RefreshCertificates { ordinal, uid } => patch(pods, &names.member(ordinal), &uid, nudge()).await,
            Step::AllowEviction { ordinal, uid } => patch(pods, &names.member(ordinal), &uid, allow_eviction()).await,
            Step::Discard { ordinal, uid, names: data } => {
                patch(pods, &names.member(ordinal), &uid, discard(&data)).await
            }
            Step::RecreateStatefulSet { uid } => self.recreate_stateful_set(&uid).await,
            Step::ResyncStatefulSet => self.resync_stateful_set().await,
            Step::RetrySeed => self.delete_seed_jobs().await,
            Step::TakeBackup { name } => self.take_backup(&name).await,
            Step::EtcdCall(ordinal, request) => self.ask(ordinal, request).await,
            Step::EmitEvent(event) => {
                self.context.publish(event).await;
                Ok(())
            }
        }
    }

    /// The cache shows only claims that have our labels, and may lag. Founding a cluster beside data would be the worst
    /// of mistakes, so the API server is asked.
    async fn begin(&self, record: &Record) -> Result<(), Failure> {
        let (claims, names) = (&self.databases.claims, &self.names);
        let found = try_join_all(Ordinal::all().map(async |ordinal| claims.fetch(&names.claim(ordinal)).await)).await?;
        let Some(claim) = found.into_iter().flatten().next() else {
            return self.write(record).await;
        };
        let found: Value = claim.decode()?;
        let was_ours = has_copy(&found) || found["metadata"]["labels"][DATABASE_LABEL] == names.database();
        if was_ours && claims.get(&claim.meta.key).is_none() {
            let labelled = json!({"metadata": {"labels": names.labels()}});
            return patch(claims, &claim.meta.key, &claim.meta.uid, labelled).await;
        }
        let name = &claim.meta.key.name;
        let message = format!(
            "claim {name} exists, and no record says what it holds; use another name, or delete it if its data is of no use"
        );
        Err(Failure::stalled("NameTaken", message))
    }

    async fn begin_replacement(&self, record: &Record) -> Result<(), Failure> {
        let _counting = self.databases.replacing.lock().await;
        if self.databases.replacements_are_full(&record.owner) {
            return Err(Failure::wait(Duration::from_secs(5), "other databases are replacing members"));
        }
        self.write(record).await
    }

    async fn write(&self, record: &Record) -> Result<(), Failure> {
        self.databases.records.write_labelled(&self.names, record, &self.database.spec.labels).await
    }

    async fn copy_record(&self, ordinal: Ordinal, uid: &str) -> Result<(), Failure> {
        let (Databases { records, claims, .. }, key) = (self.databases, self.names.claim(ordinal));
        let (Some(record), Some(claim)) = (records.get(&self.names), claims.get(&key)) else { return Ok(()) };
        let annotations = json!({RECORD_COPY_ANNOTATION: record.encode()?});
        let metadata = json!({"annotations": annotations, "ownerReferences": self.owners(&claim.meta).await?});
        patch(claims, &key, uid, json!({"metadata": metadata})).await
    }

    async fn create_claim(&self, ordinal: Ordinal) -> Result<(), Failure> {
        let (Databases { records, claims, .. }, names) = (self.databases, &self.names);
        let labels = member::merged([json!(names.labels()), json!(member::selector(names))]);
        // The first claim must never be without its copy: alone, it would forbid the bootstrap that made it.
        let record = records.get(names).ok_or_else(|| Failure::wait(ASK_AGAIN, "the record has changed"))?;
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
        match self.databases.claims.patch(&self.names.claim(ordinal), &Patch::Merge(change)).await {
            Err(refusal) if matches!(refusal.code(), Some(403 | 422)) => {
                // The status names the first claim, so the words about that one stay.
                let (recent_failures, step) = (&self.databases.recent_failures, FailedStep::Growth(size.bytes()));
                if recent_failures.recent(&self.names.0, step).is_none() {
                    recent_failures.note(&self.names.0, step, &refusal);
                }
                Ok(())
            }
            grown => Ok(grown.map(drop)?),
        }
    }

    async fn recreate_stateful_set(&self, uid: &str) -> Result<(), Failure> {
        let Some(set) = self.own_set() else { return Ok(()) };
        delete(&self.databases.sets, &set.key, uid, json!({"propagationPolicy": "Orphan"})).await
    }

    async fn resync_stateful_set(&self) -> Result<(), Failure> {
        let Some(set) = self.own_set() else { return Ok(()) };
        patch(&self.databases.sets, &set.key, &set.uid, nudge()).await
    }

    fn own_set(&self) -> Option<Meta> {
        self.databases.sets.get(&self.names.0).map(|set| set.meta.clone()).filter(|set| self.owns(set))
    }

    async fn delete_seed_jobs(&self) -> Result<(), Failure> {
        let (jobs, prefix) = (&self.databases.jobs, self.names.with_suffix("seed-").name);
        for job in jobs.of(&self.names.0) {
            if self.owns(&job.meta) && job.meta.key.name.starts_with(&*prefix) {
                jobs.delete(&job.meta).await?;
            }
        }
        self.databases
            .caches
            .runs
            .forget(|job| job.namespace == self.names.0.namespace && job.name.starts_with(&*prefix));
        Ok(())
    }

    async fn take_backup(&self, name: &str) -> Result<(), Failure> {
        let Some(record) = self.databases.records.get(&self.names) else { return Ok(()) };
        let backup = backup_summary::request(
            name,
            self.names.database(),
            &self.database.spec.labels,
            record.lineage(),
            Trigger::Upgrade,
        );
        self.databases.caches.request(self.names.namespace(), &backup).await
    }

    async fn ask(&self, ordinal: Ordinal, request: AdminCall) -> Result<(), Failure> {
        let name = self.names.member(ordinal).name;
        let admin = self.databases.probes.admin(&self.names.0, ordinal);
        let mut admin = admin.ok_or_else(|| Failure::wait(ASK_AGAIN, format!("{name} no longer answers")))?;
        let Err(error) = admin.perform(request.clone(), || self.context.confirm_leadership()).await else {
            tracing::info!(member = %name, ?request, "done");
            return Ok(());
        };
        if error.is_not_yet() {
            return Err(Failure::wait(ASK_AGAIN, error.to_string()));
        }
        if request == AdminCall::Defragment {
            self.databases.recent_failures.note(&self.names.0, FailedStep::Defragmentation, &error);
        }
        Err(Failure::transient("EngineError", format!("{name} failed to {request}: {error}")))
    }

    /// The strategic patch that makes an object's owners follow `storage.whenDeleted`.
    async fn owners(&self, meta: &Meta) -> Result<Vec<Value>, Failure> {
        let is_desired = self.database.spec.storage.when_deleted == WhenDeleted::Delete;
        let unwanted = objects::database_owner(meta).filter(|_| !is_desired || !self.owns(meta));
        let mut owners: Vec<_> = unwanted.map(|uid| json!({"$patch": "delete", "uid": uid})).into_iter().collect();
        if is_desired && !self.owns(meta) {
            self.context.confirm_resource().await?;
            owners.push(self.context.owner_reference());
        }
        Ok(owners)
    }

    fn owns(&self, meta: &Meta) -> bool {
        objects::database_owner(meta).is_some_and(|uid| self.database.metadata.uid.as_deref() == Some(uid))
    }
}

fn move_to(Engine { image, version, .. }: &Engine) -> Value {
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

/// Patches this very object. If it has been replaced in the meantime, the plan is made again.
async fn patch(cache: &Cache, key: &Key, uid: &str, mut change: Value) -> Result<(), Failure> {
    change["metadata"]["uid"] = uid.into();
    match cache.patch(key, &Patch::Strategic(change)).await {
        Err(error) if error.to_string().contains("metadata.uid") => {
            Err(Failure::wait(ASK_AGAIN, format!("{} was replaced", key.name)))
        }
        patched => patched.map(drop).map_err(|error| Failure::from(error).during(format!("change {}", key.name))),
    }
}

async fn delete(cache: &Cache, key: &Key, uid: &str, options: Value) -> Result<(), Failure> {
    tracing::info!(object = %key.name, %options, "deleting");
    let meta = Meta { key: key.clone(), uid: uid.into(), ..Meta::default() };
    cache.delete_with(&meta, options).await.map_err(|error| Failure::from(error).during(format!("delete {}", key.name)))
}
