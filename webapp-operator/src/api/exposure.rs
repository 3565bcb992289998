//! The ways in which an app is reached.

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
pub(crate) struct Service {
    /// ClusterIP, the default, NodePort or LoadBalancer.
    pub(crate) r#type: Option<ServiceType>,
    /// The port on which the Service answers. Default: 80.
    #[schemars(range(min = 1, max = 65_535), with = "Option<i32>")]
    pub(crate) port: Option<u16>,
    /// The port on each node. Default: one that the cluster picks.
    #[schemars(range(min = 1, max = 65_535), with = "Option<i32>")]
    pub(crate) node_port: Option<u16>,
    /// Annotations for the Service, such as a cloud's load balancer settings.
    pub(crate) annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum ServiceType {
    #[default]
    #[serde(rename = "ClusterIP")]
    ClusterIp,
    NodePort,
    LoadBalancer,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Ingress {
    /// The host name under which the app answers.
    pub(crate) host: Host,
    /// More host names for the same app.
    #[schemars(length(max = 32))]
    pub(crate) extra_hosts: Option<Vec<Host>>,
    /// The path prefix that leads to the app. Default: /.
    pub(crate) path: Option<Path>,
    /// The IngressClass. Default: the cluster's.
    pub(crate) class_name: Option<String>,
    /// The Secret with the certificate for these hosts. Without it, they are served over plain HTTP.
    pub(crate) tls_secret_name: Option<String>,
    /// Annotations for the Ingress, such as cert-manager's.
    pub(crate) annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Route {
    /// The Gateways that serve the route.
    #[schemars(length(min = 1, max = 32))]
    pub(crate) parent_refs: Vec<Gateway>,
    /// The host names under which the app answers. Default: all of the Gateway's.
    #[schemars(length(max = 16))]
    pub(crate) hostnames: Option<Vec<Host>>,
    /// The path prefix that leads to the app. Default: /.
    pub(crate) path: Option<Path>,
    /// Whether the Gateway serves these hosts over HTTPS. It changes `status.url` only.
    pub(crate) https: Option<bool>,
    /// Annotations for the HTTPRoute.
    pub(crate) annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Gateway {
    /// The Gateway's name.
    #[schemars(length(min = 1, max = 253))]
    pub(crate) name: String,
    /// The Gateway's namespace. Default: the WebApp's.
    pub(crate) namespace: Option<String>,
    /// One of the Gateway's listeners. Default: all.
    pub(crate) section_name: Option<String>,
}

/// A DNS name, which may start with `*.`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("maxLength" = 253, "x-kubernetes-validations" = [{
    "rule": format!("self.matches(r'{HOST}')"),
    "message": "must be a host name in lowercase, such as shop.example.com, without scheme, port or path",
}]))]
pub(crate) struct Host(pub(crate) String);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("maxLength" = 1024, "x-kubernetes-validations" = [{
    "rule": "self.startsWith('/')",
    "message": "must start with /",
}]))]
pub(crate) struct Path(pub(crate) String);
