//! Applies a plan's children. It writes only those that differ from the cache, and never an object that has another
//! owner.

use std::{collections::HashMap, sync::Arc};

use serde_json::{Value, json};

use super::{Child, digest, drift, managers, repair};
use crate::{Api, Cache, Context, Failure, INSTANCE, Key, Kind, MANAGED_BY, Meta, Object, Patch, reasons};

/// Holds the hash of what was applied last. Comparing fields alone would miss those that a plan no longer names.
const APPLIED: &str = "novacraft.com/applied";
/// Marks a child that has fields written by [`managers::direct_writer`]. The next apply removes the mark.
const WRITTEN_DIRECTLY: &str = "novacraft.com/written-directly";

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

pub(crate) struct Children<'a> {
    context: &'a Context<'a>,
    caches: &'a [Cache],
    mutated: &'a mut MutatedChildren,
    /// The children that are known to match the plan, each with the resource version that does.
    current: Vec<(&'a Child, u64)>,
    pub(crate) wrote: bool,
}

enum Ownership {
    Ours,
    /// It has our labels and no owner, as after `--cascade=orphan` or a restore of the namespace.
    Orphan,
    /// It belongs to a deleted resource of the same name, and is about to be garbage-collected.
    Leftover,
    Foreign,
}

impl<'a> Children<'a> {
    pub(crate) fn new(context: &'a Context<'a>, caches: &'a [Cache], mutated: &'a mut MutatedChildren) -> Self {
        Self { context, caches, mutated, current: Vec::new(), wrote: false }
    }

