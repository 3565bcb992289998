//! What a ChronosDB promises that needs no pods.

use e2e::{Namespace, Object, Operator, control_plane};
use serde_json::{Value, json};

fn database(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "db.novacraft.com/v1alpha1", "kind": "ChronosDB", "metadata": {"name": name}, "spec": spec})
}

async fn stall(ns: &Namespace, name: &str) -> String {
    ns.wait_condition("ChronosDB", name, "Stalled", "True").await["message"].text().into()
}

#[tokio::test]
async fn bad_specs_are_refused_in_plain_words() {
    let ns = control_plane::namespace().await;
    let flags = |flag: &str| json!({"engine": {"extraFlags": [flag]}});
    let refusals = [
        (json!({"replicas": 0}), "from 1 to 9"),
        (json!({"replicas": 10}), "from 1 to 9"),
        (json!({"storage": {"size": "lots"}}), "a size such as"),
        (json!({"storage": {"size": "8GB"}}), "a size such as"),
        (json!({"storage": {"size": "10Mi"}}), "at least 500M"),
        (json!({"version": "3.5"}), "patch number"),
        (json!({"version": "3.5.16 --x"}), "an etcd version such as"),
        (json!({"healing": {"replaceAfter": "30"}}), "a length of time"),
        (json!({"imageRepository": "example.com/etcd:v3"}), "without a tag"),
        (json!({"tls": {"caSignsClients": true}}), "needs caSecret"),
        (json!({"tls": {"extraNames": ["https://a.example.com"]}}), "without a scheme"),
        (json!({"tls": {"extraNames": ["a.example.com:2379"]}}), "without a scheme"),
        (json!({"restoreFrom": {"survivor": true}}), "no survivor"),
        (json!({"engine": {"compactAfter": "999999d"}}), "write Never"),
        (json!({"tls": {"certificateLifetime": "001s"}}), "at least 1m"),
        (json!({"tls": {"certificateLifetime": "0h30s"}}), "at least 1m"),
        (json!({"resources": {"limits": {"memory": "512m"}}}), "m is a thousandth"),
        (json!({"resources": {"requests": {"memory": "512MB"}}}), "requests.memory must be such as 512Mi"),
        (
            json!({"backup": {"resources": {"requests": {"memory": "2Gi"}, "limits": {"memory": "1Gi"}}}}),
            "cannot be above",
        ),
        (json!({"resources": {"limits": {"cpu": "2 cores"}}}), "spec.resources.limits.cpu"),
        (json!({"podLabels": {"team": "a b"}}), "a label's value"),
        (json!({"labels": {"my team": "a"}}), "a label's name"),
        (json!({"labels": {"db.novacraft.com/component": "a"}}), "the operator sets"),
        (json!({"podSecurityContext": {"runAsUser": 0}}), "never run as root"),
        (json!({"backup": {"env": [{"name": "ETCD_NAME"}]}}), "would take them for flags"),
        (json!({"maintenanceWindow": {"schedule": "saturday", "duration": "3h"}}), "five cron fields"),
        (flags("--data-dir=/tmp"), "are the operator's"),
        (flags("--force-new-cluster"), "are the operator's"),
        (flags("--peer-client-cert-auth=false"), "are the operator's"),
        (flags("--log-format=console"), "are the operator's"),
        (flags("-name=x"), "--name=value"),
    ];
    for (spec, words) in refusals {
        let refusal = ns.try_create(database("db", spec.clone())).await.expect_err(&spec.to_string());
        assert!(refusal.contains(words), "{spec}: {refusal}");
    }
    for (name, words) in [("a".repeat(41).as_str(), "40 characters"), ("1db", "begin with a letter"), ("a.b", "no dot")]
    {
        assert!(ns.try_create(database(name, json!({}))).await.unwrap_err().contains(words), "{name}");
    }

    ns.create(database("db", json!({}))).await;
    assert!(ns.try_kubectl(&["scale", "cdb", "db", "--replicas=10"]).await.unwrap_err().contains("from 1 to 9"));
}

