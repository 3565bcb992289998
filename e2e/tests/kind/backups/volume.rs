//! The default destination.

use e2e::Object;
use etcd_client::DeleteOptions;
use serde_json::{Value, json};

use super::*;

#[tokio::test]
async fn a_volume_on_another_node_undoes_a_mass_delete_and_outlives_the_database() {
    let ns = namespace().await;
    let on = |node: &String| json!({"kubernetes.io/hostname": node});
    let nodes = ns.workers().await;
    let policy = json!({"nodeSelector": on(&nodes[1]), "continuous": {"enabled": true}});
    let alarms = ns.watch_alarms("orders").await;
    let orders = database(
        &ns,
        "orders",
        json!({"replicas": 1, "nodeSelector": on(&nodes[0]), "backup": policy, "auth": {"enabled": true}}),
    )
    .await;
    ns.wait_condition("ChronosDB", "orders", "Archiving", "True").await;
    fill(&orders, "key/").await;
    let (saved, credentials) = (orders.dump("").await, orders.tls().await);

    let backup = run(&ns, BACKUP, "first", json!({})).await;
    assert_ended(&backup, "Completed", "50 keys at revision 51");
    ns.wait_condition("ChronosDB", "orders", "BackupsAtRisk", "True").await;
    let (node, directory) = ns.volume_path("orders-backups").await;
    assert_ne!(node, ns.volume_path("data-orders-0").await.0);

    fill(&orders, "later/").await;
    let whole = orders.dump("").await;
    orders.client().await.delete("key/", Some(DeleteOptions::new().with_prefix())).await.unwrap();
    let undo = manifest(RESTORE, "undo", json!({"database": "orders", "source": {"revision": 101}}));
    ns.create(&undo).await;
    let phases = ["Preparing", "BackingUp", "Starting", "Completed", "Failed"];
    for reached in [0, 2] {
        ns.wait(RESTORE, "undo", phases[reached], |it| phases[reached..].contains(&it["status"]["phase"].text())).await;
        ns.kill_operator(Operator::ChronosDb).await;
    }
    let restore = end_of(&ns, RESTORE, "undo").await;
    assert_ended(&restore, "Completed", "100 keys as of revision 101");
    assert_eq!(orders.dump("").await, whole);
    assert_eq!(ns.get(BACKUP, restore["previousStateBackup"].text()).await["status"]["keyCount"], 50);
    wait_for_directories(&ns, "orders-0", "the new data alone", |names| names == [restore["incarnation"].text()]).await;
    let write = async || orders.connect(credentials.clone()).await.ok()?.put("after", "the restore", None).await.ok();
    let answer = e2e::eventually("a write with the credentials from before", 60, write).await;
    assert!(answer.header().unwrap().revision() > 102);
    alarms.assert_none().await;

    ns.delete(RESTORE, "undo").await;
    ns.create(&undo).await;
    assert_ended(&end_of(&ns, RESTORE, "undo").await, "Completed", "has run before");

    let before: Value = ns.get(BACKUP, restore["previousStateBackup"].text()).await;
    let file = format!("{directory}/{}/snapshot.db.zst", before["status"]["path"].text());
    let flip = r#"byte=$(od -An -tu1 -j300 -N1 "$0"); printf "\\$(printf %o $((byte ^ 1)))" | dd of="$0" bs=1 seek=300 conv=notrunc"#;
    ns.on_node(&node, &["bash", "-c", flip, &file]).await;
    assert_ended(
        &run(&ns, RESTORE, "flipped", json!({"source": {"backupName": before.name()}})).await,
        "Failed",
        "is corrupt",
    );
    ns.wait_ready("ChronosDB", "orders").await;
    assert_eq!(orders.dump("").await.len(), 101);

    ns.delete(BACKUP, "first").await;
    erase(&ns, "orders").await;
    let source = json!({"destination": backup["destination"], "path": backup["path"]});
    let alarms = ns.watch_alarms("orders").await;
    let spec = json!({"replicas": 3, "restoreFrom": source, "auth": {"enabled": true}});
    assert_eq!(database(&ns, "orders", spec).await.dump("").await, saved);
    alarms.assert_none().await;
}
