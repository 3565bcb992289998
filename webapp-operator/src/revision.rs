//! A revision as it is stored: a ControllerRevision with the pod template as its data, the trial's number as its
//! `revision`, and the trial in an annotation.

use k8s_openapi::ByteString;
use operator_core::{INSTANCE, MANAGED_BY};
use serde::{Deserialize, Serialize, de::Error};
use serde_json::{Value, json};

use crate::{
    api::{WebApp, WebAppSpec},
    manifest::{overlay, text},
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

/// The fields of a spec that shape its pods.
pub(crate) fn pod_fields(spec: &WebAppSpec) -> Value {
    let mut fields = json!(spec);
    NOT_OF_PODS.split_whitespace().for_each(|name| fields[name] = Value::Null);
    operator_core::drop_nulls(&mut fields);
    fields
}
