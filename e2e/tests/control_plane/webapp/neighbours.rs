//! Living with autoscalers, injectors, people with kubectl, and an earlier operator.

use e2e::{Namespace, Object, Operator, control_plane};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{Api, WatchEvent, WatchParams};
use serde_json::{Value, json};

use super::{apply, container, shop, start};

/// Every replica count that the Deployment has had from one of its versions to its present one.
async fn counts_since(ns: &Namespace, then: &Value) -> Vec<i32> {
    let last = ns.patch("Deployment", "shop", json!({"metadata": {"labels": {"last": "true"}}})).await;
    let api = Api::<Deployment>::namespaced(ns.client(), ns.name());
    let mut events =
        api.watch(&WatchParams::default(), then["metadata"]["resourceVersion"].text()).await.expect("a watch").boxed();
    let mut counts = Vec::new();
    while let Some(event) = events.try_next().await.expect("an event") {
        let WatchEvent::Modified(Deployment { metadata, spec, .. }) = event else { continue };
        counts.extend(spec.and_then(|spec| spec.replicas));
        if metadata.resource_version.as_deref() == last["metadata"]["resourceVersion"].as_str() {
            break;
        }
    }
    counts.dedup();
    counts
}

#[tokio::test]
async fn kubectl_scale_works() {
    let (ns, _operator) = start().await;
    apply(&ns, json!({})).await;
    ns.kubectl(&["scale", "webapp/shop", "--replicas=3"]).await;
    let scale = ns.wait("WebApp", "shop/scale", "three", |scale| scale["status"]["replicas"] == 3).await;
    assert_eq!(ns.list("Pod", scale["status"]["selector"].text()).await.len(), 3);
    assert!(ns.try_kubectl(&["scale", "webapp/shop", "--replicas=0"]).await.is_err());
}

#[tokio::test]
async fn switching_autoscaling_on_and_off_never_lowers_the_count() {
    let (ns, operator) = start().await;
    apply(&ns, json!({"replicas": 4})).await;
    let before = ns.get("Deployment", "shop").await;

    // As people do it: `replicas` goes out of the manifest as `autoscaling` comes in.
    apply(&ns, json!({"autoscaling": {"minReplicas": 2, "maxReplicas": 9}})).await;
    let autoscaler = ns.wait("HorizontalPodAutoscaler", "shop", "to exist", |_| true).await;
    let target = &autoscaler["spec"]["scaleTargetRef"];
    assert_eq!(ns.get("WebApp", "shop").await["spec"]["replicas"], 4);
    ns.scale(target["kind"].text(), target["name"].text(), 6).await;
    ns.wait("Deployment", "shop", "six", |deployment| deployment["spec"]["replicas"] == 6).await;

    apply(&ns, json!({})).await;
    ns.wait_gone("HorizontalPodAutoscaler", "shop").await;
    operator.settle().await;
    let counts = counts_since(&ns, &before).await;
    assert!(counts == [4, 6] || counts == [6], "{counts:?}");
}

#[tokio::test]
async fn restarts_and_injections_stay_and_edits_of_our_fields_do_not() {
    let (ns, operator) = start().await;
    apply(&ns, json!({})).await;
    let strategic = async |kind: &str, spec: Value| {
        ns.kubectl(&["patch", kind, "shop", "-p", &json!({"spec": spec}).to_string()]).await;
    };
    ns.kubectl(&["rollout", "restart", "deployment/shop"]).await;
    let injected =
        json!([{"name": "proxy", "image": "proxy:1"}, {"name": "webapp", "env": [{"name": "AGENT", "value": "1"}]}]);
    strategic("deployment", json!({"template": {"spec": {"containers": injected}}})).await;

    ns.kubectl(&["set", "image", "deployment/shop", "webapp=other:1"]).await;
    ns.kubectl(&["scale", "deployment/shop", "--replicas=7"]).await;
    let is_ours = |it: &Value| container(it)["image"] == "shop:1" && it["spec"]["replicas"] == 1;
    ns.wait("Deployment", "shop", "to be reverted", is_ours).await;
    let note = ns.wait_event("shop", "DriftCorrected", 60).await["message"].take();
    assert!(note.text().contains("spec.template.spec.containers[webapp].image"), "{note}");

    // These two clash with what the operator applies, where the edits above only differ from it.
    let probe = json!({"name": "webapp", "readinessProbe": {"tcpSocket": null, "httpGet": {"port": 81}}});
    strategic("deployment", json!({"template": {"spec": {"containers": [probe]}}})).await;
    ns.wait("Deployment", "shop", "our probe", |it| container(it)["readinessProbe"]["httpGet"].is_null()).await;
    ns.patch("Service", "shop", json!({"spec": {"ports": [{"name": "http", "port": 81}], "selector": {"more": "x"}}}))
        .await;
    let is_ours = |it: &Value| it["spec"]["ports"][0]["port"] == 80 && it["spec"]["selector"]["more"].is_null();
    ns.wait("Service", "shop", "our port and selector", is_ours).await;

    // The repairs leave nothing behind that a later change would clash with.
    let probe = json!({"httpGet": {"path": "/", "port": "http"}});
    apply(&ns, json!({"image": "shop:2", "readinessProbe": probe, "service": {"port": 82}})).await;
    operator.settle().await;
    assert!(!ns.get("WebApp", "shop").await.is("Stalled"));
    assert_eq!(ns.get("Service", "shop").await["spec"]["ports"].items().len(), 1);
    let deployment = ns.get("Deployment", "shop").await;
    let template = &deployment["spec"]["template"];
    assert_eq!(
        (&container(&deployment)["image"], &container(&deployment)["env"][0]["name"]),
        (&json!("shop:2"), &json!("AGENT"))
    );
    assert_eq!(template["spec"]["containers"].items().len(), 2);
    assert!(template["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"].is_string());
}

