//! Separates what an object's author wrote from what the API server and tools have added.

use operator_core::{MANAGED_BY, OWNER_LABEL};
use serde_json::{Value, json};

use super::{fields::Fields, input::Document};
use crate::{
    manifest::{pull_policy, text},
    names::TEMPLATE,
};

const METADATA: &str = "uid resourceVersion generation creationTimestamp managedFields selfLink name namespace";
const ANNOTATIONS: [&str; 11] = [
    "argocd.argoproj.io/tracking-id",
    "autoscaling.alpha.kubernetes.io/conditions",
    "autoscaling.alpha.kubernetes.io/current-metrics",
    "deployment.kubernetes.io/revision",
    "kubectl.kubernetes.io/last-applied-configuration",
    "kubectl.kubernetes.io/restartedAt",
    "meta.helm.sh/release-name",
    "meta.helm.sh/release-namespace",
    "novacraft.com/applied",
    "novacraft.com/written-directly",
    TEMPLATE,
];

/// An object that is to become part of a WebApp.
pub(super) struct Part {
    /// Its name if that is not the default one, its labels and its annotations.
    pub(super) value: Value,
    pub(super) spec: Fields,
    /// Whether it was read from a cluster.
    pub(super) is_live: bool,
    /// The paths of the fields outside its spec that have no place.
    pub(super) left: Vec<String>,
}

impl Part {
    pub(super) fn of(document: &Document, default_name: &str) -> Self {
        let mut object = document.object.clone();
        operator_core::drop_nulls(&mut object);
        let is_live = ["uid", "resourceVersion"].iter().any(|field| object["metadata"][field].is_string());
        if is_live {
            remove_defaults("", &mut object["spec"]);
        }
        let mut object = Fields::new("", object);
        let (mut metadata, spec) = (object.take_object("metadata"), object.take_object("spec"));
        let mut labels = metadata.take_object("labels");
        labels.take(MANAGED_BY);
        labels.take(OWNER_LABEL);
        let value = json!({
            "name": Some(document.name()).filter(|name| *name != default_name),
            "labels": labels.into_value(),
            "annotations": annotations(&mut metadata),
        });
        metadata.carry(METADATA, &mut Value::Null);
        if is_live {
            // Controllers put theirs back.
            metadata.take("finalizers");
        }
        object.carry("apiVersion kind status", &mut Value::Null);
        Self { value, spec, is_live, left: [object.finish(), metadata.finish()].concat() }
    }
}

/// Null if only tools have written any.
pub(super) fn annotations(metadata: &mut Fields) -> Value {
    let mut annotations = metadata.take_object("annotations");
    annotations.carry(&ANNOTATIONS.join(" "), &mut Value::Null);
    Some(annotations.into_value()).filter(|all| *all != json!({})).into()
}

/// Removes the values that the API server would fill in again.
fn remove_defaults(parent: &str, value: &mut Value) {
    value.as_array_mut().into_iter().flatten().for_each(|item| remove_defaults(parent, item));
    let defaults = match parent {
        "" => json!({
            "progressDeadlineSeconds": 600, "revisionHistoryLimit": 10,
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}},
            "sessionAffinity": "None", "internalTrafficPolicy": "Cluster", "externalTrafficPolicy": "Cluster",
            "ipFamilyPolicy": "SingleStack", "allocateLoadBalancerNodePorts": true,
        }),
        "spec" => {
            json!({"dnsPolicy": "ClusterFirst", "schedulerName": "default-scheduler", "terminationGracePeriodSeconds": 30})
        }
        "containers" | "initContainers" => json!({
            "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File", "resources": {},
            "imagePullPolicy": pull_policy(text(&value["image"])),
        }),
        "livenessProbe" | "readinessProbe" | "startupProbe" => {
            json!({"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3})
        }
        "httpGet" => json!({"scheme": "HTTP"}),
        "fieldRef" => json!({"apiVersion": "v1"}),
        "resourceFieldRef" => json!({"divisor": "0"}),
        "configMap" | "secret" | "projected" | "downwardAPI" => json!({"defaultMode": 0o644}),
        // The keys of these are the user's.
        "metadata" | "selector" | "nodeSelector" => return,
        _ => Value::Null,
    };
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|name, value| defaults[name] != *value);
        fields.iter_mut().for_each(|(name, value)| remove_defaults(name, value));
    }
}
