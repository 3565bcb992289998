//! Whose an object is that has the name of a child.

use serde_json::Value;

use crate::{INSTANCE, MANAGED_BY, OWNER_LABEL, Owner};

/// Whose an object is, as seen from one resource.
#[derive(Clone, Debug, PartialEq)]
pub enum Ownership {
    Ours,
    /// It has our labels and no owner, as after `--cascade=orphan` or a restore of the namespace.
    Orphan,
    /// It belongs to a deleted resource of the same name, and is about to be garbage-collected.
    Leftover,
    /// Somebody else made it, and it has no owner of any sort.
    Ownerless,
    /// It belongs to this kind and name.
    Foreign(String),
}

impl Ownership {
    /// `metadata` is the object's, and `resource` belongs to the operator of this name.
    pub fn of(metadata: &Value, operator: &str, resource: &Owner) -> Self {
        let owners = metadata["ownerReferences"].as_array().map(Vec::as_slice).unwrap_or_default();
        let labels = &metadata["labels"];
        let instance = labels.get(OWNER_LABEL).unwrap_or(&labels[INSTANCE]);
        let foreign = |owner: &Value| {
            Self::Foreign(["kind", "name"].map(|field| owner[field].as_str().unwrap_or_default()).join(" "))
        };
        match owners.iter().find(|owner| owner["controller"] == true) {
            Some(owner) if owner["uid"] == *resource.uid => Self::Ours,
            Some(owner) if owner["kind"] == *resource.kind && owner["name"] == *resource.name => Self::Leftover,
            Some(owner) => foreign(owner),
            None if labels[MANAGED_BY] == operator && *instance == *resource.name => Self::Orphan,
            None => owners.first().map_or(Self::Ownerless, foreign),
        }
    }
}
