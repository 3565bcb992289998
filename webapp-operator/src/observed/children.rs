//! The fields of each child that the plan needs.

use std::collections::BTreeMap;

use operator_core::Time;
use serde::Deserialize;
use serde_json::Value;

use crate::api::Gateway;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Deployment {
    pub(crate) metadata: Metadata,
    pub(crate) spec: DeploymentSpec,
    pub(crate) status: DeploymentStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub(crate) name: String,
    pub(crate) creation_timestamp: Option<Time>,
    pub(crate) generation: i64,
    pub(crate) annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct DeploymentSpec {
    pub(crate) replicas: u32,
    pub(crate) paused: bool,
    pub(crate) selector: Value,
    pub(crate) template: Template,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Template {
    pub(crate) metadata: TemplateMetadata,
    pub(crate) spec: TemplateSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct TemplateSpec {
    pub(crate) containers: Vec<ContainerImage>,
    pub(crate) init_containers: Vec<ContainerImage>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ContainerImage {
    pub(crate) name: String,
    pub(crate) image: String,
    pub(crate) image_pull_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct TemplateMetadata {
    pub(crate) annotations: BTreeMap<String, String>,
    pub(crate) labels: OwnLabels,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct OwnLabels {
    #[serde(rename = "web.novacraft.com/webapp")]
    pub(crate) app: String,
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
    pub(crate) last_transition_time: Option<Time>,
}

impl Deployment {
    pub(crate) fn pod_annotation(&self, name: &str) -> Option<&str> {
        self.spec.template.metadata.annotations.get(name).map(String::as_str)
    }

    /// The API server's message, if it has rejected a pod.
    pub(crate) fn rejection(&self) -> Option<&str> {
        self.replica_failure().map(|failure| failure.message.as_str())
    }

    pub(crate) fn replica_failure(&self) -> Option<&Condition> {
        self.status.conditions.iter().find(|it| it.r#type == "ReplicaFailure" && it.status == "True")
    }

    /// Its message, if it has missed its deadline.
    pub(crate) fn overdue(&self) -> Option<&str> {
        let mut conditions = self.status.conditions.iter().filter(|_| self.is_observed());
        conditions.find(|it| it.reason == "ProgressDeadlineExceeded").map(|it| it.message.as_str())
    }

    /// Whether its status describes its current spec.
    pub(crate) fn is_observed(&self) -> bool {
        self.status.observed_generation >= self.metadata.generation
    }

    /// Whether all pods are of its present template.
    pub(crate) fn is_uniform(&self) -> bool {
        self.is_observed() && self.status.updated_replicas == self.status.replicas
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
    pub(crate) metadata: Metadata,
    pub(crate) spec: ServiceSpec,
    pub(crate) status: Balanced,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ServiceSpec {
    pub(crate) r#type: String,
    pub(crate) selector: Value,
    pub(crate) ports: Value,
}

/// The status of a Service or an Ingress.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Balanced {
    load_balancer: Value,
}

impl Balanced {
    pub(crate) fn address(&self) -> Option<&str> {
        let address = &self.load_balancer["ingress"][0];
        address["hostname"].as_str().or(address["ip"].as_str())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Ingress {
    pub(crate) metadata: Metadata,
    pub(crate) spec: IngressSpec,
    pub(crate) status: Balanced,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct IngressSpec {
    pub(crate) ingress_class_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Route {
    pub(crate) metadata: Metadata,
    status: RouteStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RouteStatus {
    parents: Vec<Parent>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Parent {
    parent_ref: Gateway,
    conditions: Vec<Condition>,
}

impl Route {
    /// One condition of what this parent has said about the route as it is now.
    pub(crate) fn answer(&self, parent: &Gateway, namespace: &str, r#type: &str) -> Option<&Condition> {
        let identity = |it: &Gateway| {
            let or = |given: &Option<String>, default: &str| given.clone().unwrap_or_else(|| default.into());
            (or(&it.kind, "Gateway"), or(&it.namespace, namespace), it.name.clone(), it.section_name.clone())
        };
        // Not every controller repeats the port, or names the generation.
        let is_it = |it: &Gateway| identity(it) == identity(parent) && (it.port.is_none() || it.port == parent.port);
        let answers = self.status.parents.iter().filter(|it| is_it(&it.parent_ref)).flat_map(|it| &it.conditions);
        let is_current = |it: &Condition| [0, self.metadata.generation].contains(&it.observed_generation);
        answers.filter(|it| it.r#type == r#type && is_current(it)).max_by_key(|it| it.status == "True")
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Autoscaler {
    pub(crate) spec: AutoscalerSpec,
    pub(crate) status: Conditions,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AutoscalerSpec {
    pub(crate) scale_target_ref: ScaleTarget,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ScaleTarget {
    pub(crate) kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Conditions {
    pub(crate) conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Job {
    pub(crate) metadata: Metadata,
    status: Conditions,
}

impl Job {
    /// Its condition of this type, if that is true.
    pub(crate) fn reached(&self, r#type: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.r#type == r#type && condition.status == "True")
    }
}
