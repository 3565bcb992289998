//! What the status says about a rollout.

use e2e::Object;
use serde_json::{Value, json};

use super::{PODS, apply, start};

#[tokio::test]
async fn ready_waits_for_the_last_pod_of_the_present_generation() {
    let (ns, operator) = start().await;
    let kubelet = ns.run_kubelet();
    apply(&ns, json!({})).await;
    ns.kubectl(&["wait", "--for=condition=Ready", "webapp/shop", "--timeout=60s"]).await;
    drop(kubelet);

    assert!(apply(&ns, json!({"image": "shop:2"})).await.is("Reconciling"));
    let pods = ns.wait_list("Pod", PODS, "an old and a new one", |pods| pods.len() == 2).await;
    operator.settle().await;
    let app = ns.get("WebApp", "shop").await;
    assert!(!app.is("Ready") && app["status"]["readyReplicas"] == 1, "{app:#}");

    ns.set_pod_ready(pods.iter().find(|pod| !pod.is("Ready")).unwrap().name()).await;
    assert_eq!(ns.wait_ready("WebApp", "shop").await["status"]["replicas"], 1);
}

#[tokio::test]
async fn kubectl_get_shows_why_a_pod_is_stuck() {
    let (ns, _operator) = start().await;
    apply(&ns, json!({"port": 8080})).await;
    let pod = ns.wait_list("Pod", PODS, "one", |pods| pods.len() == 1).await.remove(0);
    let container = |state: Value| {
        let status = json!({"name": "webapp", "image": "shop:1", "imageID": "", "ready": false, "restartCount": 0, "state": state});
        json!({"conditions": null, "containerStatuses": [status]})
    };
    let waiting = |reason, message| container(json!({"waiting": {"reason": reason, "message": message}}));
    let unschedulable =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "2 Insufficient cpu."});
    for (status, reason, cause) in [
        (json!({"conditions": [unschedulable]}), "Unschedulable", "Insufficient cpu"),
        (waiting("ErrImagePull", "shop:1: not found"), "ImageUnavailable", "image shop:1 was not found"),
        (
            waiting("CreateContainerConfigError", "secret \"keys\" not found"),
            "ConfigError",
            "secret \"keys\" not found",
        ),
        (container(json!({"terminated": {"exitCode": 3}})), "Crashing", "exited with code 3"),
        (container(json!({"running": {"startedAt": "2020-01-01T00:00:00Z"}})), "ProbeFailing", "on port 8080"),
    ] {
        ns.patch_status("Pod", pod.name(), status).await;
        ns.wait("WebApp", "shop", reason, |app| {
            app.is("Stalled") && app.condition("Stalled").unwrap()["reason"] == reason
        })
        .await;
        let table = ns.kubectl(&["get", "webapp"]).await;
        assert!(table.contains(reason) && table.contains(cause), "{table}");
    }
    ns.set_pod_ready(pod.name()).await;
    ns.wait_ready("WebApp", "shop").await;
    assert!(ns.events("shop").await.iter().any(|event| event["reason"] == "Crashing" && event["type"] == "Warning"));
}

#[tokio::test]
async fn quota_is_named() {
    let (ns, _operator) = start().await;
    ns.kubectl(&["create", "quota", "few", "--hard=pods=1"]).await;
    ns.wait("ResourceQuota", "few", "to be in force", |quota| quota["status"]["used"].is_object()).await;
    apply(&ns, json!({"replicas": 2})).await;
    let stalled = ns.wait_condition("WebApp", "shop", "Stalled", "True").await;
    assert!(stalled["message"].text().contains("exceeded quota: few"), "{stalled}");
}

#[tokio::test]
async fn rejected_child_stalls_without_a_hot_loop_and_the_old_pods_stay() {
    let (ns, operator) = start().await;
    let _kubelet = ns.run_kubelet();
    apply(&ns, json!({})).await;
    ns.wait_ready("WebApp", "shop").await;
    let before = ns.get("Deployment", "shop").await["spec"].take();

    apply(&ns, json!({"image": "shop:2", "serviceAccountName": "No Name"})).await;
    let stalled = ns.wait_condition("WebApp", "shop", "Stalled", "True").await;
    assert!(stalled["reason"] == "Rejected" && stalled["message"].text().contains("No Name"), "{stalled}");
    operator.settle().await;
    assert!(operator.writes().iter().filter(|write| write.status == 422).count() <= 10);
    assert_eq!(ns.get("Deployment", "shop").await["spec"], before);

    apply(&ns, json!({})).await;
    ns.wait_ready("WebApp", "shop").await;
}
