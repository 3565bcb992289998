//! Which cluster the tests run on, and where their own pods go in it.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::programs::{cache, checkout};

pub(super) fn foreign_kubeconfig() -> Option<PathBuf> {
    std::env::var_os("E2E_KUBECONFIG").filter(|path| !path.is_empty()).map(|path| checkout().join(path))
}

/// Whether the cluster is our own, built from packages.
pub(super) fn is_offline() -> bool {
    let way = std::fs::read_to_string(cache().join("cluster/way"));
    foreign_kubeconfig().is_none() && way.is_ok_and(|way| way.trim() == "offline")
}

/// Applies `E2E_AUTH` to a database's spec. `on` adds authentication, unless the test has chosen the release or left
/// `auth` empty. `off` takes it away.
pub fn choose_auth(spec: &mut Value) {
    match std::env::var("E2E_AUTH").unwrap_or_default().as_str() {
        "on" if spec["version"].is_null() && spec["auth"].is_null() => spec["auth"] = json!({"enabled": true}),
        "off" => spec["auth"] = json!({}),
        "on" | "" => {}
        other => panic!("E2E_AUTH is {other:?}, and must be on or off"),
    }
}

/// A pod of one container that passes `restricted` Pod Security, and keeps to the node that tests never disturb.
/// It carries the label `fixture: <name>`, and has scratch space in `/scratch`.
pub fn fixture_pod(name: &str, mut container: Value) -> Value {
    container["name"] = json!("main");
    container["imagePullPolicy"] = json!("IfNotPresent");
    container["securityContext"] = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    container["volumeMounts"] = json!([{"name": "scratch", "mountPath": "/scratch"}]);
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"fixture": name}},
        "spec": {
            "containers": [container],
            "volumes": [{"name": "scratch", "emptyDir": {}}],
            "nodeSelector": undisturbed_node(),
            "terminationGracePeriodSeconds": 0,
            "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
        },
    })
}

/// A node selector for the control-plane node of our own cluster.
pub(super) fn undisturbed_node() -> Value {
    if foreign_kubeconfig().is_some() { json!({}) } else { json!({"node-role.kubernetes.io/control-plane": ""}) }
}
