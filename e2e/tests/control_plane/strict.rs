//! The strict namespace refuses what it says, and WebApp and PodSet meet its rules or say which one they break.

use e2e::kind::strict::{self, USER, resource, team};
use e2e::{Namespace, Object, Operator, control_plane};
use serde_json::{Value, json};

async fn namespace() -> Namespace {
    let ns = control_plane::namespace().await;
    ns.make_strict().await;
    ns
}

async fn wait_refused(ns: &Namespace, kind: &str, name: &str, words: &str) {
    let has_words = |it: &Value| it.condition("Stalled").is_some_and(|it| it["message"].text().contains(words));
    ns.wait(kind, name, words, |it| it.is_observed() && it.is("Stalled") && has_words(it)).await;
}

#[tokio::test]
async fn each_rule_refuses_what_breaks_it() {
    let ns = namespace().await;
    let owner = ns.get("ServiceAccount", "default").await;
    let owner = json!({"apiVersion": "v1", "kind": "ServiceAccount", "name": "default", "uid": owner.uid()});
    let mut security = strict::security_context();
    (security["runAsNonRoot"], security["seccompProfile"]) = (json!(true), json!({"type": "RuntimeDefault"}));
    let container = |name| {
        json!({
            "name": name, "image": strict::MIRRORED_BUSYBOX, "resources": strict::resources(), "env": [], "ports": [],
            "securityContext": {
                "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]},
                "runAsUser": null,
            },
        })
    };
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "labels": team(), "ownerReferences": [owner]},
        "spec": {
            "initContainers": [container("first")], "containers": [container("main")],
            "securityContext": security, "automountServiceAccountToken": false,
        },
    });
    ns.try_dry_run(&pod).await.unwrap();

    let secret = json!([{"name": "A", "valueFrom": {"secretKeyRef": {"name": "a", "key": "a"}}}]);
    for (field, value, words) in [
        ("/metadata/labels", json!({}), "the label team"),
        ("/metadata/ownerReferences", json!([]), "belong to a controller"),
        ("/spec/securityContext/runAsUser", json!(65532), "from 1000710000 to 1000719999"),
        ("/spec/securityContext/runAsGroup", json!(null), "from 1000710000"),
        ("/spec/securityContext/fsGroup", json!(USER + 10_000), "from 1000710000"),
        ("/spec/securityContext/seccompProfile", json!(null), "violates PodSecurity"),
        ("/spec/automountServiceAccountToken", json!(null), "automountServiceAccountToken"),
        ("/spec/initContainers/0/securityContext/runAsUser", json!(1000), "from 1000710000"),
        ("/spec/initContainers/0/securityContext/readOnlyRootFilesystem", json!(null), "read-only"),
        ("/spec/initContainers/0/image", json!("registry.example.com.example.org/a:1"), "must come from"),
        ("/spec/initContainers/0/image", json!("registry.example.com/a"), "other than latest"),
        ("/spec/initContainers/0/image", json!("registry.example.com/a:latest"), "other than latest"),
        ("/spec/initContainers/0/resources/limits", json!({"cpu": "1", "memory": "1Gi"}), "ephemeral-storage"),
        ("/spec/initContainers/0/resources/limits", json!({"ephemeral-storage": "1Gi"}), "must specify limits.cpu"),
        ("/spec/containers/0/env", secret, "mounted as files"),
        ("/spec/containers/0/ports", json!([{"containerPort": 80}]), "must have names"),
        ("/spec/containers/0/ports", json!([{"containerPort": 80, "name": "http"}]), "readiness probe"),
    ] {
        let mut broken = pod.clone();
        *broken.pointer_mut(field).unwrap() = value;
        let refusal = ns.try_dry_run(&broken).await.expect_err(field);
        assert!(refusal.contains(words), "{field}: {refusal}");
    }

    let (labelled, bare) = (json!({"name": "a", "labels": team()}), json!({"name": "a"}));
    let claim = |size| json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
    for (version, kind, metadata, spec, words) in [
        ("v1", "Service", &labelled, json!({"type": "NodePort", "ports": [{"port": 80}]}), "ClusterIP"),
        ("policy/v1", "PodDisruptionBudget", &labelled, json!({"maxUnavailable": 0}), "above 0"),
        ("v1", "PersistentVolumeClaim", &labelled, claim("1Ti"), "exceeded quota"),
        ("v1", "PersistentVolumeClaim", &bare, claim("1Gi"), "the label team"),
        ("db.novacraft.com/v1alpha1", "ChronosDBBackup", &bare, json!({"database": "a"}), "the label team"),
    ] {
        let object = json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec});
        let refusal = ns.try_dry_run(&object).await.expect_err(kind);
        assert!(refusal.contains(words), "{kind}: {refusal}");
    }
}

