//! chronosdb-operator as a process of the test's, behind a proxy, with real members.

use std::fs::File;

use tokio::sync::OnceCell;

use super::{cluster, engines, image, lock_cluster, prepare};
use crate::control_plane::Launch;
use crate::programs::{checkout, command, run};
use crate::{Namespace, Object, Operator};

impl Namespace {
    /// A new namespace without operators. All of these share one turn on the cluster, which lasts as long as this
    /// process, so a suite of many runs waits only once for a test that needs the cluster to itself.
    pub async fn on_kind_in_one_turn() -> Self {
        static TURN: OnceCell<File> = OnceCell::const_new();
        let turn = TURN.get_or_init(|| lock_cluster(File::lock_shared)).await;
        prepare(cluster().await, turn.try_clone().expect("a file handle"), &[]).await
    }

    /// An operator that watches this namespace alone. This machine has no route to the pods, so it runs in the network
    /// of the control-plane node, and its proxy listens on this machine's address in the nodes' network. That needs
    /// root, and nodes that run on this machine's kernel. It serves neither metrics nor probes.
    pub async fn database_operator_on_host(&self) -> Launch {
        let operator = Operator::ChronosDb;
        self.cluster().install_crds(&operator.crds().await).await;
        let node = self.list("Node", "node-role.kubernetes.io/control-plane").await.remove(0);
        let format = "{{.State.Pid}} {{range .NetworkSettings.Networks}}{{.Gateway}}{{end}}";
        let found =
            run(command(checkout().join("e2e/scripts/engine")).args(["inspect", "-f", format, node.name()])).await;
        let (process, gateway) = found.trim().split_once(' ').expect("the node's process and gateway");
        let image = image(operator).await;
        self.program("/usr/bin/nsenter".into())
            .arg(&format!("--net=/proc/{process}/ns/net"))
            .arg(&operator.binary().to_string_lossy())
            .arg("--metrics-bind-address=0")
            .arg("--health-probe-bind-address=0")
            .env("OPERATOR_AGENT_IMAGE", &format!("{}:{}", image.repository, image.tag))
            .env("OPERATOR_CATALOG", &engines::catalog().await.to_string())
            .proxy_at(gateway.parse().expect("the gateway's address"))
    }
}
