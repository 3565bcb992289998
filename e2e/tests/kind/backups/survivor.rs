//! Recovery from a lost quorum, through the plugin.

use serde_json::json;

use super::*;

#[tokio::test]
async fn a_lost_quorum_is_rebuilt_from_a_survivor_that_has_restarted() {
    let ns = namespace().await;
    let orders = database(&ns, "orders", json!({"replicas": 3, "auth": {"enabled": true}})).await;
    fill(&orders, "key/").await;
    plugin_says(&ns, &["ctl", "--", "put", "typed", "by $(hand)"]).await;
    let read = ["ctl", "orders", "--member", "orders-2", "--", "get", "typed", "--print-value-only"];
    assert_eq!(plugin_says(&ns, &read).await, "by $(hand)");
    assert!(!plugin(&ns, &["ctl", "--", "no-such-command"]).await.status.success());
    let status: Value = serde_json::from_str(&plugin_says(&ns, &["status", "-o", "json"]).await).unwrap();
    assert_eq!((&status["members"][2]["revision"], &status["members"][2]["lag"]), (&json!(52), &json!(0)));
    let saved = orders.dump("").await;

    lose(&ns, &["orders-0", "orders-2"]).await;
    ns.kill_pod("orders-1").await;
    change(&ns, json!({"paused": false})).await;
    assert!(
        !advice(&ns, "Too few have their data: create a ChronosDBRestore with source.survivor")
            .await
            .contains("backup")
    );

    let name = plugin_says(&ns, &["restore", "--survivor", "--yes"]).await;
    let restore = ns.get(RESTORE, &name).await["status"].take();
    assert_ended(&restore, "Completed", "51 keys as of revision 52");
    assert!(restore["member"] == "orders-1" && restore["mayBeMissing"].text().contains("orders-2"), "{restore}");
    let rescued = ns.wait_ready("ChronosDB", "orders").await;
    assert_eq!(rescued["status"]["readyReplicas"], 3);
    assert_eq!(orders.dump("").await, saved);

    // The original stays, and so does its claim when its member is replaced.
    let kept = format!("set-aside-{}", restore["setAside"].text());
    let is_listed = |it: &Value| {
        let copies = it["status"]["setAside"][0]["copies"].items();
        matches!(copies, [only] if only["claim"] == "data-orders-1" && only["directory"] == kept)
    };
    ns.wait("ChronosDB", "orders", "the original alone", is_listed).await;
    let claim = ns.get("PersistentVolumeClaim", "data-orders-1").await;
    ns.signal_engine("orders-1", "STOP").await;
    ns.on_volume("orders-1", "dd if=/dev/urandom of=member/snap/db bs=64k count=4 conv=notrunc").await;
    ns.signal_engine("orders-1", "KILL").await;
    let member = |it: &Value| it["status"]["members"][1]["id"].clone();
    let is_replaced = |it: &Value| it.is("Ready") && member(it) != member(&rescued) && is_listed(it);
    ns.wait("ChronosDB", "orders", "another member", is_replaced).await;

    // The members that a backup was told of leave while it runs.
    ns.create(manifest(BACKUP, "shrinking", json!({"database": "orders"}))).await;
    ns.scale("ChronosDB", "orders", 1).await;
    assert_ended(&end_of(&ns, BACKUP, "shrinking").await, "Completed", "51 keys");
    assert_eq!(ns.wait_ready("ChronosDB", "orders").await["status"]["replicas"], 1);
    assert_eq!(ns.get("PersistentVolumeClaim", "data-orders-1").await["metadata"]["uid"], claim.uid());
    change(&ns, json!({"storage": {"discard": [restore["setAside"]]}})).await;
    ns.wait_gone("PersistentVolumeClaim", "data-orders-1").await;
}

#[tokio::test]
async fn of_two_survivors_of_five_without_pods_the_one_that_is_ahead_is_taken() {
    let ns = namespace().await;
    let orders = database(&ns, "orders", json!({"replicas": 5, "resources": {}})).await;
    ns.signal_engine("orders-1", "STOP").await;
    ns.wait("ChronosDB", "orders", "four healthy members", |it| it["status"]["readyReplicas"] == 4).await;
    ns.wait_condition("Pod", "orders-1", "Ready", "False").await;
    fill(&orders, "key/").await;
    let saved = orders.dump("").await;
    plugin_says(&ns, &["ctl", "--member", "orders-3", "--", "get", "key/49"]).await;

    // The members request nothing, so this refuses their pods and not those of the Jobs.
    let no_members = json!({"hard": {"pods": "0"}, "scopes": ["BestEffort"]});
    ns.create(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": no_members}))
        .await;
    ns.wait("ResourceQuota", "none", "to be in force", |it| it["status"]["hard"].is_object()).await;
    change(&ns, json!({"paused": true})).await;
    futures::future::join_all(["orders-1", "orders-3"].map(|member| ns.kill_pod(member))).await;
    lose(&ns, &["orders-0", "orders-2", "orders-4"]).await;
    change(&ns, json!({"paused": false, "replicas": 1})).await;

    let spec = json!({"database": "orders", "source": {"survivor": true}});
    ns.create(manifest(RESTORE, "rescue", spec)).await;
    ns.wait(RESTORE, "rescue", "its commit", |it| it["status"]["phase"] == "Starting").await;
    ns.delete("ResourceQuota", "none").await;
    let restore = end_of(&ns, RESTORE, "rescue").await;
    assert_ended(&restore, "Completed", "50 keys as of revision 51");
    assert_eq!(restore["member"], "orders-3");
    ns.wait_ready("ChronosDB", "orders").await;
    assert_eq!(orders.dump("").await, saved);
}

/// Deletes the claims and pods of members. It leaves the database paused, so that no loss is healed before the next.
async fn lose(ns: &Namespace, members: &[&str]) {
    change(ns, json!({"paused": true})).await;
    let lose_one = async |member: &&str| {
        let name = format!("data-{member}");
        let claim = ns.get("PersistentVolumeClaim", &name).await;
        ns.delete("PersistentVolumeClaim", &name).await;
        ns.kill_pod(member).await;
        let is_gone = async || ns.find("PersistentVolumeClaim", &name).await.is_none_or(|it| it.uid() != claim.uid());
        e2e::eventually("the claim to be gone", 180, async || is_gone().await.then_some(())).await;
    };
    futures::future::join_all(members.iter().map(lose_one)).await;
}
