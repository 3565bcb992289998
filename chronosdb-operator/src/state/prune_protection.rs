//! Keeps GitOps tools from pruning the objects that outlive their database, and so have no owner.

use serde::Serialize;
use serde_json::{Value, json};

/// When Argo CD tracks by label, it prunes any object that has no owner and whose `app.kubernetes.io/instance` happens
/// to be the name of an Application. These annotations keep it from deleting data that way.
pub fn annotations() -> Value {
    json!({
        "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
        "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
    })
}

/// The object with [`annotations`] added to its own.
pub fn with_prune_protection(object: &impl Serialize) -> serde_json::Result<Value> {
    let mut object = serde_json::to_value(object)?;
    for (name, value) in annotations().as_object().into_iter().flatten() {
        object["metadata"]["annotations"][name] = value.clone();
    }
    Ok(object)
}
