//! `podsToDelete`.

use std::time::Duration;

use e2e::Object;
use serde_json::json;

use super::{POD_WATCH, PODS, created, deleted, full, start, template, wait_pods, workers};

#[tokio::test]
async fn listed_pods_go_in_a_scale_down_and_are_replaced_otherwise() {
    let (ns, operator) = start().await;
    ns.apply(workers(json!({"replicas": 4}))).await;
    let names = full(&ns, 4).await;
    // A scale-down would take these two last.
    for name in &names[..2] {
        ns.set_pod_ready(name).await;
    }
    ns.wait("PodSet", "workers", "two ready", |set| set["status"]["readyReplicas"] == 2).await;
    ns.apply(workers(json!({"replicas": 2, "podsToDelete": names[..2]}))).await;
    assert_eq!(full(&ns, 2).await, names[2..]);

    let edited = ns.apply(workers(json!({"replicas": 2, "podsToDelete": names[..3]}))).await;
    assert!(wait_pods(&ns, 2, |name| name != names[2]).await.contains(&names[3]));
    operator.settle().await;
    assert_eq!([created(&operator), deleted(&operator)], [5, 3]);
    assert_eq!(ns.get("PodSet", "workers").await["metadata"]["generation"], edited["metadata"]["generation"]);
}

#[tokio::test]
async fn unknown_names_and_pods_of_others_are_not_touched() {
    let (ns, operator) = start().await;
    ns.apply(workers(json!({"replicas": 1}))).await;
    let released = full(&ns, 1).await.remove(0);
    let metadata = json!({"name": "bare", "labels": ns.get("Pod", &released).await["metadata"]["labels"]});
    ns.create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template("a")["spec"]})).await;

    // The operator sees the list before it sees that the pod was taken out of the set.
    operator.proxy().delay_watches_of(POD_WATCH, Duration::from_secs(3));
    ns.kubectl(&["label", "--overwrite", "pod", &released, "app=debug"]).await;
    ns.apply(workers(json!({"replicas": 1, "podsToDelete": ["bare", "unknown", released]}))).await;
    wait_pods(&ns, 1, |name| name != released).await;
    operator.settle().await;
    assert_eq!((ns.list("Pod", "").await.len(), deleted(&operator)), (3, 0));
}

#[tokio::test]
async fn stale_entry_hits_no_new_pod_even_after_the_status_is_lost() {
    let (ns, mut operator) = start().await;
    ns.apply(workers(json!({"replicas": 2}))).await;
    let stale = full(&ns, 2).await;
    ns.apply(workers(json!({"replicas": 0, "podsToDelete": stale}))).await;
    ns.wait_ready("PodSet", "workers").await;
    operator.settle().await;

    // The sequence of names starts again, at the listed ones.
    operator.terminate().await;
    ns.patch_status("PodSet", "workers", json!({"nextSerial": 0})).await;
    ns.scale("PodSet", "workers", 2).await;
    let successor = ns.operator(e2e::Operator::PodSet).start().await;
    full(&ns, 2).await;
    successor.settle().await;
    assert_eq!([created(&successor), deleted(&successor)], [2, 0]);
    assert!(ns.list("Pod", PODS).await.iter().all(|pod| !stale.iter().any(|name| name == pod.name())));
}
