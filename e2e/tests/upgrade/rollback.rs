//! From the checkout back to the first release.

use std::collections::{BTreeMap, BTreeSet};

use e2e::{Object, Release};
use serde_json::{Value, json};

use crate::installation::{BACKUP, CLAIM, DATABASE, Installation, ORDERS};

#[tokio::test]
async fn a_rollback_destroys_nothing_whether_or_not_the_old_operator_can_read_the_record() {
    let site = Installation::of(Release::Checkout).await;
    roll_back_after_a_restore(&site).await;
    site.move_to(Release::Checkout).await;
    site.wait_all_ready().await;
    roll_back_with_data_set_aside(&site).await;
}

/// The database uses nothing that the first release would mishandle, so that release runs it.
async fn roll_back_after_a_restore(site: &Installation) {
    let backed_up = site.fill("backed-up/").await;
    site.back_up("new").await;
    site.fill("undone/").await;
    site.restore("undo", json!({"backupName": "new"})).await;
    let window = site.wait_archived().await;
    let keys = site.fill("later/").await;
    let writer = site.orders.writer().await;
    let (before, pods, claims) = (site.ready().await, site.pods().await, claims(site).await);
    let (backups, files) = (completed_backups(site).await, backup_files(site).await);

    site.move_to(Release::First).await;
    site.wait_all_ready().await;
    writer.wait_for_write().await;
    assert_eq!(site.wait_archived().await["fromRevision"], window["fromRevision"], "the archive has a gap");
    assert_eq!(site.ready().await["clusterId"], before["clusterId"]);
    // The first release takes the archiver's readiness probe away.
    let but_archiver = |mut pods: BTreeMap<String, Value>| {
        pods.retain(|name, _| !name.starts_with("orders-archiver-"));
        pods
    };
    assert_eq!(but_archiver(site.pods().await), but_archiver(pods), "the rollback restarted a pod");
    assert_eq!(self::claims(site).await, claims);
    assert_none_lost(&backups, &completed_backups(site).await);
    assert_none_lost(&files, &backup_files(site).await);
    site.assert_holds(&keys).await;
    writer.verify().await;
    assert_eq!(site.copy_of("new").await, backed_up);
}

/// The first release knows nothing of set-aside data, so the record's format must stop it.
async fn roll_back_with_data_set_aside(site: &Installation) {
    let keys = site.fill("survives/").await;
    let name = site.record().await["cluster"]["incarnation"].take();
    let directory = format!("set-aside-{}", name.text());
    lose_quorum(site).await;
    site.restore("rescue", json!({"survivor": true})).await;
    let is_listed = |it: &Value| it["status"]["setAside"].items().iter().any(|data| data["name"] == name);
    site.wait(DATABASE, ORDERS, "to list the data that is set aside", is_listed).await;
    assert_eq!(site.record().await["format"], 2);
    site.wait_archived().await;

    let set_aside = async || checksums(site, "data-orders-0", &directory).await;
    let (before, pods, claims, files) = (site.ready().await, site.pods().await, claims(site).await, set_aside().await);
    let writer = site.orders.writer().await;
    let assert_untouched = async || {
        writer.wait_for_write().await;
        site.assert_holds(&keys).await;
        assert_eq!(site.pods().await, pods, "a pod was restarted");
        assert_eq!(self::claims(site).await, claims);
        assert_eq!(set_aside().await, files);
        assert_eq!(site.record().await["format"], 2);
    };

    site.move_to(Release::First).await;
    site.wait(DATABASE, ORDERS, "to be stalled by NewerRecord", |it| it.is_stalled_by("NewerRecord")).await;
    assert_untouched().await;

    site.move_to(Release::Checkout).await;
    site.wait_all_ready().await;
    assert_eq!(site.ready().await["clusterId"], before["clusterId"]);
    site.wait(DATABASE, ORDERS, "to list the data that is set aside", is_listed).await;
    assert_untouched().await;
    writer.verify().await;
}

async fn lose_quorum(site: &Installation) {
    // Paused, so that the first loss is not healed before the second.
    site.patch(DATABASE, ORDERS, json!({"spec": {"paused": true}})).await;
    site.wait(DATABASE, ORDERS, "to be paused", Object::is_observed).await;
    for member in ["orders-1", "orders-2"] {
        let claim = site.get(CLAIM, &format!("data-{member}")).await;
        site.delete(CLAIM, claim.name()).await;
        site.delete("Pod", member).await;
        site.wait_list(CLAIM, "", "the claim to be gone", |all| all.iter().all(|it| it.uid() != claim.uid())).await;
    }
    site.wait(DATABASE, ORDERS, "QuorumLost", |it| it["status"]["phase"] == "QuorumLost").await;
    site.patch(DATABASE, ORDERS, json!({"spec": {"paused": false}})).await;
}

/// The UID of each claim that is not being deleted.
async fn claims(site: &Installation) -> BTreeMap<String, String> {
    let claims = site.list(CLAIM, "").await;
    claims.iter().filter(|it| !it.is_terminating()).map(|it| (it.name().into(), it.uid().into())).collect()
}

async fn completed_backups(site: &Installation) -> BTreeSet<String> {
    let backups = site.list(BACKUP, "").await;
    let completed = backups.iter().filter(|it| it["status"]["phase"] == "Completed");
    completed.map(|it| format!("{} at {}", it.name(), it["status"]["path"])).collect()
}

/// The files of the destination that are never written twice.
async fn backup_files(site: &Installation) -> BTreeSet<String> {
    checksums(site, "orders-backups", r". \( -name '*.seg' -o -name '*.zst' -o -name manifest.json \)").await
}

/// A line with the checksum and the path of each file that `find` selects with these arguments.
async fn checksums(site: &Installation, claim: &str, selection: &str) -> BTreeSet<String> {
    let lines = site.on_volume(claim, &format!("find {selection} -type f -exec sha256sum {{}} +")).await;
    assert!(!lines.is_empty(), "{claim} has no files in {selection}");
    lines.lines().map(String::from).collect()
}

#[track_caller]
fn assert_none_lost(before: &BTreeSet<String>, after: &BTreeSet<String>) {
    let lost: Vec<_> = before.difference(after).collect();
    assert!(lost.is_empty(), "lost or changed: {lost:#?}");
}
