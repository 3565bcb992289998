//! The charts, the plain manifests, the OLM bundles and the Argo CD health check.

use std::collections::BTreeMap;

use e2e::control_plane::{self, ControlPlane};
use e2e::generate::{files_under, read};
use e2e::programs::{checkout, command, run, try_run};
use e2e::{Manifest, Namespace, Object, Operator, documents, eventually};
use serde_json::{Value, json};

async fn render(operator: Operator, values: Value) -> Result<Vec<Value>, String> {
    let mut helm = command("helm");
    helm.args(["template", "x", "--kube-version=1.34.0", "--set=crds.install=false", "--values=-"])
        .arg(operator.chart());
    Ok(documents(&try_run(&mut helm, &values.to_string()).await?))
}

#[tokio::test]
async fn charts_refuse_typos_and_contradictions() {
    for operator in Operator::ALL {
        for (values, cause) in [
            (json!({"replicaCount": 1}), "replicaCount"),
            (json!({"metrics": {"serviceMonitor": {"enable": true}}}), "enable"),
            (json!({"resources": {"limit": {}}}), "limit"),
            (json!({"leaderElection": false}), "replicas=1"),
        ] {
            let error = render(operator, values).await.unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
    assert!(render(Operator::PodSet, json!({"restartOnConfigChange": true})).await.is_err());
}

#[tokio::test]
async fn one_value_moves_every_image_to_a_mirror() {
    for operator in Operator::ALL {
        let text =
            json!(render(operator, json!({"imageRegistry": "mirror.example:5000/all/"})).await.unwrap()).to_string();
        assert!(text.contains(&format!("\"mirror.example:5000/all/novacraft/{operator}:")), "{text}");
        assert!(["ghcr.io", "gcr.io", "docker.io"].iter().all(|registry| !text.contains(registry)), "{text}");
    }
}

#[tokio::test]
async fn roles_have_no_wildcard_and_webapp_reads_secrets_only_on_request() {
    let rules = async |operator, values| {
        let objects = render(operator, values).await.unwrap();
        objects.iter().map(|object| object["rules"].to_string()).collect::<String>()
    };
    for operator in Operator::ALL {
        assert!(!rules(operator, json!({})).await.contains('*'));
    }
    assert!(!rules(Operator::WebApp, json!({})).await.contains("secrets"));
    assert!(rules(Operator::WebApp, json!({"restartOnConfigChange": true})).await.contains("secrets"));
}

#[tokio::test]
async fn namespaced_install_with_every_option_is_valid_and_has_nothing_cluster_wide() {
    let ns = control_plane::namespace().await;
    let on = json!({"enabled": true, "labels": {"team": "a"}});
    let values = json!({
        "watchNamespaces": [ns.name()], "concurrency": 4, "priorityClassName": "high",
        "imagePullSecrets": [{"name": "pull"}], "extraEnv": [{"name": "A", "value": "b"}],
        "podLabels": {"a": "b"}, "podAnnotations": {"a": "b: c"}, "serviceAccount": {"annotations": {"a": "b"}},
        "nodeSelector": {"a": "b"}, "tolerations": [{"operator": "Exists"}],
        "networkPolicy": {"enabled": true, "metricsFrom": [{"podSelector": {}}], "egress": [{}]},
        "metrics": {"serviceMonitor": on, "prometheusRule": on, "dashboard": on},
    });
    for operator in Operator::ALL {
        let objects = render(operator, values.clone()).await.unwrap();
        let of_kind = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap_or(&Value::Null);
        assert!(objects.iter().all(|object| object["metadata"]["namespace"].is_string()));
        assert_eq!(of_kind("ServiceMonitor")["spec"]["endpoints"][0]["honorLabels"], true);
        assert_eq!(of_kind("PrometheusRule")["spec"]["groups"][0]["name"], operator.name());
        assert!(of_kind("NetworkPolicy").is_object() && of_kind("PodDisruptionBudget").is_object());
        serde_json::from_str::<Value>(of_kind("ConfigMap")["data"][format!("{operator}.json")].text()).unwrap();
        for mut object in objects.iter().filter(|it| it["apiVersion"] != "monitoring.coreos.com/v1").cloned() {
            object["metadata"]["namespace"] = json!(ns.name());
            ns.apply(object).await;
        }
    }
}

#[tokio::test]
async fn plain_manifests_install_an_operator_that_works_and_roles_for_its_users() {
    let plane = ControlPlane::start(&[]).await;
    let ns = plane.namespace().await;
    for role in ["view", "edit", "admin"] {
        ns.kubectl(&["create", "rolebinding", role, "--clusterrole", role, "--user", role]).await;
    }
    for operator in Operator::ALL {
        run(ns.cluster().command("kubectl").args(["apply", "-k", &format!("deploy/{operator}")])).await;
    }
    for operator in Operator::ALL {
        // The namespace enforces the restricted level, so these pods have passed it.
        let home = Namespace::named(ns.cluster().clone(), operator.name()).await;
        home.wait_list("Pod", "", "two", |pods| pods.len() == 2).await;

        let identity = home.client_of(operator.name()).await;
        let launch = home.operator_for_cluster(operator).acting_as(identity);
        let process = launch.arg("--leader-elect").start().await;
        let sample = ns.apply(operator.sample()).await;
        ns.wait_condition(operator.kind(), sample.name(), "Reconciling", "True").await;
        process.settle().await;
        // Only the last answer counts: admission forbids owner references to a kind in its first seconds.
        let answers = process.proxy().requests().into_iter().map(|it| ((it.method, it.path), it.status));
        assert_eq!(BTreeMap::from_iter(answers).into_iter().find(|(_, status)| *status == 403), None);

        let can = async |user, verb| ns.try_kubectl(&["auth", "can-i", verb, operator.kind(), "--as", user]).await.ok();
        for (user, verb) in [("view", "list"), ("edit", "list"), ("edit", "create"), ("admin", "delete")] {
            eventually(&format!("{user} to be allowed to {verb}"), 30, || can(user, verb)).await;
        }
        assert_eq!(can("view", "create").await, None);
    }
}

#[tokio::test]
async fn olm_bundles_are_whole() {
    let ns = control_plane::namespace().await;
    for operator in Operator::ALL {
        let bundle = format!("deploy/olm/{operator}");
        let files = files_under(&checkout().join(&bundle).join("manifests"));
        let objects = files.iter().map(|file| std::fs::read_to_string(file).unwrap().into_value());
        let (crds, others): (Vec<_>, Vec<_>) = objects.partition(|object| object["kind"] == "CustomResourceDefinition");
        let [version] = &others[..] else { panic!("{bundle} must have one ClusterServiceVersion") };
        let spec = &version["spec"];
        assert_eq!(version.name(), format!("{operator}.v{}", env!("CARGO_PKG_VERSION")));

        let examples: Value = serde_json::from_str(version["metadata"]["annotations"]["alm-examples"].text()).unwrap();
        let owned = spec["customresourcedefinitions"]["owned"].items();
        assert_eq!(owned.len(), crds.len());
        for kind in owned {
            assert!(
                crds.iter()
                    .any(|crd| kind["name"] == crd.name() && kind["version"] == crd["spec"]["versions"][0]["name"])
            );
            assert!(
                examples.items().iter().any(|example| example["kind"] == kind["kind"]),
                "no sample of {}",
                kind["kind"]
            );
        }

        let (install, metadata) = (&spec["install"]["spec"], json!({"name": operator.name()}));
        let (deployment, grant) = (&install["deployments"][0]["spec"], &install["permissions"][0]);
        assert_eq!(deployment["template"]["spec"]["serviceAccountName"], grant["serviceAccountName"]);
        ns.create(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": deployment}))
            .await;
        let rbac = "rbac.authorization.k8s.io/v1";
        ns.create(json!({"apiVersion": rbac, "kind": "Role", "metadata": metadata, "rules": grant["rules"]})).await;
    }
}

#[tokio::test]
async fn argo_cd_reads_health_from_the_conditions() {
    let with = |type_: &str| json!({"observedGeneration": 2, "conditions": [{"type": type_, "status": "True", "message": "m"}]});
    let mut outdated = with("Ready");
    outdated["observedGeneration"] = json!(1);
    for (spec, status, health) in [
        (json!({}), Value::Null, "Progressing"),
        (json!({}), outdated, "Progressing"),
        (json!({}), with("Reconciling"), "Progressing"),
        (json!({}), with("Ready"), "Healthy"),
        (json!({}), with("Stalled"), "Degraded"),
        (json!({"paused": true}), with("Ready"), "Suspended"),
        (json!({}), json!({"observedGeneration": 2, "phase": "Hibernated"}), "Suspended"),
    ] {
        let object = lua(&json!({"metadata": {"generation": 2}, "spec": spec, "status": status}));
        let program =
            format!("obj = {object}\nio.write((function()\n{}\nend)().status)", read("deploy/argocd/health.lua"));
        assert_eq!(try_run(command("lua5.1").arg("-"), &program).await.unwrap(), health, "{object}");
    }
}

fn lua(value: &Value) -> String {
    let table = |fields: Vec<String>| format!("{{{}}}", fields.join(", "));
    match value {
        Value::Null => "nil".into(),
        Value::Array(items) => table(items.iter().map(lua).collect()),
        Value::Object(fields) => table(fields.iter().map(|(key, value)| format!("{key} = {}", lua(value))).collect()),
        scalar => scalar.to_string(),
    }
}
