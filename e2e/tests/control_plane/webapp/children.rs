//! What a spec becomes.

use e2e::{Object, Operator, control_plane};
use serde_json::{Value, json};

use super::{PODS, apply, container, shop, start};

const OPTIONAL: [(&str, &str); 3] =
    [("Ingress", "shop"), ("HorizontalPodAutoscaler", "shop"), ("PodDisruptionBudget", "shop-webapp")];

#[tokio::test]
async fn sample_runs_scales_and_goes() {
    let (ns, _operator) = start().await;
    let _kubelet = ns.run_kubelet();
    let mut sample = Operator::WebApp.sample();
    ns.apply(&sample).await;
    let status = ns.wait_ready("WebApp", "my-webapp").await["status"].take();
    assert_eq!(status["url"], format!("http://my-webapp.{}.svc", ns.name()));
    assert_eq!(ns.list("Pod", status["selector"].text()).await.len(), 2);
    assert_eq!(ns.get("Service", "my-webapp").await["spec"]["ports"][0]["port"], 80);
    assert_eq!(container(&ns.get("Deployment", "my-webapp").await)["securityContext"], Value::Null);

    sample["spec"]["replicas"] = 3.into();
    ns.apply(&sample).await;
    assert_eq!(ns.wait_ready("WebApp", "my-webapp").await["status"]["readyReplicas"], 3);

    ns.delete("WebApp", "my-webapp").await;
    ns.wait_gone("Deployment", "my-webapp").await;
    ns.wait_gone("Service", "my-webapp").await;
}

#[tokio::test]
async fn new_app_costs_one_write_for_each_child_and_one_for_its_status() {
    // Without the Deployment controller, whose progress would rightly be reported.
    let plane = control_plane::ControlPlane::start_with(&[Operator::WebApp], "serviceaccount", &[]).await;
    let ns = plane.namespace().await;
    let operator = ns.operator(Operator::WebApp).start().await;
    let before = operator.proxy().requests().len();
    for index in 0..20 {
        let mut app = shop(json!({}));
        app["metadata"]["name"] = format!("shop-{index}").into();
        ns.create(app).await;
    }
    ns.wait_list("WebApp", "", "to be observed", |apps| apps.iter().all(Object::is_observed)).await;
    operator.settle().await;

    let mut requests = operator.proxy().requests().split_off(before);
    // The operator keeps looking for the Gateway API.
    requests.retain(|request| !request.is_watch() && !request.path.ends_with("/httproutes"));
    let count = |part, status| requests.iter().filter(|it| it.path.ends_with(part) && it.status == status).count();
    assert_eq!([count("/deployments", 201), count("/services", 201), count("/status", 200)], [20; 3]);
    assert_eq!(requests.len(), 60, "{requests:#?}");
}