    /// Applies and prunes. One child's failure does not stop the others. The most severe failure is returned.
    pub(crate) async fn converge(&mut self, children: &'a [Child]) -> Result<(), Failure> {
        let mut failures = Vec::new();
        for child in children {
            let action = || format!("apply {} {}", child.kind.name, child.name());
            failures.extend(self.apply(child).await.err().map(|failure| failure.during(action())));
        }
        for (cache, obsolete) in self.obsolete(children) {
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
        children.iter().all(|child| is_converged(child) == Some(true)) && self.obsolete(children).is_empty()
    }

    async fn apply(&mut self, child: &'a Child) -> Result<(), Failure> {
        let cache = self.cache(&child.kind)?.clone();
        let key = self.context.resource.key.sibling(child.name());
        let mut desired = self.complete(child);
        if let Some(live) = cache.get(&key) {
            return self.update(&cache, child, desired, &live).await;
        }
        desired["metadata"]["annotations"][WRITTEN_DIRECTLY] = "".into();
        match self.direct_writer().create(&child.kind, &key.namespace, &desired).await {
            Ok(created) => self.note_applied(child, &desired, &cache.record_write(&created)?),
            // It may exist without our label, or the watch may not have shown it yet. Quota (403) and validation (422)
            // errors come before the name is checked.
            Err(error) if matches!(error.code(), Some(403 | 409 | 422)) => match cache.fetch(&key).await {
                Ok(Some(live)) => self.label(&cache, &live).await,
                _ => Err(error.into()),
            },
            Err(error) => Err(error.into()),
        }
    }

    fn direct_writer(&self) -> Api {
        self.context.api.writing_as(&managers::direct_writer(self.context.api.operator()))
    }

    /// Lets the next apply remove fields that were written directly. The cache has no `managedFields`, so this reads.
    async fn merge_field_managers(&self, cache: &Cache, key: &Key) -> Result<(), Failure> {
        let live: Value = self.context.api.get(cache.kind(), key).await?.unwrap_or_default();
        if let Some(entries) =
            managers::merge_into_applied(self.context.api.operator(), &live["metadata"]["managedFields"])
        {
            let metadata = json!({"resourceVersion": live["metadata"]["resourceVersion"], "managedFields": entries});
            cache.patch(key, &Patch::Merge(json!({"metadata": metadata}))).await?;
        }
        Ok(())
    }

    /// Labels a child of ours so that it enters the cache. The next plan then sees it before anything else is changed.
    async fn label(&mut self, cache: &Cache, live: &Object) -> Result<(), Failure> {
        self.check_ownership(&live.meta, &live.decode()?).await?;
        let labels = json!({MANAGED_BY: self.context.api.operator(), INSTANCE: &*self.context.resource.key.name});
        cache
            .patch(&live.meta.key, &Patch::Merge(json!({"metadata": {"uid": live.meta.uid, "labels": labels}})))
            .await?;
        self.wrote = true;
        Ok(())
    }

    async fn update(&mut self, cache: &Cache, child: &'a Child, desired: Value, live: &Object) -> Result<(), Failure> {
        let found: Value = live.decode()?;
        self.check_ownership(&live.meta, &found).await?;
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
        let (key, apply) = (&live.meta.key, Patch::Apply(guarded));
        if found["metadata"]["annotations"][WRITTEN_DIRECTLY].is_string() {
            self.merge_field_managers(cache, key).await?;
        }
        let result = match cache.patch(key, &apply).await {
            // An apply is merged with what others wrote. The result can be invalid although the plan is valid: two
            // ports with one name, or a probe with two handlers.
            Err(error) if error.code() == Some(422) => {
                let was_applied_before = applied(&found) == applied(&desired);
                if !was_applied_before && self.context.api.is_invalid(&child.kind, &key.namespace, &desired).await? {
                    return Err(error.into());
                }
                let latest = cache.get(key).filter(|latest| latest.meta.uid == live.meta.uid);
                let found: Value = latest.as_deref().unwrap_or(live).decode()?;
                let spec = repair::overwrite(&desired["spec"], &found["spec"]).ok_or(error)?;
                self.repair(cache, key, &found, spec).await?;
                cache.patch(key, &apply).await?
            }
            other => other?,
        };
        self.note_applied(child, &desired, &result)
    }

    async fn repair(&self, cache: &Cache, key: &Key, found: &Value, spec: Value) -> Result<(), Failure> {
        let metadata =
            json!({"resourceVersion": found["metadata"]["resourceVersion"], "annotations": {WRITTEN_DIRECTLY: ""}});
        let repair = Patch::Merge(json!({"metadata": metadata, "spec": spec}));
        cache.record_write(&self.direct_writer().patch(cache.kind(), key, "", &repair).await?)?;
        self.merge_field_managers(cache, key).await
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

    async fn check_ownership(&self, live: &Meta, found: &Value) -> Result<(), Failure> {
        match self.ownership(live, found) {
            Ownership::Ours => Ok(()),
            Ownership::Orphan if !live.deleting => self.context.confirm_resource().await,
            Ownership::Orphan => Ok(()),
            Ownership::Leftover => Err(Failure::stale(
                "it belongs to a deleted resource of the same name; waiting for it to be garbage-collected",
            )),
            Ownership::Foreign => {
                let owner_name = live.owner.as_ref().map(|owner| format!("{} {}", owner.kind, owner.name));
                let owner_name = owner_name.unwrap_or_else(|| "something else".into());
                Err(Failure::stalled(
                    reasons::NAME_TAKEN,
                    format!("it exists and belongs to {owner_name}; delete it or use another name"),
                ))
            }
        }
    }

    fn ownership(&self, live: &Meta, found: &Value) -> Ownership {
        let resource = self.context.resource;
        let labels = &found["metadata"]["labels"];
        match &live.owner {
            Some(owner) if owner.uid == resource.uid => Ownership::Ours,
            Some(owner) if *owner.kind == self.context.kind.name && *owner.name == *resource.key.name => {
                Ownership::Leftover
            }
            None if labels[MANAGED_BY] == self.context.api.operator() && labels[INSTANCE] == *resource.key.name => {
                Ownership::Orphan
            }
            _ => Ownership::Foreign,
        }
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
        metadata["labels"][INSTANCE] = (*self.context.resource.key.name).into();
        metadata["ownerReferences"] = json!([self.context.owner_reference()]);
        desired
    }

    fn cache(&self, kind: &Kind) -> Result<&Cache, Failure> {
        let undeclared = || Failure::terminal(reasons::INTERNAL_ERROR, "the operator does not watch this kind");
        self.caches.iter().find(|cache| cache.kind() == kind).ok_or_else(undeclared)
    }
}

fn applied(object: &Value) -> &Value {
    &object["metadata"]["annotations"][APPLIED]
}

fn with_metadata(object: &Value, field: &str, value: &str) -> Value {
    let mut object = object.clone();
    object["metadata"][field] = value.into();
    object
}
