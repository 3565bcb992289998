//! Applies a plan's children. It writes only those that differ from the cache, and never an object that has another
//! owner.

use std::{collections::HashMap, sync::Arc};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Child, Ownership, digest, drift, managers,
    update::{ADOPTED, APPLIED, Update, WRITTEN_DIRECTLY, Written, applied, direct_writer},
};
use crate::{
    Cache, Context, Event, Failure, INSTANCE, Key, Kind, MANAGED_BY, Meta, OWNER_LABEL, Object, Owner, Patch, reasons,
};

/// Children that still differed from the plan right after we applied them, because an admission webhook or policy
/// mutates them. Applying again is pointless until the plan or the child changes.
#[derive(Default)]
pub(crate) struct MutatedChildren(HashMap<Box<str>, String>);

impl MutatedChildren {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn fingerprint(desired: &Value, live: &Meta) -> String {
        let version = if live.generation > 0 { live.generation.unsigned_abs() } else { live.resource_version };
        format!("{} {version} {}", desired["metadata"]["annotations"][APPLIED], live.fingerprint)
    }
}

#[derive(Deserialize)]
struct Observed {
    #[serde(default)]
    status: ObservedStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ObservedStatus {
    observed_generation: i64,
}

pub(crate) struct Children<'a> {
    context: &'a Context<'a>,
    resource: &'a Object,
    /// Whether the API server has said that the resource still exists.
    is_confirmed: bool,
    caches: &'a [Cache],
    mutated: &'a mut MutatedChildren,
    /// The children that are known to match the plan, each with the resource version that does.
    current: Vec<(&'a Child, u64)>,
    pub(crate) wrote: bool,
}

impl<'a> Children<'a> {
    pub(crate) fn new(
        context: &'a Context<'a>,
        resource: &'a Object,
        caches: &'a [Cache],
        mutated: &'a mut MutatedChildren,
    ) -> Self {
        Self { context, resource, is_confirmed: false, caches, mutated, current: Vec::new(), wrote: false }
    }

    /// Applies and prunes. One child's failure does not stop the others. The most severe failure is returned.
    pub(crate) async fn converge(&mut self, children: &'a [Child]) -> Result<(), Failure> {
        let (mut failures, mut missing) = (Vec::new(), Vec::new());
        for child in children {
            if let Err(failure) = self.apply(child).await {
                // A quota may have room only once the obsolete child is gone.
                missing.extend((failure.reason != reasons::FORBIDDEN && !self.has(child)).then_some(&child.kind));
                failures.push(failure.during(format!("apply {} {}", child.kind.name, child.name())));
            }
        }
        // A child that could not be created may be an obsolete one under a new name. That one still does the work.
        for (cache, obsolete) in
            self.obsolete(children).into_iter().filter(|(cache, _)| !missing.contains(&cache.kind()))
        {
            let action = format!("delete {} {}", cache.kind().name, obsolete.meta.key.name);
            let deleted = cache.delete(&obsolete.meta).await;
            self.wrote |= deleted.is_ok();
            failures.extend(deleted.err().map(|error| Failure::from(error).during(action)));
        }
        failures.into_iter().rev().max_by_key(|failure| failure.severity).map_or(Ok(()), Err)
    }

    /// Whether [`Children::converge`] would write nothing.
    pub(crate) fn are_converged(&self, children: &[Child]) -> bool {
        let is_converged = |child: &Child| {
            let cache = self.cache(&child.kind).ok()?;
            let live = cache.get(&self.context.resource.key.sibling(child.name()))?;
            let is_known = self.current.contains(&(child, live.meta.resource_version));
            Some(is_known || self.is_current(child, &self.complete(child), &live.meta, &live.decode().ok()?))
        };
        children.iter().all(|child| child.kept || is_converged(child) == Some(true))
            && self.obsolete(children).is_empty()
    }

    async fn apply(&mut self, child: &'a Child) -> Result<(), Failure> {
        let cache = self.cache(&child.kind)?.clone();
        let key = self.context.resource.key.sibling(child.name());
        if child.kept {
            return self.own_again(&cache, &key).await;
        }
        let mut desired = self.complete(child);
        if let Some(live) = cache.get(&key) {
            return self.update(&cache, child, desired, &live).await;
        }
        // An admission webhook may refuse the create because of the very object that is to be adopted.
        if child.adopts == Some(true)
            && let Some(live) = cache.fetch(&key).await?
        {
            return self.label(&cache, child, &desired, &live).await;
        }
        self.confirm_resource_once_observed().await?;
        desired["metadata"]["annotations"][WRITTEN_DIRECTLY] = "".into();
        match direct_writer(self.context.api).create(&child.kind, &key.namespace, &desired).await {
            Ok(created) => {
                if child.existed {
                    self.report_drift(child, "was deleted, and has been created again").await;
                }
                self.note_applied(child, &desired, &cache.record_write(&created)?)
            }
            // It may exist without our label, or the watch may not have shown it yet. Quota (403) and validation (422)
            // errors come before the name is checked.
            Err(error) if matches!(error.code(), Some(403 | 409 | 422)) => match cache.fetch(&key).await {
                Ok(Some(live)) => self.label(&cache, child, &desired, &live).await,
                _ => Err(error.into()),
            },
            Err(error) => Err(error.into()),
        }
    }

