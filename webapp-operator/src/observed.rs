//! What the plan sees of the cluster: only the fields of each child that it needs.

use std::{collections::BTreeMap, sync::Arc};

use operator_core::{
    Kind, Object, Summary, Time,
    pod::{Phase, PodState},
};
use serde::Deserialize;

use crate::configuration::ConfigHash;

pub(crate) const DEPLOYMENT: Kind = Kind::new("apps/v1", "Deployment", "deployments");
pub(crate) const SERVICE: Kind = Kind::new("v1", "Service", "services");
pub(crate) const INGRESS: Kind = Kind::new("networking.k8s.io/v1", "Ingress", "ingresses");
pub(crate) const ROUTE: Kind = Kind::new("gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes");
pub(crate) const AUTOSCALER: Kind = Kind::new("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers");
pub(crate) const BUDGET: Kind = Kind::new("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");

/// The name of the app's container.
pub(crate) const CONTAINER: &str = "webapp";
/// The label that names a pod's WebApp. Other workloads use `app` too.
pub(crate) const APP_LABEL: &str = "web.novacraft.com/webapp";
/// The pod annotation that holds the hash of the rest of its template, and so tells new pods from old.
pub(crate) const TEMPLATE: &str = "web.novacraft.com/template";
/// The pod annotation that holds the hash of the ConfigMaps and Secrets that it references.
pub(crate) const CONFIGURATION: &str = "web.novacraft.com/configuration";

#[derive(Default)]
pub(crate) struct Observed {
    pub(crate) deployment: Option<Deployment>,
    pub(crate) service: Option<Service>,
    pub(crate) route: Option<Route>,
    pub(crate) lacks_gateway_api: bool,
    pub(crate) has_autoscaler: bool,
    /// Sorted by name.
    pub(crate) pods: Vec<Arc<Object<Pod>>>,
    /// The kubelet's last warning about pods that are slow to be set up, by their names.
    pub(crate) warnings: BTreeMap<Arc<str>, String>,
    /// Why ReplicaSets cannot create pods, by the hash of their template. Read only if the Deployment has a
    /// `ReplicaFailure` condition, and `None` if the operator may not list them.
    pub(crate) rejections: Option<BTreeMap<String, String>>,
    /// `None` unless both the app and the operator have `restartOnConfigChange` on.
    pub(crate) configuration: Option<ConfigHash>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Deployment {
    pub(crate) metadata: Metadata,
    pub(crate) spec: DeploymentSpec,
    pub(crate) status: DeploymentStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Metadata {
    pub(crate) generation: i64,
    pub(crate) annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct DeploymentSpec {
    pub(crate) replicas: u32,
    pub(crate) paused: bool,
    pub(crate) selector: Selector,
    pub(crate) template: Template,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Selector {
    pub(crate) match_labels: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Template {
    pub(crate) metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct DeploymentStatus {
    pub(crate) observed_generation: i64,
    pub(crate) replicas: u32,
    pub(crate) updated_replicas: u32,
    pub(crate) ready_replicas: u32,
    pub(crate) available_replicas: u32,
    pub(crate) conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Condition {
    pub(crate) r#type: String,
    pub(crate) status: String,
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) observed_generation: i64,
}

impl Deployment {
    pub(crate) fn pod_annotation(&self, name: &str) -> Option<&str> {
        self.spec.template.metadata.annotations.get(name).map(String::as_str)
    }

    /// The API server's message, if it has rejected a pod.
    pub(crate) fn rejection(&self) -> Option<&str> {
        let failure = self.status.conditions.iter().find(|it| it.r#type == "ReplicaFailure" && it.status == "True");
        failure.map(|failure| failure.message.as_str())
    }

    /// Whether its status describes its current spec.
    pub(crate) fn is_observed(&self) -> bool {
        self.status.observed_generation >= self.metadata.generation
    }

    /// Whether all pods are of its present template, and available.
    pub(crate) fn is_rolled_out(&self) -> bool {
        let DeploymentStatus { replicas, updated_replicas, available_replicas, .. } = self.status;
        self.is_observed() && [replicas, updated_replicas, available_replicas] == [self.spec.replicas; 3]
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Service {
    pub(crate) spec: ServiceSpec,
    pub(crate) status: serde_json::Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ServiceSpec {
    pub(crate) selector: BTreeMap<String, String>,
}

impl Service {
    pub(crate) fn load_balancer(&self) -> Option<&str> {
        let address = &self.status["loadBalancer"]["ingress"][0];
        address["hostname"].as_str().or(address["ip"].as_str())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Route {
    metadata: Metadata,
    status: RouteStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RouteStatus {
    parents: Vec<Parent>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parent {
    conditions: Vec<Condition>,
}

impl Route {
    /// Why a Gateway does not accept the route as it is now.
    pub(crate) fn rejection(&self) -> Option<&Condition> {
        let mut conditions = self.status.parents.iter().flat_map(|parent| &parent.conditions);
        conditions.find(|it| {
            it.r#type == "Accepted" && it.status == "False" && it.observed_generation == self.metadata.generation
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Pod {
    pub(crate) state: PodState,
    pub(crate) template: Option<Box<str>>,
    /// Since when the app's container has been running without being ready.
    pub(crate) running_unready_since: Option<Time>,
}

impl Pod {
    /// A Succeeded or Failed pod does not count: it has been replaced, and only waits to be garbage-collected.
    pub(crate) fn is_unready(&self) -> bool {
        !self.state.ready && !self.state.phase.has_ended()
    }

    /// Whether it is scheduled but still Pending, with no cause in its status.
    pub(crate) fn is_being_set_up(&self) -> bool {
        self.state.phase == Phase::Pending && self.state.node.is_some() && self.state.trouble.is_none()
    }
}

impl Summary for Pod {
    fn summarize(json: &str) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Fields {
            metadata: Metadata,
            status: Status,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Status {
            container_statuses: Vec<Container>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Container {
            name: String,
            ready: bool,
            state: serde_json::Value,
        }

        let Fields { mut metadata, status } = serde_json::from_str(json)?;
        let unready = status.container_statuses.iter().find(|it| it.name == CONTAINER && !it.ready);
        Ok(Self {
            state: PodState::summarize(json)?,
            template: metadata.annotations.remove(TEMPLATE).map(Into::into),
            running_unready_since: unready
                .and_then(|container| container.state["running"]["startedAt"].as_str()?.parse().ok()),
        })
    }
}
