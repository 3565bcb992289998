//! Workers that run out of memory, or are evicted.

use serde_json::{Value, json};

use super::*;

/// Evicts the pod of a backup or restore as a drain does, once the container of this task runs.
async fn evict(ns: &Namespace, component: &str, task: &str) {
    let is_at_work = |pod: &Value| {
        let containers =
            ["initContainerStatuses", "containerStatuses"].map(|list| pod["status"][list].items()).concat();
        containers.iter().any(|it| it["name"] == task && it["state"]["running"].is_object())
    };
    let selector = format!("db.novacraft.com/component={component}");
    let pods = ns.wait_list("Pod", &selector, "to be at work", |pods| pods.iter().any(is_at_work)).await;
    let name = pods.iter().find(|pod| is_at_work(pod)).expect("a pod").name();
    let api = kube::Api::<k8s_openapi::api::core::v1::Pod>::namespaced(ns.client(), ns.name());
    api.evict(name, &Default::default()).await.expect("an eviction");
    ns.wait_gone("Pod", name).await;
}

#[tokio::test]
async fn a_worker_out_of_memory_is_named_and_an_evicted_one_starts_again() {
    let ns = namespace().await;
    let policy = json!({"resources": {"limits": {"memory": "48Mi"}}});
    let orders = database(&ns, "orders", json!({"replicas": 1, "backup": policy})).await;
    // They compress to nothing, and etcd holds all keys in memory: so it is the engine that is killed.
    let mut client = orders.client().await;
    for nth in 0..100_u8 {
        client.put(vec![nth; 512 << 10], "", None).await.unwrap();
    }
    let starved = run(&ns, BACKUP, "starved", json!({})).await;
    assert_ended(&starved, "Failed", "ran out of memory, with a limit of 48Mi: raise spec.backup.resources");

    // Without a member a backup keeps trying, and without its volume's server a restore does.
    change(&ns, json!({"paused": true, "backup": {"resources": null}})).await;
    ns.scale("StatefulSet", "orders", 0).await;
    ns.wait_gone("Pod", "orders-0").await;
    ns.create(manifest(BACKUP, "evicted", json!({"database": "orders"}))).await;
    evict(&ns, "backup", "snapshot").await;
    change(&ns, json!({"paused": false})).await;
    assert_ended(&end_of(&ns, BACKUP, "evicted").await, "Completed", "100 keys");

    change(&ns, json!({"backup": {"nodeSelector": {"pool": "mistyped"}}})).await;
    let spec = json!({"database": "orders", "source": {"backupName": "evicted"}, "backupFirst": false});
    ns.create(manifest(RESTORE, "undo", spec)).await;
    evict(&ns, "seed", "seed").await;
    change(&ns, json!({"backup": {"nodeSelector": null}})).await;
    assert_ended(&end_of(&ns, RESTORE, "undo").await, "Completed", "100 keys");
}
