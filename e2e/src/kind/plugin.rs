//! Running the kubectl plugin.

use std::process::Output;

use crate::programs::{cache, command};
use crate::{Namespace, Operator};

/// Runs `kubectl chronosdb` as kubectl finds it on the path, with no kubeconfig but the one in its flags.
pub async fn plugin(ns: &Namespace, arguments: &[&str]) -> Output {
    let directory = tempfile::tempdir().expect("a directory");
    std::os::unix::fs::symlink(Operator::ChronosDb.binary(), directory.path().join("kubectl-chronosdb"))
        .expect("a link");
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let path = [directory.path().into(), cache().join("bin")].into_iter().chain(std::env::split_paths(&inherited));
    let mut kubectl = command("kubectl");
    kubectl.env("PATH", std::env::join_paths(path).expect("a path"));
    kubectl.args(["chronosdb", "-n", ns.name(), "--kubeconfig"]).arg(ns.cluster().kubeconfig()).args(arguments);
    kubectl.output().await.expect("kubectl runs")
}

/// What the plugin printed. It must succeed.
pub async fn plugin_says(ns: &Namespace, arguments: &[&str]) -> String {
    let output = plugin(ns, arguments).await;
    assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().into()
}
