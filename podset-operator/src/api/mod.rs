//! The PodSet resource, for use with `kube::Api<PodSet>`. `examples/scale-podset.rs` is a complete client.

pub mod reasons;

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1::PodSpec, apimachinery::pkg::util::intstr::IntOrString};
use kube::CustomResource;
pub use operator_core::Verbatim;
use operator_core::{Crd, conditions::StatusCondition};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The types of the conditions in the status.
pub mod conditions {
    pub use operator_core::conditions::{READY, RECONCILING, STALLED, StatusCondition};
}

/// How many pods there should be, and what they run.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "app.example.com",
    version = "v1alpha1",
    kind = "PodSet",
    namespaced,
    status = "PodSetStatus",
    doc = "A number of identical pods. Those that end or are deleted are replaced.",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn = r#"{"name":"Desired","type":"integer","jsonPath":".spec.replicas"}"#,
    printcolumn = r#"{"name":"Current","type":"integer","jsonPath":".status.replicas"}"#,
    printcolumn = r#"{"name":"Ready","type":"integer","jsonPath":".status.readyReplicas"}"#,
    printcolumn = r#"{"name":"Up-to-date","type":"integer","jsonPath":".status.updatedReplicas"}"#,
    printcolumn = r#"{"name":"Status","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.conditions[?(@.type=='Stalled')].message"}"#,
    printcolumn = r#"{"name":"Selector","type":"string","jsonPath":".status.selector","priority":1}"#
)]
#[serde(rename_all = "camelCase")]
pub struct PodSetSpec {
    /// Required. How many pods there should be, from 0 to 10000.
    #[schemars(range(min = 0, max = 10_000), with = "i32")]
    pub replicas: u32,
    /// The pod template. Default: one busybox container that runs `sleep 3600`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<Template>,
    /// How pods are replaced when the template changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub update_strategy: Option<UpdateStrategy>,
    /// How long a pod must have been ready before it counts as available. Default: 0.
    #[schemars(range(min = 0, max = 86_400), with = "Option<i32>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_ready_seconds: Option<u32>,
    /// When a pod that is being deleted is replaced. TerminationStarted, the default, replaces it at once. With
    /// TerminationComplete, no more than `replicas` plus `maxSurge` pods run, terminating ones included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_replacement_policy: Option<PodReplacementPolicy>,
    /// Names of pods to delete at once. They are replaced, unless the same edit lowers `replicas`. Names that are not
    /// of this set's pods are ignored, and no new pod gets a listed name. The operator never removes an entry.
    #[schemars(length(max = 10_000), inner(length(max = 253)))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods_to_delete: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum PodReplacementPolicy {
    TerminationStarted,
    TerminationComplete,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Template {
    /// The pods' labels and annotations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<TemplateMetadata>,
    /// The pods' spec. Default: one busybox container that runs `sleep 3600`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec: Option<Verbatim<PodSpec>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct TemplateMetadata {
    /// Labels of the pods. They also get `app: <name>` and `version: v0.1`, unless those keys are set here.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "!('app.example.com/podset' in self)",
        "message": "the label app.example.com/podset is set by the operator",
    }]))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,
    /// Annotations of the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UpdateStrategy {
    /// RollingUpdate, the default, replaces outdated pods by itself. OnDelete waits until you delete them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r#type: Option<UpdateType>,
    /// How many pods a rollout may leave unavailable: a number, or a percentage of `replicas`, which is rounded
    /// down. Without `maxSurge` the default is 25%, and it is at least one pod. With `maxSurge` the default is 0.
    #[schemars(extend("x-kubernetes-validations" = number_or_percentage()))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<IntOrString>,
    /// How many pods a rollout may create above `replicas`: a number, or a percentage of `replicas`, which is rounded
    /// up. Default: 0.
    #[schemars(extend("x-kubernetes-validations" = number_or_percentage()))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_surge: Option<IntOrString>,
}

fn number_or_percentage() -> Value {
    json!([{
        "rule": "type(self) == int ? self >= 0 && self <= 10000 : self.matches('^(100|[1-9]?[0-9])%$')",
        "message": "must be a number from 0 to 10000, or a percentage from 0% to 100%",
    }])
}

