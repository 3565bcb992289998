//! Members that lose their data, and a lost quorum.

use super::*;

#[tokio::test]
async fn a_member_whose_volume_is_wiped_corrupted_or_deleted_rejoins_empty() {
    let site = Site::new().await;
    let writer = site.start(json!({"healing": {"replaceAfter": "Never"}, "auth": {"enabled": true}})).await;

    // The first member is the one that a naive operator would start as a new cluster.
    let status = site.ready().await;
    site.on_volume("db-0", "rm -rf \"$PWD\"").await;
    site.kill_containers("db-0").await;
    let status = site.replaced(&status, "db-0").await;

    // It is stopped first, or it would write its own good pages over the bad ones.
    site.signal_engine("db-1", "STOP").await;
    site.on_volume("db-1", "dd if=/dev/urandom of=member/snap/db bs=64k count=4 conv=notrunc").await;
    site.signal_engine("db-1", "KILL").await;
    let status = site.replaced(&status, "db-1").await;

    site.signal_engine("db-0", "STOP").await;
    site.on_volume("db-0", "truncate -s 0 member/wal/*.wal").await;
    site.signal_engine("db-0", "KILL").await;
    let status = site.replaced(&status, "db-0").await;

    site.delete("PersistentVolumeClaim", "data-db-2").await;
    let healed = site.replaced(&status, "db-2").await;

    assert_eq!(healed["clusterId"], status["clusterId"]);
    assert_eq!(site.reasons().await.iter().filter(|reason| *reason == "MemberReplaced").count(), 4);
    writer.verify().await;
}

#[tokio::test]
async fn a_lost_quorum_is_shown_and_waited_out() {
    let site = Site::new().await;
    let writer = site.start(json!({"healing": {"replaceAfter": "40s"}})).await;
    let (before, pods) = (site.ready().await, site.pods().await);
    let frozen = followers(&before);
    let signal = async |signal: &str| {
        for member in &frozen {
            site.signal_engine(member, signal).await;
        }
    };

    signal("STOP").await;
    let message = site.stalled("QuorumLost").await;
    assert!(frozen.iter().all(|member| message.contains(member)) && message.contains("ChronosDBRestore"), "{message}");
    let lost = site.get(KIND, NAME).await;
    assert!(lost["status"]["phase"] == "QuorumLost" && !lost.is("Available") && lost["status"]["leader"].is_null());

    signal("CONT").await;
    assert_eq!(member_ids(&site.ready().await), member_ids(&before));
    assert_eq!(site.pods().await, pods);
    writer.verify().await;
}

#[tokio::test]
async fn a_member_whose_data_differs_is_replaced_and_so_is_one_that_was_removed_by_hand() {
    let site = Site::new().await;
    let prefix = if kind::minor(&kind::etcd_versions()[2]) < 6 { "experimental-" } else { "" };
    let writer = site.start(json!({"engine": {"extraFlags": [format!("--{prefix}corrupt-check-time=5s")]}})).await;
    let (status, database) = (site.ready().await, site.database(NAME).await);
    // What follows the value fills its page, so that no later write moves it.
    for (key, value) in
        [("balance", "the-right-value".into()), ("filler", "x".repeat(5000)), ("more", "x".repeat(5000))]
    {
        database.client().await.put(key, value, None).await.unwrap();
    }
    let odd = status["leader"].text();
    database.client().await.put("last", "the-last-value", None).await.unwrap();
    site.on_volume(odd, "timeout 60 sh -c 'until grep -qa the-last-value member/snap/db; do sleep 0.1; done'").await;

    // Written in place, so that it lands in the pages that the engine has mapped. Its log stays as it is.
    let flip = "for at in $(grep -boa the-right-value member/snap/db | cut -d: -f1); do
          printf the-wrong-value | dd of=member/snap/db bs=1 seek=$at conv=notrunc
        done";
    site.signal_engine(odd, "STOP").await;
    site.on_volume(odd, flip).await;
    site.signal_engine(odd, "CONT").await;
    let healed = site.replaced(&status, odd).await;
    assert!(site.reasons().await.contains(&"CorruptionCleared".into()));
    assert_eq!(database.dump("balance").await.into_values().collect::<Vec<_>>(), [b"the-right-value"]);

    let removed = &followers(&healed)[0];
    let id = u64::from_str_radix(&member_ids(&healed)[removed], 16).unwrap();
    // The engine removes nobody until its peers have been connected for five seconds.
    e2e::eventually("the removal", 60, async || database.client().await.member_remove(id).await.ok()).await;
    site.replaced(&healed, removed).await;
    writer.verify().await;
}
