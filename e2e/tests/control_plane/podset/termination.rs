//! `podReplacementPolicy`. No kubelet ends a pod here, so a finalizer stands in for its grace period.

use std::time::Duration;

use e2e::{Namespace, Object};
use serde_json::{Value, json};

use super::{POD_WATCH, PODS, created, full, start, template, wait_pods, workers};

const COMPLETE: &str = "TerminationComplete";

async fn set_finalizers(ns: &Namespace, name: &str, finalizers: Value) {
    ns.patch("Pod", name, json!({"metadata": {"finalizers": finalizers}})).await;
}

async fn hold(ns: &Namespace, names: &[String]) {
    for name in names {
        set_finalizers(ns, name, json!(["example.com/hold"])).await;
    }
}

#[tokio::test]
async fn by_default_a_terminating_pod_runs_beside_its_replacement() {
    let (ns, _operator) = start().await;
    ns.apply(workers(json!({"replicas": 1}))).await;
    let names = full(&ns, 1).await;
    hold(&ns, &names).await;
    ns.delete("Pod", &names[0]).await;
    wait_pods(&ns, 1, |name| name != names[0]).await;
    assert_eq!(ns.list("Pod", PODS).await.len(), 2);
    set_finalizers(&ns, &names[0], Value::Null).await;
}

#[tokio::test]
async fn rollout_counts_terminating_pods_through_lag_lost_answers_and_restarts() {
    let (ns, mut operator) = start().await;
    let set = |image: &str| {
        let strategy = json!({"maxSurge": 1, "maxUnavailable": "100%"});
        workers(json!({
            "replicas": 3, "template": template(image), "updateStrategy": strategy, "podReplacementPolicy": COMPLETE,
        }))
    };
    let _kubelet = ns.run_kubelet();
    ns.apply(set("worker:1")).await;
    ns.wait_ready("PodSet", "workers").await;
    let old = full(&ns, 3).await;
    hold(&ns, &old).await;

    operator.proxy().delay_watches_of(POD_WATCH, Duration::from_secs(1));
    operator.proxy().drop_responses("POST", "/pods", usize::MAX);
    ns.apply(set("worker:2")).await;
    for (gone, name) in old.iter().enumerate() {
        wait_pods(&ns, gone + 1, |name| !old.iter().any(|old| old == name)).await;
        operator.restart().await;
        operator.settle().await;
        assert_eq!([ns.list("Pod", PODS).await.len(), created(&operator)], [4, 4 + gone]);
        set_finalizers(&ns, name, Value::Null).await;
    }
    ns.wait_ready("PodSet", "workers").await;
    assert_eq!(created(&operator), 6);
}

#[tokio::test]
async fn stuck_pod_is_named_and_replaced_once_it_has_ended() {
    let (ns, operator) = start().await;
    ns.apply(workers(json!({"replicas": 1, "podReplacementPolicy": COMPLETE}))).await;
    let names = full(&ns, 1).await;
    hold(&ns, &names).await;
    ns.delete("Pod", &names[0]).await;
    let says = |set: &Value, words: &str| {
        set.condition("Ready")
            .is_some_and(|ready| [words, &names[0]].iter().all(|it| ready["message"].text().contains(it)))
    };
    assert!(!ns.wait("PodSet", "workers", "to wait", |set| says(set, "waiting for")).await.is("Stalled"));
    let stuck =
        ns.within(120).wait("PodSet", "workers", "to stall", |set| set.is_stalled_by("PodStuckTerminating")).await;
    assert!(says(&stuck, "finalizer example.com/hold"), "{stuck}");
    assert_eq!(created(&operator), 1);

    ns.patch_status("Pod", &names[0], json!({"phase": "Failed"})).await;
    wait_pods(&ns, 1, |name| name != names[0]).await;
    set_finalizers(&ns, &names[0], Value::Null).await;
}
