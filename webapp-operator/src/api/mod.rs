//! The WebApp resource, for use with `kube::Api<WebApp>`. `examples/deploy-webapp.rs` is a complete client.

mod address;
mod ingress;
mod pod;
pub mod reasons;
mod release;
mod route;
mod rules;
mod scaling;
mod service;
mod status;

use std::collections::BTreeMap;

pub use address::{Host, Path};
pub use ingress::{Backend, Ingress, IngressPath, IngressPaths, IngressRule, ServiceBackend};
use k8s_openapi::api::{
    apps::v1::DeploymentStrategy,
    core::v1::{
        Affinity, Container, EnvFromSource, EnvVar, Lifecycle, LocalObjectReference, PodSecurityContext, Probe,
        ResourceRequirements, SecurityContext, Toleration, TopologySpreadConstraint, Volume, VolumeMount,
    },
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
pub use operator_core::Verbatim;
use operator_core::{Crd, conditions::StatusCondition};
pub use pod::{ContainerSettings, PodSettings};
pub use release::{
    Bound, Canary, CanaryStep, Check, CheckResult, CheckStatus, Duration, HttpCheck, Pause, PreDeploy, PrometheusCheck,
    Release, ReleasePhase, ReleaseStatus, Rollback, annotations,
};
pub use route::{Gateway, Route, RouteRule};
pub use scaling::{Autoscaling, CountOrPercent, DisruptionBudget};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use service::{ExtraPort, PortSettings, Service, ServiceSettings, ServiceType};
pub use status::WebAppStatus;

/// The types of the conditions in the status.
pub mod conditions {
    pub use operator_core::conditions::{READY, RECONCILING, STALLED, StatusCondition};

    /// Present with `spec.autoscaling`: whether the autoscaler can scale the app.
    pub const SCALING_ACTIVE: &str = "ScalingActive";
    /// Present, and true, if the spec has a value that runs, but is most likely a mistake.
    pub const UNWISE_SETTINGS: &str = "UnwiseSettings";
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
    /// Stops all pods, and keeps the Service and everything else. `replicas` stays as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspended: Option<bool>,
    /// Takes over the Deployment, Service and other objects that have the names of this app's, if they have no owner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adopt: Option<bool>,

    /// The port on which the container listens, or 0 for none.
    #[serde(default = "http_port")]
    #[schemars(range(min = 0, max = 65_535), with = "i32")]
    pub port: u16,
    /// The name of that port, or `""` for none. Default: http.
    #[schemars(extend("maxLength" = 64, "x-kubernetes-validations" = rules::port_name()))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port_name: Option<String>,
    #[serde(flatten)]
    pub port_settings: PortSettings,
    /// More ports of the container and of the Service.
    #[schemars(length(max = 256))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extra_ports: Option<Vec<ExtraPort>>,

    /// Labels for the Deployment, the Service and every other child. Pods get `podLabels` instead, so changing these
    /// restarts nothing.
    #[schemars(extend("x-kubernetes-validations" = rules::labels()))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,
    /// More labels for the Deployment.
    #[schemars(extend("x-kubernetes-validations" = rules::labels()))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployment_labels: Option<BTreeMap<String, String>>,
    /// Annotations for the Deployment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployment_annotations: Option<BTreeMap<String, String>>,
    /// The Deployment's selector, whose `matchLabels` the pods get. It cannot be changed. Default: the labels `app` and
    /// `web.novacraft.com/webapp`, both with the WebApp's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<Verbatim<LabelSelector>>,

    /// The Service in front of the pods. Default: a cluster IP, on port 80.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<Service>,
    /// More Services in front of the same pods. Each has the fields of `service`, and needs a `name`.
    #[schemars(length(max = 16))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extra_services: Option<Vec<Service>>,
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

    /// The container's name. Default: webapp.
    #[schemars(length(max = 63), pattern("^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container_name: Option<String>,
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
    /// Decides when a pod receives traffic. Default: when its TCP port accepts connections. Set `{}` for no probe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub readiness_probe: Option<Verbatim<Probe>>,
    /// Decides when the container is restarted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub liveness_probe: Option<Verbatim<Probe>>,
    /// Delays the other probes until the app has started. Set it if the app takes more than 30 seconds to start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub startup_probe: Option<Verbatim<Probe>>,
    /// The container's lifecycle hooks. Default for `preStop`: sleep for 5 seconds, so that proxies stop sending
    /// requests before the app stops. Set `preStop: {}` for none.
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
    /// More containers beside the app's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extra_containers: Option<Verbatim<Vec<Container>>>,
    /// Requests and limits for the pod as a whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_resources: Option<Verbatim<ResourceRequirements>>,
    #[serde(flatten)]
    pub container_settings: ContainerSettings,
    #[serde(flatten)]
    pub pod_settings: PodSettings,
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
    /// over nodes where possible. Set `[]` for none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology_spread_constraints: Option<Verbatim<Vec<TopologySpreadConstraint>>>,
    /// The PriorityClass of the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_class_name: Option<String>,
    /// More labels for the pods.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "!('web.novacraft.com/webapp' in self)",
        "message": "the label web.novacraft.com/webapp is set by the operator",
    }]))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_labels: Option<BTreeMap<String, String>>,
    /// Annotations for the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_annotations: Option<BTreeMap<String, String>>,

    /// Puts each new revision of the pods on trial, with checks, a canary and a rollback. Switching it on or off
    /// restarts nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<Release>,
    /// The Deployment's strategy. Default: a rolling update with `maxSurge: 25%` and `maxUnavailable: 0`. If you set
    /// one of the two, the other keeps this default, unless both would be 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strategy: Option<Verbatim<DeploymentStrategy>>,
    /// How long a new pod must have been ready before the rollout goes on. Default: 0.
    #[schemars(range(min = 0, max = 3600), with = "Option<i32>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_ready_seconds: Option<u32>,
    /// After how many seconds without progress a rollout counts as stuck. Default: 600 more than `minReadySeconds`.
    #[schemars(range(min = 1, max = 2_147_483_647), with = "Option<i32>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress_deadline_seconds: Option<u32>,
    /// How many old ReplicaSets are kept. Default: 10.
    #[schemars(range(min = 0, max = 2_147_483_647), with = "Option<i32>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision_history_limit: Option<u32>,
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

    /// In seconds.
    pub(crate) fn progress_deadline(&self) -> u32 {
        self.progress_deadline_seconds.unwrap_or(600 + self.min_ready_seconds.unwrap_or(0))
    }

    /// Whether `strategy` lets new pods run beside all the old ones.
    pub(crate) fn may_surge(&self) -> bool {
        self.strategy.as_deref().is_none_or(|strategy| {
            let surge = &strategy["rollingUpdate"]["maxSurge"];
            strategy["type"] != "Recreate" && surge != 0 && surge != "0%"
        })
    }
}

/// The definition of WebApp.
pub fn crds() -> Vec<Crd> {
    vec![rules::add(Crd::of::<WebApp>())]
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
