//! The PodSet resource.

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1::PodSpec, apimachinery::pkg::util::intstr::IntOrString};
use kube::CustomResource;
use operator_core::{Crd, Verbatim};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// How many pods there should be, and what they run.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "app.example.com",
    version = "v1alpha1",
    kind = "PodSet",
    namespaced,
    status = "Status",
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
pub(crate) struct PodSetSpec {
    /// Required. How many pods there should be, from 0 to 10000.
    #[schemars(range(min = 0, max = 10_000), with = "i32")]
    pub(crate) replicas: u32,
    /// What the pods are made from. Default: one busybox container that runs `sleep 3600`.
    pub(crate) template: Option<Template>,
    /// How pods are replaced when the template changes.
    pub(crate) update_strategy: Option<UpdateStrategy>,
    /// How long a pod must have been ready before it counts as available. Default: 0.
    #[schemars(range(min = 0, max = 86_400), with = "Option<i32>")]
    pub(crate) min_ready_seconds: Option<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Template {
    /// The pods' labels and annotations.
    pub(crate) metadata: Option<TemplateMetadata>,
    /// The pods' spec. Default: one busybox container that runs `sleep 3600`.
    pub(crate) spec: Option<Verbatim<PodSpec>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct TemplateMetadata {
    /// Labels of the pods. They also get `app: <name>` and `version: v0.1`, unless those keys are set here.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "!('app.example.com/podset' in self)",
        "message": "the label app.example.com/podset is set by the operator",
    }]))]
    pub(crate) labels: Option<BTreeMap<String, String>>,
    /// Annotations of the pods.
    pub(crate) annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct UpdateStrategy {
    /// RollingUpdate, the default, replaces outdated pods by itself. OnDelete waits until you delete them.
    pub(crate) r#type: Option<UpdateType>,
    /// How many pods a rollout may leave unavailable: a number, or a percentage of `replicas`, which is rounded
    /// down but never to 0. Default: 25%.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "type(self) == int ? self >= 1 && self <= 10000 : self.matches('^(100|[1-9][0-9]?)%$')",
        "message": "must be a number from 1 to 10000, or a percentage from 1% to 100%",
    }]))]
    pub(crate) max_unavailable: Option<IntOrString>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum UpdateType {
    RollingUpdate,
    OnDelete,
}

/// What the operator last saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    /// How many pods are Pending or Running, and not being deleted.
    #[schemars(with = "i32")]
    pub(crate) replicas: u32,
    /// The names of those pods, sorted.
    #[serde(skip_deserializing)]
    #[schemars(!skip_deserializing)]
    pub(crate) pod_names: Vec<String>,
    /// How many of them are ready.
    #[schemars(with = "i32")]
    pub(crate) ready_replicas: u32,
    /// How many of them have been ready for `minReadySeconds`.
    #[schemars(with = "i32")]
    pub(crate) available_replicas: u32,
    /// How many of them were made from the present template.
    #[schemars(with = "i32")]
    pub(crate) updated_replicas: u32,
    /// The label selector of the pods, for `kubectl get pods -l` and for autoscalers.
    pub(crate) selector: String,
    /// The serial number from which the next pod's name is made.
    #[schemars(with = "i64")]
    pub(crate) next_serial: u64,
}

impl PodSet {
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
        // The schema's own `required` would keep all rules from running, the one about `size` among them.
        .with_rule("has(self.spec.replicas)", "spec.replicas is required: say how many pods there should be");
    let spec = &mut crd.schema_mut()["properties"]["spec"];
    spec.as_object_mut().and_then(|spec| spec.remove("required"));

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
