//! Reaching into the nodes of our own cluster, which are containers.

use serde_json::json;
use tokio::process::Command;

use crate::programs::{checkout, command, run, run_blocking, try_run};
use crate::{Namespace, Object};

/// Undoes what was done to the cluster when it is dropped, also if the test fails.
#[must_use]
pub struct Disturbance(pub(super) Command);

impl Drop for Disturbance {
    fn drop(&mut self) {
        run_blocking(&mut self.0);
    }
}

impl Namespace {
    /// The nodes that a test may disturb, from an exclusive namespace. DNS and the fixtures are on the other one.
    pub async fn workers(&self) -> Vec<String> {
        self.list("Node", "!node-role.kubernetes.io/control-plane")
            .await
            .iter()
            .map(|node| node.name().into())
            .collect()
    }

    /// Runs a program on a node, and returns what it printed.
    pub async fn on_node(&self, node: &str, program: &[&str]) -> String {
        run(engine().args(["exec", node]).args(program)).await
    }

    /// Stops every process of a node, as if it had lost its power.
    pub async fn freeze_node(&self, node: &str) -> Disturbance {
        let mut thaw = engine();
        thaw.args(["unpause", node]);
        let disturbance = Disturbance(thaw);
        run(engine().args(["pause", node])).await;
        disturbance
    }

    /// Cordons a node and evicts this namespace's pods from it, as far as their disruption budgets allow.
    pub async fn drain_node(&self, node: &str) -> Disturbance {
        let disturbance = self.cordon_node(node).await;
        // kubectl drain knows no namespaces, so a label stands in.
        let label = format!("e2e.novacraft.com/drain={}", self.name());
        self.kubectl(&["label", "pods", "--all", "--overwrite", &label]).await;
        let flags = ["--timeout=180s", "--pod-selector", &label];
        self.kubectl(&[&["drain", node], &flags[..]].concat()).await;
        disturbance
    }

    pub async fn cordon_node(&self, node: &str) -> Disturbance {
        let mut uncordon = self.cluster().command("kubectl");
        uncordon.args(["uncordon", node]);
        let disturbance = Disturbance(uncordon);
        self.patch("Node", node, json!({"spec": {"unschedulable": true}})).await;
        disturbance
    }

    /// The node and the folder that hold a claim's files.
    pub async fn volume_path(&self, claim: &str) -> (String, String) {
        let claim =
            self.wait("PersistentVolumeClaim", claim, "Bound", |claim| claim["status"]["phase"] == "Bound").await;
        let volume = &self.get("PersistentVolume", claim["spec"]["volumeName"].text()).await["spec"];
        let node = &volume["nodeAffinity"]["required"]["nodeSelectorTerms"][0]["matchExpressions"][0]["values"][0];
        let path = volume["local"]["path"].as_str().or(volume["hostPath"]["path"].as_str());
        (node.text().into(), path.expect("a volume on a node's disk").into())
    }

    /// Ends a pod's containers with SIGKILL. The kubelet starts them again.
    pub async fn kill_containers(&self, pod: &str) {
        self.signal_containers(pod, "KILL").await;
    }

    pub async fn signal_containers(&self, pod: &str, signal: &str) {
        let pod = self.get("Pod", pod).await;
        let statuses = ["initContainerStatuses", "containerStatuses"].map(|list| pod["status"][list].items());
        for status in statuses.into_iter().flatten().filter(|it| it["state"]["running"].is_object()) {
            let id = status["containerID"].text().trim_start_matches("containerd://");
            let mut kill = engine();
            kill.args([
                "exec",
                pod["spec"]["nodeName"].text(),
                "ctr",
                "-n",
                "k8s.io",
                "tasks",
                "kill",
                "-s",
                signal,
                id,
            ]);
            // It may have ended since the kubelet last reported.
            if let Err(error) = try_run(&mut kill, "").await {
                assert!(error.contains("not found"), "{error}");
            }
        }
    }

    /// Signals a member's etcd, and not its agent.
    pub async fn signal_engine(&self, member: &str, signal: &str) {
        let node = self.get("Pod", member).await["spec"]["nodeName"].take();
        let flag = format!("advertise-client-urls=https://{member}[.][^.]*[.]{}[.]", self.name());
        let script = format!("kill -{signal} $(grep -las '{flag}' /proc/[0-9]*/cmdline | cut -d/ -f3)");
        self.on_node(node.text(), &["sh", "-c", &script]).await;
    }

    /// Runs a shell script in the directory of a member's data.
    pub async fn on_volume(&self, member: &str, script: &str) {
        let (node, path) = self.volume_path(&format!("data-{member}")).await;
        self.on_node(&node, &["sh", "-ec", &format!("cd \"$1\"/[0-9]*-*; {script}"), "sh", &path]).await;
    }

    /// Kills a pod's containers, and then deletes it.
    pub async fn kill_pod(&self, pod: &str) {
        self.kill_containers(pod).await;
        self.delete("Pod", pod).await;
    }
}

/// Docker or Podman, whichever runs the nodes.
fn engine() -> Command {
    assert!(
        super::environment::foreign_kubeconfig().is_none(),
        "this test reaches into nodes, so it needs the cluster of `make cluster`"
    );
    command(checkout().join("e2e/scripts/engine"))
}
