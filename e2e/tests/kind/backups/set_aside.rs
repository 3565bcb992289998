//! Mistakes in the spec and in the record, and the data that outlives them.

use super::*;

#[tokio::test]
async fn a_restore_over_a_crashing_member_sets_its_newer_data_aside() {
    let ns = namespace().await;
    let orders = database(&ns, "orders", json!({"replicas": 1})).await;
    assert_ended(&run(&ns, BACKUP, "empty", json!({})).await, "Completed", "0 keys");
    fill(&orders, "newer/").await;
    let newer = orders.dump("").await;

    change(&ns, json!({"engine": {"extraFlags": ["--max-request-byte=1"]}})).await;
    let message = advice(&ns, "correct the spec").await;
    assert!(message.contains("max-request-byte") && !message.contains("ChronosDBRestore"), "{message}");
    ns.create(manifest(RESTORE, "rash", json!({"database": "orders", "source": {"backupName": "empty"}}))).await;
    ns.wait_condition("ChronosDB", "orders", "DataSetAside", "True").await;
    change(&ns, json!({"engine": {"extraFlags": null}})).await;
    let name = end_of(&ns, RESTORE, "rash").await["setAside"].take();
    assert_eq!(orders.dump("").await.len(), 0);

    let is_measured = |it: &Value| {
        let data = &it["status"]["setAside"][0];
        data["sizeBytes"].as_i64() > Some(0) && data["copies"][0]["directory"].text().starts_with("set-aside-")
    };
    assert_eq!(ns.wait("ChronosDB", "orders", "its size", is_measured).await["status"]["setAside"][0]["name"], name);
    assert_eq!(ns.wait_event("orders", "DataSetAside", 120).await["type"], "Warning");
    assert!(plugin_says(&ns, &["status"]).await.contains(&format!("data-orders-0  set-aside-{}", name.text())));
    let format =
        async || ns.get("ConfigMap", "orders-record").await["data"]["record.json"].text().contains(r#""format":2"#);
    assert!(format().await);

    plugin_says(&ns, &["restore", "--set-aside", name.text(), "--yes"]).await;
    assert_eq!(orders.dump("").await, newer);
    wait_for_directories(&ns, "orders-0", "the data and its original", |names| names.len() == 2).await;
    change(&ns, json!({"storage": {"discard": [name]}})).await;
    wait_for_directories(&ns, "orders-0", "the data alone", |names| names.len() == 1).await;
    ns.wait("ChronosDB", "orders", "nothing set aside", |it| it["status"]["setAside"].is_null()).await;
    // Authentication needs format 2 as well.
    assert_eq!(format().await, ns.get("ChronosDB", "orders").await.is("AuthEnabled"));
}

#[tokio::test]
async fn no_edit_and_no_loss_of_the_record_costs_the_data() {
    let ns = namespace().await;
    let orders = database(&ns, "orders", json!({"replicas": 1, "auth": {"enabled": true}})).await;
    fill(&orders, "key/").await;
    let (saved, pod) = (orders.dump("").await, ns.get("Pod", "orders-0").await);
    let text = async || ns.get("ConfigMap", "orders-record").await["data"]["record.json"].text().to_owned();
    let write =
        async |text: String| ns.patch("ConfigMap", "orders-record", json!({"data": {"record.json": text}})).await;
    let stalled = async |reason| ns.wait("ChronosDB", "orders", reason, |it| it.is_stalled_by(reason)).await;

    write(text().await.replace(r#""cluster":"#, r#""clustre":"#)).await;
    assert_eq!(ns.wait_event("orders", "RecordDamaged", 120).await["type"], "Warning");
    assert!(ns.get("ConfigMap", "orders-record").await["data"]["damaged.json"].text().contains("clustre"));
    ns.wait_ready("ChronosDB", "orders").await;

    let good = text().await;
    write(good.replace(r#""format":"#, r#""format":9"#)).await;
    stalled("NewerRecord").await;
    write(good.replace(r#""incarnation":"1-"#, r#""incarnation":"7-"#)).await;
    stalled("RecordDamaged").await;
    write(good.replacen('{', r#"{"ofALaterRelease":true,"#, 1)).await;
    ns.wait_ready("ChronosDB", "orders").await;
    assert_eq!(ns.get("Pod", "orders-0").await.uid(), pod.uid());
    change(&ns, json!({"podLabels": {"makes": "a-write"}})).await;
    ns.wait_ready("ChronosDB", "orders").await;
    assert!(text().await.contains("ofALaterRelease") && text().await.contains("a-write"));

    // With the record and its copy both gone, the volume itself is the way back.
    change(&ns, json!({"paused": true})).await;
    ns.kubectl(&["annotate", "pvc", "data-orders-0", "db.novacraft.com/record-"]).await;
    ns.delete("ConfigMap", "orders-record").await;
    change(&ns, json!({"paused": false})).await;
    stalled("RecordMissing").await;
    assert_eq!(orders.dump("").await, saved);
    assert_ended(&run(&ns, RESTORE, "rescue", json!({"source": {"survivor": true}})).await, "Completed", "50 keys");
    assert_eq!(orders.dump("").await, saved);
}
