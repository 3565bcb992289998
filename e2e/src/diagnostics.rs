//! What a failed test prints of its namespace. Secrets are listed by name only.

use serde_json::Value;

use crate::programs::run_blocking;
use crate::{Cluster, Object};

const BUILT_IN: &str = "pods,deployments,statefulsets,jobs,services,persistentvolumeclaims,configmaps,secrets";

pub(crate) fn print(cluster: &Cluster, namespace: &str) {
    let kubectl = |arguments: &[&str]| {
        run_blocking(cluster.command("kubectl").args(["--request-timeout=20s", "-n", namespace]).args(arguments))
    };
    let objects =
        |kinds: &str| serde_json::from_str::<Value>(&kubectl(&["get", kinds, "-o", "json"])).unwrap_or_default();

    section(&format!("namespace {namespace}"), &kubectl(&["get", BUILT_IN, "-o", "wide"]), 80);
    let crds = kubectl(&["get", "crds", "-o", "jsonpath={.items[*].metadata.name}"]);
    for object in objects(&crds.replace(' ', ","))["items"].items().iter().take(10) {
        let body = format!("spec: {}\nstatus: {}", object["spec"], object["status"]);
        section(&format!("{} {}", object["kind"].text(), object.name()), &body, 2);
    }
    section("Events", &kubectl(&["get", "events", "--sort-by=.metadata.resourceVersion"]), 50);

    for pod in objects("pods")["items"].items().iter().take(12) {
        let statuses = ["initContainerStatuses", "containerStatuses"].map(|key| pod["status"][key].items());
        for status in statuses.concat().iter().filter(|status| status["containerID"].is_string()) {
            let logs = ["logs", pod.name(), "-c", status["name"].text(), "--tail=40"];
            let title = format!("{} {}", pod.name(), status["name"].text());
            if status["restartCount"] != 0 {
                section(&format!("{title}, before its restart"), &kubectl(&[&logs[..], &["--previous"]].concat()), 15);
            }
            section(&title, &kubectl(&logs), if pod.name().contains("-operator-") { 40 } else { 15 });
        }
    }
}

/// Prints the last `lines` of a text under a title.
pub(crate) fn section(title: &str, text: &str, lines: usize) {
    let all: Vec<_> = text.lines().collect();
    if !all.is_empty() {
        eprintln!("---- {title}\n{}", all[all.len().saturating_sub(lines)..].join("\n"));
    }
}
