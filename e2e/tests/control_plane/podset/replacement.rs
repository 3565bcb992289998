//! Scaling down, pods that end, and rollouts.

use e2e::{Namespace, Object};
use serde_json::{Value, json};

use super::{PODS, created, deleted, full, pods_of, start, template, wait_pods, workers};

const ATTEMPT: &str = "app.example.com/attempt";

/// A set of four ready pods of `worker:1`.
async fn running(ns: &Namespace) {
    let _kubelet = ns.run_kubelet();
    ns.apply(workers(json!({"replicas": 4, "template": template("worker:1")}))).await;
    ns.wait_ready("PodSet", "workers").await;
}

#[tokio::test]
async fn scale_down_takes_the_unready_and_then_the_cheapest() {
    let (ns, _operator) = start().await;
    ns.apply(workers(json!({"replicas": 4}))).await;
    let names = full(&ns, 4).await;
    for (name, cost) in names.iter().zip(["9", "-5", "0"]) {
        ns.kubectl(&["annotate", "pod", name, &format!("controller.kubernetes.io/pod-deletion-cost={cost}")]).await;
        ns.set_pod_ready(name).await;
    }
    ns.wait("PodSet", "workers", "three ready", |set| set["status"]["readyReplicas"] == 3).await;
    for (count, left) in [(3, vec![0, 1, 2]), (2, vec![0, 2]), (1, vec![0])] {
        ns.scale("PodSet", "workers", count).await;
        assert_eq!(full(&ns, left.len()).await, left.iter().map(|index| names[*index].clone()).collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn pods_that_keep_failing_are_replaced_ever_more_slowly_and_never_pile_up() {
    let (ns, mut operator) = start().await;
    ns.apply(workers(json!({"replicas": 1}))).await;
    let fail = async |name: &str, phase: &str| {
        ns.patch_status("Pod", name, json!({"phase": phase, "reason": "OutOfcpu", "message": "no room"})).await
    };
    let mut name = full(&ns, 1).await.remove(0);
    for (phase, attempt) in [("Succeeded", "1"), ("Failed", "2"), ("Failed", "3")] {
        fail(&name, phase).await;
        name = wait_pods(&ns, 1, |new| new != name).await.remove(0);
        let pods = ns.wait_list("Pod", PODS, "only the new one", |pods| pods.len() == 1).await;
        assert_eq!(pods[0]["metadata"]["annotations"][ATTEMPT], attempt);
    }

    // After so many, the next waits for five minutes, and a restart does not cut that short.
    ns.patch("Pod", &name, json!({"metadata": {"annotations": {ATTEMPT: "9"}}})).await;
    fail(&name, "Failed").await;
    ns.wait_condition("PodSet", "workers", "Stalled", "True").await;
    operator.restart().await;
    ns.patch("PodSet", "workers", json!({"spec": {"minReadySeconds": 1}})).await;
    let stalled = ns.wait_condition("PodSet", "workers", "Stalled", "True").await;
    assert!(stalled["message"].text().contains("OutOfcpu: no room"), "{stalled}");
    assert_eq!(created(&operator), 4);
}

#[tokio::test]
async fn pod_that_finishes_is_not_said_to_crash() {
    let (ns, _operator) = start().await;
    let mut template = template("worker:1");
    template["spec"]["restartPolicy"] = "Never".into();
    ns.apply(workers(json!({"replicas": 1, "template": template}))).await;
    let name = full(&ns, 1).await.remove(0);
    ns.set_pod_ready(&name).await;
    ns.wait_ready("PodSet", "workers").await;

    // A kubelet reports the container's exit first, and the pod's phase later.
    let mut containers = ns.get("Pod", &name).await["status"]["containerStatuses"].take();
    (containers[0]["ready"], containers[0]["state"]) = (false.into(), json!({"terminated": {"exitCode": 0}}));
    let conditions = json!([{"type": "Ready", "status": "False"}]);
    ns.patch_status("Pod", &name, json!({"conditions": conditions, "containerStatuses": containers})).await;
    let set = ns.wait("PodSet", "workers", "none ready", |set| set["status"]["readyReplicas"] == 0).await;
    assert!(!set.is("Stalled"), "{set}");
}

#[tokio::test]
async fn rollout_halts_on_pods_that_do_not_get_ready_and_a_correction_ends_it() {
    let (ns, operator) = start().await;
    running(&ns).await;
    let strategy = json!({"maxUnavailable": 2});
    ns.apply(workers(json!({"replicas": 4, "template": template("broken"), "updateStrategy": strategy}))).await;
    ns.wait("PodSet", "workers", "two updated", |set| set.is_observed() && set["status"]["updatedReplicas"] == 2).await;
    operator.settle().await;
    assert_eq!((pods_of(&ns, "worker:1").await.len(), deleted(&operator)), (2, 2));
    assert!(!ns.get("PodSet", "workers").await.is("Ready"));

    ns.apply(workers(json!({"replicas": 4, "template": template("worker:2"), "updateStrategy": strategy}))).await;
    ns.wait_list("Pod", PODS, "none broken", |pods| {
        pods.iter().all(|pod| pod["spec"]["containers"][0]["image"] != "broken")
    })
    .await;
    operator.settle().await;
    assert_eq!(pods_of(&ns, "worker:1").await.len(), 2);

    let _kubelet = ns.run_kubelet();
    ns.wait_ready("PodSet", "workers").await;
    assert_eq!((pods_of(&ns, "worker:2").await.len(), created(&operator)), (4, 10));
}

#[tokio::test]
async fn rollout_honours_min_ready_seconds() {
    let (ns, _operator) = start().await;
    running(&ns).await;
    let _kubelet = ns.run_kubelet();
    let spec = json!({"replicas": 4, "template": template("worker:2"), "minReadySeconds": 3, "updateStrategy": {"maxUnavailable": 2}});
    ns.apply(workers(spec)).await;
    ns.wait_ready("PodSet", "workers").await;
    let second = |pod: &Value| {
        chrono::DateTime::parse_from_rfc3339(pod["metadata"]["creationTimestamp"].text()).unwrap().timestamp()
    };
    let mut made: Vec<_> = pods_of(&ns, "worker:2").await.iter().map(second).collect();
    made.sort();
    assert!(made[2] - made[0] >= 3 && made[3] - made[1] >= 3, "{made:?}");
}

#[tokio::test]
async fn on_delete_updates_only_the_pods_that_are_deleted() {
    let (ns, operator) = start().await;
    running(&ns).await;
    let _kubelet = ns.run_kubelet();
    ns.apply(workers(json!({"replicas": 4, "template": template("worker:2"), "updateStrategy": {"type": "OnDelete"}})))
        .await;
    assert_eq!(ns.wait_ready("PodSet", "workers").await["status"]["updatedReplicas"], 0);
    ns.delete("Pod", &full(&ns, 4).await[0]).await;
    ns.wait("PodSet", "workers", "one updated", |set| set["status"]["updatedReplicas"] == 1).await;
    operator.settle().await;
    assert_eq!((pods_of(&ns, "worker:1").await.len(), deleted(&operator)), (3, 0));
}
