//! WebApp with real pods, under its chart's permissions.

mod adoption;
mod releases;
mod routing;

use e2e::kind::Traffic;
use e2e::{Namespace, Object, Operator, kind};
use serde_json::{Value, json};

fn shop(spec: Value) -> Value {
    json!({"apiVersion": "web.novacraft.com/v1", "kind": "WebApp", "metadata": {"name": "shop"}, "spec": spec})
}

/// A server that answers with `page` on `port`, needs two seconds to start, and ends at once when told to stop.
fn server(page: &str, port: u16) -> Value {
    let script = format!("trap exit TERM; sleep 2; echo {page} > /www/index.html; httpd -f -p {port} -h /www & wait");
    json!({
        "image": "busybox", "command": ["sh", "-c", script], "port": port, "replicas": 2,
        "volumes": [{"name": "www", "emptyDir": {}}], "volumeMounts": [{"name": "www", "mountPath": "/www"}],
    })
}

async fn stalls(ns: &Namespace, name: &str, reason: &str, cause: &str) {
    let names_it = |app: &Value| {
        app.is_observed()
            && app.condition("Ready").is_some_and(|it| it["reason"] == reason && it["message"].text().contains(cause))
    };
    ns.wait("WebApp", name, &format!("{reason}: {cause}"), names_it).await;
    assert!(ns.kubectl(&["get", "webapp", name]).await.contains(cause));
}

#[tokio::test]
async fn samples_serve_spread_scale_and_go() {
    let ns = kind::namespace(&[Operator::WebApp]).await;
    ns.kubectl(&["apply", "-f", "deploy/samples/webapp.yaml"]).await;
    let status = ns.wait_ready("WebApp", "my-webapp").await["status"].take();
    assert!(ns.fetch("my-webapp", 80, "/").await.to_lowercase().contains("hello"));
    let pods = ns.list("Pod", status["selector"].text()).await;
    assert_ne!(pods[0]["spec"]["nodeName"], pods[1]["spec"]["nodeName"]);

    // Even without metrics, the autoscaler brings the count within its bounds.
    let options = json!({"autoscaling": {"maxReplicas": 4}, "ingress": {"host": "my.example.com"}});
    ns.patch("WebApp", "my-webapp", json!({"spec": options})).await;
    ns.wait("HorizontalPodAutoscaler", "my-webapp", "to exist", |_| true).await;
    ns.patch("WebApp", "my-webapp", json!({"spec": {"autoscaling": {"minReplicas": 3}}})).await;
    ns.wait("WebApp", "my-webapp", "to be scaled to three", |app| app["spec"]["replicas"] == 3).await;
    ns.patch("WebApp", "my-webapp", json!({"spec": {"autoscaling": null, "ingress": null}})).await;
    assert_eq!(ns.wait_ready("WebApp", "my-webapp").await["status"]["readyReplicas"], 3);
    ns.patch("WebApp", "my-webapp", json!({"spec": {"replicas": null, "autoscaling": {"maxReplicas": 4}}})).await;
    ns.wait("HorizontalPodAutoscaler", "my-webapp", "to exist", |_| true).await;
    assert_eq!(ns.get("WebApp", "my-webapp").await["spec"]["replicas"], 3);

    ns.delete("WebApp", "my-webapp").await;
    ns.wait_gone("Deployment", "my-webapp").await;
    ns.wait_gone("Service", "my-webapp").await;

    ns.restrict().await;
    ns.kubectl(&["apply", "-f", "deploy/samples/webapp-restricted.yaml"]).await;
    ns.wait_ready("WebApp", "restricted-webapp").await;
    ns.fetch("restricted-webapp", 80, "/").await;
}

