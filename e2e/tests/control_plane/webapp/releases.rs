//! Trials, with Kubernetes' own Deployment and Job controllers.

use e2e::control_plane::{self, Process};
use e2e::{Namespace, Object, Operator};
use serde_json::{Value, json};

use super::{PODS, apply, container, start};

const CANARY_PODS: &str = "web.novacraft.com/canary=shop";

async fn image(ns: &Namespace, deployment: &str) -> Value {
    container(&ns.get("Deployment", deployment).await)["image"].clone()
}

async fn pod_names(ns: &Namespace) -> Vec<String> {
    ns.list("Pod", PODS).await.iter().map(|pod| pod.name().into()).collect()
}

/// Reports that a ready pod of this image has been restarted.
async fn crash(ns: &Namespace, image: &str) {
    let is_it = |pod: &Value| pod["spec"]["containers"][0]["image"] == image && pod.is("Ready");
    let pods = ns.wait_list("Pod", "", "a ready one", |pods| pods.iter().any(is_it)).await;
    let pod = pods.into_iter().find(is_it).expect("such a pod");
    let mut containers = pod["status"]["containerStatuses"].clone();
    let now = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, true);
    containers[0]["lastState"] = json!({"terminated": {"exitCode": 3, "finishedAt": now, "message": "no widgets"}});
    ns.patch_status("Pod", pod.name(), json!({"containerStatuses": containers})).await;
}

/// Kills the operator, and meanwhile makes the WebApp again without its status, as a restore of the namespace does.
async fn lose_all_but_the_objects(ns: &Namespace, operator: &mut Process, phase: &str) {
    let before = ns.wait_phase("shop", phase).await;
    operator.kill().await;
    let mut app = ns.get("WebApp", "shop").await;
    ns.kubectl(&["delete", "webapp", "shop", "--cascade=orphan"]).await;
    (app["metadata"], app["status"]) =
        (json!({"name": "shop", "annotations": app["metadata"]["annotations"]}), Value::Null);
    ns.create(app).await;
    operator.restart().await;
    let after = ns.wait_phase("shop", phase).await;
    assert!(
        ["stable", "candidate", "trial", "step"].iter().all(|field| after[field] == before[field]),
        "{before} {after}"
    );
}

#[tokio::test]
async fn a_trial_goes_on_rightly_after_a_kill_and_a_lost_status_in_each_phase() {
    let (ns, mut operator) = start().await;
    let kubelet = ns.run_kubelet();
    apply(&ns, json!({"replicas": 2})).await;
    ns.wait_ready("WebApp", "shop").await;
    let pods = pod_names(&ns).await;
    drop(kubelet);

    // `release` comes with the new image, so the good revision is known only from the Deployment.
    let steps = json!([{"weight": 30, "pause": "Manual"}]);
    let release = json!({"preDeploy": {"command": ["migrate"]}, "canary": {"steps": steps}, "watchFor": "1h"});
    let mut spec = json!({"image": "shop:2", "replicas": 2, "release": release});
    apply(&ns, spec.clone()).await;
    let job = ns.wait_list("Pod", "job-name", "one", |pods| pods.len() == 1).await.remove(0);
    lose_all_but_the_objects(&ns, &mut operator, "PreDeploy").await;
    assert_eq!((pod_names(&ns).await, ns.find("Deployment", "shop-canary").await), (pods.clone(), None));
    ns.patch_status("Pod", job.name(), json!({"phase": "Succeeded"})).await;

    ns.wait_list("Pod", CANARY_PODS, "one", |pods| pods.len() == 1).await;
    lose_all_but_the_objects(&ns, &mut operator, "Canary").await;
    let kubelet = ns.run_kubelet();
    lose_all_but_the_objects(&ns, &mut operator, "Paused").await;
    assert_eq!(
        (image(&ns, "shop").await, ns.wait_phase("shop", "Paused").await["weight"].take()),
        (json!("shop:1"), json!(33))
    );
    drop(kubelet);

    ns.steer(&["promote"]).await;
    lose_all_but_the_objects(&ns, &mut operator, "Rolling").await;
    assert_eq!(ns.list("Pod", CANARY_PODS).await.len(), 1);
    let _kubelet = ns.run_kubelet();
    lose_all_but_the_objects(&ns, &mut operator, "Watching").await;
    ns.wait_gone("Deployment", "shop-canary").await;
    ns.wait_list("Pod", CANARY_PODS, "none", <[_]>::is_empty).await;

    crash(&ns, "shop:2").await;
    lose_all_but_the_objects(&ns, &mut operator, "Failed").await;
    assert_eq!(image(&ns, "shop").await, "shop:2");
    spec["release"]["rollback"] = "Automatic".into();
    ns.patch("WebApp", "shop", json!({"spec": spec})).await;
    lose_all_but_the_objects(&ns, &mut operator, "RolledBack").await;
    ns.wait("Deployment", "shop", "the good image", |it| container(it)["image"] == "shop:1").await;

    ns.patch("WebApp", "shop", json!({"spec": {"release": {"watchFor": "0s", "canary": null}}})).await;
    lose_all_but_the_objects(&ns, &mut operator, "Completed").await;
    ns.wait_ready("WebApp", "shop").await;
    let events = ns.list("Event", "").await;
    assert_eq!(
        events.iter().filter(|it| it["involvedObject"]["kind"] == "Job" && it["reason"] == "SuccessfulCreate").count(),
        1
    );

    ns.delete("WebApp", "shop").await;
    for kind in ["ControllerRevision", "Job", "Deployment", "Service"] {
        ns.wait_list(kind, "", "none", <[_]>::is_empty).await;
    }
}

