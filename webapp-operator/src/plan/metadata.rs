//! The names, labels and selectors that an app's children share.

use std::collections::BTreeMap;

use operator_core::{Child, Kind};
use serde_json::{Value, json};

use crate::{api::WebApp, observed::APP_LABEL};

/// The labels that select an app's pods.
pub(super) fn selector(app: &WebApp) -> Value {
    json!({"app": app.metadata.name, APP_LABEL: app.metadata.name})
}

/// The selector of the kubebuilder tutorial's operator, whose Deployments are taken over as they are.
pub(super) fn legacy_selector(app: &WebApp) -> Value {
    json!({"app": app.metadata.name})
}

/// A child that has the app's name.
pub(super) fn child(kind: Kind, app: &WebApp, annotations: Option<&BTreeMap<String, String>>, spec: Value) -> Child {
    let mut manifest =
        json!({"metadata": {"name": app.metadata.name, "labels": app.spec.labels, "annotations": annotations}});
    manifest["spec"] = spec;
    Child::from_json(kind, manifest)
}
