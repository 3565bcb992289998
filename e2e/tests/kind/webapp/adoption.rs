//! From a Helm release to a WebApp and back, as the docs describe it.

use e2e::kind::Traffic;
use e2e::programs::{command, run, try_run};
use e2e::{Object, Operator, kind};
use serde_json::{Value, json};

const KINDS: [&str; 4] = ["Deployment", "Service", "Ingress", "HorizontalPodAutoscaler"];

#[tokio::test]
async fn a_helm_release_moves_in_and_out_without_a_dropped_request() {
    let ns = kind::namespace(&[Operator::WebApp]).await;
    let (traefik, folder) = (ns.traefik().await, tempfile::tempdir().unwrap());
    let chart = folder.path().join("web");
    run(command("helm").arg("create").arg(&chart)).await;
    // These pods have no preStop hook, and end at once.
    let values = [json!({
        "image": {"repository": "nginxdemos/hello", "tag": "latest"},
        "ingress": {"enabled": true, "className": traefik.class()},
        "autoscaling": {"enabled": true, "minReplicas": 2, "maxReplicas": 3},
    })];
    ns.helm_install("shop", &chart, &values).await;
    ns.wait("Deployment", "shop-web", "two ready", |it| it["status"]["readyReplicas"] == 2).await;
    let identities = async || {
        let mut all = vec![ns.get("Service", "shop-web").await["spec"]["clusterIP"].take()];
        for kind in KINDS {
            all.push(ns.get(kind, "shop-web").await.uid().into());
        }
        all
    };
    let before = identities().await;
    let direct = format!("http://{}/", ns.tunnel("shop-web", 80).await);
    let traffic = [Traffic::start(&direct, "shop").await, Traffic::start(&traefik.url(), "chart-example.local").await];

    let manifest = ns.helm(&["get", "manifest", "shop"]).await.unwrap();
    let imported =
        try_run(command(Operator::WebApp.binary()).args(["import", "--adopt", "-f", "-"]), &manifest).await.unwrap();
    try_run(ns.cluster().command("kubectl").args(["-n", ns.name(), "apply", "-f", "-"]), &imported).await.unwrap();
    let app = ns.wait_ready("WebApp", "shop-web").await;
    ns.kubectl(&["delete", "secret", "-l", "owner=helm,name=shop"]).await;
    let is_ours = |pod: &Value| pod["metadata"]["labels"]["web.novacraft.com/webapp"].is_string();
    ns.wait_list("Pod", "app.kubernetes.io/instance=shop", "only new ones", |pods| pods.iter().all(is_ours)).await;

    assert_eq!(
        (&app["status"]["url"], &app["status"]["readyReplicas"]),
        (&json!("http://chart-example.local"), &json!(2))
    );
    assert!(ns.helm(&["uninstall", "shop"]).await.is_err());
    for kind in KINDS {
        let metadata = ns.get(kind, "shop-web").await["metadata"].take();
        assert_eq!(metadata["ownerReferences"][0]["uid"], app.uid());
        assert!(metadata["managedFields"].items().iter().all(|entry| entry["manager"] != "helm"), "{kind}");
    }
    // The cluster has no metrics server.
    let failure = ns.wait_condition("WebApp", "shop-web", "ScalingActive", "False").await;
    assert!(failure["message"].text().contains("cannot scale"), "{failure}");

    ns.kubectl(&["delete", "webapp", "shop-web", "--cascade=orphan"]).await;
    ns.helm_install("shop", &chart, &values).await;
    assert_eq!(ns.get("HorizontalPodAutoscaler", "shop-web").await["spec"]["scaleTargetRef"]["kind"], "Deployment");
    assert_eq!(identities().await, before);
    for traffic in traffic {
        traffic.take_unbroken().await;
    }
}
