//! A ChronosDB's `spec.auth`: etcd's authentication, and which other namespaces may have users.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The pattern of a namespace's name.
pub(crate) const NAMESPACE: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";

/// etcd's authentication, which ChronosDBUsers need.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Auth {
    /// Turns authentication on or off, after restarting the members one at a time. False also ends every
    /// ChronosDBUser's credential. If unset, authentication stays as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// The other namespaces that may have ChronosDBUsers of this database. A namespace may be listed more than once.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub tenants: Vec<Tenant>,
}

/// A namespace that may have users, and the keys that they may ask for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tenant {
    /// The name of the namespace.
    #[schemars(length(max = 63), extend("x-kubernetes-validations" = [{
        "rule": format!("self.matches('{NAMESPACE}')"),
        "message": "must be the name of one namespace",
    }]))]
    pub namespace: String,
    /// Its users may ask for prefixes that begin with this text. End it with a separator, as in /team-a/, since /team-a
    /// also covers /team-ab.
    #[schemars(length(max = 1024), extend("x-kubernetes-validations" = [{
        "rule": "self != ''",
        "message": "an empty prefix would give the tenant all keys; write one such as /team-a/",
    }]))]
    pub prefix: String,
}
