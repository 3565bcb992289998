//! An app's Services, and its further ports.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ServicePort, SessionAffinityConfig};
use operator_core::Verbatim;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rules;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.nodePort) || (has(self.type) && self.type != 'ClusterIP')",
    "message": "nodePort needs the type NodePort or LoadBalancer",
}, {
    "rule": "!has(self.ports) || !(has(self.port) || has(self.nodePort) || has(self.portName) || has(self.appProtocol))",
    "message": "ports lists all ports: write port, nodePort, portName and appProtocol there",
}]))]
pub struct Service {
    /// Set it to false for an app without a Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// The Service's name. Default: the WebApp's.
    #[schemars(length(max = 63), pattern("^[a-z]([-a-z0-9]*[a-z0-9])?$"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// More labels for the Service.
    #[schemars(extend("x-kubernetes-validations" = rules::labels()))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,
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
    /// The name of the Service's port, or `""` for none. Default: `spec.portName`.
    #[schemars(length(max = 63), pattern("^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port_name: Option<String>,
    /// The protocol that proxies should speak to that port, such as `kubernetes.io/h2c`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app_protocol: Option<String>,
    /// All ports of the Service, in place of those that follow from `port` and `spec.extraPorts`.
    #[schemars(length(max = 256))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ports: Option<Verbatim<Vec<ServicePort>>>,
    /// Labels of the app's pods by which the Service selects them. Default: those of `spec.selector`.
    #[schemars(extend("minProperties" = 1))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<BTreeMap<String, String>>,
    /// Annotations for the Service, such as a cloud's load balancer settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
    #[serde(flatten)]
    pub settings: ServiceSettings,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ServiceType {
    #[default]
    #[serde(rename = "ClusterIP")]
    ClusterIp,
    NodePort,
    LoadBalancer,
}

/// The fields that go into a Service's spec as they are.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceSettings {
    /// A fixed cluster IP, or `None` for a headless Service. It cannot be changed later.
    #[serde(rename = "clusterIP", skip_serializing_if = "Option::is_none")]
    pub cluster_ip: Option<String>,
    /// The fixed cluster IPs of a dual-stack Service.
    #[serde(rename = "clusterIPs", skip_serializing_if = "Option::is_none")]
    pub cluster_ips: Option<Vec<String>>,
    /// IPv4, IPv6, or both.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ip_families: Option<Vec<String>>,
    /// Whether the Service is dual-stack.
    #[schemars(extend("enum" = ["SingleStack", "PreferDualStack", "RequireDualStack"]))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ip_family_policy: Option<String>,
    /// More addresses at which nodes accept requests for the Service.
    #[serde(rename = "externalIPs", skip_serializing_if = "Option::is_none")]
    pub external_ips: Option<Vec<String>>,
    /// `Local` sends outside requests only to pods on the node that received them, and keeps the client's address.
    #[schemars(extend("enum" = ["Cluster", "Local"]))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_traffic_policy: Option<String>,
    /// `Local` sends a pod's requests only to pods on its own node.
    #[schemars(extend("enum" = ["Cluster", "Local"]))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub internal_traffic_policy: Option<String>,
    /// Which pods are preferred, such as `PreferClose`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traffic_distribution: Option<String>,
    /// `ClientIP` sends each client's requests to one pod.
    #[schemars(extend("enum" = ["None", "ClientIP"]))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_affinity: Option<String>,
    /// How long that affinity lasts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_affinity_config: Option<Verbatim<SessionAffinityConfig>>,
    /// Whether pods that are not ready get requests too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub publish_not_ready_addresses: Option<bool>,
    /// Which controller provides the load balancer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_balancer_class: Option<String>,
    /// The address to ask the load balancer for.
    #[serde(rename = "loadBalancerIP", skip_serializing_if = "Option::is_none")]
    pub load_balancer_ip: Option<String>,
    /// The CIDR ranges that may use the load balancer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_balancer_source_ranges: Option<Vec<String>>,
    /// Whether a load balancer's ports get node ports. Default: true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocate_load_balancer_node_ports: Option<bool>,
    /// The node port at which a load balancer checks for local pods.
    #[schemars(range(min = 1, max = 65_535), with = "Option<i32>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health_check_node_port: Option<u16>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExtraPort {
    /// The port's name, on the container and on the Service.
    #[schemars(extend("maxLength" = 64, "x-kubernetes-validations" = rules::port_name()))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The port on which the container listens.
    #[schemars(range(min = 1, max = 65_535), with = "i32")]
    pub port: u16,
    #[serde(flatten)]
    pub settings: PortSettings,
    /// Set it to false to keep the port off the Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expose: Option<bool>,
    /// The Service's port. Default: `port`.
    #[schemars(range(min = 1, max = 65_535), with = "Option<i32>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_port: Option<u16>,
    /// The port on each node. Default: one that the cluster picks.
    #[schemars(range(min = 1, max = 65_535), with = "Option<i32>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_port: Option<u16>,
    /// The protocol that proxies should speak to this port, such as `kubernetes.io/h2c`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app_protocol: Option<String>,
}

/// The fields that go into a container's port as they are.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PortSettings {
    /// The protocol of `port`. Default: TCP.
    #[schemars(extend("enum" = ["TCP", "UDP", "SCTP"]))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<String>,
    /// A port of the node that leads to `port`.
    #[schemars(range(min = 1, max = 65_535), with = "Option<i32>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_port: Option<u16>,
    /// The address of the node to which `hostPort` is bound.
    #[serde(rename = "hostIP", skip_serializing_if = "Option::is_none")]
    pub host_ip: Option<String>,
}
