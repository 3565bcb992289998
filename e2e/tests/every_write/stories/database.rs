//! ChronosDB's operations that need no running member. The Jobs' results are played.

use e2e::{Namespace, Object, Operator};
use serde_json::{Value, json};

use super::{delete, lose};
use crate::played::is_member;
use crate::run::Run;
use crate::story::{Exception, Place, Story};

pub(super) const NUDGES: Exception = Exception {
    paths: &["*.metadata.annotations.db.novacraft.com/nudged-at"],
    reason: "the operator wakes the StatefulSet's controller or a kubelet whenever that seems to lag",
};

const DATABASE: Story = Story {
    name: "database-life",
    operator: Operator::ChronosDb,
    place: Place::ControlPlane,
    play: |run| Box::pin(life(run)),
    exceptions: &[NUDGES],
};

pub(super) const STORIES: &[Story] = &[
    DATABASE,
    Story { name: "database-objects", play: |run| Box::pin(objects(run)), ..DATABASE },
    Story { name: "database-backups", play: |run| Box::pin(backups(run)), ..DATABASE },
];

async fn life(run: &Run) {
    run.operation("create", create(run, json!({}))).await;
    run.operation("hibernate", change(run, json!({"hibernated": true}), 0)).await;
    run.operation("resume", change(run, json!({"hibernated": false}), 1)).await;
    run.operation("delete and keep the data", delete(run, "ChronosDB", "db", &["StatefulSet", "Pod", "Service"])).await;
    run.operation("adopt the data", create(run, json!({"storage": {"whenDeleted": "Delete"}}))).await;
    run.operation("delete with the data", delete(run, "ChronosDB", "db", &["PersistentVolumeClaim", "Secret", "Pod"]))
        .await;
}

async fn objects(run: &Run) {
    run.operation("create", create(run, json!({}))).await;
    run.operation("recover the record", lose(run, "ConfigMap", "db-record")).await;
    run.operation("issue lost certificates", lose(run, "Secret", "db-member-tls")).await;
    let spec = json!({"labels": {"team": "blue"}, "service": {"type": "NodePort"}});
    let relabel = async {
        change(run, spec, 1).await;
        // The claim template is immutable, so the StatefulSet is made again, and takes over what the old one had.
        let is_new = |set: &Value| set["spec"]["volumeClaimTemplates"][0]["metadata"]["labels"]["team"] == "blue";
        let set = run.wait("StatefulSet", "db", "the new claim template", is_new).await;
        let are_owned = |all: &[Value]| all.iter().all(|it| it["metadata"]["ownerReferences"][0]["uid"] == set.uid());
        for kind in ["Pod", "ControllerRevision"] {
            run.wait_list(kind, "", "to be adopted", are_owned).await;
        }
    };
    run.operation("change labels and the Service", relabel).await;
}

async fn backups(run: &Run) {
    run.operation("create", create(run, json!({}))).await;
    run.operation("see the start end", end_start(run)).await;
    run.operation("back up", complete(run, "ChronosDBBackup", "first", json!({}))).await;
    let refuse = async {
        run.create(user()).await;
        run.wait("ChronosDBUser", "app", "AuthOff", |user| user.is_stalled_by("AuthOff")).await;
    };
    run.operation("refuse a user", refuse).await;
}

/// Writes the record as the operator does once the members have answered. No backup begins before that.
async fn end_start(ns: &Namespace) {
    let stored = ns.get("ConfigMap", "db-record").await;
    let mut record: Value = serde_json::from_str(stored["data"]["record.json"].text()).expect("a record");
    (record["starting"], record["serial"]) = (Value::Null, json!(record["serial"].as_u64().map(|serial| serial + 1)));
    ns.patch("ConfigMap", "db-record", json!({"data": {"record.json": record.to_string()}})).await;
}

pub(super) fn manifest(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "db.novacraft.com/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub(super) fn user() -> Value {
    let permissions = json!([{"prefix": "/app/", "access": "ReadWrite"}]);
    manifest("ChronosDBUser", "app", json!({"database": "db", "permissions": permissions}))
}

/// Runs a backup or a restore.
pub(super) async fn complete(ns: &Namespace, kind: &str, name: &str, mut spec: Value) {
    spec["database"] = json!("db");
    ns.create(manifest(kind, name, spec)).await;
    let has_ended = |it: &Value| it["metadata"]["annotations"]["db.novacraft.com/outcome"].is_string();
    let status = ns.wait(kind, name, "to end", has_ended).await["status"].take();
    assert_eq!(status["phase"], "Completed", "{status:#}");
    ns.wait_list("Pod", "job-name", "none", <[_]>::is_empty).await;
}

async fn create(ns: &Namespace, mut spec: Value) {
    spec["replicas"] = json!(1);
    ns.create(manifest("ChronosDB", "db", spec)).await;
    wait_members(ns, 1).await;
}

async fn change(ns: &Namespace, spec: Value, members: usize) {
    ns.patch("ChronosDB", "db", json!({"spec": spec})).await;
    wait_members(ns, members).await;
}

/// Waits until there are no other pods than this many members.
async fn wait_members(ns: &Namespace, count: usize) {
    ns.wait("ChronosDB", "db", "a cluster", |it| it.is_observed() && it["status"]["clusterId"].is_string()).await;
    ns.wait_list("Pod", "", "only members", |pods| pods.len() == count && pods.iter().all(is_member)).await;
}
