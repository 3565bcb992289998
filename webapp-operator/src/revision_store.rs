//! Reads and writes an app's revisions.

use operator_core::{Cache, Context, Failure, Key, Meta, Operator, Patch, reasons};
use serde_json::{Value, json};

use crate::{
    api::WebApp,
    names::REVISION,
    observed::StoredRevision,
    release::trial::Entry,
    revision::{Content, Revision},
};

/// A change to an app's revisions.
#[derive(Debug, PartialEq)]
pub(crate) enum Write {
    Create(Entry, Content),
    /// Also makes the app its owner. It fails if the revision has changed since it was read.
    Update(Entry, Meta),
    Delete(Meta),
}

#[derive(Clone)]
pub(crate) struct RevisionStore(pub(crate) Cache);

impl RevisionStore {
    pub(crate) fn watch(operator: &mut Operator) -> Self {
        Self(operator.cache(operator.managed(REVISION)))
    }

    /// By number. Those without an owner count too, as after a restore of the namespace.
    pub(crate) fn observe(&self, app: &WebApp) -> Result<Vec<StoredRevision>, Failure> {
        let is_ours =
            |meta: &Meta| meta.owner.as_ref().is_none_or(|owner| Some(&*owner.uid) == app.metadata.uid.as_deref());
        let mut revisions = Vec::new();
        for object in self.0.of(&Key::of(app)).iter().filter(|it| !it.meta.deleting && is_ours(&it.meta)) {
            let Revision { entry, content } = Revision::read(&object.decode::<Value>()?).map_err(|error| {
                let name = &object.meta.key.name;
                Failure::stalled(
                    reasons::UNDECODABLE,
                    format!("cannot read ControllerRevision {name}: {error}; repair or delete it"),
                )
            })?;
            revisions.push(StoredRevision { entry, content, meta: object.meta.clone() });
        }
        revisions.sort_by_key(|revision| revision.entry.number);
        Ok(revisions)
    }

    pub(crate) async fn write(&self, app: &WebApp, write: &Write, context: &Context<'_>) -> Result<(), Failure> {
        let owned = |mut object: Value| {
            object["metadata"]["ownerReferences"] = json!([context.owner_reference()]);
            object
        };
        let written = match write {
            Write::Create(entry, content) => {
                // The revisions of a deleted app may be gone while the cache still has the app.
                context.confirm_resource().await?;
                self.0.create(&Key::of(app).namespace, &owned(Revision::manifest(app, entry, content))).await.map(drop)
            }
            Write::Update(entry, meta) => {
                if meta.owner.is_none() {
                    context.confirm_resource().await?;
                }
                let mut patch = owned(Revision::state(entry));
                patch["metadata"]["resourceVersion"] = meta.resource_version.to_string().into();
                self.0.patch(&meta.key, &Patch::Merge(patch)).await.map(drop)
            }
            Write::Delete(meta) => self.0.delete(meta).await,
        };
        written.map_err(|error| Failure::from(error).during("write a ControllerRevision"))
    }
}
