//! The metadata and the selector that an app's children share.

use std::collections::BTreeMap;

use operator_core::{Child, INSTANCE, Kind, OWNER_LABEL};
use serde_json::{Value, json};

use crate::{
    api::WebApp,
    manifest::overlay,
    names::{self, APP_LABEL},
    observed::Observed,
};

type Map = Option<BTreeMap<String, String>>;

pub(super) fn default_selector(app: &WebApp) -> Value {
    json!({"matchLabels": {"app": app.metadata.name, APP_LABEL: app.metadata.name}})
}

/// The Deployment's selector. One that exists cannot be changed, and deleting the Deployment for its sake would stop
/// the app.
pub(super) fn selector(app: &WebApp, observed: &Observed) -> Value {
    let live = observed.deployment.as_ref().map(|deployment| &deployment.spec.selector);
    live.or(app.spec.selector.as_deref()).cloned().unwrap_or_else(|| default_selector(app))
}

/// Whether the user has chosen the selector, by writing it or by adopting a Deployment.
pub(super) fn has_own_selector(app: &WebApp, observed: &Observed) -> bool {
    let is_default =
        |(key, value): (&String, &Value)| ["app", APP_LABEL].contains(&key.as_str()) && value == names::app(app);
    let was_adopted =
        |live: &Value| live["matchLabels"].as_object().is_none_or(|labels| !labels.iter().all(is_default));
    app.spec.selector.is_some()
        || app.spec.adopt == Some(true)
        || observed.deployment.as_ref().is_some_and(|live| was_adopted(&live.spec.selector))
}

pub(super) fn child(kind: Kind, app: &WebApp, name: &str, (labels, annotations): (&Map, &Map), spec: Value) -> Child {
    let mut labels = overlay(json!(app.spec.labels), &json!(labels));
    if labels.get(INSTANCE).is_some_and(|instance| instance != names::app(app)) {
        labels[OWNER_LABEL] = names::app(app).into();
    }
    let mut manifest = json!({"metadata": {"name": name, "labels": labels, "annotations": annotations}});
    manifest["spec"] = spec;
    Child::from_json(kind, manifest)
}