    /// A child may be missing because it was garbage-collected, and the cache not yet show that its resource is gone.
    /// A resource without a status has had no children, so a new one costs no such request.
    async fn confirm_resource_once_observed(&mut self) -> Result<(), Failure> {
        if !self.is_confirmed && self.resource.decode::<Observed>()?.status.observed_generation > 0 {
            self.context.confirm_resource().await?;
            self.is_confirmed = true;
        }
        Ok(())
    }

    /// Whether the child exists, and is the resource's.
    fn has(&self, child: &Child) -> bool {
        let resource = self.context.resource;
        let live = self.cache(&child.kind).ok().and_then(|cache| cache.get(&resource.key.sibling(child.name())));
        live.is_some_and(|live| live.meta.owner.as_ref().is_some_and(|owner| owner.uid == resource.uid))
    }

    /// Becomes the owner of an orphan of ours, so that it can be pruned, and goes with the resource.
    async fn own_again(&mut self, cache: &Cache, key: &Key) -> Result<(), Failure> {
        let Some(live) = cache.get(key).filter(|live| live.meta.owner.is_none() && !live.meta.deleting) else {
            return Ok(());
        };
        if self.ownership(&live.decode()?) == Ownership::Orphan {
            self.context.confirm_resource().await?;
            let metadata = json!({"uid": live.meta.uid, "ownerReferences": [self.context.owner_reference()]});
            cache.patch(key, &Patch::Merge(json!({"metadata": metadata}))).await?;
            self.wrote = true;
        }
        Ok(())
    }

    async fn report_drift(&self, child: &Child, what: &str) {
        let note = format!("{} {} {what}", child.kind.name, child.name());
        self.context.publish(Event::warning(reasons::DRIFT_CORRECTED, note)).await;
    }

    /// Labels a child of ours so that it enters the cache. The next plan then sees it before anything else is changed.
    async fn label(&mut self, cache: &Cache, child: &Child, desired: &Value, live: &Object) -> Result<(), Failure> {
        if self.check_ownership(child, &live.meta, &live.decode()?).await? == Ownership::Ownerless {
            return self.adopt(cache, child, desired, live).await;
        }
        let labels = own_labels(desired);
        cache
            .patch(&live.meta.key, &Patch::Merge(json!({"metadata": {"uid": live.meta.uid, "labels": labels}})))
            .await?;
        self.wrote = true;
        Ok(())
    }

    /// Makes the object ours, and changes nothing else. This is an apply because only that gives the fields of an object
    /// without `managedFields` a manager, from which they can be taken.
    async fn adopt(&mut self, cache: &Cache, child: &Child, desired: &Value, live: &Object) -> Result<(), Failure> {
        let metadata = json!({
            "name": child.name(),
            // It may have got an owner since.
            "resourceVersion": live.meta.resource_version.to_string(),
            "labels": own_labels(desired),
            "annotations": {ADOPTED: ""},
            "ownerReferences": desired["metadata"]["ownerReferences"],
        });
        let patch =
            Patch::Apply(json!({"apiVersion": desired["apiVersion"], "kind": desired["kind"], "metadata": metadata}));
        let adopter = self.context.api.writing_as(&managers::adopter(self.context.api.operator()));
        cache.record_write(&adopter.patch(&child.kind, &live.meta.key, "", &patch).await?)?;
        self.wrote = true;
        self.context
            .publish(Event::normal(reasons::ADOPTED, format!("adopted {} {}", child.kind.name, child.name())))
            .await;
        Ok(())
    }

    async fn update(&mut self, cache: &Cache, child: &'a Child, desired: Value, live: &Object) -> Result<(), Failure> {
        let found: Value = live.decode()?;
        if self.check_ownership(child, &live.meta, &found).await? == Ownership::Ownerless {
            return self.adopt(cache, child, &desired, live).await;
        }
        if self.is_current(child, &desired, &live.meta, &found) {
            self.current.push((child, live.meta.resource_version));
            return Ok(());
        }
        let guarded = with_metadata(&desired, "uid", &live.meta.uid);
        if child.once {
            cache.patch(&live.meta.key, &Patch::Merge(json!({"metadata": guarded["metadata"]}))).await?;
            self.wrote = true;
            return Ok(());
        }
        let update = Update { api: self.context.api, cache, live, found: &found, existed: child.existed };
        let Written { object: result, was_drift } = update.write(guarded).await?;
        if was_drift && live.meta.owner.is_some() {
            let mut corrected = drift::corrected(&desired, &found, &result.decode()?);
            corrected.retain(|path| !path.contains("novacraft.com/"));
            if !corrected.is_empty() {
                self.report_drift(child, &format!("was edited, and has been put back: {}", corrected.join(", "))).await;
            }
        }
        self.note_applied(child, &desired, &result)
    }

