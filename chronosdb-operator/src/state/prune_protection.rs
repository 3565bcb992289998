//! Objects that outlive their database have no owner, so a GitOps tool may take them for its own.

use serde::Serialize;
use serde_json::{Value, json};

/// Argo CD, when it tracks by label, prunes whatever has no owner and an `app.kubernetes.io/instance` that happens to
/// be the name of an Application. These keep it from deleting data so.
pub fn annotations() -> Value {
    json!({
        "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
        "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
    })
}

/// The object with those annotations beside its own.
pub fn with_prune_protection(object: &impl Serialize) -> serde_json::Result<Value> {
    let mut object = serde_json::to_value(object)?;
    for (name, value) in annotations().as_object().into_iter().flatten() {
        object["metadata"]["annotations"][name] = value.clone();
    }
    Ok(object)
}
