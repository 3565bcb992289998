//! An app's HTTPRoute.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    address::{Host, Path},
    rules,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.rules) || !has(self.path)",
    "message": "set path or rules, not both",
}]))]
pub struct Route {
    /// The HTTPRoute's name. Default: the WebApp's.
    #[schemars(length(max = 253), pattern(rules::OBJECT_NAME))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// More labels for the HTTPRoute.
    #[schemars(extend("x-kubernetes-validations" = rules::labels()))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,
    /// The Gateways that serve the route.
    #[schemars(length(min = 1, max = 32))]
    pub parent_refs: Vec<Gateway>,
    /// The app's host names. Default: all of the Gateway's.
    #[schemars(length(max = 16))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostnames: Option<Vec<Host>>,
    /// The path prefix that leads to the app. Default: /.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<Path>,
    /// Rules as in an HTTPRoute, in place of `path`. Backends are the app's own Services. A rule without `backendRefs`
    /// leads to the app, unless it redirects.
    #[schemars(length(min = 1, max = 16))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Vec<RouteRule>>,
    /// Whether the Gateway serves these hosts over HTTPS. It changes `status.url` only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub https: Option<bool>,
    /// Annotations for the HTTPRoute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Gateway {
    /// The Gateway's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The Gateway's namespace. Default: the WebApp's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// One of the Gateway's listeners. Default: all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub section_name: Option<String>,
    /// The port of the Gateway's listeners. Default: all.
    #[schemars(range(min = 1, max = 65_535), with = "Option<i32>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    /// The parent's API group. Default: gateway.networking.k8s.io.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The parent's kind. Default: Gateway.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
}

/// A rule of an HTTPRoute. The cluster's Gateway API says which fields it may have.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct RouteRule(pub Map<String, Value>);
