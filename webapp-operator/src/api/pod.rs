//! The fields that go into the pod and its first container as they are.

use k8s_openapi::api::core::v1::{
    ContainerResizePolicy, HostAlias, PodDNSConfig, PodOS, PodReadinessGate, PodResourceClaim, PodSchedulingGate,
    VolumeDevice,
};
use operator_core::Verbatim;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContainerSettings {
    /// The container's working directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub working_dir: Option<String>,
    /// Where volumes that are block devices appear in the container.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume_devices: Option<Verbatim<Vec<VolumeDevice>>>,
    /// Whether the container restarts when its pod is resized in place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resize_policy: Option<Verbatim<Vec<ContainerResizePolicy>>>,
    /// Whether the container has a standard input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdin: Option<bool>,
    /// Whether that input is closed when the first client detaches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdin_once: Option<bool>,
    /// Whether the container has a terminal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tty: Option<bool>,
    /// The file in which the container may say why it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub termination_message_path: Option<String>,
    /// Default: FallbackToLogsOnError, so that the status can quote the last line of a container that fails.
    #[schemars(extend("enum" = ["File", "FallbackToLogsOnError"]))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub termination_message_policy: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodSettings {
    /// Whether the containers get variables for each Service in the namespace. Default: true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enable_service_links: Option<bool>,
    /// How the pods resolve names.
    #[schemars(extend("enum" = ["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"]))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dns_policy: Option<String>,
    /// More name servers, search domains and resolver options.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dns_config: Option<Verbatim<PodDNSConfig>>,
    /// More entries for the pods' hosts file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_aliases: Option<Verbatim<Vec<HostAlias>>>,
    /// The pods' host name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname: Option<String>,
    /// The host name that the pods see, whatever their name in DNS is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname_override: Option<String>,
    /// The headless Service under which the pods have names in DNS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subdomain: Option<String>,
    /// Whether the pods' host name is their full name in DNS.
    #[serde(rename = "setHostnameAsFQDN", skip_serializing_if = "Option::is_none")]
    pub set_hostname_as_fqdn: Option<bool>,
    /// Whether the pods use their node's network.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_network: Option<bool>,
    /// Whether the pods see their node's processes.
    #[serde(rename = "hostPID", skip_serializing_if = "Option::is_none")]
    pub host_pid: Option<bool>,
    /// Whether the pods use their node's IPC namespace.
    #[serde(rename = "hostIPC", skip_serializing_if = "Option::is_none")]
    pub host_ipc: Option<bool>,
    /// Set it to false to give each pod its own user namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_users: Option<bool>,
    /// Whether the containers of a pod see each other's processes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share_process_namespace: Option<bool>,
    /// The RuntimeClass of the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime_class_name: Option<String>,
    /// The scheduler that places the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduler_name: Option<String>,
    /// Gates that keep the pods from being scheduled until they are removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduling_gates: Option<Verbatim<Vec<PodSchedulingGate>>>,
    /// The one node on which the pods run, without a scheduler.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_name: Option<String>,
    /// The pods' priority, which must be that of their PriorityClass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
    /// Whether the pods may preempt others, which must be as in their PriorityClass.
    #[schemars(extend("enum" = ["PreemptLowerPriority", "Never"]))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preemption_policy: Option<String>,
    /// More conditions that must be true for a pod to be ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub readiness_gates: Option<Verbatim<Vec<PodReadinessGate>>>,
    /// The ResourceClaims that the containers may use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_claims: Option<Verbatim<Vec<PodResourceClaim>>>,
    /// The operating system of the containers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub os: Option<Verbatim<PodOS>>,
}