#[tokio::test]
async fn values_work_as_people_type_them() {
    let ns = control_plane::namespace().await;
    let _operator = ns.operator(Operator::ChronosDb).env("OPERATOR_CLUSTER_DOMAIN", "Example.org.").start().await;
    let spec = json!({
        "version": "v3.5.16",
        "storage": {"size": "8G"},
        "healing": {"replaceAfter": "1h30m"},
        "engine": {"compactAfter": "Never", "quota": "1.5Gi", "extraFlags": ["--max-request-bytes=10485760"]},
        "tls": {"extraNames": ["*.example.com", "10.0.0.1", "2001:DB8::1"], "certificateLifetime": "90s"},
        "resources": {"requests": {"cpu": 0.5, "memory": "0.5Gi"}, "limits": {"cpu": 1, "memory": 536870912}},
        "backup": {"resources": {"limits": {"cpu": 1.5}}},
    });
    let name = "a".repeat(40);
    ns.create(database(&name, spec)).await;
    let set = ns.wait("StatefulSet", &name, "to exist", |_| true).await;
    assert!(set["spec"]["template"]["spec"]["containers"][0]["image"].text().ends_with("/etcd:v3.5.16"));
    assert_eq!(set["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"], "500m");
    ns.wait_list("Pod", "db.novacraft.com/component=seed", "the seed's pod", |pods| pods.len() == 1).await;
    let status = &ns.get("ChronosDB", &name).await["status"];
    assert_eq!(status["endpoint"], format!("https://{name}-client.{}.svc.example.org:2379", ns.name()));

    let bare = json!({"apiVersion": "db.novacraft.com/v1alpha1", "kind": "ChronosDB", "metadata": {"name": "bare"}});
    assert_eq!(ns.create(bare).await["spec"]["storage"], json!({"size": "8Gi", "whenDeleted": "Retain"}));
}

#[tokio::test]
async fn amounts_that_admission_cannot_see_are_named_in_the_status() {
    let ns = control_plane::namespace().await;
    let _operator = ns.operator(Operator::ChronosDb).start().await;
    let above = json!({"requests": {"cpu": 2}, "limits": {"cpu": 0.5}});
    let odd = json!({"limits": {"cpu": true, "ephemeral-storage": null}});
    for (name, spec, words) in [
        ("above", json!({"backup": {"resources": above}}), "backup.resources.requests.cpu, 2, is above its limit, 0.5"),
        ("odd", json!({"resources": odd}), "resources.limits.cpu, true, is no amount"),
    ] {
        ns.create(database(name, spec)).await;
        let advice = ns.wait_condition("ChronosDB", name, "UnwiseSettings", "True").await;
        assert!(advice["message"].text().contains(words), "{advice}");
    }
}

#[tokio::test]
async fn an_unknown_version_founds_nothing_until_it_is_corrected() {
    let ns = control_plane::namespace().await;
    let _operator = ns.operator(Operator::ChronosDb).start().await;
    ns.create(database("db", json!({"version": "stable"}))).await;
    assert!(stall(&ns, "db").await.contains("release catalog, which has: 1.2.3"));
    assert_eq!(ns.list("PersistentVolumeClaim", "").await.len(), 0);
    ns.patch("ChronosDB", "db", json!({"spec": {"version": "1.2.3"}})).await;
    ns.wait("PersistentVolumeClaim", "data-db-0", "to exist", |_| true).await;
}

#[tokio::test]
async fn a_claim_that_is_there_already_forbids_the_bootstrap() {
    let ns = control_plane::namespace().await;
    let _operator = ns.operator(Operator::ChronosDb).start().await;
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    ns.create(
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data-db-7"}, "spec": spec}),
    )
    .await;
    ns.create(database("db", json!({}))).await;
    assert!(stall(&ns, "db").await.contains("claim data-db-7 exists"));
    assert_eq!(ns.list("Job", "").await.len(), 0);
}

