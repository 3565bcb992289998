//! Plays the volume provisioner, the scheduler and the kubelets.

use std::collections::HashSet;
use std::net::Ipv4Addr;

use e2e::Object;
use e2e::control_plane::running;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::engine::Engine;
use super::member::{Front, Member};
use crate::cluster::{BenchCluster, Kind, PODS};

const CLAIMS: Kind = Kind("/api/v1", "persistentvolumeclaims");
/// Each pod has a loopback address of its own, from here on.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 77, 0, 1);
const AT_ONCE: usize = 16;

/// Never returns.
pub(super) async fn run(cluster: &BenchCluster, engine: &Engine) {
    let front = Front::new(engine);
    let new = async |kind| {
        let watch = stream::unfold(cluster.watch(kind, "").await, async |mut watch| Some((watch.next().await, watch)));
        let mut seen = HashSet::new();
        watch.filter(move |object| std::future::ready(seen.insert(object.uid().to_owned())))
    };
    let (claims, pods) = (new(CLAIMS).await, new(PODS).await);
    let bind = claims.for_each_concurrent(AT_ONCE, async |claim| {
        cluster.patch(CLAIMS, claim.name(), json!({"spec": {"volumeName": claim.uid()}})).await;
        let status = json!({"phase": "Bound", "capacity": claim["spec"]["resources"]["requests"]});
        cluster.patch(CLAIMS, &format!("{}/status", claim.name()), json!({"status": status})).await;
    });
    let start =
        pods.zip(stream::iter(FIRST_ADDRESS.to_bits()..)).for_each_concurrent(AT_ONCE, async |(pod, address)| {
            let mut report = running(&pod);
            if pod["metadata"]["labels"]["db.novacraft.com/component"] == "member" {
                let binding = json!({"metadata": {"name": pod.name()}, "target": {"name": "node"}});
                cluster.post(PODS, &format!("{}/binding", pod.name()), binding).await;
                let address = Ipv4Addr::from_bits(address);
                let secret = cluster.ns.get("Secret", &format!("{}-member-tls", Member::database(&pod))).await;
                Member::new(&pod, &secret, front.clone()).serve(address).await;
                report["status"]["podIP"] = json!(address);
            } else {
                report_seeded(&mut report["status"], engine);
            }
            cluster.patch(PODS, &format!("{}/status", pod.name()), report).await;
        });
    tokio::join!(bind, start);
}

/// The only Job of a new database is the one that builds its first member.
fn report_seeded(status: &mut Value, engine: &Engine) {
    let result = json!({
        "incarnation": "1-shared", "revision": 1, "sourceRevision": 1, "keyCount": 0,
        "clusterId": format!("{:x}", engine.cluster_id), "memberId": format!("{:x}", engine.members[0].0),
    });
    status["phase"] = json!("Succeeded");
    status["containerStatuses"][0]["state"] =
        json!({"terminated": {"exitCode": 0, "message": json!({"done": result}).to_string()}});
}