#[tokio::test]
async fn a_canary_shares_the_count_the_budget_and_the_configuration() {
    let ns = control_plane::namespace().await;
    let operator = ns.operator(Operator::WebApp).arg("--restart-on-config-change").start().await;
    let _kubelet = ns.run_kubelet();
    ns.kubectl(&["create", "configmap", "settings", "--from-literal=key=one"]).await;
    let steps = json!([{"weight": 0, "pause": "Manual"}, {"weight": 50, "pause": "Manual"}]);
    let mut spec = json!({
        "selector": {"matchLabels": {"app": "store"}}, "autoscaling": {"minReplicas": 2, "maxReplicas": 9}, "disruptionBudget": {},
        "restartOnConfigChange": true, "envFrom": [{"configMapRef": {"name": "settings"}}],
        "release": {"canary": {"steps": steps}, "watchFor": "0s"},
    });
    apply(&ns, spec.clone()).await;
    ns.wait_phase("shop", "Completed").await;
    let selected = async |selector: &Value| {
        let pairs: Vec<_> =
            selector.as_object().unwrap().iter().map(|(key, value)| format!("{key}={}", value.text())).collect();
        ns.list("Pod", &pairs.join(",")).await.len()
    };

    ns.patch("ConfigMap", "settings", json!({"data": {"key": "two"}})).await;
    let first = ns.wait_phase("shop", "Paused").await;
    assert_eq!(selected(&ns.get("Service", "shop").await["spec"]["selector"]).await, 2);
    assert_eq!(
        selected(&ns.get("PodDisruptionBudget", "shop-webapp").await["spec"]["selector"]["matchLabels"]).await,
        2
    );
    assert_eq!(ns.list("Pod", ns.get("WebApp", "shop/scale").await["status"]["selector"].text()).await.len(), 3);

    ns.steer(&["promote"]).await;
    ns.scale("WebApp", "shop", 4).await;
    ns.wait_list("Pod", PODS, "four of each", |pods| pods.len() == 8 && pods.iter().all(|pod| pod.is("Ready"))).await;
    let is_half = |it: &Value| it["phase"] == "Paused" && it["weight"] == 50 && it["trial"] == first["trial"];
    ns.wait("WebApp", "shop", "half", |app| is_half(&app["status"]["release"])).await;
    operator.settle().await;
    let writes = operator.writes().len();
    operator.settle().await;
    assert_eq!(operator.writes().len(), writes);

    // A new revision starts over, and the promotion of the last does not count for it.
    spec["image"] = "shop:3".into();
    apply(&ns, spec).await;
    assert_eq!(ns.wait_phase("shop", "Paused").await["step"], 1);
    assert_eq!([image(&ns, "shop").await, image(&ns, "shop-canary").await], ["shop:1", "shop:3"]);
    ns.steer(&["promote", "--full"]).await;
    ns.wait_phase("shop", "Completed").await;
    ns.wait("Service", "shop", "its own selector", |it| it["spec"]["selector"] == json!({"app": "store"})).await;
    assert!(ns.events("shop").await.iter().all(|event| event["type"] == "Normal"), "{:#?}", ns.events("shop").await);
}

