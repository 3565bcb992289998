//! Lets the quantities in Kubernetes' own types be written as in a pod, and refuses those that are none.
//!
//! A CRD has no type for "number or string". An integer-or-string refuses `cpu: 0.5`, and a field without a type
//! accepts it but is invisible to CEL. So `memory`, which has no fractions, keeps its type, and the rest lose theirs.

use serde_json::{Value, json};

use super::walk::schemas_below;

const PATTERN: &str = r"^ *[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)? *$";

pub(super) fn loosen(schema: &mut Value) {
    let is_compute = schema["properties"]["claims"].is_object();
    for part in ["limits", "requests"].into_iter().filter(|_| is_compute) {
        if let Some(amounts) = schema["properties"].get_mut(part).and_then(Value::as_object_mut) {
            amounts.remove("additionalProperties");
            // Any other resource, such as a GPU.
            amounts.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
            let memory =
                json!({"description": "Such as 512Mi.", "x-kubernetes-int-or-string": true, "pattern": PATTERN});
            amounts.insert("properties".into(), json!({"cpu": untyped("Such as 500m or 0.5."), "memory": memory}));
        }
    }
    for (_, inner) in schemas_below(schema) {
        // k8s-openapi's integer-or-string fields that are no quantities are ports and counts.
        match inner["description"].as_str().filter(|_| inner["x-kubernetes-int-or-string"] == true) {
            Some(text) if text.starts_with("Quantity is") => *inner = untyped("A quantity, such as 1Gi."),
            _ => loosen(inner),
        }
    }
    for name in ["averageValue", "value", "sizeLimit", "divisor", "tolerance"] {
        if let Some(field) = schema.get_mut("properties").and_then(|fields| fields.get_mut(name))
            && field["x-kubernetes-int-or-string"] == true
        {
            *field = untyped(field["description"].as_str().unwrap_or_default());
        }
    }
}

fn untyped(description: &str) -> Value {
    json!({"description": description, "x-kubernetes-preserve-unknown-fields": true, "pattern": PATTERN})
}
