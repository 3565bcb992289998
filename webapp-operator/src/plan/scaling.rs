//! The replica count, the autoscaler and the disruption budget.
//!
//! The count lives in the WebApp's `spec.replicas` alone, and the autoscaler writes it there through `/scale`. So it
//! stays what it is when the autoscaler comes or goes.

use operator_core::Child;
use serde_json::{Value, json};

use super::metadata::{child, default_selector, has_own_selector, selector};
use crate::{
    api::WebApp,
    names::{self, APP_LABEL, AUTOSCALER, BUDGET, HANDOVER, TEMPLATE},
    observed::{Deployment, Observed},
};

const TARGET_CPU: u32 = 80;

pub(super) fn replicas(app: &WebApp) -> u32 {
    let min_replicas = app.spec.autoscaling.as_ref().and_then(|autoscaling| autoscaling.min_replicas);
    app.spec.replicas.max(min_replicas.unwrap_or(1))
}

/// The count to write to `spec.replicas`, if that is too low by accident: it was reset to the default, or it is below
/// the minimum of a new autoscaler.
pub(super) fn replicas_to_restore(app: &WebApp, observed: &Observed) -> Option<u32> {
    let (autoscaling, minimum) = (app.spec.autoscaling.as_ref()?, replicas(app));
    // Removing `replicas` from a manifest makes the API server set it to 1. An autoscaler with a minimum of 1 can write
    // the same, and then the two cases cannot be told apart.
    let was_reset = app.spec.replicas == 1 && (!observed.has_autoscaler() || minimum > 1);
    let running = observed.deployment.as_ref().map_or(0, |live| live.spec.replicas.min(autoscaling.max_replicas));
    let count = if was_reset { running.max(minimum) } else { minimum };
    (count > app.spec.replicas && (was_reset || !observed.has_autoscaler())).then_some(count)
}

pub(super) fn autoscaler(app: &WebApp) -> Option<Child> {
    let autoscaling = app.spec.autoscaling.as_ref()?;
    let others = autoscaling.metrics.as_deref().and_then(Value::as_array).cloned().unwrap_or_default();
    let cpu = autoscaling.target_cpu.or(others.is_empty().then_some(TARGET_CPU)).map(|percentage| {
        let target = json!({"type": "Utilization", "averageUtilization": percentage});
        json!({"type": "Resource", "resource": {"name": "cpu", "target": target}})
    });
    let spec = json!({
        "scaleTargetRef": {"apiVersion": "web.novacraft.com/v1", "kind": "WebApp", "name": app.metadata.name},
        "minReplicas": autoscaling.min_replicas.unwrap_or(1),
        "maxReplicas": autoscaling.max_replicas,
        "metrics": cpu.into_iter().chain(others).collect::<Value>(),
        "behavior": autoscaling.behavior,
    });
    Some(child(AUTOSCALER, app, names::autoscaler(app)?, (&autoscaling.labels, &autoscaling.annotations), spec))
}

pub(super) fn budget(app: &WebApp, observed: &Observed) -> Option<Child> {
    let budget = app.spec.disruption_budget.as_ref()?;
    let mut spec = json!({
        "selector": if has_own_selector(app, observed) { selector(app, observed) } else { default_selector(app) },
        "minAvailable": budget.min_available,
        "maxUnavailable": budget.max_unavailable,
        // A crashing app must not block the drain of a node.
        "unhealthyPodEvictionPolicy": budget.unhealthy_pod_eviction_policy.as_deref().unwrap_or("AlwaysAllow"),
    });
    // Pods that the app's own Services leave out cannot stand in for those that serve, and a Job's has no count at all.
    let has_only_our_pods = |live: &Deployment| {
        live.pod_annotation(TEMPLATE).is_some() && !live.metadata.annotations.contains_key(HANDOVER)
    };
    if app.spec.release.is_some() && observed.deployment.as_ref().is_some_and(has_only_our_pods) {
        spec["selector"]["matchLabels"][APP_LABEL] = names::app(app).into();
    }
    if budget.min_available.is_none() && budget.max_unavailable.is_none() {
        spec["maxUnavailable"] = 1.into();
    }
    Some(child(BUDGET, app, &names::budget(app)?, (&budget.labels, &budget.annotations), spec))
}
