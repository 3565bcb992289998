//! Objects that come back without their status, and Jobs and pods that are taken away early.

use futures::future::{Either, select};

use super::*;

const BACKUP_PHASES: [&str; 5] = ["Pending", "Running", "Verifying", "Completed", "Failed"];
const RESTORE_PHASES: [&str; 6] = ["Pending", "Preparing", "BackingUp", "Starting", "Completed", "Failed"];

#[derive(Clone, Copy)]
enum Accident {
    Recreated,
    JobDeleted,
    PodDeleted,
}

/// Creates the object, has the accident strike once it has reached the first of `phases`, and returns its end.
async fn strike(ns: &Namespace, object: &Value, phases: &[&str], accident: Accident) -> Value {
    let (kind, name) = (object["kind"].text(), object.name());
    ns.create(object).await;
    ns.wait(kind, name, phases[0], |it| phases.contains(&it["status"]["phase"].text())).await;
    let workers = "db.novacraft.com/component in (seed,backup,volume)";
    match accident {
        Accident::Recreated => {
            ns.delete(kind, name).await;
            ns.create(object).await;
        }
        Accident::JobDeleted | Accident::PodDeleted => {
            let kind = if matches!(accident, Accident::JobDeleted) { "Job" } else { "Pod" };
            // In the first phases, the work is about to begin.
            if phases[0] == "Preparing" || (phases[0] == "Pending" && object["kind"] == BACKUP) {
                ns.wait_list(kind, workers, "to exist", |all| !all.is_empty()).await;
            }
            for worker in ns.list(kind, workers).await {
                ns.delete(kind, worker.name()).await;
            }
        }
    }
    end_of(ns, kind, name).await
}

async fn in_every_phase(accident: Accident) {
    let ns = namespace().await;
    let orders = database(&ns, "orders", json!({"replicas": 1})).await;
    fill(&orders, "key/").await;
    let saved = orders.dump("").await;
    for nth in 0..BACKUP_PHASES.len() - 1 {
        let backup = manifest(BACKUP, &format!("b{nth}"), json!({"database": "orders"}));
        assert_ended(&strike(&ns, &backup, &BACKUP_PHASES[nth..], accident).await, "Completed", "50 keys");
    }
    let (node, directory) = ns.volume_path("orders-backups").await;
    let manifests = ns.on_node(&node, &["find", &directory, "-name", "manifest.json"]).await;
    assert_eq!(manifests.lines().count(), 4, "each name has one snapshot: {manifests}");

    for nth in 0..RESTORE_PHASES.len() - 1 {
        orders.client().await.put("to be", "undone", None).await.expect("a write");
        let spec = json!({"database": "orders", "source": {"backupName": format!("b{}", nth % 4)}});
        let restore = manifest(RESTORE, &format!("r{nth}"), spec);
        let ended = strike(&ns, &restore, &RESTORE_PHASES[nth..], accident).await;
        assert_ended(&ended, "Completed", "");
        assert_eq!(orders.dump("").await, saved, "{}", RESTORE_PHASES[nth]);
    }
    let is_the_fifth = |names: &[&str]| matches!(names, [only] if only.starts_with("6-"));
    wait_for_directories(&ns, "orders-0", "the data of the fifth restore alone", is_the_fifth).await;
}

#[tokio::test]
async fn objects_can_be_created_again_in_every_phase() {
    in_every_phase(Accident::Recreated).await;
}

#[tokio::test]
#[ignore = "takes minutes: `make test-all-kind` runs it"]
async fn jobs_can_be_deleted_in_every_phase() {
    in_every_phase(Accident::JobDeleted).await;
}

#[tokio::test]
#[ignore = "takes minutes: `make test-all-kind` runs it"]
async fn pods_can_be_deleted_in_every_phase() {
    in_every_phase(Accident::PodDeleted).await;
}

