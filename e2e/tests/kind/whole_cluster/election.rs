//! How soon a standby takes over.

use chrono::{DateTime, TimeDelta, Utc};
use e2e::{Object, Operator, kind};
use serde_json::{Value, json};

#[tokio::test]
async fn leader_is_succeeded_within_3_s_of_a_shutdown_and_20_s_of_a_kill() {
    // The promise needs an API server that answers, and other tests can starve it for seconds.
    let ns = kind::exclusive_namespace(&[]).await;
    ns.install(Operator::PodSet, json!({"replicas": 2, "leaderElection": true})).await;
    let held_by_other = async |than: &Value| {
        let holder = |lease: &Value| lease["spec"]["holderIdentity"].clone();
        let taken = |leases: &[Value]| leases.iter().map(holder).any(|holder| holder != *than && holder != "");
        ns.wait_list("Lease", "", "a new holder", taken).await.remove(0)["spec"].take()
    };
    let mut lease = held_by_other(&Value::Null).await;
    for (signal, seconds) in [("TERM", 3), ("KILL", 20)] {
        let holder = lease["holderIdentity"].clone();
        let (pod, _) = holder.text().split_once('_').unwrap();
        ns.wait_ready("Pod", pod).await;
        ns.signal_containers(pod, signal).await;
        let signalled = Utc::now();
        lease = held_by_other(&holder).await;
        let gap = lease["acquireTime"].text().parse::<DateTime<Utc>>().unwrap() - signalled;
        eprintln!("succeeded {} ms after SIG{signal}", gap.num_milliseconds());
        assert!(gap < TimeDelta::seconds(seconds));
    }
    let set = ns.apply(Operator::PodSet.sample()).await;
    ns.wait_ready("PodSet", set.name()).await;
}
