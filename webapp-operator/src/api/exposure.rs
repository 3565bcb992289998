//! The parts of the spec that expose an app: Service, Ingress and HTTPRoute.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const HOST: &str = r"^(\*\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.nodePort) || (has(self.type) && self.type != 'ClusterIP')",
    "message": "nodePort needs the type NodePort or LoadBalancer",
}]))]
pub struct Service {
    /// ClusterIP, the default, NodePort or LoadBalancer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r#type: Option<ServiceType>,
    /// The Service's port. Default: 80.
    #[schemars(range(min = 1, max = 65_535), with = "Option<i32>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    /// The port on each node. Default: one that the cluster picks.
    #[schemars(range(min = 1, max = 65_535), with = "Option<i32>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_port: Option<u16>,
    /// Annotations for the Service, such as a cloud's load balancer settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ServiceType {
    #[default]
    #[serde(rename = "ClusterIP")]
    ClusterIp,
    NodePort,
    LoadBalancer,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ingress {
    /// The app's host name.
    pub host: Host,
    /// More host names for the same app.
    #[schemars(length(max = 32))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extra_hosts: Option<Vec<Host>>,
    /// The path prefix that leads to the app. Default: /.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<Path>,
    /// The IngressClass. Default: the cluster's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class_name: Option<String>,
    /// The Secret with the certificate for these hosts. Without it, they are served over plain HTTP.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls_secret_name: Option<String>,
    /// Annotations for the Ingress, such as cert-manager's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Route {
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
    /// Whether the Gateway serves these hosts over HTTPS. It changes `status.url` only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub https: Option<bool>,
    /// Annotations for the HTTPRoute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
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
}

/// A DNS name, which may start with `*.`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("maxLength" = 253, "x-kubernetes-validations" = [{
    "rule": format!("self.matches(r'{HOST}')"),
    "message": "must be a host name in lowercase, such as shop.example.com, without scheme, port or path",
}]))]
pub struct Host(pub String);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("maxLength" = 1024, "x-kubernetes-validations" = [{
    "rule": "self.startsWith('/')",
    "message": "must start with /",
}]))]
pub struct Path(pub String);
