//! Changes of settings, and a database that runs out of space.

use super::*;

#[tokio::test]
async fn changes_roll_out_and_a_bad_one_stops_at_one_member() {
    let site = Site::new().await;
    let writer = site.start(json!({})).await;
    let (ids, first) = (member_ids(&site.ready().await), site.pods().await);

    site.change(json!({"engine": {"extraFlags": ["--no-such-flag=$(HOME)"]}})).await;
    let is_told =
        |status: &Value| status["members"].items().iter().any(|it| it["message"].text().contains("no-such-flag"));
    site.until("the cause to show", is_told).await;
    site.change(json!({"engine": {"extraFlags": null}})).await;
    site.ready().await;
    let second = site.pods().await;
    assert_eq!(second.iter().filter(|(name, uid)| first[*name] != **uid).count(), 1);

    let labels = json!({"team": "a", "db.novacraft.com/component": "other"});
    site.change(json!({"paused": true, "podLabels": labels, "restartedAt": "now"})).await;
    site.stalled("Paused").await;
    assert_eq!(site.pods().await, second);
    let alarms = site.watch_alarms(NAME).await;
    site.change(json!({"paused": false})).await;
    site.ready().await;
    note_pause(&writer, "a rolling restart").await;
    assert_eq!(site.list("Pod", &format!("{MEMBERS},team=a")).await.len(), 3);

    site.change(json!({"hibernated": true})).await;
    assert_eq!(site.ready().await["phase"], "Hibernated");
    assert_eq!(site.pods().await.len(), 0);
    site.change(json!({"hibernated": false})).await;
    assert_eq!(member_ids(&site.ready().await), ids);
    writer.verify().await;
    alarms.assert_none().await;
}

#[tokio::test]
async fn a_full_database_is_repaired_where_compaction_can_and_otherwise_explained() {
    let site = Site::new().await;
    site.declare(json!({"replicas": 1, "engine": {"quota": "16Mi"}, "auth": {"enabled": true}})).await;
    site.ready().await;
    let mut client = site.database(NAME).await.client().await;
    let mut number = 0;
    let mut fill = async |key: fn(u32) -> String| {
        for _ in 0..400 {
            number += 1;
            if let Err(error) = client.put(key(number), vec![7; 256 << 10], None).await {
                return assert!(error.to_string().contains("database space exceeded"), "{error}");
            }
        }
        panic!("the quota was never hit");
    };
    let repairs = async || site.reasons().await.iter().filter(|reason| *reason == "SpaceRecovered").count();
    // Whether there is room again, rather than a stall.
    let is_repaired = async |before: usize| {
        let verdict = async || match repairs().await > before {
            true => Some(true),
            false => site.get(KIND, NAME).await.is_stalled_by("OutOfSpace").then_some(false),
        };
        e2e::eventually("the alarm to be lifted or explained", 180, verdict).await
    };

    fill(|_| "history".into()).await;
    assert!(is_repaired(0).await);
    let events = site.events(NAME).await;
    assert!(events.iter().any(|event| event["reason"] == "HistoryDropped" && event["type"] == "Warning"));

    // Defragmenting wins back the file's slack, until live keys take nine tenths of the quota.
    for round in 1.. {
        assert!(round < 10, "live keys never filled the database");
        fill(|number| format!("live/{number}")).await;
        if !is_repaired(round).await {
            break;
        }
    }
    assert!(site.stalled("OutOfSpace").await.contains("delete keys, or raise engine.quota"));
    client.delete("live/", Some(etcd_client::DeleteOptions::new().with_prefix())).await.unwrap();
    site.ready().await;
    client.put("after", "", None).await.unwrap();
    assert_eq!(client.get("history", None).await.unwrap().kvs()[0].value().len(), 256 << 10);

    // The test cluster's volumes cannot grow.
    let pods = site.pods().await;
    site.change(json!({"storage": {"size": "200Gi"}})).await;
    assert!(site.stalled("VolumeNotExpandable").await.contains("data-db-0 cannot grow to 200Gi"));
    let size = |set: &Value| set["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"].clone();
    site.wait("StatefulSet", NAME, "the new size for new members", |set| size(set) == "200Gi").await;
    site.change(json!({"storage": {"size": "8Gi"}})).await;
    site.wait("StatefulSet", NAME, "the size from before", |set| size(set) == "8Gi").await;
    site.ready().await;
    assert_eq!(site.pods().await, pods);
}
