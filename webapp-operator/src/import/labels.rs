//! Writes each label once.

use operator_core::INSTANCE;
use serde_json::Value;

use super::fields::is_empty;
use crate::manifest::items;

/// Moves the labels that all objects have to `spec.labels`. Nothing selects an autoscaler or a budget, so they have no
/// say in that.
pub(super) fn share(spec: &mut Value, app: &str) {
    let extra = (0..items(&spec["extraServices"]).len()).map(|index| format!("/extraServices/{index}/labels"));
    let own = ["service", "ingress", "route", "autoscaling", "disruptionBudget"].map(|part| format!("/{part}/labels"));
    let all: Vec<String> = ["/deploymentLabels".into()].into_iter().chain(extra).chain(own).collect();
    let mut shared = spec["deploymentLabels"].as_object().cloned().unwrap_or_default();
    for labels in all.iter().rev().skip(2).filter_map(|path| spec.pointer(path)) {
        shared.retain(|key, value| labels[key] == *value);
    }
    // The operator sets this one anyway.
    let says_more = |key: &str, value: &Value| key != INSTANCE || value != app;
    for path in &all {
        let Some(labels) = spec.pointer_mut(path) else { continue };
        labels
            .as_object_mut()
            .into_iter()
            .for_each(|all| all.retain(|key, value| says_more(key, value) && shared.get(key) != Some(value)));
        if is_empty(labels) {
            labels.take();
        }
    }
    shared.retain(|key, value| says_more(key, value));
    spec["labels"] = (!shared.is_empty()).then_some(shared).into();
    operator_core::drop_nulls(spec);
    if is_empty(&spec["service"]) {
        spec["service"].take();
    }
}
