//! From the first release to the checkout.

use e2e::{Object, Release};
use serde_json::{Value, json};

use crate::installation::{DATABASE, Installation, ORDERS, RECORD, RESTORE, record_in};

#[tokio::test]
async fn an_upgrade_restarts_no_pod_loses_no_write_and_keeps_old_backups_restorable() {
    let site = Installation::of(Release::First).await;
    let backed_up = site.fill("backed-up/").await;
    site.back_up("old").await;
    site.restore("old", json!({"backupName": "old"})).await;
    let window = site.wait_archived().await;
    let archived = site.fill("archived/").await;
    let revision = site.revision().await;
    site.fill("later/").await;
    site.wait_archived().await;
    let (before, pods) = (site.ready().await, site.pods().await);
    let writer = site.orders.writer().await;

    let alarms = site.watch_alarms(ORDERS).await;
    site.move_to(Release::Checkout).await;
    site.wait_all_ready().await;
    writer.wait_for_write().await;
    let grown = site.wait_archived().await;
    assert_eq!(grown["fromRevision"], window["fromRevision"], "the archive has a gap");
    assert_eq!(site.get(RESTORE, "old").await["status"]["phase"], "Completed");
    assert_eq!(site.pods().await, pods, "the upgrade restarted a pod");
    alarms.assert_none().await;

    damage_record(&site).await;
    assert_eq!(site.ready().await["clusterId"], before["clusterId"]);
    site.assert_holds(&archived).await;
    assert_eq!(site.pods().await, pods, "a damaged record restarted a pod");

    wipe_old_member(&site, "orders-0").await;
    assert_eq!(site.ready().await["clusterId"], before["clusterId"]);
    site.back_up("new").await;
    writer.verify().await;

    assert_eq!(site.copy_of("old").await, backed_up);
    site.restore("rewind", json!({"revision": revision})).await;
    assert_eq!(site.orders.dump("").await, archived);
}

/// Misspells the key that says that the database has data, and waits until the record is mended.
async fn damage_record(site: &Installation) {
    assert_runs_old_agent(site, "orders-0").await;
    let record = site.record().await;
    let damaged = record.to_string().replace(r#""cluster":"#, r#""clutser":"#);
    assert!(damaged.contains("clutser"), "{record}");
    site.patch("ConfigMap", RECORD, json!({"data": {"record.json": damaged}})).await;
    site.wait("ConfigMap", RECORD, "to name its cluster again", |it| record_in(it)["cluster"] == record["cluster"])
        .await;
    // The status may still be the one from before the damage.
    site.patch_status(DATABASE, ORDERS, json!({"observedGeneration": 0})).await;
}

/// Empties a member's volume under its old agent, and waits until a new member has taken its place.
async fn wipe_old_member(site: &Installation, name: &str) {
    assert_runs_old_agent(site, name).await;
    let id = |status: &Value| Some(status["members"].items().iter().find(|it| it["name"] == name)?["id"].clone());
    let old = id(&site.ready().await);
    site.on_volume(&format!("data-{name}"), "find . -mindepth 1 -delete").await;
    site.kill_containers(name).await;
    let is_replaced = |it: &Value| id(&it["status"]).is_some_and(|new| Some(new) != old);
    site.wait(DATABASE, ORDERS, "the member to be replaced", is_replaced).await;
}

async fn assert_runs_old_agent(site: &Installation, member: &str) {
    let agent = site.get("Pod", member).await["spec"]["initContainers"][0]["image"].take();
    assert!(agent.text().ends_with(Release::First.name()), "{member} runs {agent}");
}
