//! The child objects that a plan declares.

pub(crate) mod apply;
mod drift;
mod duplicates;
mod managers;
mod ownership;
mod repair;
mod update;

pub use ownership::Ownership;
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::Kind;

/// An object that should exist in the resource's namespace. It is given the labels [`crate::MANAGED_BY`] and
/// [`crate::INSTANCE`] and an owner reference. With the label [`crate::OWNER_LABEL`], it keeps an instance label of its
/// own. Its kind must be declared with [`crate::Triggers::owns`].
#[derive(Clone, Debug, PartialEq)]
pub struct Child {
    kind: Kind,
    manifest: Value,
    once: bool,
    kept: bool,
    /// `None` for a resource that has no way to ask for it.
    adopts: Option<bool>,
    existed: bool,
}

impl Child {
    pub fn new<K: kube::Resource<DynamicType = ()> + Serialize>(object: &K) -> Self {
        // Kubernetes' types have no map with other keys than strings, which is the one way for this to fail.
        Self::from_json(Kind::of::<K>(), serde_json::to_value(object).unwrap_or_default())
    }

    /// A child written as JSON. Nulls are left out, so an `Option` can stand anywhere.
    pub fn from_json(kind: Kind, mut manifest: Value) -> Self {
        drop_nulls(&mut manifest);
        manifest["apiVersion"] = kind.api_version.as_ref().into();
        manifest["kind"] = kind.name.as_ref().into();
        Self { kind, manifest, once: false, kept: false, adopts: None, existed: false }
    }

    /// Creates the child if it is missing, and never changes it. For kinds that are immutable, such as Jobs.
    pub fn once(self) -> Self {
        Self { once: true, ..self }
    }

    /// A child that is neither created, changed nor deleted. If it is an orphan, it gets its owner back.
    pub fn kept(kind: Kind, name: &str) -> Self {
        Self { kept: true, ..Self::from_json(kind, serde_json::json!({"metadata": {"name": name}})) }
    }

    /// Takes over an object of this name that has no owner, with the fields of those who wrote its spec. For users who
    /// have asked for that with `spec.adopt`. Otherwise the message about a name that is taken suggests it.
    pub fn adopting(self, adopts: bool) -> Self {
        Self { adopts: Some(adopts), ..self }
    }

    /// Says that the child is known to have existed, so that creating it corrects drift, and leaves an Event.
    pub fn existed(self, existed: bool) -> Self {
        Self { existed, ..self }
    }

    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    pub fn name(&self) -> &str {
        self.manifest["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn manifest(&self) -> &Value {
        &self.manifest
    }
}

impl Serialize for Child {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.manifest.serialize(serializer)
    }
}

/// Removes the fields and list items that are null, at any depth.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

/// A short hash of a value's JSON that stays the same from release to release, fit for a label.
pub fn digest(value: &impl Serialize) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, &serde_json::to_vec(value).unwrap_or_default());
    hash.as_ref().iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}
