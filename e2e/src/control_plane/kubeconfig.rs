//! Kubeconfigs for the processes that tests start.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

/// Writes a kubeconfig of one context, from the `cluster` and `user` sections given.
pub fn write_kubeconfig(path: &Path, cluster: &Value, user: &Value, namespace: &str) {
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
    });
    fs::write(path, config.to_string()).expect("a writable kubeconfig");
}
