//! Ingresses and routes behind a real controller.

use e2e::{Object, Operator, eventually, kind};
use serde_json::json;

use super::{server, shop, stalls};

#[tokio::test]
async fn ready_and_the_url_follow_what_the_proxy_serves() {
    let ns = kind::namespace(&[Operator::WebApp]).await;
    let traefik = ns.traefik().await;
    let serves = async |host: &str, path: &str, expected: bool| {
        let is_so = async || (traefik.get(host, path).await.is_ok() == expected).then_some(());
        eventually(&format!("{host}{path} to be served: {expected}"), 60, is_so).await;
    };
    let change = async |spec| ns.patch("WebApp", "shop", json!({"spec": spec})).await;
    let url = async || ns.get("WebApp", "shop").await["status"]["url"].text().to_owned();
    let in_cluster = format!("http://shop.{}.svc", ns.name());

    let mut spec = server("one", 8080);
    (spec["replicas"], spec["route"]) =
        (1.into(), json!({"parentRefs": [{"name": "pubilc"}], "hostnames": ["a.test"]}));
    ns.apply(shop(spec)).await;
    stalls(&ns, "shop", "GatewayMissing", "/pubilc").await;
    assert_eq!(url().await, in_cluster);
    change(json!({"route": {"parentRefs": [{"name": "public", "sectionName": "https"}]}})).await;
    stalls(&ns, "shop", "RouteRefused", "NoMatchingParent").await;
    change(json!({"route": {"parentRefs": [{"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "public", "port": 8000}]}})).await;
    assert_eq!(ns.wait_ready("WebApp", "shop").await["status"]["url"], "http://a.test");
    serves("a.test", "/", true).await;

    let backend = r#"[{"op": "add", "path": "/spec/rules/0/backendRefs/-", "value": {"name": "nothing", "port": 80}}]"#;
    ns.kubectl(&["patch", "httproute", "shop", "--type=json", "-p", backend]).await;
    assert!(ns.wait_event("shop", "DriftCorrected", 60).await["message"].text().contains("HTTPRoute shop was edited"));
    assert_eq!(ns.get("HTTPRoute", "shop").await["spec"]["rules"][0]["backendRefs"].items().len(), 1);

    let paths = json!([{"path": "/index.html", "pathType": "Exact"}, {"path": "/more"}]);
    change(json!({"route": null, "ingress": {"host": "b.test", "className": traefik.class(), "paths": paths}})).await;
    assert_eq!(ns.wait_ready("WebApp", "shop").await["status"]["url"], "http://b.test/index.html");
    serves("b.test", "/index.html", true).await;
    serves("b.test", "/", false).await;
    serves("a.test", "/", false).await;

    let address = ns.get("Service", "shop").await["spec"]["clusterIP"].take();
    change(json!({"suspended": true})).await;
    assert_eq!(ns.wait_condition("WebApp", "shop", "Ready", "True").await["reason"], "Suspended");
    serves("b.test", "/index.html", false).await;
    change(json!({"suspended": null})).await;
    serves("b.test", "/index.html", true).await;
    assert_eq!(ns.get("Service", "shop").await["spec"]["clusterIP"], address);

    // The chart's Roles cannot grant this, and its ClusterRole does.
    let (role, account) = (format!("classes-{}", ns.name()), format!("--serviceaccount={}:webapp-operator", ns.name()));
    ns.kubectl(&["create", "clusterrole", &role, "--verb=get", "--resource=ingressclasses"]).await;
    ns.kubectl(&["create", "clusterrolebinding", &role, "--clusterrole", &role, &account]).await;
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": ns.name(), "uid": ns.get("Namespace", ns.name()).await.uid()});
    for kind in ["ClusterRole", "ClusterRoleBinding"] {
        ns.patch(kind, &role, json!({"metadata": {"ownerReferences": [owner]}})).await;
    }
    change(json!({"ingress": {"className": "ngnix"}})).await;
    stalls(&ns, "shop", "IngressClassMissing", "no IngressClass ngnix").await;
    serves("b.test", "/index.html", false).await;
    assert_eq!(url().await, in_cluster);

    change(json!({"ingress": null, "service": {"type": "LoadBalancer", "loadBalancerClass": "example.com/none"}}))
        .await;
    stalls(&ns, "shop", "LoadBalancerPending", "has no address").await;
}
