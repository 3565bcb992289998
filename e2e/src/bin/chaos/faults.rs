//! The faults that are injected. Each one is over when `inject` returns.

use std::time::Duration;

use e2e::{Namespace, Object, Operator};
use serde_json::Value;
use tokio::time::sleep;

const OUTAGE: Duration = Duration::from_secs(10);
const API_OUTAGE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fault {
    LeaderKilled,
    FollowerKilled,
    VolumeWiped,
    MemberCutOff,
    NodeFrozen,
    OperatorKilled,
    ApiServerAway,
    StoreAway,
}

use Fault::*;

impl Fault {
    #[rustfmt::skip]
    pub(crate) const WEIGHTED: [Self; 24] = [
        LeaderKilled, LeaderKilled, LeaderKilled, LeaderKilled, LeaderKilled,
        FollowerKilled, FollowerKilled, FollowerKilled,
        VolumeWiped, VolumeWiped, VolumeWiped,
        MemberCutOff, MemberCutOff, MemberCutOff,
        NodeFrozen, NodeFrozen,
        OperatorKilled, OperatorKilled, OperatorKilled, OperatorKilled, OperatorKilled, OperatorKilled,
        ApiServerAway,
        StoreAway,
    ];

    /// Returns false if there was nothing to inject it into. `pick` chooses among members or nodes.
    pub(crate) async fn inject(self, ns: &Namespace, status: &Value, pick: u8) -> bool {
        let is_candidate = |member: &&Value| match self {
            LeaderKilled => member["role"] == "Leader",
            FollowerKilled => member["role"] != "Leader",
            _ => true,
        };
        let members: Vec<_> = status["members"].items().iter().filter(is_candidate).collect();
        let pod = match members.get(usize::from(pick) % members.len().max(1)) {
            Some(member) => {
                ns.find("Pod", member["name"].text()).await.filter(|pod| pod["status"]["phase"] == "Running")
            }
            None => None,
        };
        match (self, pod) {
            (OperatorKilled, _) => return kill_operator(ns).await,
            (NodeFrozen, _) => {
                let workers = ns.workers().await;
                let _frozen = ns.freeze_node(&workers[usize::from(pick) % workers.len()]).await;
                sleep(OUTAGE).await;
            }
            (ApiServerAway, _) => {
                let node = ns.list("Node", "node-role.kubernetes.io/control-plane").await.remove(0);
                let script =
                    format!("p=$(pidof kube-apiserver); kill -STOP $p; sleep {}; kill -CONT $p", API_OUTAGE.as_secs());
                ns.on_node(node.name(), &["sh", "-c", &script]).await;
            }
            (StoreAway, _) => partition(ns, &ns.get("Pod", "minio").await).await,
            (_, None) => return false,
            (LeaderKilled | FollowerKilled, Some(pod)) => ns.kill_containers(pod.name()).await,
            (MemberCutOff, Some(pod)) => partition(ns, &pod).await,
            (VolumeWiped, Some(pod)) => {
                // Of two voters, neither can be spared.
                if status["members"].items().iter().filter(|member| member["role"] != "Learner").count() < 3 {
                    return false;
                }
                let (node, path) = ns.volume_path(&format!("data-{}", pod.name())).await;
                ns.on_node(&node, &["sh", "-c", "rm -rf \"$1\"/* || rm -rf \"$1\"/*", "sh", &path]).await;
                ns.kill_containers(pod.name()).await;
            }
        }
        true
    }
}

/// Returns whether one was running.
pub(crate) async fn kill_operator(ns: &Namespace) -> bool {
    static ONE_AT_A_TIME: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _turn = ONE_AT_A_TIME.lock().await;
    let runs = ns.operator_pods(Operator::ChronosDb).await.iter().any(|pod| pod["status"]["phase"] == "Running");
    if runs {
        ns.kill_operator(Operator::ChronosDb).await;
    }
    runs
}

/// Drops all that the pod's node would forward to or from it. The kubelet still reaches it.
async fn partition(ns: &Namespace, pod: &Value) {
    let address = pod["status"]["podIP"].text();
    let rules = format!("type filter hook forward priority -10; ip saddr {address} drop; ip daddr {address} drop;");
    let script = format!(
        "echo 'table ip chaos {{ chain cut {{ {rules} }}; }}' | nft -f - && sleep {} && nft delete table ip chaos",
        OUTAGE.as_secs(),
    );
    ns.on_node(pod["spec"]["nodeName"].text(), &["sh", "-c", &script]).await;
}
