//! A restore gives a state that the database once had, and opens nothing that was closed.

use super::*;

#[tokio::test]
async fn a_volume_that_is_put_back_ends_the_window_and_authentication_outlives_a_restore() {
    let ns = namespace().await;
    let orders =
        database(&ns, "orders", json!({"replicas": 1, "auth": {}, "backup": {"continuous": {"enabled": true}}})).await;
    ns.wait_condition("ChronosDB", "orders", "Archiving", "True").await;
    let asleep = async |script: &str| {
        change(&ns, json!({"hibernated": true})).await;
        ns.wait_ready("ChronosDB", "orders").await;
        ns.wait_list("Pod", "db.novacraft.com/component=archiver", "to be gone", <[Value]>::is_empty).await;
        ns.on_volume("orders-0", script).await;
    };
    asleep("cp -a member ../snapshot").await;
    change(&ns, json!({"hibernated": false})).await;
    ns.wait_condition("ChronosDB", "orders", "Archiving", "True").await;
    fill(&orders, "undone/").await;

    // The revisions have caught up by the time that the archiver looks again.
    asleep("rm -r member; mv ../snapshot member").await;
    change(&ns, json!({"hibernated": false, "backup": {"continuous": {"enabled": false}}})).await;
    fill(&orders, "real/").await;
    fill(&orders, "more/").await;
    change(&ns, json!({"backup": {"continuous": {"enabled": true}}})).await;
    let broken = ns.wait_event("orders", "ArchiveBroken", 120).await;
    assert!(broken["type"] == "Warning" && broken["message"].text().contains("put back in time"), "{broken}");
    ns.wait("ChronosDB", "orders", "a new window", |it| it["status"]["backup"]["window"]["fromRevision"] == 101).await;
    let before_auth = ns.list(BACKUP, "db.novacraft.com/trigger=archive").await;
    assert_eq!(before_auth.len(), 2);

    for arguments in ["user add root --no-password", "user grant-role root root", "auth enable"] {
        plugin_says(&ns, &["ctl", "--"].into_iter().chain(arguments.split(' ')).collect::<Vec<_>>()).await;
    }
    ns.wait_condition("ChronosDB", "orders", "AuthEnabled", "True").await;
    let opening = json!({"source": {"backupName": before_auth[1].name()}, "backupFirst": false});
    assert_ended(&run(&ns, RESTORE, "opening", opening).await, "Failed", "switch etcd's authentication off");

    let has_base = |all: &[Value]| all.len() == 3 && all.iter().all(|base| base.is("Ready"));
    ns.wait_list(BACKUP, "db.novacraft.com/trigger=archive", "a base with the users", has_base).await;
    fill(&orders, "closed/").await;
    let real = orders.dump("").await;
    assert_ended(&run(&ns, RESTORE, "last", json!({"source": {"revision": 151}})).await, "Completed", "150 keys");
    assert_eq!(orders.dump("").await, real);
    assert!(plugin_says(&ns, &["ctl", "--", "auth", "status"]).await.contains("Authentication Status: true"));
}
