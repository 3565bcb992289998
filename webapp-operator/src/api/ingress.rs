//! An app's Ingress.

use std::collections::BTreeMap;

use k8s_openapi::api::networking::v1::{IngressTLS, ServiceBackendPort};
use operator_core::Verbatim;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    address::{Host, Path},
    rules,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.host) || has(self.rules) || has(self.defaultBackend)",
    "message": "host is required, unless rules or defaultBackend is set",
}, {
    "rule": "has(self.host) ? !has(self.rules) : !(has(self.extraHosts) || has(self.path) || has(self.pathType) || has(self.paths))",
    "message": "write either host, with extraHosts, path, pathType or paths, or else rules",
}, {
    "rule": "!has(self.paths) || !(has(self.path) || has(self.pathType))",
    "message": "paths lists all paths: write path and pathType there",
}, {
    "rule": "!has(self.tls) || !has(self.tlsSecretName)",
    "message": "set tls or tlsSecretName, not both",
}]))]
pub struct Ingress {
    /// The Ingress's name. Default: the WebApp's.
    #[schemars(length(max = 253), pattern(rules::OBJECT_NAME))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// More labels for the Ingress.
    #[schemars(extend("x-kubernetes-validations" = rules::labels()))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,
    /// The app's host name. Required, unless `rules` or `defaultBackend` is set.
    #[serde(default, skip_serializing_if = "Host::is_unset")]
    pub host: Host,
    /// More host names for the same app.
    #[schemars(length(max = 32))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extra_hosts: Option<Vec<Host>>,
    /// The path that leads to the app. Default: /.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<Path>,
    /// How `path` is matched. Default: Prefix.
    #[schemars(extend("enum" = ["Prefix", "Exact", "ImplementationSpecific"]))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path_type: Option<String>,
    /// Several paths, in place of `path`.
    #[schemars(length(min = 1, max = 256))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paths: Option<Vec<IngressPath>>,
    /// Rules as in an Ingress, in place of `host` and its paths.
    #[schemars(length(min = 1, max = 256))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Vec<IngressRule>>,
    /// Where requests go that match no rule. `{}` is the app's Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_backend: Option<Backend>,
    /// The IngressClass. Default: the cluster's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class_name: Option<String>,
    /// The Secret with the certificate for these hosts. Without it, they are served over plain HTTP.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls_secret_name: Option<String>,
    /// Certificates as in an Ingress, in place of `tlsSecretName`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Verbatim<Vec<IngressTLS>>>,
    /// Set it for a controller that serves without an IngressClass, or without writing an address into the Ingress's
    /// status. The app is then ready without either.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assume_served: Option<bool>,
    /// Annotations for the Ingress, such as cert-manager's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IngressRule {
    /// The host name. Default: any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Host>,
    /// Its paths. Without them, its requests go to `defaultBackend`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<IngressPaths>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IngressPaths {
    /// The paths, and where each leads.
    #[schemars(length(min = 1, max = 256))]
    pub paths: Vec<IngressPath>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IngressPath {
    /// The path. Default: / with the type Prefix, and otherwise none.
    #[schemars(length(max = 1024), pattern("^(/.*)?$"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// How the path is matched. Default: Prefix.
    #[schemars(extend("enum" = ["Prefix", "Exact", "ImplementationSpecific"]))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path_type: Option<String>,
    /// Where it leads. Default: the Service's port for `spec.port`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backend: Option<Backend>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Backend {
    /// One of the app's own Services.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<ServiceBackend>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceBackend {
    /// Its name. Default: that of `spec.service`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Its port, by `name` or `number`. Default: the one for `spec.port`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<Verbatim<ServiceBackendPort>>,
}
