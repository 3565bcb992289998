//! Tests with real pods. Each gets a namespace, with operators of its own that Helm installs there.
//!
//! The cluster is the one of `make cluster`, or the one whose kubeconfig `E2E_KUBECONFIG` names.

mod alarms;
mod database;
mod engines;
mod environment;
pub mod foreign_etcd;
mod helm;
mod host_operator;
mod minio;
mod nodes;
mod plugin;
mod prometheus;
pub mod strict;
mod traefik;
mod traffic;
mod tunnel;
mod writer;

use std::fs::File;

pub use alarms::Alarms;
pub use database::Database;
pub use engines::{Engine, etcd_versions, has_named_engines, minor, parse_engines};
use environment::foreign_kubeconfig;
pub use environment::{choose_auth, fixture_pod};
pub use helm::{Image, image};
pub use minio::Minio;
pub use nodes::Disturbance;
pub use plugin::{kubectl_with_plugin, plugin, plugin_says};
pub use prometheus::Prometheus;
use serde_json::json;
pub use traefik::Traefik;
pub use traffic::{Answer, Traffic};
pub use writer::{Report, Writer};

use crate::namespace::TEST_LABEL;
use crate::programs::{cache, checkout, run};
use crate::{Cluster, Namespace, Operator};

/// A new namespace with these operators running in it. Other tests run beside this one. For a second one, take
/// [`Namespace::sibling`]: asking twice can deadlock with a test that waits to be alone.
pub async fn namespace(operators: &[Operator]) -> Namespace {
    let cluster_lock = lock_cluster(File::lock_shared).await;
    prepare(cluster().await, cluster_lock, operators).await
}

/// Likewise, once no other test runs, of any checkout on this machine. For tests that disturb nodes, or that
/// install an operator for the whole cluster.
pub async fn exclusive_namespace(operators: &[Operator]) -> Namespace {
    let cluster_lock = sole_turn().await;
    prepare(cluster().await, cluster_lock, operators).await
}

/// Waits until no test runs, and until the namespaces of earlier ones are gone. None starts while the result lives.
pub async fn sole_turn() -> File {
    let cluster_lock = lock_cluster(File::lock).await;
    run(cluster().await.command("kubectl").args(["delete", "namespaces", "-l", TEST_LABEL, "--timeout=240s"])).await;
    cluster_lock
}

pub async fn cluster() -> Cluster {
    Cluster::connect(&foreign_kubeconfig().unwrap_or_else(|| checkout().join("target/kubeconfig"))).await
}

async fn prepare(cluster: Cluster, cluster_lock: File, operators: &[Operator]) -> Namespace {
    let namespace = Namespace::generate(cluster, 180, Some(cluster_lock)).await;
    helm::retire_demo(&namespace).await;
    futures::future::join_all(operators.iter().map(|operator| namespace.install(*operator, json!({})))).await;
    namespace
}

/// Locks the cluster. All pass one gate to do so, which keeps a stream of sharers from starving an exclusive test.
async fn lock_cluster(lock: fn(&File) -> std::io::Result<()>) -> File {
    let cluster_lock = tokio::task::spawn_blocking(move || {
        std::fs::create_dir_all(cache())?;
        let gate = File::create(cache().join("gate.lock"))?;
        gate.lock()?;
        let cluster_lock = File::create(cache().join("turn.lock"))?;
        lock(&cluster_lock).map(|()| cluster_lock)
    });
    cluster_lock.await.expect("the lock's thread ends").expect("a lock file in the cache")
}
