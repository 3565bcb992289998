//! Schedules, retention, and the ways in which a backup fails.

use serde_json::{Value, json};

use super::*;

#[tokio::test]
async fn retention_removes_scheduled_backups_with_their_data_and_failures_leave_nothing() {
    let ns = namespace().await;
    let alarms = ns.watch_alarms("orders").await;
    let versions = kind::etcd_versions();
    let policy = json!({"schedule": "* * * * *", "timeZone": "Asia/Kolkata", "retention": {"count": 1}});
    database(&ns, "orders", json!({"replicas": 1, "version": versions[1], "backup": policy})).await;
    plugin_says(&ns, &["backup", "--name", "by-hand"]).await;

    let scheduled = "db.novacraft.com/trigger=schedule";
    let first = ns.wait_list(BACKUP, scheduled, "a run", |all| !all.is_empty()).await.remove(0);
    let ended = end_of(&ns, BACKUP, first.name()).await;
    assert_ended(&ended, "Completed", "verified");
    ns.wait_gone(BACKUP, first.name()).await;
    let summary = &ns.get("ChronosDB", "orders").await["status"]["backup"];
    // The last to succeed is the next run, or the manual backup if that overtook it.
    let is_later = summary["lastSuccessTime"].text() > ended["completionTime"].text();
    assert!(is_later && summary["nextScheduleTime"].is_string(), "{summary}");
    ns.patch("ChronosDB", "orders", json!({"spec": {"backup": {"schedule": null}}})).await;
    let is_idle = |all: &[Value]| all.len() == 1 && all[0].is("Ready");
    ns.wait_list(BACKUP, scheduled, "one backup", is_idle).await;
    let (node, directory) = ns.volume_path("orders-backups").await;
    let stored = async || ns.on_node(&node, &["ls", &format!("{directory}/{}/orders/backups", ns.name())]).await;
    let kept = stored().await;
    assert!(kept.lines().count() == 2 && kept.contains("by-hand") && !kept.contains(first.name()), "{kept}");
    alarms.assert_none().await;

    // A mount would spread to the kubelet's own of the last pod, and be unmounted with that.
    let volume = ns.get("PersistentVolumeClaim", "orders-backups").await["spec"]["volumeName"].take();
    let in_pod = format!("local-volume/{} ", volume.text());
    let is_free = async || (!ns.on_node(&node, &["cat", "/proc/mounts"]).await.contains(&in_pod)).then_some(());
    e2e::eventually("the kubelet to let go of the volume", 180, is_free).await;

    // A volume that is full fails the upgrade's backup, and that stops the upgrade.
    ns.on_node(&node, &["mount", "-t", "tmpfs", "-o", "size=4k", "full", &directory]).await;
    ns.on_node(&node, &["fallocate", "--length=4k", &format!("{directory}/filler")]).await;
    ns.patch("ChronosDB", "orders", json!({"spec": {"version": versions[2]}})).await;
    let is_stopped = |it: &Value| it.is_stalled_by("UpgradeBackupFailed");
    let stopped = ns.wait("ChronosDB", "orders", "the upgrade to stop", is_stopped).await;
    let stopped = stopped.condition("Stalled").unwrap();
    ns.on_node(&node, &["umount", "--lazy", &directory]).await;
    assert!(stopped["message"].text().contains("the backup volume is full"), "{stopped}");
    let database = ns.wait("ChronosDB", "orders", "failing backups", |it| it.is("BackupFailing")).await;
    assert_eq!(database["status"]["members"][0]["version"], versions[1]);
    assert!(ns.kubectl(&["get", "cdb"]).await.contains("backups fail: "));

    // Without a member, a backup keeps trying with its upload open, until it is killed or out of time.
    ns.patch("ChronosDB", "orders", json!({"spec": {"paused": true}})).await;
    ns.wait("ChronosDB", "orders", "to be paused", Object::is_observed).await;
    ns.scale("StatefulSet", "orders", 0).await;
    ns.wait_gone("Pod", "orders-0").await;
    ns.create(manifest(BACKUP, "killed", json!({"database": "orders"}))).await;
    ns.create(manifest(BACKUP, "late", json!({"database": "orders", "timeout": "10s"}))).await;
    e2e::eventually("the upload", 120, async || stored().await.contains("killed").then_some(())).await;
    let job = ns.list("Job", "app.kubernetes.io/instance=killed").await.remove(0);
    let is_uploading =
        |pods: &[Value]| pods.iter().any(|it| it["status"]["initContainerStatuses"][1]["state"]["running"].is_object());
    let pods = ns.wait_list("Pod", &format!("job-name={}", job.name()), "to say that it runs", is_uploading).await;
    ns.kill_containers(pods[0].name()).await;
    for (name, cause) in [("killed", "its pod was killed"), ("late", "timeout of 10s")] {
        assert_ended(&end_of(&ns, BACKUP, name).await, "Failed", cause);
        ns.wait(BACKUP, name, "to be cleaned up", |it| it["status"]["path"].is_null()).await;
    }
    assert_eq!(stored().await, kept);
}
