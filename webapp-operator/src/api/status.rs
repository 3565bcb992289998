//! A WebApp's status.

use operator_core::conditions::StatusCondition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::release::ReleaseStatus;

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
    /// The app's URL: that of its ingress, route or load balancer once that serves, or else its Service's address inside
    /// the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// With `spec.release`: the trial of the newest revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<ReleaseStatus>,
    // operator-core writes these two, and gives them their schema.
    /// The generation of the spec that this status describes, or -1 before the operator has seen it.
    #[schemars(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// See [`super::conditions`] and [`super::reasons`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    pub conditions: Vec<StatusCondition>,
}
