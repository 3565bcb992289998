//! Ingresses and routes lead only to the app's own Services.

use e2e::{Object, control_plane, eventually, gateway_api};
use serde_json::{Value, json};

use super::{apply, shop, start};

fn foreign_service(name: &str) -> Value {
    let spec = json!({"selector": {"app": "admin"}, "ports": [{"name": "http", "port": 80}]});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec})
}

#[tokio::test]
async fn route_waits_for_the_gateway_api_and_for_its_gateway() {
    let (ns, operator) = start().await;
    let _kubelet = ns.run_kubelet();
    let reason = async |reason: &str| {
        ns.wait("WebApp", "shop", reason, |app| app.condition("Ready").is_some_and(|it| it["reason"] == reason)).await
    };
    apply(&ns, json!({"route": {"parentRefs": [{"name": "public"}], "hostnames": ["shop.example.com"]}})).await;
    reason("GatewayApiMissing").await;
    ns.wait("WebApp", "shop", "to run all the same", |app| app["status"]["readyReplicas"] == 1).await;
    ns.cluster().install_crds(&gateway_api::crds()).await;
    reason("GatewayMissing").await;
    ns.create(json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "metadata": {"name": "public"}}))
        .await;
    reason("RoutePending").await;

    let answer = async |status: &str| {
        let condition = json!({"type": "Accepted", "status": status, "reason": "Why", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        let parent =
            json!({"parentRef": {"name": "public"}, "controllerName": "example.com/a", "conditions": [condition]});
        ns.patch_status("HTTPRoute", "shop", json!({"parents": [parent]})).await;
    };
    answer("True").await;
    assert_eq!(ns.wait_ready("WebApp", "shop").await["status"]["url"], "http://shop.example.com");
    answer("False").await;
    assert!(reason("RouteRefused").await.is("Stalled"));
    // The API's defaults are no drift.
    assert_eq!(operator.writes().iter().filter(|write| write.path.contains("/httproutes")).count(), 1);

    apply(&ns, json!({})).await;
    assert_eq!(ns.find("HTTPRoute", "shop").await, None);
}

#[tokio::test]
async fn nothing_is_published_in_front_of_a_foreign_service() {
    let (ns, mut operator) = start().await;
    let spec = |service: &str| json!({"service": {"name": service}, "ingress": {"host": "a.org"}});
    let backend =
        |ingress: &Value| ingress["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["name"].clone();
    ns.create(foreign_service("admin")).await;
    assert!(apply(&ns, spec("admin")).await.is_stalled_by("NameTaken"));
    operator.settle().await;
    assert_eq!(ns.find("Ingress", "shop").await, None);

    // A mistyped name costs nothing that serves.
    apply(&ns, spec("web")).await;
    let ingress = ns.wait("Ingress", "shop", "to exist", |_| true).await;
    assert!(apply(&ns, spec("admin")).await.is_stalled_by("NameTaken"));
    operator.settle().await;
    assert_eq!(backend(&ns.get("Ingress", "shop").await), "web");
    ns.get("Service", "web").await;

    ns.kubectl(&["create", "ingress", "other", "--rule=b.org/=admin:80"]).await;
    let mut renamed = spec("web");
    renamed["ingress"]["name"] = "other".into();
    assert!(apply(&ns, renamed).await.is_stalled_by("NameTaken"));

    apply(&ns, spec("www")).await;
    ns.wait_gone("Service", "web").await;
    ns.delete("Service", "www").await;
    ns.wait("Service", "www", "to be back", |_| true).await;
    let kept = ns.get("Ingress", "shop").await;
    assert_eq!((kept.uid(), backend(&kept)), (ingress.uid(), json!("www")));

    operator.kill().await;
    ns.delete("Service", "www").await;
    ns.create(foreign_service("www")).await;
    operator.restart().await;
    ns.wait_gone("Ingress", "shop").await;
}

#[tokio::test]
async fn a_selector_does_not_publish_the_pods_of_a_foreign_deployment() {
    let (ns, _operator) = start().await;
    ns.kubectl(&["create", "deployment", "shop", "--image=other"]).await;
    assert!(apply(&ns, json!({"selector": {"matchLabels": {"app": "shop"}}})).await.is_stalled_by("NameTaken"));
    assert_eq!(ns.find("Service", "shop").await, None);
}

#[tokio::test]
async fn a_renamed_ingress_stays_while_its_successor_cannot_be_created() {
    let (ns, operator) = start().await;
    apply(&ns, json!({"ingress": {"host": "a.org"}})).await;
    let old = ns.wait("Ingress", "shop", "to exist", |_| true).await;

    // An ingress controller's webhook that is down.
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["ingresses"]});
    let webhook = json!({
        "name": "down.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": [rule],
        "clientConfig": {"url": format!("https://127.0.0.1:{}/", control_plane::free_port())},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name()}},
    });
    let (version, kind) = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    ns.create(json!({"apiVersion": version, "kind": kind, "metadata": {"name": ns.name()}, "webhooks": [webhook]}))
        .await;
    let probe = json!({"kind": "Ingress", "metadata": {"name": "probe"}, "spec": old["spec"]});
    let refusal = async || ns.try_dry_run(&probe).await.err().filter(|error| error.contains("down.example.com"));
    eventually("the webhook to be in force", 60, refusal).await;

    apply(&ns, json!({"ingress": {"host": "a.org", "name": "public"}})).await;
    operator.settle().await;
    assert_eq!(ns.get("Ingress", "shop").await.uid(), old.uid());
    ns.delete(kind, ns.name()).await;
    ns.wait_gone("Ingress", "shop").await;
    ns.get("Ingress", "public").await;
}

#[tokio::test]
async fn a_refused_change_to_one_service_does_not_keep_the_one_whose_node_port_it_needs() {
    let (ns, _operator) = start().await;
    let extra = json!([{"name": "shop-outside", "type": "NodePort", "ports": [{"port": 80}]}]);
    apply(&ns, json!({"extraServices": extra})).await;
    let port = ns.get("Service", "shop-outside").await["spec"]["ports"][0]["nodePort"].take();
    ns.apply(shop(json!({"service": {"type": "NodePort", "nodePort": port}}))).await;
    ns.wait("Service", "shop", "the node port", |it| it["spec"]["ports"][0]["nodePort"] == port).await;
}
