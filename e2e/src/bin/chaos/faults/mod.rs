//! The faults that are injected. Each one is over when `inject` returns.

mod disks;
mod objects;
mod processes;

use std::time::Duration;

use clap::ValueEnum;
use e2e::{Object, Operator};
use futures::future::join_all;
use tokio::{sync::Mutex, time::sleep};

pub(crate) use self::disks::wipe;
use self::processes::{Member, Scope};
use crate::{
    site::{NAME, Site},
    workload::Workload,
};

const OUTAGE: Duration = Duration::from_secs(10);
const API_OUTAGE: Duration = Duration::from_secs(60);

/// Held while the operator is killed, and while the node or the API server that this needs is stopped.
static CONTROL_PLANE: Mutex<()> = Mutex::const_new(());

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Fault {
    LeaderKilled,
    FollowerKilled,
    VolumeWiped,
    VolumeReverted,
    DiskFull,
    MemberCutOff,
    NodeFrozen,
    AllNodesStopped,
    OperatorKilled,
    ObjectsRecreated,
    ApiServerAway,
    StoreAway,
}

use Fault::*;

impl Fault {
    /// How often it comes in a deck of faults.
    pub(crate) fn weight(self) -> usize {
        match self {
            LeaderKilled | OperatorKilled => 5,
            FollowerKilled | MemberCutOff | ObjectsRecreated => 3,
            VolumeWiped | VolumeReverted | DiskFull | NodeFrozen | AllNodesStopped | StoreAway => 2,
            ApiServerAway => 1,
        }
    }

    pub(crate) fn loses_a_volume(self) -> bool {
        matches!(self, VolumeWiped | VolumeReverted)
    }

    /// Returns what was hit, or `None` if there was nothing to hit. `pick` chooses among members, nodes or variants.
    pub(crate) async fn inject(self, site: &Site, workload: &Workload, pick: usize) -> Option<String> {
        let member = async || self.victim(site, workload, pick).await;
        match self {
            LeaderKilled | FollowerKilled => {
                let (member, scope) = (member().await?, [Scope::Etcd, Scope::Containers][pick / 8 % 2]);
                member.signal(scope, "KILL").await.then(|| format!("{}, {scope:?}", member.name))
            }
            VolumeWiped => wipe(site, &[member().await?.name]).await,
            VolumeReverted => disks::revert(&member().await?, workload).await,
            DiskFull => disks::fill(&member().await?, OUTAGE).await,
            MemberCutOff => partition(site, &member().await?.name).await,
            StoreAway => partition(site, "minio").await,
            NodeFrozen => {
                let workers = site.workers().await;
                let node = &workers[pick % workers.len()];
                let _frozen = site.freeze_node(node).await;
                sleep(OUTAGE).await;
                Some(node.clone())
            }
            AllNodesStopped => Some(stop_all_nodes(site).await),
            OperatorKilled => kill_operator(site).await.then(|| Operator::ChronosDb.name().into()),
            ObjectsRecreated => objects::recreate(site, pick).await,
            ApiServerAway => Some(stop_api_server(site).await),
        }
    }

    async fn victim<'a>(self, site: &'a Site, workload: &Workload, pick: usize) -> Option<Member<'a>> {
        // Earlier faults linger, and Raft survives the loss of a volume only while the other members are well.
        for _ in 0..if self.loses_a_volume() { 150 } else { 25 } {
            let members = workload.members();
            let is_candidate = |name: &&String| match self {
                LeaderKilled => members.leader.as_ref() == Some(name),
                FollowerKilled => members.leader.as_ref() != Some(name),
                _ => !self.loses_a_volume() || members.can_spare_one(),
            };
            let candidates: Vec<_> = members.answering.keys().filter(is_candidate).collect();
            if !candidates.is_empty() {
                return Member::find(site, candidates[pick % candidates.len()]).await;
            }
            sleep(Duration::from_millis(200)).await;
        }
        None
    }
}

/// Returns whether one was running.
pub(crate) async fn kill_operator(site: &Site) -> bool {
    let _turn = CONTROL_PLANE.lock().await;
    let runs = site.operator_pods(Operator::ChronosDb).await.iter().any(|pod| pod["status"]["phase"] == "Running");
    if runs {
        site.kill_operator(Operator::ChronosDb).await;
    }
    runs
}

async fn stop_api_server(site: &Site) -> String {
    let _turn = CONTROL_PLANE.lock().await;
    let node = site.list("Node", "node-role.kubernetes.io/control-plane").await.remove(0);
    let script = format!("p=$(pidof kube-apiserver); kill -STOP $p; sleep {}; kill -CONT $p", API_OUTAGE.as_secs());
    site.on_node(node.name(), &["sh", "-c", &script]).await;
    wait_for_api_server(site).await;
    node.name().into()
}

/// As after a power cut, the pods of the database and the operator lose their processes and their addresses.
async fn stop_all_nodes(site: &Site) -> String {
    let _turn = CONTROL_PLANE.lock().await;
    let (nodes, pods) = (site.list("Node", "").await, format!("({NAME}|{})-.*", Operator::ChronosDb));
    join_all(nodes.iter().map(|node| processes::signal(site, node.name(), &pods, Scope::Pod, "KILL"))).await;
    let frozen = join_all(nodes.iter().map(|node| site.freeze_node(node.name()))).await;
    sleep(OUTAGE).await;
    drop(frozen);
    wait_for_api_server(site).await;
    format!("{} nodes", nodes.len())
}

async fn wait_for_api_server(site: &Site) {
    e2e::eventually("the API server to be back", 120, async || site.cluster().text("/readyz").await.ok()).await;
}

/// Drops all that the pod's node would forward to or from it. The kubelet still reaches it.
async fn partition(site: &Site, name: &str) -> Option<String> {
    let pod = site.find("Pod", name).await?;
    let address = pod["status"]["podIP"].as_str()?;
    let rules = format!("type filter hook forward priority -10; ip saddr {address} drop; ip daddr {address} drop;");
    let script = format!(
        "echo 'table ip chaos {{ chain cut {{ {rules} }}; }}' | nft -f - && sleep {} && nft delete table ip chaos",
        OUTAGE.as_secs(),
    );
    site.on_node(pod["spec"]["nodeName"].text(), &["sh", "-c", &script]).await;
    Some(name.into())
}
