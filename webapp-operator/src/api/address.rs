//! Host names and paths, which an Ingress and a route share.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const HOST: &str = r"^(\*\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";

/// A DNS name, which may start with `*.`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("maxLength" = 253, "x-kubernetes-validations" = [{
    "rule": format!("self.matches(r'{HOST}')"),
    "message": "must be a host name in lowercase, such as shop.example.com, without scheme, port or path",
}]))]
pub struct Host(pub String);

impl Host {
    pub(crate) fn is_unset(&self) -> bool {
        self.0.is_empty()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("maxLength" = 1024, "x-kubernetes-validations" = [{
    "rule": "self.startsWith('/')",
    "message": "must start with /",
}]))]
pub struct Path(pub String);
