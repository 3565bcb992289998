//! Running the kubectl plugin.

use std::process::Output;

use crate::programs::{cache, command};
use crate::{Namespace, Operator};

/// Runs `kubectl chronosdb`.
pub async fn plugin(ns: &Namespace, arguments: &[&str]) -> Output {
    kubectl_with_plugin(ns, Operator::ChronosDb, &["chronosdb"], arguments).await
}

/// Runs kubectl with the operator's plugin on the path, and no kubeconfig but the one in the flags after `words`.
pub async fn kubectl_with_plugin(ns: &Namespace, operator: Operator, words: &[&str], arguments: &[&str]) -> Output {
    let directory = tempfile::tempdir().expect("a directory");
    for prefix in ["kubectl", "kubectl_complete"] {
        let link = directory.path().join(format!("{prefix}-{}", operator.kind().to_lowercase()));
        std::os::unix::fs::symlink(operator.binary(), link).expect("a link");
    }
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let path = [directory.path().into(), cache().join("bin")].into_iter().chain(std::env::split_paths(&inherited));
    let mut kubectl = command("kubectl");
    kubectl.env("PATH", std::env::join_paths(path).expect("a path"));
    kubectl.args(words).args(["-n", ns.name(), "--kubeconfig"]).arg(ns.cluster().kubeconfig()).args(arguments);
    kubectl.output().await.expect("kubectl runs")
}

/// What the plugin printed. It must succeed.
pub async fn plugin_says(ns: &Namespace, arguments: &[&str]) -> String {
    let output = plugin(ns, arguments).await;
    assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().into()
}
