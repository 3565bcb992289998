//! The example clients of `docs/clients.md`.

use e2e::control_plane::{self, Proxy, write_kubeconfig};
use e2e::programs::{built, command, try_run};
use e2e::{Namespace, Object, Operator};
use serde_json::json;

use crate::docs::assert_page_quotes;

/// Runs an example with a kubeconfig whose context names this namespace.
async fn run_example(ns: &Namespace, example: &str, arguments: &[&str]) -> Result<String, String> {
    let (proxy, folder) = (Proxy::start(ns.client()), tempfile::tempdir().expect("a temporary folder"));
    let kubeconfig = folder.path().join("kubeconfig");
    write_kubeconfig(&kubeconfig, &json!({"server": proxy.url()}), &json!({}), ns.name());
    let mut client = command(built(&format!("examples/{example}")));
    for variable in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
        client.env_remove(variable);
    }
    try_run(client.env("KUBECONFIG", kubeconfig).args(arguments), "").await
}

#[tokio::test]
async fn webapp_client_deploys_an_app_and_reports_a_stall() {
    let ns = control_plane::namespace().await;
    let (_operator, _kubelet) = (ns.operator(Operator::WebApp).start().await, ns.run_kubelet());
    let printed = run_example(&ns, "deploy-webapp", &["shop", "shop:1"]).await.unwrap();
    assert_eq!(printed, format!("shop is ready at http://shop.{}.svc\n", ns.name()));
    assert_eq!(ns.get("WebApp", "shop").await["spec"], json!({"image": "shop:1", "replicas": 2, "port": 80}));

    // The app is still Ready for its first spec when the client starts to wait for the second.
    ns.patch("Deployment", "shop", "spec: {paused: true}").await;
    let error = run_example(&ns, "deploy-webapp", &["shop", "shop:2"]).await.unwrap_err();
    assert!(error.contains("shop is stalled: Paused"), "{error}");
}

#[tokio::test]
async fn podset_client_scales_a_set_and_prints_its_pods() {
    let ns = control_plane::namespace().await;
    let (_operator, _kubelet) = (ns.operator(Operator::PodSet).start().await, ns.run_kubelet());
    let set = ns.apply(Operator::PodSet.sample()).await;
    ns.wait_ready("PodSet", set.name()).await;
    let printed = run_example(&ns, "scale-podset", &[set.name(), "5"]).await.unwrap();
    let pods = ns.list("Pod", "").await;
    assert_eq!(pods.len(), 5);
    assert_eq!(printed.lines().collect::<Vec<_>>(), pods.iter().map(Object::name).collect::<Vec<_>>());
}

#[tokio::test]
async fn chronosdb_client_reports_a_stall_and_prints_the_endpoint_of_a_ready_database() {
    let ns = control_plane::namespace().await;
    let operator = ns.operator(Operator::ChronosDb).start().await;
    ns.apply(json!({"apiVersion": "db.novacraft.com/v1alpha1", "kind": "ChronosDB", "metadata": {"name": "orders"}, "spec": {"version": "3.5.2"}})).await;
    let error = run_example(&ns, "wait-until-ready", &["orders"]).await.unwrap_err();
    assert!(error.contains("orders is stalled: VersionRefused"), "{error}");

    // No pod runs on this control plane, so the test reports the database as ready.
    drop(operator);
    let mut ready = ns.get("ChronosDB", "orders").await.condition("Ready").unwrap().clone();
    ready["status"] = json!("True");
    ns.patch_status("ChronosDB", "orders", json!({"status": {"conditions": [ready]}})).await;
    let printed = run_example(&ns, "wait-until-ready", &["orders"]).await.unwrap();
    assert_eq!(printed, format!("https://orders-client.{}.svc.cluster.local:2379\n", ns.name()));
}

#[test]
fn page_quotes_the_clients_as_they_are() {
    let sources = [
        "webapp-operator/examples/deploy-webapp.rs",
        "podset-operator/examples/scale-podset.rs",
        "chronosdb-operator/crates/api/examples/wait-until-ready.rs",
    ];
    assert_page_quotes("docs/clients.md", &sources);
}