#[tokio::test]
async fn a_bound_claim_is_expanded_where_its_class_allows() {
    let ns = control_plane::namespace().await;
    let _operator = ns.operator(Operator::ChronosDb).start().await;
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": ns.name()},
        "provisioner": "example.com/none", "allowVolumeExpansion": true,
    });
    ns.create(class).await;
    ns.create(database("db", json!({"storage": {"storageClassName": ns.name()}}))).await;
    let claim = ns.wait("PersistentVolumeClaim", "data-db-0", "to exist", |_| true).await;
    ns.patch("PersistentVolumeClaim", "data-db-0", json!({"spec": {"volumeName": "volume"}})).await;
    ns.patch_status("PersistentVolumeClaim", "data-db-0", json!({"phase": "Bound", "capacity": {"storage": "8Gi"}}))
        .await;

    ns.patch("ChronosDB", "db", json!({"spec": {"storage": {"size": "16Gi"}}})).await;
    let is_grown = |claim: &Value| claim["spec"]["resources"]["requests"]["storage"] == "16Gi";
    assert_eq!(ns.wait("PersistentVolumeClaim", "data-db-0", "the new size", is_grown).await.uid(), claim.uid());

    // No driver has grown it, so a size that was too large can be taken back.
    ns.patch("ChronosDB", "db", json!({"spec": {"storage": {"size": "10Gi"}}})).await;
    let is_lowered = |claim: &Value| claim["spec"]["resources"]["requests"]["storage"] == "10Gi";
    assert_eq!(ns.wait("PersistentVolumeClaim", "data-db-0", "the lower size", is_lowered).await.uid(), claim.uid());
}

#[tokio::test]
async fn a_claim_that_never_bound_follows_a_corrected_size_and_class() {
    let ns = control_plane::namespace().await;
    let _operator = ns.operator(Operator::ChronosDb).start().await;
    let storage = json!({"size": "5Ti", "storageClassName": "mistyped"});
    ns.create(database("db", json!({"storage": storage, "engine": {"quota": "100Gi"}}))).await;
    let claim = async |size: &str, class: Value| {
        let is_so = |it: &Value| {
            it["spec"]["resources"]["requests"]["storage"] == size && it["spec"]["storageClassName"] == class
        };
        ns.wait("PersistentVolumeClaim", "data-db-0", size, is_so).await;
    };
    claim("5Ti", json!("mistyped")).await;
    ns.patch("ChronosDB", "db", json!({"spec": {"storage": {"size": "1Gi"}}})).await;
    claim("1Gi", json!("mistyped")).await;
    ns.patch("ChronosDB", "db", json!({"spec": {"storage": {"storageClassName": null}}})).await;
    claim("1Gi", Value::Null).await;

    let advice = ns.wait_condition("ChronosDB", "db", "UnwiseSettings", "True").await;
    assert!(advice["message"].text().contains("a volume of 1Gi fills up before the quota of 100Gi"), "{advice}");
}

#[tokio::test]
async fn a_namespace_that_assigns_user_ids_is_left_to_do_so() {
    let ns = control_plane::namespace().await;
    let range = json!({"openshift.io/sa.scc.uid-range": "1000710000/10000"});
    ns.patch("Namespace", ns.name(), json!({"metadata": {"annotations": range}})).await;
    let _operator = ns.operator(Operator::ChronosDb).start().await;
    ns.create(database("db", json!({}))).await;
    for kind in ["Job", "StatefulSet"] {
        let found = ns.wait_list(kind, "", "to exist", |all| !all.is_empty()).await.remove(0);
        let context = &found["spec"]["template"]["spec"]["securityContext"];
        assert!(context["runAsNonRoot"] == true && context["runAsUser"].is_null() && context["fsGroup"].is_null());
    }
}