/// The rules across the fields of `updateStrategy`. No set that could be stored before `maxSurge` existed breaks them.
fn strategy_rules() -> Value {
    let is_zero = |field: &str| format!("(type(self.{field}) == int ? self.{field} == 0 : self.{field} == '0%')");
    let surges = format!("(has(self.maxSurge) && !{})", is_zero("maxSurge"));
    json!([
        {
            "rule": format!("!has(self.maxUnavailable) || !{} || {surges}", is_zero("maxUnavailable")),
            "message": "maxUnavailable may be 0 only if maxSurge is above 0, or a rollout could never replace a pod",
        },
        {
            "rule": format!("!has(self.type) || self.type != 'OnDelete' || !{surges}"),
            "message": "maxSurge needs the type RollingUpdate: with OnDelete there is no rollout to add pods for",
        },
    ])
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum UpdateType {
    RollingUpdate,
    OnDelete,
}

/// The state that the operator last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSetStatus {
    /// How many pods are Pending or Running, and not being deleted.
    #[schemars(with = "i32")]
    pub replicas: u32,
    /// The names of those pods, sorted.
    pub pod_names: Vec<String>,
    /// How many of them are ready.
    #[schemars(with = "i32")]
    pub ready_replicas: u32,
    /// How many of them have been ready for `minReadySeconds`.
    #[schemars(with = "i32")]
    pub available_replicas: u32,
    /// How many of them were created from the current template.
    #[schemars(with = "i32")]
    pub updated_replicas: u32,
    /// The label selector of the pods, for `kubectl get pods -l` and for autoscalers.
    pub selector: String,
    /// A counter from which the next pod's name is derived. For the operator's own use.
    #[schemars(with = "i64")]
    pub next_serial: u64,
    // operator-core writes these two, and gives them their schema.
    /// The generation of the spec that this status describes, or -1 before the operator has seen it.
    #[schemars(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// See [`conditions`] and [`reasons`].
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    pub conditions: Vec<StatusCondition>,
}

impl PodSet {
    /// One of the [`conditions`], or `None` if the operator has not reported it for the current spec yet.
    pub fn condition(&self, r#type: &str) -> Option<&StatusCondition> {
        operator_core::conditions::current(&self.status.as_ref()?.conditions, r#type, self.metadata.generation)
    }

    /// Whether the current spec is fully rolled out.
    pub fn is_ready(&self) -> bool {
        self.condition(conditions::READY).is_some_and(StatusCondition::is_true)
    }

    pub(crate) fn stored_serial(&self) -> u64 {
        self.status.as_ref().map_or(0, |status| status.next_serial)
    }
}

/// The definition of PodSet.
pub fn crds() -> Vec<Crd> {
    let mut crd = Crd::of::<PodSet>()
        .reject_misnamed_field("size", "replicas")
        .with_rule(
            "self.metadata.name.size() <= 63",
            "the name may have 63 characters at most, as pods carry it in a label",
        )
        // If the schema's `required` failed, no CEL rule would run, and the user would not see the hint about `size`.
        .with_rule("has(self.spec.replicas)", "spec.replicas is required: say how many pods there should be");
    let spec = &mut crd.schema_mut()["properties"]["spec"];
    spec.as_object_mut().and_then(|spec| spec.remove("required"));
    spec["properties"]["updateStrategy"]["x-kubernetes-validations"] = strategy_rules();
    spec["properties"]["podsToDelete"]["items"]["x-kubernetes-validations"] = json!([{
        "rule": "self != '' && !self.contains('/')",
        "message": "must be a pod's name as in status.podNames, without pod/ or a namespace",
    }]);

    let pod = &mut spec["properties"]["template"]["properties"]["spec"]["properties"];
    pod.as_object_mut().and_then(|fields| fields.remove("ephemeralContainers"));
    pod["containers"]["minItems"] = 1.into();
    for list in ["containers", "initContainers"] {
        let port = &mut pod[list]["items"]["properties"]["ports"]["items"]["properties"]["containerPort"];
        (port["minimum"], port["maximum"]) = (1.into(), 65_535.into());
        pod[list]["items"]["x-kubernetes-validations"] =
            json!([{"rule": "has(self.image) && self.image != ''", "message": "the container needs an image"}]);
    }
    vec![crd]
}
