//! Tests with real pods. Each gets a namespace, with operators of its own that Helm installs there.
//!
//! The cluster is the one of `make cluster`, or the one whose kubeconfig `E2E_KUBECONFIG` names.

mod alarms;
mod database;
mod engines;
mod helm;
mod minio;
mod nodes;
pub mod strict;
mod tunnel;
mod writer;

use std::fs::File;
use std::path::PathBuf;

pub use alarms::Alarms;
pub use database::Database;
pub use engines::{Engine, etcd_versions, minor, parse_engines};
pub use helm::{Image, image};
pub use minio::Minio;
pub use nodes::Disturbance;
use serde_json::{Value, json};
pub use writer::{Report, Writer};

use crate::namespace::TEST_LABEL;
use crate::programs::{cache, checkout, run};
use crate::{Cluster, Namespace, Operator};

/// A new namespace with these operators running in it. Other tests run beside this one. For a second one, take
/// [`Namespace::sibling`]: asking twice can deadlock with a test that waits to be alone.
pub async fn namespace(operators: &[Operator]) -> Namespace {
    let turn = take_turn(File::lock_shared).await;
    prepare(cluster().await, turn, operators).await
}

/// Likewise, once no other test runs, of any checkout on this machine. For tests that disturb nodes, or that
/// install an operator for the whole cluster.
pub async fn exclusive_namespace(operators: &[Operator]) -> Namespace {
    let turn = sole_turn().await;
    prepare(cluster().await, turn, operators).await
}

/// Waits until no test runs, and until the namespaces of earlier ones are gone. None starts while the result lives.
pub async fn sole_turn() -> File {
    let turn = take_turn(File::lock).await;
    run(cluster().await.command("kubectl").args(["delete", "namespaces", "-l", TEST_LABEL, "--timeout=240s"])).await;
    turn
}

pub async fn cluster() -> Cluster {
    Cluster::connect(&foreign_kubeconfig().unwrap_or_else(|| checkout().join("target/kubeconfig"))).await
}

fn foreign_kubeconfig() -> Option<PathBuf> {
    std::env::var_os("E2E_KUBECONFIG").filter(|path| !path.is_empty()).map(|path| checkout().join(path))
}

/// Whether the cluster is our own, built from packages.
fn is_offline() -> bool {
    let way = std::fs::read_to_string(cache().join("cluster/way"));
    foreign_kubeconfig().is_none() && way.is_ok_and(|way| way.trim() == "offline")
}

async fn prepare(cluster: Cluster, turn: File, operators: &[Operator]) -> Namespace {
    let namespace = Namespace::generate(cluster, 180, Some(turn)).await;
    helm::retire_demo(&namespace).await;
    futures::future::join_all(operators.iter().map(|operator| namespace.install(*operator, json!({})))).await;
    namespace
}

/// Locks the cluster. All pass one gate to do so, which keeps a stream of sharers from starving an exclusive test.
async fn take_turn(lock: fn(&File) -> std::io::Result<()>) -> File {
    let turn = tokio::task::spawn_blocking(move || {
        std::fs::create_dir_all(cache())?;
        let gate = File::create(cache().join("gate.lock"))?;
        gate.lock()?;
        let turn = File::create(cache().join("turn.lock"))?;
        lock(&turn).map(|()| turn)
    });
    turn.await.expect("the lock's thread ends").expect("a lock file in the cache")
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
fn undisturbed_node() -> Value {
    if foreign_kubeconfig().is_some() { json!({}) } else { json!({"node-role.kubernetes.io/control-plane": ""}) }
}
