//! Planned restarts, and the window for them.

use chrono::{TimeDelta, Timelike, Utc};

use super::*;

#[tokio::test]
async fn a_lone_member_restarts_in_its_window_with_no_alarm_and_labels_need_no_restart() {
    let site = Site::new().await;
    let alarms = site.watch_alarms(NAME).await;
    let opening = Utc::now() + TimeDelta::hours(12);
    let window = json!({"schedule": format!("0 {} * * *", opening.hour()), "duration": "1h"});
    let writer = site.start(json!({"replicas": 1, "maintenanceWindow": window, "labels": {"old": "yes"}})).await;
    let pods = site.pods().await;

    let labels = json!({"old": null, "team": "a"});
    site.change(json!({"labels": labels, "restartedAt": "now"})).await;
    let waiting = site.wait_condition(KIND, NAME, "MaintenancePending", "True").await;
    let expected = format!("{}: a restart for the changed spec", opening.format("%FT%H:00:00Z"));
    assert!(waiting["message"].text().ends_with(&expected), "{waiting}");
    for kind in ["Pod", "PersistentVolumeClaim", "Secret", "ConfigMap", "Service", "StatefulSet"] {
        let is_relabelled =
            |it: &Value| it["metadata"]["labels"]["team"] == "a" && it["metadata"]["labels"]["old"].is_null();
        let are_relabelled = |all: &[Value]| !all.is_empty() && all.iter().all(is_relabelled);
        site.wait_list(kind, "db.novacraft.com/database=db", "the new labels", are_relabelled).await;
    }
    let status = site.ready().await;
    assert_eq!(site.pods().await, pods);
    let table = site.kubectl(&["get", "cdb", NAME]).await;
    for cell in [status["members"][0]["version"].text(), "/2Gi", "maintenance window"] {
        assert!(table.contains(cell), "{cell}: {table}");
    }

    site.change(json!({"maintenanceWindow": {"duration": "14h"}})).await;
    site.ready().await;
    assert_ne!(site.pods().await, pods);
    assert!(!site.get(KIND, NAME).await.is("MaintenancePending"));
    writer.verify().await;
    alarms.assert_none().await;
}