#[tokio::test]
async fn release_in_the_middle_of_a_rollout_takes_what_serves_for_good() {
    let (ns, operator) = start().await;
    let kubelet = ns.run_kubelet();
    apply(&ns, json!({})).await;
    ns.wait_ready("WebApp", "shop").await;
    drop(kubelet);
    let good = pod_names(&ns).await;
    apply(&ns, json!({"image": "shop:2"})).await;
    ns.wait_list("Pod", PODS, "an old and a new one", |pods| pods.len() == 2).await;
    let both = pod_names(&ns).await;

    apply(&ns, json!({"image": "shop:2", "release": {"canary": {"steps": [{"weight": 10}]}}})).await;
    assert!(ns.wait_phase("shop", "Rolling").await["stable"].is_string());
    operator.settle().await;
    assert_eq!(pod_names(&ns).await, both);
    ns.steer(&["abort"]).await;
    ns.wait_list("Pod", PODS, "one", |pods| pods.len() == 1).await;
    assert_eq!(pod_names(&ns).await, good);
}

#[tokio::test]
async fn a_first_revision_has_nothing_to_go_back_to_and_a_fix_goes_out() {
    let (ns, _operator) = start().await;
    let _kubelet = ns.run_kubelet();
    apply(&ns, json!({"release": {"rollback": "Automatic"}})).await;
    crash(&ns, "shop:1").await;
    let message = ns.wait_phase("shop", "Failed").await["message"].take();
    assert!(message.text().contains("no good revision to go back to: pod shop-"), "{message}");
    apply(&ns, json!({"image": "shop:2", "release": {"watchFor": "0s"}})).await;
    ns.wait_ready("WebApp", "shop").await;
}

#[tokio::test]
async fn a_prometheus_that_is_away_holds_the_release_for_a_bounded_time() {
    let ns = control_plane::namespace().await;
    let url = format!("--prometheus-url=http://127.0.0.1:{}", control_plane::free_port());
    let _operator = ns.operator(Operator::WebApp).arg(&url).start().await;
    let _kubelet = ns.run_kubelet();
    apply(&ns, json!({"port": 8080})).await;
    ns.wait_ready("WebApp", "shop").await;
    let check = json!({"prometheus": {"query": "up", "min": 1}, "interval": "1s", "unknownTimeout": "6s"});
    let release = json!({"checks": [check], "canary": {"steps": [{"weight": 10}]}, "rollback": "Automatic"});
    apply(&ns, json!({"image": "shop:2", "port": 9090, "portName": "grpc", "release": release})).await;

    let is_held = |it: &Value| {
        it["phase"] == "Canary" && it["message"].text().contains("has not passed: cannot reach Prometheus")
    };
    ns.wait("WebApp", "shop", "to be held", |app| is_held(&app["status"]["release"])).await;
    assert!(ns.wait_phase("shop", "RolledBack").await["message"].text().contains("within its unknownTimeout"));
    // The Service still fits the pods that serve.
    assert_eq!(ns.get("Service", "shop").await["spec"]["ports"][0]["targetPort"], "http");
    assert_eq!(ns.list("ReplicaSet", &format!("{PODS},!web.novacraft.com/canary")).await.len(), 1);
}