#[tokio::test]
async fn rollouts_drop_no_request_and_a_stuck_one_leaves_the_old_pods_serving() {
    let ns = kind::namespace(&[Operator::WebApp]).await;
    ns.apply(shop(server("one", 8080))).await;
    ns.wait_ready("WebApp", "shop").await;
    let traffic = Traffic::start(&format!("http://{}/", ns.tunnel("shop", 80).await), "shop").await;

    let mut missing = server("never", 8080);
    missing["image"] = "busybox:no-such-tag".into();
    ns.apply(shop(missing)).await;
    stalls(&ns, "shop", "ImageUnavailable", "busybox:no-such-tag was not found").await;
    // The port moves too, and each pod must be reached on its own.
    ns.apply(shop(server("two", 9090))).await;
    let selector = ns.wait_ready("WebApp", "shop").await["status"]["selector"].take();
    ns.wait_list("Pod", selector.text(), "the old ones to have ended", |pods| pods.len() == 2).await;

    let mut pages = traffic.take_unbroken().await;
    pages.drain(1..pages.len() - 1);
    assert_eq!(pages, ["one\n", "two\n"]);
}

#[tokio::test]
async fn real_causes_are_named() {
    let ns = kind::namespace(&[Operator::WebApp]).await;
    let mount = json!({"volumes": [{"name": "a", "secret": {"secretName": "files"}}], "volumeMounts": [{"name": "a", "mountPath": "/a"}]});
    let failing = json!({"httpGet": {"path": "/missing", "port": "http"}, "periodSeconds": 1});
    let patient = json!({"tcpSocket": {"port": 81}, "failureThreshold": 100});
    let helper = json!([{"name": "helper", "image": "busybox", "command": ["sh", "-c", "echo no schema; exit 4"]}]);
    let cases = [
        ("init", json!({"initContainers": helper}), "Crashing", "helper exited with code 4: no schema"),
        ("extra", json!({"extraContainers": helper}), "Crashing", "helper exited with code 4: no schema"),
        (
            "startup",
            json!({"startupProbe": patient, "readinessProbe": failing}),
            "ProbeFailing",
            "startup probe on port 81",
        ),
        (
            "live",
            json!({"livenessProbe": failing, "lifecycle": {"preStop": {}}}),
            "ProbeFailing",
            "liveness probe of /missing",
        ),
        ("crash", json!({"command": ["sh", "-c", "echo no database; exit 3"]}), "Crashing", "code 3: no database"),
        ("large", json!({"resources": {"requests": {"cpu": "1000"}}}), "Unschedulable", "Insufficient cpu"),
        ("env", json!({"envFrom": [{"secretRef": {"name": "keys"}}]}), "ConfigError", "secret \"keys\" not found"),
        ("mount", mount, "SetupFailed", "secret \"files\" not found"),
        ("port", json!({"port": 8081}), "ProbeFailing", "on port 8081"),
    ];
    for (name, spec, ..) in &cases {
        let mut app = shop(spec.clone());
        (app["metadata"]["name"], app["spec"]["image"]) = ((*name).into(), "nginxdemos/hello".into());
        ns.apply(app).await;
    }
    for (name, _, reason, cause) in cases {
        stalls(&ns, name, reason, cause).await;
    }
}

#[tokio::test]
async fn changed_secret_reaches_the_app_once_the_chart_allows_it() {
    let ns = kind::namespace(&[Operator::WebApp]).await;
    let account = format!("--as=system:serviceaccount:{}:webapp-operator", ns.name());
    assert!(ns.try_kubectl(&["auth", "can-i", "list", "deployments", &account]).await.is_ok());
    assert!(ns.try_kubectl(&["auth", "can-i", "list", "secrets", &account]).await.is_err());

    ns.install(Operator::WebApp, json!({"restartOnConfigChange": true})).await;
    ns.kubectl(&["create", "secret", "generic", "page", "--from-literal=PAGE=one"]).await;
    let mut spec = server("$PAGE", 8080);
    (spec["envFrom"], spec["restartOnConfigChange"]) = (json!([{"secretRef": {"name": "page"}}]), true.into());
    spec["replicas"] = 1.into();
    ns.apply(shop(spec)).await;
    assert_eq!(ns.fetch("shop", 80, "/").await, "one\n");
    ns.patch("Secret", "page", json!({"stringData": {"PAGE": "two"}})).await;
    e2e::eventually("the new page", 120, async || (ns.fetch("shop", 80, "/").await == "two\n").then_some(())).await;
}
