//! A fake kubelet, which only reports that pods are running and ready.

use std::time::Duration;

use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::{Namespace, Object};

/// Makes every new pod of a namespace ready, until it is dropped.
#[must_use]
pub struct Kubelet(JoinHandle<()>);

impl Drop for Kubelet {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Namespace {
    pub async fn set_pod_ready(&self, name: &str) {
        self.patch_status("Pod", name, running(&self.get("Pod", name).await)).await;
    }

    /// Pods whose status a test has set itself are left alone.
    pub fn run_kubelet(&self) -> Kubelet {
        let namespace = self.clone();
        Kubelet(tokio::spawn(async move {
            loop {
                for pod in namespace.list("Pod", "").await {
                    if pod["status"]["phase"] == "Pending" && pod["status"]["containerStatuses"].is_null() {
                        let mut patch = running(&pod);
                        patch["metadata"] = json!({"resourceVersion": pod["metadata"]["resourceVersion"]});
                        // A pod that has changed or gone since the list is for the next round.
                        namespace.try_patch("Pod", &format!("{}/status", pod.name()), patch).await.ok();
                    }
                }
                tokio::time::sleep(Duration::from_millis(150)).await;
            }
        }))
    }
}

/// The patch that reports a pod as running and ready.
pub fn running(pod: &Value) -> Value {
    let now = Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true);
    let conditions = ["PodScheduled", "Initialized", "ContainersReady", "Ready"]
        .map(|type_| json!({"type": type_, "status": "True", "lastTransitionTime": now}));
    let container = |container: &Value| {
        json!({
            "name": container["name"], "image": container["image"], "imageID": "",
            "ready": true, "started": true, "restartCount": 0, "state": {"running": {"startedAt": now}},
        })
    };
    let containers: Vec<_> = pod["spec"]["containers"].items().iter().map(container).collect();
    json!({"status": {"phase": "Running", "podIP": "127.0.0.1", "startTime": now, "conditions": conditions, "containerStatuses": containers}})
}
