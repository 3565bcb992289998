//! The WebApp resource, for use with `kube::Api<WebApp>`. `examples/deploy-webapp.rs` is a complete client.

mod exposure;
pub mod reasons;
mod scaling;

use std::collections::BTreeMap;

pub use exposure::{Gateway, Host, Ingress, Path, Route, Service, ServiceType};
use k8s_openapi::api::{
    apps::v1::DeploymentStrategy,
    core::v1::{
        Affinity, Container, EnvFromSource, EnvVar, Lifecycle, LocalObjectReference, PodSecurityContext, Probe,
        ResourceRequirements, SecurityContext, Toleration, TopologySpreadConstraint, Volume, VolumeMount,
    },
};
use kube::CustomResource;
pub use operator_core::Verbatim;
use operator_core::{Crd, conditions::StatusCondition};
pub use scaling::{Autoscaling, CountOrPercent, DisruptionBudget};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The types of the conditions in the status.
pub mod conditions {
    pub use operator_core::conditions::{READY, RECONCILING, STALLED, StatusCondition};
}

/// What to run, and how to reach it. Only `image` is required.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "web.novacraft.com",
    version = "v1",
    kind = "WebApp",
    namespaced,
    status = "WebAppStatus",
    doc = "A web service: a Deployment and a Service, with an optional ingress, route, autoscaler and disruption budget.",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn = r#"{"name":"Desired","type":"integer","jsonPath":".spec.replicas"}"#,
    printcolumn = r#"{"name":"Ready","type":"integer","jsonPath":".status.readyReplicas"}"#,
    printcolumn = r#"{"name":"Status","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].reason"}"#,
    printcolumn = r#"{"name":"URL","type":"string","jsonPath":".status.url"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].message"}"#,
    printcolumn = r#"{"name":"Image","type":"string","jsonPath":".spec.image","priority":1}"#
)]
#[serde(rename_all = "camelCase")]
pub struct WebAppSpec {
    /// The container's image.
    #[schemars(length(max = 1024), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[^[:space:]]+$')",
        "message": "must name an image, without spaces",
    }]))]
    pub image: String,
    /// How many pods there should be, from 1 to 10000. An autoscaler writes this field, so leave it out of the
    /// manifest of an app that has one.
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = 10_000), with = "i32")]
    pub replicas: u32,
    /// The port on which the container listens. It is named `http`.
    #[serde(default = "http_port")]
    #[schemars(range(min = 1, max = 65_535), with = "i32")]
    pub port: u16,

    /// Labels for the Deployment, the Service and every other child. Pods get `podLabels` instead, so changing these
    /// restarts nothing.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "!('app.kubernetes.io/instance' in self) && !('app.kubernetes.io/managed-by' in self)",
        "message": "the labels app.kubernetes.io/instance and app.kubernetes.io/managed-by are set by the operator",
    }]))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,

    /// The Service in front of the pods. Default: a cluster IP, on port 80.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<Service>,
    /// Adds an Ingress.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ingress: Option<Ingress>,
    /// Adds a Gateway API HTTPRoute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<Route>,
    /// Adds a HorizontalPodAutoscaler, which scales this WebApp.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscaling: Option<Autoscaling>,
    /// Adds a PodDisruptionBudget. `{}` lets one pod be evicted at a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disruption_budget: Option<DisruptionBudget>,

    /// Replaces the image's entrypoint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<Vec<String>>,
    /// Replaces the image's arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<Vec<String>>,
    /// The container's environment variables.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub env: Option<Verbatim<Vec<EnvVar>>>,
    /// ConfigMaps and Secrets whose keys all become environment variables.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub env_from: Option<Verbatim<Vec<EnvFromSource>>>,
    /// The container's requests and limits. Default: requests of 50m CPU and 64Mi of memory. Set `{}` for no requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Verbatim<ResourceRequirements>>,
    /// Decides when a pod receives traffic. Default: when its port accepts connections.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub readiness_probe: Option<Verbatim<Probe>>,
    /// Decides when the container is restarted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub liveness_probe: Option<Verbatim<Probe>>,
    /// Delays the other probes until the app has started. Set it if the app takes more than 30 seconds to start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub startup_probe: Option<Verbatim<Probe>>,
    /// The container's lifecycle hooks. Default for `preStop`: sleep for 5 seconds, so that proxies stop sending
    /// requests before the app stops.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lifecycle: Option<Verbatim<Lifecycle>>,
    /// The pod's volumes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volumes: Option<Verbatim<Vec<Volume>>>,
    /// Where the volumes are mounted in the container.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume_mounts: Option<Verbatim<Vec<VolumeMount>>>,
    /// Containers that run before the app or, with `restartPolicy: Always`, beside it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub init_containers: Option<Verbatim<Vec<Container>>>,
    /// When the image is pulled. Default: Always for the tag `latest`, and otherwise IfNotPresent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_pull_policy: Option<PullPolicy>,
    /// Secrets with credentials for the image's registry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_pull_secrets: Option<Verbatim<Vec<LocalObjectReference>>>,
    /// Restarts the pods with a rollout when the data of a ConfigMap or Secret in `env`, `envFrom` or `volumes`
    /// changes. `restartOnConfigChange` must also be true in the operator's chart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart_on_config_change: Option<bool>,

    /// Adds what the `restricted` Pod Security level asks for to all security contexts. The image must run as a
    /// numeric user other than root, or `podSecurityContext.runAsUser` must name one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restricted: Option<bool>,
    /// The container's security context.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub security_context: Option<Verbatim<SecurityContext>>,
    /// The pod's security context.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_security_context: Option<Verbatim<PodSecurityContext>>,
    /// The ServiceAccount as which the pods run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,
    /// Whether the pods get the ServiceAccount's token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub automount_service_account_token: Option<bool>,

    /// Labels that a node must have to run the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<BTreeMap<String, String>>,
    /// Taints that the pods tolerate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tolerations: Option<Verbatim<Vec<Toleration>>>,
    /// The pods' node affinity, pod affinity and pod anti-affinity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub affinity: Option<Verbatim<Affinity>>,
    /// The pods' topology spread constraints. One without a `labelSelector` selects this app's pods. Default: spread
    /// over nodes where possible.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology_spread_constraints: Option<Verbatim<Vec<TopologySpreadConstraint>>>,
    /// The PriorityClass of the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_class_name: Option<String>,
    /// More labels for the pods.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "!('app' in self) && !('web.novacraft.com/webapp' in self)",
        "message": "the labels app and web.novacraft.com/webapp are set by the operator",
    }]))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_labels: Option<BTreeMap<String, String>>,
    /// Annotations for the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_annotations: Option<BTreeMap<String, String>>,

    /// The Deployment's strategy. Default: a rolling update with `maxSurge: 25%` and `maxUnavailable: 0`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strategy: Option<Verbatim<DeploymentStrategy>>,
    /// How long a new pod must have been ready before the rollout goes on. Default: 0.
    #[schemars(range(min = 0, max = 3600), with = "Option<i32>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_ready_seconds: Option<u32>,
    /// How many seconds a pod has to stop, including the `preStop` hook. Default: 30.
    #[schemars(range(min = 0, max = 86_400), with = "Option<i32>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub termination_grace_period_seconds: Option<u32>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub enum PullPolicy {
    Always,
    IfNotPresent,
    Never,
}

