//! The charts, the plain manifests, the OLM bundles and the Argo CD health check.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use e2e::control_plane::{self, ControlPlane};
use e2e::generate::{self, files_under, read};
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
async fn each_chart_renders_alone_from_its_regular_files() {
    let is_link = |file: &PathBuf| file.ancestors().take_while(|it| *it != checkout()).any(Path::is_symlink);
    for operator in Operator::ALL {
        // This is what Flux hands to Helm: it leaves symbolic links out, and need not take the chart's neighbours.
        let artifact = tempfile::tempdir().unwrap();
        for file in files_under(&operator.chart()).into_iter().filter(|file| !is_link(file)) {
            let copy = artifact.path().join(file.strip_prefix(operator.chart()).unwrap());
            std::fs::create_dir_all(copy.parent().unwrap()).and_then(|()| std::fs::copy(file, copy)).unwrap();
        }
        let template = async |chart: &Path| {
            documents(&run(command("helm").args(["template", "x", "--kube-version=1.34.0"]).arg(chart)).await)
        };
        let objects = template(artifact.path()).await;
        for kind in ["CustomResourceDefinition", "ClusterRole", "Deployment"] {
            assert!(objects.iter().any(|object| object["kind"] == kind), "{operator} has no {kind}");
        }
        assert!(objects == template(&operator.chart()).await);
    }
}

#[tokio::test]
async fn as_subcharts_of_one_parent_each_keeps_its_own_settings() {
    let parent = tempfile::tempdir().unwrap();
    std::fs::write(parent.path().join("Chart.yaml"), "{apiVersion: v2, name: platform, version: 1.0.0}").unwrap();
    let mut helm = command("helm");
    run(helm.args(["package", "-d"]).arg(parent.path().join("charts")).args(Operator::ALL.map(Operator::chart))).await;
    let objects =
        documents(&run(command("helm").args(["template", "x", "--kube-version=1.34.0"]).arg(parent.path())).await);
    for operator in Operator::ALL {
        let variables = |objects: &[Value]| {
            let own = objects.iter().find(|it| it["kind"] == "Deployment" && it.name() == format!("x-{operator}"));
            own.unwrap()["spec"]["template"]["spec"]["containers"][0]["env"].clone()
        };
        assert_eq!(variables(&objects), variables(&render(operator, json!({})).await.unwrap()));
    }
}

#[tokio::test]
async fn common_labels_reach_every_object_and_no_selector() {
    let on = json!({"enabled": true});
    let values = json!({
        "commonLabels": {"team": "blue", "cost-center": "0042", "app.kubernetes.io/name": "theirs"},
        "networkPolicy": on, "metrics": {"serviceMonitor": on, "prometheusRule": on, "dashboard": on},
    });
    for operator in Operator::ALL {
        let mut helm = command("helm");
        helm.args(["template", "x", "--kube-version=1.34.0", "--values=-"]).arg(operator.chart());
        let objects = documents(&try_run(&mut helm, &values.to_string()).await.unwrap());
        let deployment = objects.iter().find(|object| object["kind"] == "Deployment").unwrap();
        let pod = &deployment["spec"]["template"];
        for object in objects.iter().chain([pod]) {
            let labels = &object["metadata"]["labels"];
            assert_eq!([&labels["team"], &labels["cost-center"]], ["blue", "0042"], "{}", object["kind"]);
            assert!(!object["spec"]["selector"].to_string().contains("blue"));
        }
        assert_eq!(pod["metadata"]["labels"]["app.kubernetes.io/name"], operator.name());
    }
}

#[tokio::test]
async fn pods_name_a_user_and_a_proxy_only_on_request() {
    let pod = async |operator, values| {
        let objects = render(operator, values).await.unwrap();
        objects.into_iter().find(|object| object["kind"] == "Deployment").unwrap()["spec"]["template"]["spec"].take()
    };
    for operator in Operator::ALL {
        let plain = pod(operator, json!({})).await;
        assert!(["runAsUser", "Group", "\"NO_PROXY"].iter().all(|word| !plain.to_string().contains(word)), "{plain}");
        // `helm upgrade --reuse-values` leaves out the values that the earlier chart did not have.
        let earlier = json!({"commonLabels": null, "podSecurityContext": null, "securityContext": null, "proxy": null});
        assert_eq!(pod(operator, earlier).await, plain);

        let user = json!({"runAsUser": 1_000_710_000});
        let proxy = json!({"httpsProxy": "http://me:pa$$@proxy.example:3128"});
        let own = pod(operator, json!({"podSecurityContext": user, "securityContext": user, "proxy": proxy})).await;
        for (own, plain) in [(&own, &plain), (&own["containers"][0], &plain["containers"][0])] {
            let mut expected = plain["securityContext"].clone();
            expected["runAsUser"] = user["runAsUser"].clone();
            assert_eq!(own["securityContext"], expected);
        }
        // The kubelet makes one dollar of two.
        let variable = json!({"name": "HTTPS_PROXY", "value": "http://me:pa$$$$@proxy.example:3128"});
        assert!(own["containers"][0]["env"].items().contains(&variable), "{own}");
    }
}

#[tokio::test]
async fn a_bundle_lists_the_images_that_its_operator_will_pull() {
    let (folder, digest) = (tempfile::tempdir().unwrap(), format!("sha256:{}", "0".repeat(64)));
    let related = async |operator: Operator, own: String| {
        let flags = [format!("--set=imageRegistry=mirror.example,image.tag=v1,image.digest={digest},{own}")];
        generate::write_bundle(operator, folder.path().to_str().unwrap(), &flags).await;
        let file = folder.path().join(format!("manifests/{operator}.clusterserviceversion.yaml"));
        let version = std::fs::read_to_string(file).unwrap().into_value();
        version["spec"]["relatedImages"].items().iter().map(|it| it["image"].text().to_owned()).collect::<Vec<_>>()
    };
    let pinned = |name: &str| format!("mirror.example/{name}@{digest}");
    assert_eq!(
        related(Operator::ChronosDb, format!(r"catalog.1\.2\.3.version=3.5.33,catalog.1\.2\.3.digest={digest}")).await,
        ["novacraft/chronosdb-operator:v1", "etcd-development/etcd:v3.5.33"].map(pinned)
    );
    assert_eq!(
        related(Operator::PodSet, format!("defaultImage=docker.io/library/busybox@{digest}")).await,
        ["novacraft/podset-operator:v1", "library/busybox"].map(pinned)
    );
}

#[tokio::test]
async fn charts_refuse_typos_and_contradictions() {
    for operator in Operator::ALL {
        for (values, cause) in [
            (json!({"replicaCount": 1}), "replicaCount"),
            (json!({"metrics": {"serviceMonitor": {"enable": true}}}), "enable"),
            (json!({"resources": {"limit": {}}}), "limit"),
            (json!({"podSecurityContext": {"runAsUid": 1}}), "runAsUid"),
            (json!({"proxy": {"https": "x"}}), "https"),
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
        let pod = &deployment["template"]["spec"];
        assert_eq!(spec["relatedImages"][0]["image"], pod["containers"][0]["image"]);
        assert!(["runAsUser", "Group"].iter().all(|id| !pod.to_string().contains(id)), "OpenShift chooses these");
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
        (json!({"suspended": true}), with("Ready"), "Suspended"),
        (json!({}), json!({"observedGeneration": 2, "release": {"phase": "Paused"}}), "Suspended"),
        (json!({}), json!({"observedGeneration": 2, "release": {"phase": "Watching"}}), "Progressing"),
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
