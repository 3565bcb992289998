//! A resource in the surroundings in which its fields show. `stages.yaml` lists them.

use e2e::Object;
use serde_json::{Value, json};

use crate::{
    cases::{check_keys, excepted},
    schema::Schemas,
};

pub(crate) struct Stage {
    pub(crate) title: String,
    pub(crate) kind: String,
    api_version: String,
    pub(crate) name: String,
    pub(crate) spec: Value,
    /// A merge patch for the spec that the resource has first. The real one follows once it is Ready or has data.
    pub(crate) first: Value,
    /// The namespace has a database with data. This holds merge patches for its `record`, and for its `spec` unless
    /// it is the stage's own resource.
    pub(crate) database: Value,
    /// Objects that are created before the resource, and after it. In the latter, `$UID` is the resource's.
    pub(crate) before: Vec<Value>,
    pub(crate) after: Vec<Value>,
    /// Objects that are created after the resource, and again after each change to it.
    pub(crate) renewed: Vec<Value>,
    /// Whether the resource refuses all changes, so that a user creates it again.
    pub(crate) is_immutable: bool,
    /// Whether the resource gets Ready here. On other stages it rests while it is still Reconciling.
    pub(crate) gets_ready: bool,
    /// Paths of the end state that are never looked at.
    pub(crate) exceptions: Vec<String>,
    /// With running members: paths that count as an effect, but may depend on earlier specs.
    pub(crate) history: Vec<String>,
}

impl Stage {
    pub(crate) fn read(title: &str, given: &Value, schemas: &Schemas) -> Self {
        check_keys(given, "kind name spec first database before after renewed immutable getsReady except history");
        Self {
            title: title.into(),
            kind: given["kind"].text().into(),
            api_version: schemas.api_version(given["kind"].text()),
            name: given["name"].text().into(),
            spec: given["spec"].clone(),
            first: given["first"].clone(),
            database: given["database"].clone(),
            before: given["before"].items().into(),
            after: given["after"].items().into(),
            renewed: given["renewed"].items().into(),
            is_immutable: given["immutable"] == true,
            gets_ready: given["getsReady"] == true,
            exceptions: excepted(&given["except"]),
            history: excepted(&given["history"]),
        }
    }

    pub(crate) fn manifest(&self, spec: &Value) -> Value {
        json!({"apiVersion": self.api_version, "kind": self.kind, "metadata": {"name": self.name}, "spec": spec})
    }
}
