//! The WebApp resource.

mod exposure;
mod scaling;

use std::collections::BTreeMap;

pub(crate) use exposure::{Host, Ingress, Path, Route, Service, ServiceType};
use k8s_openapi::api::{
    apps::v1::DeploymentStrategy,
    core::v1::{
        Affinity, Container, EnvFromSource, EnvVar, Lifecycle, LocalObjectReference, PodSecurityContext, Probe,
        ResourceRequirements, SecurityContext, Toleration, TopologySpreadConstraint, Volume, VolumeMount,
    },
};
use kube::CustomResource;
use operator_core::{Crd, Verbatim};
pub(crate) use scaling::{Autoscaling, DisruptionBudget};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What to run, and how to reach it. Only `image` is required.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "web.novacraft.com",
    version = "v1",
    kind = "WebApp",
    namespaced,
    status = "Status",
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
pub(crate) struct WebAppSpec {
    /// The container's image.
    #[schemars(length(max = 1024), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[^[:space:]]+$')",
        "message": "must name an image, without spaces",
    }]))]
    pub(crate) image: String,
    /// How many pods there should be, from 1 to 10000. An autoscaler writes this field, so leave it out of the
    /// manifest of an app that has one.
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = 10_000), with = "i32")]
    pub(crate) replicas: u32,
    /// The port on which the container listens. It is named `http`.
    #[serde(default = "http_port")]
    #[schemars(range(min = 1, max = 65_535), with = "i32")]
    pub(crate) port: u16,

    /// Labels for the Deployment, the Service and every other child. Those of the pods are `podLabels`, so a change
    /// here restarts nothing.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "!('app.kubernetes.io/instance' in self) && !('app.kubernetes.io/managed-by' in self)",
        "message": "the labels app.kubernetes.io/instance and app.kubernetes.io/managed-by are set by the operator",
    }]))]
    pub(crate) labels: Option<BTreeMap<String, String>>,

    /// The Service in front of the pods. Default: a cluster IP, on port 80.
    pub(crate) service: Option<Service>,
    /// Adds an Ingress.
    pub(crate) ingress: Option<Ingress>,
    /// Adds a Gateway API HTTPRoute.
    pub(crate) route: Option<Route>,
    /// Adds a HorizontalPodAutoscaler, which scales this WebApp.
    pub(crate) autoscaling: Option<Autoscaling>,
    /// Adds a PodDisruptionBudget. `{}` lets one pod be evicted at a time.
    pub(crate) disruption_budget: Option<DisruptionBudget>,

    /// Replaces the image's entrypoint.
    pub(crate) command: Option<Vec<String>>,
    /// Replaces the image's arguments.
    pub(crate) args: Option<Vec<String>>,
    /// The container's environment variables.
    pub(crate) env: Option<Verbatim<Vec<EnvVar>>>,
    /// ConfigMaps and Secrets whose keys all become environment variables.
    pub(crate) env_from: Option<Verbatim<Vec<EnvFromSource>>>,
    /// The container's requests and limits. Default: requests of 50m CPU and 64Mi of memory. `{}` asks for none.
    pub(crate) resources: Option<Verbatim<ResourceRequirements>>,
    /// Says when a pod may get requests. Default: when its port accepts connections.
    pub(crate) readiness_probe: Option<Verbatim<Probe>>,
    /// Says when the container must be restarted.
    pub(crate) liveness_probe: Option<Verbatim<Probe>>,
    /// Holds the other probes back while the app starts. Give one to an app that takes more than 30 seconds.
    pub(crate) startup_probe: Option<Verbatim<Probe>>,
    /// The container's hooks. Default for `preStop`: a pause of 5 seconds, in which proxies stop sending requests.
    pub(crate) lifecycle: Option<Verbatim<Lifecycle>>,
    /// The pod's volumes.
    pub(crate) volumes: Option<Verbatim<Vec<Volume>>>,
    /// Where the container sees the volumes.
    pub(crate) volume_mounts: Option<Verbatim<Vec<VolumeMount>>>,
    /// Containers that run before the app or, with `restartPolicy: Always`, beside it.
    pub(crate) init_containers: Option<Verbatim<Vec<Container>>>,
    /// When the image is pulled. Default: Always for the tag `latest`, and otherwise IfNotPresent.
    pub(crate) image_pull_policy: Option<PullPolicy>,
    /// Secrets with credentials for the image's registry.
    pub(crate) image_pull_secrets: Option<Verbatim<Vec<LocalObjectReference>>>,
    /// Rolls the pods when the data of a ConfigMap or Secret in `env`, `envFrom` or `volumes` changes. The operator's
    /// chart must have `restartOnConfigChange` on too.
    pub(crate) restart_on_config_change: Option<bool>,

    /// Adds what the `restricted` Pod Security level asks for to all security contexts. The image must run as a
    /// numeric user other than root, or `podSecurityContext.runAsUser` must name one.
    pub(crate) restricted: Option<bool>,
    /// The container's security context.
    pub(crate) security_context: Option<Verbatim<SecurityContext>>,
    /// The pod's security context.
    pub(crate) pod_security_context: Option<Verbatim<PodSecurityContext>>,
    /// The ServiceAccount as which the pods run.
    pub(crate) service_account_name: Option<String>,
    /// Whether the pods get the ServiceAccount's token.
    pub(crate) automount_service_account_token: Option<bool>,

    /// Labels that a node must have to run the pods.
    pub(crate) node_selector: Option<BTreeMap<String, String>>,
    /// Taints that the pods tolerate.
    pub(crate) tolerations: Option<Verbatim<Vec<Toleration>>>,
    /// Nodes and pods that the pods seek or avoid.
    pub(crate) affinity: Option<Verbatim<Affinity>>,
    /// How the pods spread. A constraint without a `labelSelector` is about this app's pods. Default: over nodes,
    /// as far as possible.
    pub(crate) topology_spread_constraints: Option<Verbatim<Vec<TopologySpreadConstraint>>>,
    /// The PriorityClass of the pods.
    pub(crate) priority_class_name: Option<String>,
    /// More labels for the pods.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "!('app' in self) && !('web.novacraft.com/webapp' in self)",
        "message": "the labels app and web.novacraft.com/webapp are set by the operator",
    }]))]
    pub(crate) pod_labels: Option<BTreeMap<String, String>>,
    /// Annotations for the pods.
    pub(crate) pod_annotations: Option<BTreeMap<String, String>>,

    /// How pods are replaced. Default: new ones start, a quarter at a time, before old ones stop.
    pub(crate) strategy: Option<Verbatim<DeploymentStrategy>>,
    /// How long a new pod must have been ready before the rollout goes on. Default: 0.
    #[schemars(range(min = 0, max = 3600), with = "Option<i32>")]
    pub(crate) min_ready_seconds: Option<u32>,
    /// How long a pod has to stop, the pause before it included. Default: 30.
    #[schemars(range(min = 0, max = 86_400), with = "Option<i32>")]
    pub(crate) termination_grace_period_seconds: Option<u32>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) enum PullPolicy {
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

/// What the operator last saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Status {
    /// How many pods there are, of any version.
    #[schemars(with = "Option<i32>")]
    pub(crate) replicas: Option<u32>,
    /// How many of them are ready.
    #[schemars(with = "Option<i32>")]
    pub(crate) ready_replicas: Option<u32>,
    /// The label selector of the pods, for `kubectl get pods -l` and for autoscalers.
    pub(crate) selector: Option<String>,
    /// Where the app answers: at its ingress, route or load balancer, or else inside the cluster.
    pub(crate) url: Option<String>,
    // operator-core writes these, and gives them their schema.
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub(crate) conditions: Vec<serde_json::Value>,
}

impl Status {
    pub(crate) fn is_ready(&self) -> bool {
        self.conditions.iter().any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
    }
}

/// The definition of WebApp.
pub fn crds() -> Vec<Crd> {
    vec![Crd::of::<WebApp>().reject_misnamed_field("size", "replicas").with_rule(
        "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')",
        "the name must suit a Service: at most 63 lowercase letters, digits and hyphens, starting with a letter",
    )]
}