    fn note_applied(&mut self, child: &'a Child, desired: &Value, result: &Object) -> Result<(), Failure> {
        self.wrote = true;
        self.current.push((child, result.meta.resource_version));
        if drift::is_satisfied(desired, &result.decode()?) {
            self.mutated.0.remove(&result.meta.uid);
        } else {
            self.mutated.0.insert(result.meta.uid.clone(), MutatedChildren::fingerprint(desired, &result.meta));
        }
        Ok(())
    }

    fn is_current(&self, child: &Child, desired: &Value, live: &Meta, found: &Value) -> bool {
        let mutated = || {
            self.mutated
                .0
                .get(&live.uid)
                .is_some_and(|fingerprint| *fingerprint == MutatedChildren::fingerprint(desired, live))
        };
        live.deleting || (live.owner.is_some() && (child.once || drift::is_satisfied(desired, found) || mutated()))
    }

    /// Fails unless the object is ours, or may become ours.
    async fn check_ownership(&self, child: &Child, live: &Meta, found: &Value) -> Result<Ownership, Failure> {
        let ownership = self.ownership(found);
        let taken = |by: &str| {
            let message = format!("it exists and belongs to {by}; delete it or use another name");
            Err(Failure::stalled(reasons::NAME_TAKEN, message))
        };
        match &ownership {
            Ownership::Ours => Ok(()),
            Ownership::Orphan if live.deleting => Ok(()),
            Ownership::Orphan => self.context.confirm_resource().await,
            Ownership::Leftover => Err(Failure::stale(
                "it belongs to a deleted resource of the same name; waiting for it to be garbage-collected",
            )),
            Ownership::Ownerless if child.adopts == Some(true) && !live.deleting => {
                self.context.confirm_resource().await
            }
            Ownership::Ownerless if child.adopts == Some(false) => {
                let message =
                    "it exists and belongs to something else; use another name, or set spec.adopt to take it over";
                Err(Failure::stalled(reasons::NAME_TAKEN, message))
            }
            Ownership::Ownerless => taken("something else"),
            Ownership::Foreign(owner) => taken(owner),
        }?;
        Ok(ownership)
    }

    fn ownership(&self, found: &Value) -> Ownership {
        let Context { api, kind, resource } = self.context;
        let owner = Owner { kind: kind.name().into(), name: (*resource.key.name).into(), uid: resource.uid.clone() };
        Ownership::of(&found["metadata"], api.operator(), &owner)
    }

    /// The children that earlier plans applied and this one does not list.
    fn obsolete(&self, children: &[Child]) -> Vec<(Cache, Arc<Object>)> {
        let resource = self.context.resource;
        let is_obsolete = |kind: &Kind, live: &Object| {
            !live.meta.deleting
                && live.meta.owner.as_ref().is_some_and(|owner| owner.uid == resource.uid)
                && !children.iter().any(|child| child.kind == *kind && *child.name() == *live.meta.key.name)
                && live.decode().is_ok_and(|found| applied(&found).is_string())
        };
        let all =
            self.caches.iter().flat_map(|cache| cache.of(&resource.key).into_iter().map(move |live| (cache, live)));
        all.filter(|(cache, live)| is_obsolete(cache.kind(), live)).map(|(cache, live)| (cache.clone(), live)).collect()
    }

    fn complete(&self, child: &Child) -> Value {
        let mut desired = child.manifest.clone();
        let metadata = &mut desired["metadata"];
        metadata["annotations"][APPLIED] = digest(&child.manifest).into();
        metadata["labels"][MANAGED_BY] = self.context.api.operator().into();
        let names_owner = if metadata["labels"][OWNER_LABEL].is_null() { INSTANCE } else { OWNER_LABEL };
        metadata["labels"][names_owner] = (*self.context.resource.key.name).into();
        metadata["ownerReferences"] = json!([self.context.owner_reference()]);
        desired
    }

    fn cache(&self, kind: &Kind) -> Result<&Cache, Failure> {
        let undeclared = || Failure::terminal(reasons::INTERNAL_ERROR, "the operator does not watch this kind");
        self.caches.iter().find(|cache| cache.kind() == kind).ok_or_else(undeclared)
    }
}

/// The labels by which a child is watched and found.
fn own_labels(desired: &Value) -> Value {
    let labels = &desired["metadata"]["labels"];
    [MANAGED_BY, INSTANCE, OWNER_LABEL].into_iter().filter_map(|key| Some((key, labels.get(key)?.clone()))).collect()
}

fn with_metadata(object: &Value, field: &str, value: &str) -> Value {
    let mut object = object.clone();
    object["metadata"][field] = value.into();
    object
}