#[tokio::test]
async fn rollout_undo_is_reverted_with_an_event() {
    undo_is_reverted_with_an_event(Value::Null).await;
}

#[tokio::test]
async fn rollout_undo_is_reverted_with_an_event_also_if_a_variable_is_named_twice() {
    undo_is_reverted_with_an_event(json!([{"name": "A", "value": "1"}, {"name": "A", "value": "2"}])).await;
}

async fn undo_is_reverted_with_an_event(env: Value) {
    let (ns, operator) = start().await;
    let _kubelet = ns.run_kubelet();
    for image in ["shop:1", "shop:2"] {
        apply(&ns, json!({"image": image, "env": env})).await;
        ns.wait_ready("WebApp", "shop").await;
    }
    operator.settle().await;
    assert!(ns.events("shop").await.iter().all(|event| event["reason"] != "DriftCorrected"));
    ns.kubectl(&["rollout", "undo", "deployment/shop"]).await;
    assert!(ns.wait_event("shop", "DriftCorrected", 60).await["message"].text().contains("image"));
    assert_eq!(container(&ns.get("Deployment", "shop").await)["image"], "shop:2");
}

#[tokio::test]
async fn children_of_the_tutorials_operator_are_taken_over_in_place() {
    let ns = control_plane::namespace().await;
    let app = ns.apply(shop(json!({"replicas": 2}))).await;
    let owner = json!({"apiVersion": app["apiVersion"], "kind": "WebApp", "name": "shop", "uid": app.uid(), "controller": true});
    let (metadata, labels) = (json!({"name": "shop", "ownerReferences": [owner]}), json!({"app": "shop"}));
    let containers = json!([{"name": "webapp", "image": "shop:1", "ports": [{"containerPort": 80}]}]);
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
    let spec = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": template});
    let deployment =
        ns.create(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})).await;
    let spec = json!({"selector": labels, "ports": [{"port": 80}]});
    let service = ns.create(json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})).await;
    let kubelet = ns.run_kubelet();
    ns.wait("Deployment", "shop", "two ready", |it| it["status"]["readyReplicas"] == 2).await;
    drop(kubelet);

    // While the old pods are all there is, the Service must go on leading to them.
    let operator = ns.operator(Operator::WebApp).start().await;
    ns.wait_list("Pod", "", "a new one", |pods| pods.len() == 3).await;
    operator.settle().await;
    let spec = ns.get("Service", "shop").await["spec"].take();
    assert_eq!((&spec["selector"], &spec["ports"][0]["targetPort"]), (&labels, &json!(80)));

    let _kubelet = ns.run_kubelet();
    ns.wait_ready("WebApp", "shop").await;
    let narrowed = ns.get("Service", "shop").await;
    assert_eq!(
        (narrowed.uid(), &narrowed["spec"]["selector"]["web.novacraft.com/webapp"]),
        (service.uid(), &json!("shop"))
    );

    apply(&ns, json!({"port": 8080, "service": {"port": 8000}})).await;
    ns.wait_ready("WebApp", "shop").await;
    let kept = ns.get("Deployment", "shop").await;
    assert_eq!((kept.uid(), &kept["spec"]["selector"]["matchLabels"]), (deployment.uid(), &labels));
    assert_eq!(ns.get("Service", "shop").await["spec"]["ports"].items().len(), 1);
}
