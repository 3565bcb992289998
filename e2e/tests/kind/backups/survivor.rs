//! Recovery from a lost quorum, through the plugin.

use serde_json::json;

use super::*;

#[tokio::test]
async fn a_lost_quorum_is_rebuilt_from_the_survivor() {
    let ns = namespace().await;
    let orders = database(&ns, "orders", json!({"replicas": 3})).await;
    fill(&orders, "key/").await;
    plugin_says(&ns, &["ctl", "--", "put", "typed", "by $(hand)"]).await;
    let read = ["ctl", "orders", "--member", "orders-2", "--", "get", "typed", "--print-value-only"];
    assert_eq!(plugin_says(&ns, &read).await, "by $(hand)");
    assert!(!plugin(&ns, &["ctl", "--", "no-such-command"]).await.status.success());
    let status: Value = serde_json::from_str(&plugin_says(&ns, &["status", "-o", "json"]).await).unwrap();
    assert_eq!((&status["members"][2]["revision"], &status["members"][2]["lag"]), (&json!(52), &json!(0)));
    let saved = orders.dump("").await;

    // Paused, so that the first loss is not healed before the second.
    ns.patch("ChronosDB", "orders", json!({"spec": {"paused": true}})).await;
    ns.wait("ChronosDB", "orders", "to be paused", Object::is_observed).await;
    for member in ["orders-0", "orders-1"] {
        let (node, directory) = ns.volume_path(&format!("data-{member}")).await;
        ns.on_node(&node, &["find", &directory, "-mindepth", "1", "-delete"]).await;
        ns.kill_containers(member).await;
    }
    ns.wait("ChronosDB", "orders", "QuorumLost", |it| it["status"]["phase"] == "QuorumLost").await;
    ns.patch("ChronosDB", "orders", json!({"spec": {"paused": false}})).await;

    let name = plugin_says(&ns, &["restore", "--survivor", "--yes"]).await;
    assert_ended(&ns.get(RESTORE, &name).await["status"], "Completed", "51 keys as of revision 52");
    assert_eq!(ns.wait_ready("ChronosDB", "orders").await["status"]["readyReplicas"], 3);
    assert_eq!(orders.dump("").await, saved);

    // The members that a backup was told of leave while it runs.
    ns.create(manifest(BACKUP, "shrinking", json!({"database": "orders"}))).await;
    ns.scale("ChronosDB", "orders", 1).await;
    assert_ended(&end_of(&ns, BACKUP, "shrinking").await, "Completed", "51 keys");
    assert_eq!(ns.wait_ready("ChronosDB", "orders").await["status"]["replicas"], 1);
}
