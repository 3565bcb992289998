//! S3, and the archive.

use chrono::{FixedOffset, Utc};
use etcd_client::DeleteOptions;
use object_store::ObjectStoreExt;
use object_store::aws::AmazonS3Builder;
use serde_json::json;

use super::*;

#[tokio::test]
async fn a_mass_delete_is_undone_and_the_bucket_alone_brings_the_database_back() {
    let ns = namespace().await;
    let minio = ns.minio().await;
    let mut s3 = json!({
        "bucket": minio.bucket,
        "prefix": "/team/",
        "endpoint": format!("{}/", minio.endpoint),
        "credentialsSecret": minio.credentials_secret,
    });
    let policy = json!({"destination": {"s3": s3}, "continuous": {"enabled": true}});
    let orders = database(&ns, "orders", json!({"replicas": 1, "backup": policy, "auth": {"enabled": true}})).await;
    ns.wait_condition("ChronosDB", "orders", "Archiving", "True").await;
    ns.wait_condition("ChronosDB", "orders", "BackupsAtRisk", "False").await;

    fill(&orders, "key/").await;
    let saved = orders.dump("").await;
    let (mut wrong_secret, mut wrong_bucket) = (s3.clone(), s3.clone());
    (wrong_secret["credentialsSecret"], wrong_bucket["bucket"]) = (json!("absent"), json!("absent"));
    let (no_secret, no_bucket, early) = tokio::join!(
        run(&ns, BACKUP, "no-secret", json!({"destination": {"s3": wrong_secret}})),
        run(&ns, BACKUP, "no-bucket", json!({"destination": {"s3": wrong_bucket}})),
        plugin(&ns, &["restore", "--time", "2001-01-01T00:00:00Z", "--yes"]),
    );
    assert_ended(&no_secret, "Failed", "the Secret absent does not exist");
    assert_ended(&no_bucket, "Failed", "the bucket does not exist");
    let refusal = String::from_utf8_lossy(&early.stderr);
    assert!(early.status.code() == Some(1) && refusal.contains("(revisions 1 to "), "{refusal}");

    let moment = Utc::now().with_timezone(&FixedOffset::east_opt(19_800).unwrap()).to_rfc3339();
    orders.client().await.delete("key/", Some(DeleteOptions::new().with_prefix())).await.unwrap();
    assert_eq!(plugin(&ns, &["restore", "--time", &moment]).await.status.code(), Some(3), "nobody confirmed");
    plugin_says(&ns, &["restore", "--time", &moment, "--no-backup-first", "--yes"]).await;
    assert_eq!(orders.dump("").await, saved);

    // The restore began another history, which gets a base and a window of its own.
    let is_new = |it: &Value| it["status"]["backup"]["window"]["fromRevision"].as_i64() > Some(52);
    ns.wait("ChronosDB", "orders", "a new window", is_new).await;
    assert!(plugin_says(&ns, &["status"]).await.contains("Restorable:"));
    let oldest = ns.list(BACKUP, "db.novacraft.com/trigger=archive").await.remove(0);

    let bucket = AmazonS3Builder::new()
        .with_client_options(object_store::ClientOptions::new().with_allow_http(true).with_no_system_certificates(true))
        .with_endpoint(format!("http://{}", ns.tunnel("minio", 9000).await))
        .with_bucket_name(&minio.bucket)
        .with_access_key_id(&minio.access_key)
        .with_secret_access_key(&minio.secret_key)
        .build()
        .unwrap();
    let file = format!("team/{}/snapshot.db.zst", oldest["status"]["path"].text()).into();
    let mut bytes = bucket.get(&file).await.unwrap().bytes().await.unwrap().to_vec();
    bytes[100] ^= 1;
    bucket.put(&file, bytes.into()).await.unwrap();
    // That backup was taken with a Secret that is now gone.
    let keys = ns.get("Secret", s3["credentialsSecret"].text()).await;
    ns.create(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "renamed"}, "data": keys["data"]}))
        .await;
    s3["credentialsSecret"] = json!("renamed");
    change(&ns, json!({"backup": {"destination": {"s3": s3}}})).await;
    ns.delete("Secret", keys.name()).await;
    assert_ended(
        &run(&ns, RESTORE, "flipped", json!({"source": {"backupName": oldest.name()}})).await,
        "Failed",
        "is corrupt",
    );

    let was_closed = ns.get("ChronosDB", "orders").await.is("AuthEnabled");
    erase(&ns, "orders").await;
    ns.kubectl(&["delete", "chronosdbbackups,chronosdbrestores", "--all"]).await;
    let source = json!({"destination": {"s3": s3}, "path": format!("{}/orders", ns.name())});
    let alarms = ns.watch_alarms("copy").await;
    let spec = |auth: Value| json!({"replicas": 1, "restoreFrom": source, "auth": auth});
    let (copy, unset) =
        tokio::join!(database(&ns, "copy", spec(json!({"enabled": true}))), database(&ns, "unset", spec(json!({}))));
    assert_eq!(copy.dump("").await, saved);
    alarms.assert_none().await;

    // A spec that leaves authentication unset does not open the data, and the condition's advice works.
    let reason = |it: &Value| it.condition("AuthEnabled").map(|condition| condition["reason"].text().to_owned());
    let expected = was_closed.then_some("RestoresLimited");
    ns.wait("ChronosDB", "unset", "to be as closed as its source", |it| reason(it).as_deref() == expected).await;
    ns.patch("ChronosDB", "unset", json!({"spec": {"auth": {"enabled": true}}})).await;
    ns.wait("ChronosDB", "unset", "to be managed", |it| reason(it).as_deref() == Some("Enabled")).await;
    ns.wait_ready("ChronosDB", "unset").await;
    assert_eq!(unset.dump("").await, saved);
}
