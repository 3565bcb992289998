//! An autoscaler and a disruption budget.

use serde_json::{Value, json};

use super::{fields::all_carried, input::Document, server::Part};
use crate::manifest::items;

/// Where `autoscaling/v1` keeps what only `v2` has fields for.
const HIDDEN: [&str; 2] = ["autoscaling.alpha.kubernetes.io/metrics", "autoscaling.alpha.kubernetes.io/behavior"];

pub(super) fn autoscaler(document: &Document, app: &str) -> Result<Value, String> {
    let Part { mut value, mut spec, left, .. } = Part::of(document, app);
    spec.take("scaleTargetRef");
    spec.carry("minReplicas maxReplicas targetCPUUtilizationPercentage behavior", &mut value);
    let mut metrics = items(&spec.take("metrics")).to_vec();
    for metric in &mut metrics {
        upgrade(metric);
    }
    let percentage =
        metrics.first().map(|first| first["resource"]["target"]["averageUtilization"].clone()).unwrap_or_default();
    let target = json!({"type": "Utilization", "averageUtilization": percentage});
    if metrics.first() == Some(&json!({"type": "Resource", "resource": {"name": "cpu", "target": target}})) {
        value["targetCPUUtilizationPercentage"] = percentage;
        metrics.remove(0);
    }
    value["metrics"] = (!metrics.is_empty()).then_some(metrics).into();
    let hidden =
        HIDDEN.iter().filter(|key| value["annotations"][key].is_string()).map(|key| format!("the annotation {key}"));
    all_carried([left, spec.finish(), hidden.collect()].concat())?;
    Ok(value)
}

/// From `autoscaling/v2beta1`, which charts still print when they cannot ask a cluster for its version.
fn upgrade(metric: &mut Value) {
    let Some(resource) = metric.get_mut("resource").and_then(Value::as_object_mut) else { return };
    let forms = [
        ("targetAverageUtilization", "Utilization", "averageUtilization"),
        ("targetAverageValue", "AverageValue", "averageValue"),
    ];
    for (old, r#type, new) in forms {
        if let Some(amount) = resource.remove(old) {
            resource.insert("target".into(), json!({"type": r#type, new: amount}));
        }
    }
}

/// Its selector is known to match the app's pods alone.
pub(super) fn budget(document: &Document, app: &str) -> Result<Value, String> {
    let Part { mut value, mut spec, left, .. } = Part::of(document, &format!("{app}-webapp"));
    spec.take("selector");
    spec.carry("minAvailable maxUnavailable unhealthyPodEvictionPolicy", &mut value);
    all_carried([left, spec.finish()].concat())?;
    match value["minAvailable"].is_null() == value["maxUnavailable"].is_null() {
        true => Err("it needs one of minAvailable and maxUnavailable".into()),
        false => Ok(value),
    }
}