#[tokio::test]
async fn a_webapp_names_each_rule_that_it_breaks_and_its_labels_roll_no_pod() {
    let ns = namespace().await;
    let (_operator, _kubelet) = (ns.operator(Operator::WebApp).start().await, ns.run_kubelet());
    let mut whole = strict::webapp_spec();
    (whole["disruptionBudget"], whole["ingress"]) =
        (json!({}), json!({"host": "shop.example.com", "assumeServed": true}));
    whole["autoscaling"] = json!({"maxReplicas": 2});
    for (missing, words) in [
        ("labels", "the label team is required"),
        ("podLabels", "Failed to create new replica set"),
        ("podSecurityContext", "must be from 1000710000"),
        ("resources", "ephemeral-storage"),
    ] {
        let mut spec = whole.clone();
        spec.as_object_mut().unwrap().remove(missing);
        ns.apply(resource("WebApp", "shop", spec)).await;
        wait_refused(&ns, "WebApp", "shop", words).await;
    }
    ns.apply(resource("WebApp", "shop", whole.clone())).await;
    ns.wait_ready("WebApp", "shop").await;

    let template = ns.get("Deployment", "shop").await["spec"]["template"].take();
    whole["labels"] = json!({"team": "green"});
    ns.apply(resource("WebApp", "shop", whole)).await;
    ns.wait_ready("WebApp", "shop").await;
    for kind in ["Deployment", "Service", "Ingress", "HorizontalPodAutoscaler", "PodDisruptionBudget"] {
        assert_eq!(ns.list(kind, "team=green").await.len(), 1, "{kind}");
    }
    assert_eq!(ns.get("Deployment", "shop").await["spec"]["template"], template);
}

#[tokio::test]
async fn a_podset_names_the_rule_that_it_breaks_and_new_defaults_replace_no_pod() {
    let ns = namespace().await;
    let start = async |pod: Value| {
        let launch = ns.operator(Operator::PodSet).arg(&format!("--default-image={}", strict::MIRRORED_BUSYBOX));
        launch.arg(&format!("--default-pod={pod}")).start().await
    };
    let set = |replicas| {
        resource("PodSet", "workers", json!({"replicas": replicas, "template": {"metadata": {"labels": team()}}}))
    };
    let operator = start(json!({"resources": strict::resources()})).await;
    ns.apply(set(1)).await;
    wait_refused(&ns, "PodSet", "workers", "must be from 1000710000").await;
    drop(operator);

    for (user, replicas) in [(USER, 1), (USER + 1, 2)] {
        let _operator = start(json!({"resources": strict::resources(), "securityContext": {"runAsUser": user}})).await;
        ns.apply(set(replicas)).await;
        let is_full = |it: &Value| it.is_observed() && it["status"]["updatedReplicas"] == replicas;
        ns.wait("PodSet", "workers", "all pods", is_full).await;
    }
    let pods = ns.list("Pod", "").await;
    assert!(pods.len() == 2 && pods[0]["spec"]["securityContext"] != pods[1]["spec"]["securityContext"]);
}

#[tokio::test]
async fn the_default_pod_leaves_its_user_to_a_namespace_of_openshift() {
    let ns = control_plane::namespace().await;
    ns.restrict().await;
    ns.kubectl(&["annotate", "namespace", ns.name(), "openshift.io/sa.scc.uid-range=1000710000/10000"]).await;
    let _operator = ns.operator(Operator::PodSet).start().await;
    ns.apply(Operator::PodSet.sample()).await;
    for pod in ns.wait_list("Pod", "", "three", |pods| pods.len() == 3).await {
        assert!(["runAsUser", "runAsGroup", "fsGroup"].iter().all(|id| pod["spec"]["securityContext"][id].is_null()));
    }
}