#[tokio::test]
async fn no_result_depends_on_a_finished_job() {
    let ns = namespace().await;
    // As an admission rule would.
    let collect_at_once = async {
        for _ in 0..6000 {
            for job in ns.list("Job", "").await.iter().filter(|job| job["spec"]["ttlSecondsAfterFinished"].is_null()) {
                ns.try_patch("Job", job.name(), json!({"spec": {"ttlSecondsAfterFinished": 0}})).await.ok();
            }
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    };
    let life = async {
        let orders = database(&ns, "orders", json!({"replicas": 1})).await;
        fill(&orders, "key/").await;
        let saved = orders.dump("").await;

        // The Job ends and is collected while the operator is away.
        ns.create(manifest(BACKUP, "unseen", json!({"database": "orders"}))).await;
        let job =
            ns.wait_list("Job", "db.novacraft.com/component=backup", "to exist", |all| !all.is_empty()).await.remove(0);
        ns.scale("Deployment", "chronosdb-operator", 0).await;
        ns.wait_gone("Job", job.name()).await;
        fill(&orders, "later/").await;
        ns.scale("Deployment", "chronosdb-operator", 1).await;
        assert_ended(&end_of(&ns, BACKUP, "unseen").await, "Completed", "50 keys");

        assert_ended(
            &run(&ns, RESTORE, "undo", json!({"source": {"backupName": "unseen"}})).await,
            "Completed",
            "50 keys",
        );
        assert_eq!(orders.dump("").await, saved);
        assert_ended(
            &run(&ns, RESTORE, "early", json!({"source": {"revision": 7}})).await,
            "Failed",
            "outside what can be",
        );
    };
    let ended = select(Box::pin(life), Box::pin(collect_at_once)).await;
    assert!(matches!(ended, Either::Left(_)), "it took over ten minutes");
}

/// An object as Velero creates it again.
fn stripped(mut object: Value, kind: &str, api_version: &str) -> Value {
    let metadata = object["metadata"].take();
    object["metadata"] =
        json!({"name": metadata["name"], "labels": metadata["labels"], "annotations": metadata["annotations"]});
    (object["kind"], object["apiVersion"]) = (json!(kind), json!(api_version));
    object.as_object_mut().expect("an object").remove("status");
    if kind == "Service" && object["spec"]["clusterIP"] != "None" {
        (object["spec"]["clusterIP"], object["spec"]["clusterIPs"]) = (Value::Null, Value::Null);
    }
    object
}

#[tokio::test]
async fn a_namespace_comes_back_as_velero_brings_it_and_nothing_runs_a_second_time() {
    const OURS: &str = "db.novacraft.com/v1alpha1";
    let ns = namespace().await;
    let alarms = ns.watch_alarms("orders").await;
    let orders = database(
        &ns,
        "orders",
        json!({"replicas": 3, "auth": {"enabled": true}, "backup": {"continuous": {"enabled": true}}}),
    )
    .await;
    fill(&orders, "key/").await;
    let backup = run(&ns, BACKUP, "before-migration", json!({})).await;
    assert_ended(
        &run(&ns, RESTORE, "done", json!({"source": {"backupName": "before-migration"}})).await,
        "Completed",
        "",
    );
    ns.wait_ready("ChronosDB", "orders").await;
    alarms.assert_none().await;
    // It would succeed today.
    let too_early = json!({"source": {"backupName": "not-yet"}});
    assert_ended(&run(&ns, RESTORE, "failed", too_early.clone()).await, "Failed", "no ChronosDBBackup");
    assert_ended(&run(&ns, BACKUP, "not-yet", json!({})).await, "Completed", "");
    fill(&orders, "later/").await;
    let (saved, before) = (orders.dump("").await, ns.wait_ready("ChronosDB", "orders").await);
    ns.wait("ChronosDB", "orders", "a new window", |it| {
        it["status"]["backup"]["window"]["fromRevision"].as_i64() > Some(51)
    })
    .await;
    let is_remembered = |it: &Value| it["metadata"]["annotations"]["db.novacraft.com/outcome"].is_string();
    let backups = ns.wait_list(BACKUP, "", "to have ended", |all| all.iter().all(is_remembered)).await;

    // In Velero's order, with the operator running throughout.
    let kinds = [
        ("PersistentVolumeClaim", "v1"),
        ("Secret", "v1"),
        ("ConfigMap", "v1"),
        ("Service", "v1"),
        (BACKUP, OURS),
        (RESTORE, OURS),
        ("ChronosDB", OURS),
        ("Deployment", "apps/v1"),
        ("PodDisruptionBudget", "policy/v1"),
        ("StatefulSet", "apps/v1"),
    ];
    let mut objects = Vec::new();
    for (kind, version) in kinds {
        let selector = if version == OURS { "" } else { "db.novacraft.com/database=orders" };
        objects.extend(ns.list(kind, selector).await.into_iter().map(|object| stripped(object, kind, version)));
    }
    let volumes: Vec<_> = objects.iter().filter_map(|object| object["spec"]["volumeName"].as_str()).collect();
    let mut policies = Vec::new();
    for volume in &volumes {
        policies.push(ns.get("PersistentVolume", volume).await["spec"]["persistentVolumeReclaimPolicy"].take());
    }
    // The offline cluster goes by the annotation, and any other by the policy.
    let keep_volumes = async |is_kept: bool| {
        for (volume, policy) in volumes.iter().zip(&policies) {
            let policy = if is_kept { "Retain" } else { policy.text() };
            ns.patch("PersistentVolume", volume, json!({"metadata": {"annotations": {"e2e.novacraft.com/kept": is_kept.then_some("true")}}, "spec": {"persistentVolumeReclaimPolicy": policy}})).await;
        }
    };
    keep_volumes(true).await;
    ns.delete("ChronosDB", "orders").await;
    for object in objects.iter().rev() {
        ns.delete(object["kind"].text(), object.name()).await;
    }
    for object in &objects {
        ns.wait_gone(object["kind"].text(), object.name()).await;
    }
    for volume in &volumes {
        ns.wait("PersistentVolume", volume, "Released", |it| it["status"]["phase"] == "Released").await;
        ns.patch("PersistentVolume", volume, json!({"spec": {"claimRef": {"uid": null, "resourceVersion": null}}}))
            .await;
    }
    for object in &mut objects.clone() {
        let annotations = object["metadata"]["annotations"].as_object_mut().into_iter();
        annotations.for_each(|all| all.retain(|name, _| !name.starts_with("pv.kubernetes.io/")));
        // Like Velero, it leaves what the operator has made first.
        ns.try_create(&*object)
            .await
            .map(drop)
            .or_else(|error| error.contains("already exists").then_some(()).ok_or(error))
            .unwrap();
    }

    let after = ns.wait_ready("ChronosDB", "orders").await;
    keep_volumes(false).await;
    assert!(after.uid() != before.uid() && after["status"]["clusterId"] == before["status"]["clusterId"]);
    assert_eq!(ns.database("orders").await.dump("").await, saved);
    assert_eq!(end_of(&ns, BACKUP, "before-migration").await["checksum"], backup["checksum"]);
    assert_ended(&end_of(&ns, RESTORE, "done").await, "Completed", "50 keys");
    assert_ended(&end_of(&ns, RESTORE, "failed").await, "Failed", "no ChronosDBBackup");
    ns.wait_condition("ChronosDB", "orders", "Archiving", "True").await;
    // The newest backup may not have been proven yet when the objects were saved.
    let jobs = ns.list("Job", "").await.iter().filter(|job| job.name() != "orders-prove").count();
    assert_eq!((ns.list(BACKUP, "").await.len(), jobs), (backups.len(), 0));

    // GitOps brings back nothing but the spec.
    ns.delete(RESTORE, "failed").await;
    assert_ended(&run(&ns, RESTORE, "failed", too_early).await, "Failed", "has failed before");
    ns.delete(BACKUP, "before-migration").await;
    let again = run(&ns, BACKUP, "before-migration", json!({})).await;
    assert_eq!((&again["checksum"], &again["path"]), (&backup["checksum"], &backup["path"]));
    change(&ns, json!({"restoreFrom": {"backupName": "before-migration"}})).await;
    assert_eq!(ns.wait_event("orders", "RestoreFromIgnored", 120).await["type"], "Warning");
    assert_eq!(ns.database("orders").await.dump("").await, saved);
}
