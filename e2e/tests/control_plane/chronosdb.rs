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
    let shrunk = ns.try_patch("ChronosDB", "db", json!({"spec": {"storage": {"size": "8G"}}})).await;
    assert!(shrunk.unwrap_err().contains("cannot shrink"));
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
        "tls": {"extraNames": ["*.example.com", "10.0.0.1", "2001:DB8::1"]},
    });
    let name = "a".repeat(40);
    ns.create(database(&name, spec)).await;
    let set = ns.wait("StatefulSet", &name, "to exist", |_| true).await;
    assert!(set["spec"]["template"]["spec"]["containers"][0]["image"].text().ends_with("/etcd:v3.5.16"));
    ns.wait_list("Pod", "db.novacraft.com/component=seed", "the seed's pod", |pods| pods.len() == 1).await;
    let status = &ns.get("ChronosDB", &name).await["status"];
    assert_eq!(status["endpoint"], format!("https://{name}-client.{}.svc.example.org:2379", ns.name()));

    let bare = json!({"apiVersion": "db.novacraft.com/v1alpha1", "kind": "ChronosDB", "metadata": {"name": "bare"}});
    assert_eq!(ns.create(bare).await["spec"]["storage"], json!({"size": "8Gi", "whenDeleted": "Retain"}));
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
}
