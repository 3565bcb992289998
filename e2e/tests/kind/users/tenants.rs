//! Two teams share a database through an upgrade and a restore.

use chrono::Utc;
use etcd_client::{Compare, CompareOp, GetOptions, Txn, TxnOp, WatchOptions};

use super::*;

/// Two releases that may have users: the suite's last two, or else its last from two repositories.
fn releases() -> (String, String, Value) {
    let [_, middle, newest] = kind::etcd_versions();
    if kind::minor(&middle) > 5 || middle.rsplit('.').next().and_then(|patch| patch.parse().ok()) >= Some(30_u32) {
        return (middle, newest, json!({}));
    }
    let next = json!({"version": newest, "image": format!("quay.io/coreos/etcd:v{newest}")});
    ("1.2.3".into(), "next".into(), json!({"catalog": {"next": next}}))
}

/// Whether a watch reports a write of `key`, or is refused.
async fn sees(platform: &Platform, user: &Database, from: &str, options: WatchOptions, key: &str) -> bool {
    let revision = platform
        .root
        .client()
        .await
        .put(key, "secret", None)
        .await
        .expect("a write")
        .header()
        .expect("a header")
        .revision();
    let mut client = user.client().await;
    let mut watch = client.watch(from, Some(options.with_start_revision(revision))).await.expect("a stream");
    loop {
        let answer = watch.message().await.expect("an answer").expect("an open stream");
        if answer.canceled() {
            assert!(answer.cancel_reason().contains("permission denied"), "{}", answer.cancel_reason());
            return false;
        } else if answer.events().iter().flat_map(|event| event.kv()).any(|pair| pair.key() == key.as_bytes()) {
            return true;
        }
    }
}

async fn assert_kept_apart(platform: &Platform, a: &Database, b: &Database) {
    for (user, own, other) in [(a, "/a/key", "/b/key"), (b, "/b/key", "/a/key")] {
        let mut client = user.client().await;
        client.put(own, "value", None).await.expect("a write of its own key");
        let get = || Txn::new().and_then([TxnOp::get(other, None)]);
        let compare = Txn::new().when([Compare::value(other, CompareOp::Equal, "value")]);
        let refused = [
            is_denial(&client.get(other, None).await),
            is_denial(&client.put(other, "value", None).await),
            is_denial(&client.get("/", Some(GetOptions::new().with_prefix())).await),
            is_denial(&client.get(own, Some(GetOptions::new().with_from_key())).await),
            is_denial(&client.txn(get()).await),
            is_denial(&client.txn(Txn::new().and_then([TxnOp::txn(get())])).await),
            is_denial(&client.txn(compare).await),
            is_denial(&client.user_list().await),
            !sees(platform, user, other, WatchOptions::new(), other).await,
            !sees(platform, user, "/", WatchOptions::new().with_prefix(), other).await,
        ];
        assert_eq!(refused, [true; 10], "{own}");
        assert!(sees(platform, user, own, WatchOptions::new(), own).await);
    }
    let leaks = sees(platform, a, "/a/key", WatchOptions::new().with_from_key(), "/b/key").await;
    assert_eq!(platform.ns.get(KIND, NAME).await.is("WatchesLeak"), leaks);
}

#[tokio::test]
async fn two_tenants_write_through_an_upgrade_and_a_restore_and_never_read_each_other() {
    let (from, to, values) = releases();
    let backup = json!({"continuous": {"enabled": true}});
    let platform =
        Platform::start_with(json!({"version": from, "auth": {"enabled": true}, "backup": backup}), values).await;
    let (ns, [team_a, team_b]) = (&platform.ns, &platform.teams);
    let gone = platform.add_user(team_a, "gone", "/a/", json!({})).await;
    let a = platform.add_user(team_a, "app", "/a/", json!({})).await;
    plugin_says(ns, &["ctl", "--", "user", "add", "legacy:word"]).await;
    let b = platform.add_user(team_b, "app", "/b/", json!({"login": "Password"})).await;
    let writers = [a.writer().await, b.writer().await];
    platform.change(json!({"version": to})).await;
    assert_eq!(ns.wait_ready(KIND, NAME).await["status"]["upgrade"]["phase"], "Completed");
    futures::future::join_all(writers.map(kind::Writer::verify)).await;
    assert_kept_apart(&platform, &a, &b).await;

    ns.wait_condition(KIND, NAME, "Archiving", "True").await;
    let (saved, moment) = ([a.dump("/a/key").await, b.dump("/b/key").await], Utc::now());
    a.client().await.delete("/a/key", None).await.unwrap();
    let writers = [a.writer().await, b.writer().await];
    let restore = json!({"database": NAME, "source": {"time": moment.to_rfc3339()}});
    ns.create(manifest("ChronosDBRestore", "undo", restore)).await;

    // This user is deleted after the restored data was built.
    ns.wait("ChronosDBRestore", "undo", "its data", |it| it["status"]["phase"] == "BackingUp").await;
    team_a.delete(USER, "gone").await;
    wait_until_denied(&gone, "/a/key").await;
    let forbidden = [ForbiddenRead::start(gone, "/a/key"), ForbiddenRead::start(a.clone(), "/b/key")];
    let restored = ns.wait_ready("ChronosDBRestore", "undo").await;
    assert_eq!(restored["status"]["otherUsers"], json!(["legacy"]));
    assert_eq!([a.dump("/a/key").await, b.dump("/b/key").await], saved);
    futures::future::join_all(writers.each_ref().map(kind::Writer::wait_for_write)).await;
    ns.wait_ready(KIND, NAME).await;
    futures::future::join_all(forbidden.map(ForbiddenRead::assert_never_succeeded)).await;
    assert_kept_apart(&platform, &a, &b).await;
}
