//! Rollouts with `maxSurge`.

use std::time::Duration;

use e2e::Object;
use serde_json::{Value, json};

use super::{POD_WATCH, PODS, created, deleted, full, pods_of, start, template, workers};

fn surging(image: &str, strategy: Value) -> Value {
    workers(json!({"replicas": 3, "template": template(image), "updateStrategy": strategy}))
}

#[tokio::test]
async fn surge_alone_keeps_every_old_pod_until_its_successor_is_ready() {
    let (ns, operator) = start().await;
    let strategy = json!({"maxSurge": "34%"});
    let kubelet = ns.run_kubelet();
    ns.apply(surging("worker:1", strategy.clone())).await;
    ns.wait_ready("PodSet", "workers").await;
    drop(kubelet);

    ns.apply(surging("broken", strategy.clone())).await;
    full(&ns, 5).await;
    operator.settle().await;
    assert_eq!([created(&operator), deleted(&operator)], [5, 0]);

    ns.apply(surging("worker:2", strategy)).await;
    ns.wait("PodSet", "workers", "two updated", |set| set.is_observed() && set["status"]["updatedReplicas"] == 2).await;
    operator.settle().await;
    assert_eq!([pods_of(&ns, "worker:1").await.len(), pods_of(&ns, "broken").await.len()], [3, 0]);

    ns.set_pod_ready(pods_of(&ns, "worker:2").await[0].name()).await;
    ns.wait("PodSet", "workers", "three updated", |set| set["status"]["updatedReplicas"] == 3).await;
    operator.settle().await;
    assert_eq!(pods_of(&ns, "worker:1").await.len(), 2);

    let _kubelet = ns.run_kubelet();
    ns.wait_ready("PodSet", "workers").await;
    assert_eq!([ns.list("Pod", PODS).await.len(), created(&operator)], [3, 8]);
}

#[tokio::test]
async fn surge_stays_within_its_limit_through_lag_lost_answers_and_a_restart() {
    let (ns, mut operator) = start().await;
    let strategy = json!({"maxSurge": 1, "maxUnavailable": 0});
    let kubelet = ns.run_kubelet();
    ns.apply(surging("worker:1", strategy.clone())).await;
    ns.wait_ready("PodSet", "workers").await;
    drop(kubelet);

    operator.proxy().delay_watches_of(POD_WATCH, Duration::from_secs(1));
    operator.proxy().drop_responses("POST", "/pods", 2);
    ns.apply(surging("worker:2", strategy)).await;
    for step in 1..=3 {
        ns.wait("PodSet", "workers", "one more", |set| set.is_observed() && set["status"]["updatedReplicas"] == step)
            .await;
        if step == 2 {
            operator.restart().await;
            operator.proxy().drop_responses("DELETE", "/pods", 1);
        }
        operator.settle().await;
        assert_eq!([created(&operator), deleted(&operator)], [3 + step, step - 1]);
        for pod in pods_of(&ns, "worker:2").await.iter().filter(|pod| pod["status"]["phase"] == "Pending") {
            ns.set_pod_ready(pod.name()).await;
        }
    }
    ns.wait_ready("PodSet", "workers").await;
    assert_eq!([created(&operator), deleted(&operator)], [6, 3]);
}

#[tokio::test]
async fn strategies_that_can_run_are_accepted() {
    let ns = e2e::control_plane::namespace().await;
    for strategy in [
        json!({"type": "OnDelete", "maxUnavailable": 2}),
        json!({"type": "OnDelete", "maxSurge": 0}),
        json!({"maxSurge": "0%", "maxUnavailable": "1%"}),
        json!({"maxSurge": "100%", "maxUnavailable": "0%"}),
        json!({"maxSurge": 0}),
    ] {
        assert_eq!(ns.try_dry_run(&surging("a", strategy.clone())).await.err(), None, "{strategy}");
    }
}