#[tokio::test]
async fn settings_reach_the_pods_and_leave_again() {
    let (ns, operator) = start().await;
    let settings = json!({
        "command": ["sh", "-c"], "args": ["echo \"$(A)\" 'b: c'"],
        "env": [{"name": "A", "value": ""}, {"name": "B", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        "envFrom": [{"configMapRef": {"name": "settings"}}],
        "resources": {"limits": {"cpu": "0.5", "memory": 1_073_741_824}},
        "livenessProbe": {"httpGet": {"path": "/live", "port": "http"}, "initialDelaySeconds": 0},
        "volumes": [{"name": "cache", "emptyDir": {}}], "volumeMounts": [{"name": "cache", "mountPath": "/cache"}],
        "nodeSelector": {"pool": "web"}, "tolerations": [{"operator": "Exists"}],
        "podLabels": {"team": "sales"}, "podAnnotations": {"note": "{{ a }}: \"b\"\n"},
        "service": {"type": "NodePort", "port": 8000, "annotations": {"a": "b"}}, "strategy": {"type": "Recreate"},
    });
    apply(&ns, settings.clone()).await;
    let pod = ns.wait_list("Pod", "team=sales", "one", |pods| pods.len() == 1).await.remove(0);
    assert_eq!(pod["spec"]["containers"][0]["args"], settings["args"]);
    assert_eq!(pod["spec"]["containers"][0]["resources"]["limits"], json!({"cpu": "500m", "memory": "1073741824"}));
    assert_eq!(pod["metadata"]["annotations"]["note"], settings["podAnnotations"]["note"]);
    assert!(ns.get("Service", "shop").await["spec"]["ports"][0]["nodePort"].is_number());
    operator.settle().await;
    assert_eq!(operator.writes().iter().filter(|write| write.path.contains("/deployments")).count(), 1);

    let app = apply(&ns, json!({})).await;
    assert!(!app.is("Stalled"), "{app:#}");
    let deployment = ns.get("Deployment", "shop").await;
    for field in ["command", "args", "env", "envFrom", "livenessProbe", "volumeMounts"] {
        assert_eq!(container(&deployment)[field], Value::Null, "{field}");
    }
    assert_eq!(deployment["spec"]["template"]["spec"]["nodeSelector"], Value::Null);
    let service = ns.get("Service", "shop").await;
    assert_eq!(
        service["spec"]["ports"],
        json!([{"name": "http", "port": 80, "protocol": "TCP", "targetPort": "http"}])
    );
    assert_eq!(service["metadata"]["annotations"]["a"], Value::Null);

    assert!(!apply(&ns, settings).await.is("Stalled"));
}

#[tokio::test]
async fn optional_children_are_pruned_when_switched_off() {
    let (ns, _operator) = start().await;
    let ingress = json!({"host": "shop.example.com", "tlsSecretName": "tls", "assumeServed": true});
    let app = apply(&ns, json!({"ingress": ingress, "autoscaling": {"maxReplicas": 4}, "disruptionBudget": {}})).await;
    ns.wait("WebApp", "shop", "its URL", |app| app["status"]["url"] == "https://shop.example.com").await;
    for (kind, name) in OPTIONAL {
        assert_eq!(ns.get(kind, name).await["metadata"]["ownerReferences"][0]["uid"], app.uid());
    }

    apply(&ns, json!({})).await;
    for (kind, name) in OPTIONAL {
        assert_eq!(ns.find(kind, name).await, None);
    }
}

#[tokio::test]
async fn the_long_tail_of_fields_arrives_converges_and_leaves_again() {
    let (ns, operator) = start().await;
    let _kubelet = ns.run_kubelet();
    let dns = json!({"name": "dns", "port": 53, "protocol": "UDP", "appProtocol": "dns"});
    let settings = json!({
        "containerName": "server", "port": 8080, "portName": "grpc", "extraPorts": [dns, {"port": 6060, "expose": false}],
        "labels": {"app.kubernetes.io/instance": "release"}, "deploymentAnnotations": {"a": "b"}, "podLabels": {"app": "shop"},
        "service": {"name": "shop-web", "sessionAffinity": "ClientIP", "labels": {"scrape": "yes"}},
        "extraServices": [{"name": "shop-peers", "clusterIP": "None", "ports": [{"port": 6060}]}],
        "extraContainers": [{"name": "proxy", "image": "proxy:1", "resources": {"limits": {"cpu": 0.25}}}],
        "resources": {"requests": {"cpu": 0.5}}, "workingDir": "/srv", "enableServiceLinks": false, "hostUsers": false,
        "dnsConfig": {"options": [{"name": "ndots", "value": "2"}]}, "revisionHistoryLimit": 0, "readinessProbe": {},
    });
    apply(&ns, settings).await;
    assert_eq!(ns.wait_ready("WebApp", "shop").await["status"]["url"], format!("http://shop-web.{}.svc", ns.name()));
    let pod = ns.list("Pod", PODS).await.remove(0)["spec"].take();
    let cpu =
        [&pod["containers"][0]["resources"]["requests"]["cpu"], &pod["containers"][1]["resources"]["limits"]["cpu"]];
    assert_eq!(cpu, ["500m", "250m"]);
    assert_eq!((&pod["containers"][0]["workingDir"], &pod["enableServiceLinks"]), (&json!("/srv"), &json!(false)));
    let service = ns.list("Service", "scrape=yes,app.kubernetes.io/instance=release").await.remove(0);
    let dns = json!({"name": "dns", "port": 53, "protocol": "UDP", "appProtocol": "dns", "targetPort": "dns"});
    assert_eq!(
        service["spec"]["ports"],
        json!([{"name": "grpc", "port": 80, "protocol": "TCP", "targetPort": "grpc"}, dns])
    );
    operator.settle().await;
    assert!(operator.writes().iter().all(|write| write.method == "POST" || write.path.ends_with("/status")));

    // Their instance label is not the app's name, and they are found all the same.
    ns.delete("Service", "shop-peers").await;
    assert!(
        ns.wait_event("shop", "DriftCorrected", 60).await["message"]
            .text()
            .starts_with("Service shop-peers was deleted")
    );
    apply(&ns, json!({})).await;
    ns.wait_ready("WebApp", "shop").await;
    assert_eq!(ns.list("Service", "").await.iter().map(Object::name).collect::<Vec<_>>(), ["shop"]);
    let pod = ns.get("Deployment", "shop").await["spec"]["template"]["spec"].take();
    assert_eq!((pod["containers"].items().len(), &pod["dnsConfig"]), (1, &Value::Null));
}

#[tokio::test]
async fn a_variable_or_a_port_that_is_named_twice_works_as_in_a_deployment() {
    let (ns, operator) = start().await;
    let env = json!([{"name": "A", "value": "1"}, {"name": "B", "value": "$(A)"}, {"name": "A", "value": "2"}]);
    let ports = json!([{"name": "metrics", "port": 80, "expose": false}]);
    for (image, args) in [("shop:1", json!(["a"])), ("shop:2", json!(["b"])), ("shop:3", Value::Null)] {
        let app = apply(&ns, json!({"image": image, "args": args, "env": env, "extraPorts": ports})).await;
        assert!(app.is("UnwiseSettings") && !app.is("Stalled"), "{app:#}");
        let container = container(&ns.get("Deployment", "shop").await).clone();
        assert_eq!([&container["image"], &container["args"], &container["env"]], [&json!(image), &args, &env]);
        assert_eq!(container["ports"].items().len(), 2);
    }
    operator.settle().await;
    assert!(!apply(&ns, json!({})).await.is("UnwiseSettings"));
    let container = container(&ns.get("Deployment", "shop").await).clone();
    assert_eq!((&container["env"], container["ports"].items().len()), (&Value::Null, 1));
}

#[tokio::test]
async fn change_to_a_referenced_secret_restarts_only_those_who_asked() {
    let ns = control_plane::namespace().await;
    let operator = ns.operator(Operator::WebApp).arg("--restart-on-config-change").start().await;
    let _kubelet = ns.run_kubelet();
    ns.kubectl(&["create", "secret", "generic", "keys", "--from-literal=key=one"]).await;
    ns.kubectl(&["create", "configmap", "settings", "--from-literal=key=one"]).await;
    let mut spec = json!({
        "envFrom": [{"secretRef": {"name": "keys"}}],
        "volumes": [{"name": "settings", "configMap": {"name": "settings"}}],
    });
    let mut other = shop(spec.clone());
    other["metadata"]["name"] = "other".into();
    ns.apply(other).await;
    spec["restartOnConfigChange"] = true.into();
    apply(&ns, spec).await;

    for (kind, name, field) in [("Secret", "keys", "stringData"), ("ConfigMap", "settings", "data")] {
        ns.wait_ready("WebApp", "shop").await;
        let before = ns.get("Deployment", "shop").await["spec"]["template"].take();
        ns.patch(kind, name, json!({"metadata": {"labels": {"only": "a-label"}}})).await;
        operator.settle().await;
        assert_eq!(ns.get("Deployment", "shop").await["spec"]["template"], before);

        let old = ns.wait_list("Pod", PODS, "one", |pods| pods.len() == 1).await.remove(0);
        ns.patch(kind, name, json!({field: {"key": "two"}})).await;
        ns.wait_gone("Pod", old.name()).await;
    }
    assert_eq!(ns.get("Deployment", "other").await["metadata"]["generation"], 1);

    // No new pod could start without it, so only its return rolls the app.
    let before = ns.get("Deployment", "shop").await["metadata"]["generation"].as_i64().unwrap();
    let old = ns.wait_list("Pod", PODS, "one", |pods| pods.len() == 1).await.remove(0);
    ns.delete("Secret", "keys").await;
    operator.settle().await;
    ns.kubectl(&["create", "secret", "generic", "keys", "--from-literal=key=three"]).await;
    ns.wait_gone("Pod", old.name()).await;
    assert_eq!(ns.get("Deployment", "shop").await["metadata"]["generation"], before + 1);
}

#[tokio::test]
async fn secrets_are_not_watched_unless_that_is_switched_on() {
    let (ns, operator) = start().await;
    apply(&ns, json!({"restartOnConfigChange": true})).await;
    assert_eq!(ns.wait_condition("WebApp", "shop", "Stalled", "True").await["reason"], "ConfigNotWatched");
    assert!(
        !operator.proxy().requests().iter().any(|it| it.path.ends_with("/secrets") || it.path.ends_with("/configmaps"))
    );
}

#[tokio::test]
async fn fields_that_the_api_server_fills_in_do_not_outlast_their_setting() {
    let (ns, _operator) = start().await;
    apply(&ns, json!({})).await;
    apply(&ns, json!({"serviceAccountName": "admin"})).await;
    apply(&ns, json!({"strategy": {"type": "Recreate"}})).await;
    let spec = ns.get("Deployment", "shop").await["spec"].take();
    assert_eq!(spec["template"]["spec"]["serviceAccountName"], Value::Null);

    ns.patch("Deployment", "shop", json!({"spec": {"strategy": {"type": "RollingUpdate"}}})).await;
    ns.wait("Deployment", "shop", "our strategy", |it| it["spec"]["strategy"] == json!({"type": "Recreate"})).await;
}

#[tokio::test]
async fn the_default_pull_policy_follows_the_image() {
    let (ns, _operator) = start().await;
    for (image, policy) in
        [("shop:1", "IfNotPresent"), ("shop:2", "IfNotPresent"), ("shop", "Always"), ("shop:3", "IfNotPresent")]
    {
        apply(&ns, json!({"image": image, "initContainers": [{"name": "init", "image": image}]})).await;
        let deployment = ns.wait("Deployment", "shop", image, |it| container(it)["image"] == image).await;
        let init = &deployment["spec"]["template"]["spec"]["initContainers"][0];
        assert_eq!([&container(&deployment)["imagePullPolicy"], &init["imagePullPolicy"]], [policy; 2], "{image}");
    }
}

#[tokio::test]
async fn a_tolerance_may_be_a_fraction_and_a_backend_without_a_name_is_the_apps_service() {
    let (ns, _operator) = start().await;
    let autoscaling = json!({"maxReplicas": 3, "behavior": {"scaleUp": {"tolerance": 0.05}}});
    let app =
        apply(&ns, json!({"autoscaling": autoscaling, "ingress": {"defaultBackend": {"service": {"name": ""}}}})).await;
    assert!(!app.is("Stalled"), "{app:#}");
    let ingress = ns.wait("Ingress", "shop", "to exist", |_| true).await;
    assert_eq!(ingress["spec"]["defaultBackend"]["service"]["name"], "shop");
}
