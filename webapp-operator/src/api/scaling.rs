//! How many of an app's pods there are, and how many may be evicted.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::autoscaling::v2::{HorizontalPodAutoscalerBehavior, MetricSpec},
    apimachinery::pkg::util::intstr::IntOrString,
};
use operator_core::Verbatim;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rules;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.minReplicas) || self.minReplicas <= self.maxReplicas",
    "message": "minReplicas may not be above maxReplicas",
}]))]
pub struct Autoscaling {
    /// The autoscaler's name. Default: the WebApp's.
    #[schemars(length(max = 253), pattern(rules::OBJECT_NAME))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// More labels for the autoscaler.
    #[schemars(extend("x-kubernetes-validations" = rules::labels()))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,
    /// Annotations for the autoscaler.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
    /// The minimum number of pods. Default: 1.
    #[schemars(range(min = 1, max = 10_000), with = "Option<i32>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_replicas: Option<u32>,
    /// The maximum number of pods.
    #[schemars(range(min = 1, max = 10_000), with = "i32")]
    pub max_replicas: u32,
    /// The target CPU use, as a percentage of the pods' request. Default: 80, unless `metrics` is set.
    #[serde(rename = "targetCPUUtilizationPercentage")]
    #[schemars(range(min = 1), with = "Option<i32>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_cpu: Option<u32>,
    /// Other metrics to scale by, as in a HorizontalPodAutoscaler.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metrics: Option<Verbatim<Vec<MetricSpec>>>,
    /// How fast to scale, as in a HorizontalPodAutoscaler.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub behavior: Option<Verbatim<HorizontalPodAutoscalerBehavior>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.minAvailable) || !has(self.maxUnavailable)",
    "message": "set minAvailable or maxUnavailable, not both",
}]))]
pub struct DisruptionBudget {
    /// The budget's name. Default: the WebApp's, with `-webapp` added.
    #[schemars(length(max = 253), pattern(rules::OBJECT_NAME))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// More labels for the budget.
    #[schemars(extend("x-kubernetes-validations" = rules::labels()))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,
    /// Annotations for the budget.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
    /// How many pods, or what percentage, must stay available through evictions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_available: Option<CountOrPercent>,
    /// How many pods, or what percentage, evictions may leave unavailable. Default: 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<CountOrPercent>,
    /// When pods that are not ready may be evicted. Default: AlwaysAllow, so that a crashing app blocks no drain.
    #[schemars(extend("enum" = ["AlwaysAllow", "IfHealthyBudget"]))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unhealthy_pod_eviction_policy: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "type(self) == int ? self >= 0 && self <= 10000 : self.matches('^(100|[1-9]?[0-9])%$')",
    "message": "must be a number from 0 to 10000, or a percentage such as 50%",
}]))]
pub struct CountOrPercent(IntOrString);
