//! The Deployment.

use operator_core::Child;
use serde_json::{Value, json};

use super::{
    handover::Handover,
    metadata::{child, selector},
    pull_policy,
    template::Template,
};
use crate::{
    api::WebApp,
    manifest::overlay,
    names::{self, DEPLOYMENT, HANDOVER},
    observed::Observed,
    release::trial::Mode,
};

/// New pods that are not available for this long keep the Deployment from stopping old ones.
const HOLD_SECONDS: u32 = 86_400;

pub(super) fn deployment(
    app: &WebApp,
    observed: &Observed,
    template: &Template,
    replicas: u32,
    (mode, handover): (Mode, Option<Handover>),
) -> Child {
    let given = &app.spec;
    let has_own_deadline = given.progress_deadline_seconds.or(given.min_ready_seconds).is_some();
    let mut spec = json!({
        "replicas": replicas,
        "selector": selector(app, observed),
        "strategy": strategy(app),
        "minReadySeconds": given.min_ready_seconds,
        "progressDeadlineSeconds": has_own_deadline.then(|| given.progress_deadline()),
        "paused": (mode == Mode::Paused).then_some(true),
        "revisionHistoryLimit": given.revision_history_limit,
    });
    spec["template"] = template.manifest.clone();
    pull_policy::follow_images(&mut spec["template"], observed.deployment.as_ref());
    if mode == Mode::Returning && given.may_surge() {
        spec["strategy"] = all_at_once();
    }
    let mut annotations = given.deployment_annotations.clone();
    if let Some(handover) = handover {
        annotations.get_or_insert_default().insert(HANDOVER.into(), handover.to_string());
        if handover != Handover::Stopping {
            spec["strategy"] = all_at_once();
            spec["minReadySeconds"] = HOLD_SECONDS.into();
            spec["progressDeadlineSeconds"] = (2 * HOLD_SECONDS).into();
        }
    }
    child(DEPLOYMENT, app, names::app(app), (&given.deployment_labels, &annotations), spec)
}

/// All new pods start at once, and no old one stops before its replacement is available.
pub(super) fn all_at_once() -> Value {
    json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0}})
}

fn strategy(app: &WebApp) -> Value {
    let mut given = app.spec.strategy.as_deref().cloned().unwrap_or_default();
    if given["type"] == "Recreate" {
        return given;
    }
    operator_core::drop_nulls(&mut given);
    let unavailable = if app.spec.may_surge() { json!(0) } else { json!("25%") };
    let limits = overlay(json!({"maxSurge": "25%", "maxUnavailable": unavailable}), &given["rollingUpdate"]);
    json!({"type": given["type"].as_str().unwrap_or("RollingUpdate"), "rollingUpdate": limits})
}
