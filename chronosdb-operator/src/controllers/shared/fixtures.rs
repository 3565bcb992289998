//! Databases, backups and Jobs for the tests of the plans.

use chronosdb_api::{
    backup::{BackupPhase, BackupStatus},
    destination::Destination,
};
use chronosdb_storage::{
    fixtures::{INCARNATION, at, from},
    manifest::Trigger,
};
use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use serde_json::{Value, json};

use super::database_info::DatabaseInfo;
use crate::{config::Config, state::backup_summary::BackupSummary};

pub const UID: &str = "database-uid";

pub fn metadata(name: &str, uid: &str) -> Value {
    json!({"namespace": "shop", "name": name, "uid": uid, "creationTimestamp": at(0)})
}

/// A healthy `orders` of three members, created at second 0, with this `spec.backup`.
pub fn database_info(policy: Value) -> DatabaseInfo {
    let status = json!({"clusterId": "c1", "leader": "orders-0", "readyReplicas": 3});
    let database = from(json!({"metadata": metadata("orders", UID), "spec": {"backup": policy}, "status": status}));
    let member = |id| json!({"id": id, "learner": false});
    let record = from(json!({
        "format": 1, "serial": 7, "owner": UID, "slots": 3, "stopped": false, "revision": "", "restored": [],
        "cluster": {"incarnation": INCARNATION, "clusterId": "c1", "memberId": "a", "revision": 1},
        "members": {"0": member("a"), "1": member("b"), "2": member("c")},
        "engine": {"name": "1.2.3", "version": "3.5.30", "image": "etcd:v3.5.30"},
        "agentImage": "agent:0", "settings": {},
    }));
    DatabaseInfo::new(&database, record, &Config::default()).unwrap()
}

/// A backup of `orders` on its default volume, which got to `phase` at `second`.
pub fn backup_summary(name: &str, trigger: Trigger, phase: BackupPhase, second: i64) -> BackupSummary {
    BackupSummary {
        name: name.into(),
        uid: format!("uid-{name}"),
        created: at(second),
        database: "orders".into(),
        database_uid: Some(UID.into()),
        trigger,
        expired: false,
        locked_until: None,
        not_copied: false,
        found_no_healthy_member: false,
        own_destination: None,
        is_remembered: true,
        status: BackupStatus {
            phase: Some(phase),
            message: Some("the cause".into()),
            destination: Some(Destination::default()),
            path: (phase != BackupPhase::Failed).then(|| format!("shop/orders/backups/{name}")),
            revision: Some(second),
            incarnation: Some(INCARNATION.into()),
            completion_time: phase.is_final().then(|| at(second)),
            ..BackupStatus::default()
        },
    }
}

pub fn job() -> Job {
    from(json!({"metadata": metadata("job", "job-uid")}))
}

/// The pod of [`job`], whose main container is in `state`.
pub fn pod(state: Value) -> Pod {
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "job-uid"});
    let container = |state: &Value| json!([{"name": "", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state}]);
    from(json!({
        "metadata": {"name": "pod", "ownerReferences": [owner]},
        "status": {
            "phase": if state["terminated"].is_null() { "Running" } else { "Failed" },
            "initContainerStatuses": container(&json!({"terminated": {"exitCode": 0}})),
            "containerStatuses": container(&state),
        },
    }))
}

pub fn ended(exit_code: i32, report: Value) -> Pod {
    pod(json!({"terminated": {"exitCode": exit_code, "message": report.to_string()}}))
}
