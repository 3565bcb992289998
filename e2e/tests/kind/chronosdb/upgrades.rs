//! Upgrades, and their rollback.

use super::*;

fn versions(status: &Value) -> Vec<&str> {
    status["members"].items().iter().map(|member| member["version"].text()).collect()
}

#[tokio::test]
async fn an_upgrade_passes_through_its_phases_and_loses_no_write() {
    let [oldest, middle, newest] = &kind::etcd_versions();
    let site = Site::new().await;
    let writer = site.start(json!({"version": oldest, "upgrade": {"backupFirst": false}})).await;

    // Two minor versions on lies a release that cannot be skipped to, or one that the operator does not know.
    let next = kind::minor(oldest) + 1;
    site.change(json!({"version": format!("3.{}.1", next + 1)})).await;
    let refusal = site.wait_condition(KIND, NAME, "Stalled", "True").await;
    // Only from 3.5.32 and 3.6.11 on can a database leave its minor version.
    let patch: u32 = oldest.rsplit('.').next().unwrap().parse().unwrap();
    let needs_patch = matches!((kind::minor(oldest), patch), (5, ..32) | (6, ..11));
    let step = if needs_patch { format!("a later 3.{}", next - 1) } else { format!("a 3.{next}") };
    let is_skip =
        refusal["reason"] == "UpgradeRefused" && refusal["message"].text().contains(&format!("{step} release first"));
    assert!(is_skip || next >= 7 && refusal["message"].text().contains("unknown to this operator"), "{refusal}");
    assert!(site.get(KIND, NAME).await.is("Available"));

    let alarms = site.watch_alarms(NAME).await;
    for version in [middle, newest] {
        site.change(json!({"version": format!("v{version}")})).await;
        let status = site.ready().await;
        note_pause(&writer, &format!("the upgrade to {version}")).await;
        assert_eq!(
            (status["upgrade"]["phase"].text(), status["currentVersion"].text()),
            ("Completed", version.as_str())
        );
        assert_eq!(versions(&status), [version; 3]);
    }
    // Events follow the status that they are about.
    let are_all_in = |reasons: &Vec<String>| reasons.iter().filter(|reason| *reason == "UpgradeCompleted").count() == 2;
    let reasons = e2e::eventually("the last Event", 180, async || Some(site.reasons().await).filter(are_all_in)).await;
    for phase in ["Validating", "Canary", "Rolling", "Verifying", "Completed"] {
        assert_eq!(
            reasons.iter().filter(|reason| **reason == format!("Upgrade{phase}")).count(),
            2,
            "{phase}: {reasons:?}"
        );
    }
    alarms.assert_none().await;

    site.change(json!({"version": oldest})).await;
    assert!(site.stalled("UpgradeRefused").await.contains("cannot go back"));
    writer.verify().await;
}

#[tokio::test]
async fn a_missing_or_crashing_image_is_rolled_back() {
    let version = &kind::etcd_versions()[1];
    let site = Site::new().await;
    let writer =
        site.start(json!({"version": version, "upgrade": {"backupFirst": false, "memberTimeout": "25s"}})).await;
    let ids = member_ids(&site.ready().await);

    let missing = format!("image gcr.io/etcd-development/etcd:v3.{}.99", kind::minor(version));
    for (release, cause) in [("missing", missing.as_str()), ("crashing", "etcd keeps failing")] {
        site.change(json!({"version": release})).await;
        let message = site.stalled("UpgradeRolledBack").await;
        note_pause(&writer, &format!("the rollback from a {release} image")).await;
        assert!(message.contains(cause), "{message}");
        let status = site.until("RolledBack", |status| status["upgrade"]["phase"] == "RolledBack").await;
        assert_eq!((versions(&status), member_ids(&status)), (vec![version.as_str(); 3], ids.clone()));
    }

    // The user takes a good upgrade back midway.
    site.change(json!({"version": kind::etcd_versions()[2], "upgrade": {"memberTimeout": "5m"}})).await;
    site.until("the canary to have moved", |status| versions(status).contains(&&*kind::etcd_versions()[2])).await;
    site.change(json!({"version": version})).await;
    let status = site.ready().await;
    assert_eq!((status["upgrade"]["phase"].text(), versions(&status)), ("RolledBack", vec![version.as_str(); 3]));
    writer.verify().await;
}
