//! A revision as it is stored: a ControllerRevision with the pod template as its data, the trial's number as its
//! `revision`, and the trial in an annotation.

use k8s_openapi::ByteString;
use operator_core::{INSTANCE, MANAGED_BY};
use serde::{Deserialize, Serialize, de::Error};
use serde_json::{Value, json};

use crate::{
    api::{WebApp, WebAppSpec},
    manifest::{self, items, overlay, text},
    names::{self, TEMPLATE, TRIAL},
    release::trial::Entry,
};

/// The fields of a spec that have no part in its pod template.
const NOT_OF_PODS: &str = "replicas suspended adopt labels deploymentLabels deploymentAnnotations selector service \
    extraServices ingress route autoscaling disruptionBudget strategy minReadySeconds progressDeadlineSeconds \
    revisionHistoryLimit release";

pub(crate) struct Revision {
    pub(crate) entry: Entry,
    pub(crate) content: Content,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Content {
    pub(crate) template: Value,
    /// The fields of the spec that gave it. Unknown for one that ran before `spec.release` was set.
    pub(crate) spec: Option<Value>,
}

/// Data cannot be changed, and the API server compares its bytes after encoding them anew for a patch. Base64 comes
/// through that as it is.
#[derive(Serialize, Deserialize)]
struct Data {
    json: ByteString,
}

impl Revision {
    pub(crate) fn read(object: &Value) -> serde_json::Result<Self> {
        let content: Content = serde_json::from_slice(&Data::deserialize(&object["data"])?.json.0)?;
        let entry = Entry {
            hash: content.template["metadata"]["annotations"][TEMPLATE]
                .as_str()
                .ok_or(Error::missing_field(TEMPLATE))?
                .into(),
            number: i64::deserialize(&object["revision"])?,
            trial: serde_json::from_str(text(&object["metadata"]["annotations"][TRIAL]))?,
        };
        if !entry.is_possible() {
            return Err(Error::custom("its trial has an impossible number or time"));
        }
        if !is_pod_template(&content.template) {
            return Err(Error::custom("its data is no pod template"));
        }
        Ok(Self { entry, content })
    }

    pub(crate) fn manifest(app: &WebApp, entry: &Entry, content: &Content) -> Value {
        let labels = overlay(json!(app.spec.labels), &json!({MANAGED_BY: names::OPERATOR, INSTANCE: names::app(app)}));
        let manifest = json!({
            "apiVersion": "apps/v1", "kind": "ControllerRevision",
            "data": Data { json: ByteString(json!(content).to_string().into_bytes()) },
        });
        let mut manifest = overlay(manifest, &Self::state(entry));
        let metadata = &mut manifest["metadata"];
        (metadata["name"], metadata["labels"]) = (names::revision(app, &entry.hash).into(), labels);
        manifest
    }

    /// The fields that change during a trial.
    pub(crate) fn state(entry: &Entry) -> Value {
        json!({"metadata": {"annotations": {TRIAL: json!(entry.trial).to_string()}}, "revision": entry.number})
    }
}

/// Whether the parts to which a canary and a Job add fields are objects.
fn is_pod_template(template: &Value) -> bool {
    let pod = &template["spec"];
    let containers = manifest::containers(pod).flat_map(|it| items(&it["ports"]).iter().chain([it]));
    containers.chain([pod, &template["metadata"]["labels"]]).all(|part| part.is_object() || part.is_null())
}

/// The fields of a spec that shape its pods.
pub(crate) fn pod_fields(spec: &WebAppSpec) -> Value {
    let mut fields = json!(spec);
    NOT_OF_PODS.split_whitespace().for_each(|name| fields[name] = Value::Null);
    operator_core::drop_nulls(&mut fields);
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: &str = "2030-01-01T00:00:00Z";

    /// Whether a revision can be read once the value at `pointer` is replaced.
    fn is_read(pointer: &str, value: Value) -> bool {
        let stage = json!({"Canary": {"step": 0, "reached": NOW}});
        let trial = json!({"stage": stage, "started": NOW, "since": NOW, "preDeployed": true, "wasGood": false});
        let pod = json!({"containers": [{}], "initContainers": [{"ports": [{}]}]});
        let template = json!({"metadata": {"annotations": {TEMPLATE: "a"}, "labels": {}}, "spec": pod});
        let mut parts = json!({"number": 1, "trial": trial, "template": template});
        *parts.pointer_mut(pointer).unwrap() = value;
        let data = Data { json: ByteString(json!({"template": parts["template"]}).to_string().into_bytes()) };
        let metadata = json!({"annotations": {TRIAL: parts["trial"].to_string()}});
        Revision::read(&json!({"metadata": metadata, "revision": parts["number"], "data": data})).is_ok()
    }

    #[test]
    fn a_trial_with_an_impossible_number_or_time_is_refused() {
        assert!(is_read("/number", json!(2)) && !is_read("/number", json!(i64::MAX)));
        assert!(!is_read("/trial/stage/Canary/step", json!(u64::MAX)));
        let is_weight = |weight: u8| is_read("/trial/stage", json!({"Rolling": {"weight": weight}}));
        assert!(is_weight(100) && !is_weight(101));
        for time in ["/trial/started", "/trial/since", "/trial/stage/Canary/reached"] {
            assert!(!is_read(time, json!("+262142-12-31T23:59:59Z")), "{time}");
        }
    }

    #[test]
    fn a_template_of_another_shape_is_refused() {
        for part in ["metadata/labels", "spec", "spec/containers/0", "spec/initContainers/0/ports/0"] {
            let pointer = format!("/template/{part}");
            assert!(is_read(&pointer, json!({})) && !is_read(&pointer, json!(7)), "{part}");
        }
    }
}
