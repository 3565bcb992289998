//! The objects that the first release wrote are still accepted, and mean what they meant.

use e2e::{Namespace, Object, Operator, control_plane, fixture};
use serde_json::{Value, json};

const RESOURCES: [&str; 5] = ["webapp", "podset", "chronosdb", "chronosdbbackup", "chronosdbrestore"];

fn stored(name: &str) -> Value {
    let file = std::fs::read(fixture(&format!("objects/{name}.json"))).expect("a fixture");
    serde_json::from_slice(&file).expect("JSON")
}

/// Creates a fixture as Velero would: with a new UID, and without its status.
pub(crate) async fn create(ns: &Namespace, name: &str) -> Value {
    let mut object = stored(name);
    object.as_object_mut().expect("an object").remove("status");
    let metadata = object["metadata"].as_object_mut().expect("metadata");
    metadata.retain(|key, _| ["name", "labels", "annotations"].contains(&key.as_str()));
    ns.create(object).await
}

async fn create_with_status(ns: &Namespace, name: &str) -> Value {
    let object = create(ns, name).await;
    ns.patch_status(object["kind"].text(), object.name(), &stored(name)["status"]).await
}

fn record_in(config_map: &Value) -> Value {
    serde_json::from_str(config_map["data"]["record.json"].text()).expect("a record")
}

/// `new` may have more fields, such as later defaults.
fn assert_kept(path: &str, old: &Value, new: &Value) {
    match (old, new) {
        (Value::Object(fields), Value::Object(_)) => {
            for (name, field) in fields {
                assert_kept(&format!("{path}.{name}"), field, &new[name]);
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                assert_kept(&format!("{path}[{index}]"), old, new);
            }
        }
        _ => assert_eq!(new, old, "{path} has changed"),
    }
}

/// The database is the stored cluster, and its members would run on as they are.
async fn assert_record_is_taken(ns: &Namespace) {
    let old = record_in(&stored("record"));
    let operator = ns.operator(Operator::ChronosDb).start().await;
    let has_id = |database: &Value| database["status"]["clusterId"] == old["cluster"]["clusterId"];
    ns.wait("ChronosDB", "orders", "the stored cluster ID", has_id).await;
    ns.wait("StatefulSet", "orders", "three members", |set| set["spec"]["replicas"] == 3).await;
    operator.settle().await;

    let template = ns.get("StatefulSet", "orders").await["spec"]["template"].take();
    let labels = &template["metadata"]["labels"];
    assert_eq!(labels["db.novacraft.com/revision"], old["revision"]);
    assert_eq!(labels["db.novacraft.com/incarnation"], old["cluster"]["incarnation"]);
    assert_eq!(template["spec"]["initContainers"][0]["image"], old["agentImage"]);
    assert_eq!(ns.list("Job", "db.novacraft.com/component=seed").await, Vec::<Value>::new());
    assert!(!ns.get("PersistentVolumeClaim", "data-orders-0").await.is_terminating());

    // With its format unchanged, the first release can still be rolled back to.
    let new = record_in(&ns.get("ConfigMap", "orders-record").await);
    for field in ["format", "cluster", "engine", "settings", "restored"] {
        assert_kept(field, &old[field], &new[field]);
    }
}

#[tokio::test]
async fn each_released_resource_is_accepted_with_every_field() {
    let ns = control_plane::namespace().await;
    for name in RESOURCES {
        let (old, new) = (stored(name), create_with_status(&ns, name).await);
        for part in ["spec", "status"] {
            assert_kept(&format!("{name}.{part}"), &old[part], &new[part]);
        }
    }
}

#[tokio::test]
async fn each_released_resource_is_reconciled_and_what_had_completed_stays_so() {
    let ns = control_plane::namespace().await;
    create(&ns, "record").await;
    create_with_status(&ns, "claim").await;
    let mut resources = Vec::new();
    for name in RESOURCES {
        let object = create_with_status(&ns, name).await;
        // The stored status would pass for the work of today's operator.
        resources.push(ns.patch_status(object["kind"].text(), object.name(), json!({"observedGeneration": 0})).await);
    }
    let _operators = futures::future::join_all(Operator::ALL.map(|operator| ns.operator(operator).start())).await;

    for old in resources {
        let new = ns.wait(old["kind"].text(), old.name(), "to be reconciled", Object::is_observed).await;
        assert!(!new.is_stalled_by("InvalidSpec"), "{new:#}");
        if old["status"]["phase"] == "Completed" {
            for field in ["phase", "revision", "keyCount", "incarnation", "path", "checksum", "previousStateBackup"] {
                assert_eq!(new["status"][field], old["status"][field], "{field} of {}", old.name());
            }
        }
    }
    for (kind, name) in [("Deployment", "storefront"), ("StatefulSet", "orders")] {
        ns.wait(kind, name, "to exist", |_| true).await;
    }
    ns.wait_list("Pod", "app.example.com/podset=workers", "two pods", |pods| pods.len() == 2).await;
}

#[tokio::test]
async fn a_released_record_keeps_its_cluster_and_its_pod_revision() {
    let ns = control_plane::namespace().await;
    create(&ns, "record").await;
    create_with_status(&ns, "claim").await;
    create(&ns, "chronosdb").await;
    assert_record_is_taken(&ns).await;
}

#[tokio::test]
async fn the_copy_on_a_released_claim_replaces_a_lost_record() {
    let ns = control_plane::namespace().await;
    create_with_status(&ns, "claim").await;
    create(&ns, "chronosdb").await;
    assert_record_is_taken(&ns).await;
}

#[tokio::test]
async fn a_released_restore_that_is_created_again_does_not_run_again() {
    let ns = control_plane::namespace().await;
    create(&ns, "record").await;
    create_with_status(&ns, "claim").await;
    create(&ns, "chronosdb").await;
    create_with_status(&ns, "chronosdbbackup").await;
    let restore = create(&ns, "chronosdbrestore").await;
    let _operator = ns.operator(Operator::ChronosDb).start().await;

    let restore = ns.wait_ready("ChronosDBRestore", restore.name()).await;
    assert!(restore["status"]["message"].text().contains("has run before"), "{restore:#}");
}