fn one() -> u32 {
    1
}

fn http_port() -> u16 {
    80
}

/// The state that the operator last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WebAppStatus {
    /// How many pods there are, of any version.
    #[schemars(with = "Option<i32>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
    /// How many of them are ready.
    #[schemars(with = "Option<i32>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<u32>,
    /// The label selector of the pods, for `kubectl get pods -l` and for autoscalers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// The app's URL: that of its ingress, route or load balancer, or else its Service's address inside the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    // operator-core writes these two, and gives them their schema.
    /// The generation of the spec that this status describes, or -1 before the operator has seen it.
    #[schemars(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// See [`conditions`] and [`reasons`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    pub conditions: Vec<StatusCondition>,
}

impl WebApp {
    /// One of the [`conditions`], or `None` if the operator has not reported it for the current spec yet.
    pub fn condition(&self, r#type: &str) -> Option<&StatusCondition> {
        operator_core::conditions::current(&self.status.as_ref()?.conditions, r#type, self.metadata.generation)
    }

    /// Whether the current spec is fully rolled out.
    pub fn is_ready(&self) -> bool {
        self.condition(conditions::READY).is_some_and(StatusCondition::is_true)
    }
}

impl WebAppSpec {
    /// The spec of a manifest that sets only `image`.
    pub fn new(image: &str) -> Self {
        serde_json::from_value(serde_json::json!({"image": image})).expect("only the image is required")
    }
}

/// The definition of WebApp.
pub fn crds() -> Vec<Crd> {
    vec![Crd::of::<WebApp>().reject_misnamed_field("size", "replicas").with_rule(
        "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')",
        "the name must suit a Service: at most 63 lowercase letters, digits and hyphens, starting with a letter",
    )]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_client_sends_only_the_fields_that_it_set() {
        assert_eq!(json!(WebAppSpec::new("shop:1")), json!({"image": "shop:1", "replicas": 1, "port": 80}));
    }
}
