//! The database under test, and manifests for the resources around it.

use serde_json::{Value, json};

pub(crate) const KIND: &str = "ChronosDB";
pub(crate) const NAME: &str = "db";

pub(crate) fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "db.novacraft.com/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}
