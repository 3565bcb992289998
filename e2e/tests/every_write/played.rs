//! What the control plane lacks: a kubelet that runs pods and Jobs, and a Gateway that accepts routes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use chrono::{SecondsFormat, Utc};
use e2e::control_plane::running;
use e2e::{Namespace, Object};
use futures::StreamExt;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, WatchEvent, WatchParams};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;

/// The pods of an image with this tag crash.
pub(crate) const BROKEN: &str = "broken";

/// It ends when dropped.
pub(crate) struct Played {
    pod_names: Arc<Mutex<BTreeSet<String>>>,
    _tasks: JoinSet<()>,
}

impl Played {
    pub(crate) fn start(namespace: &Namespace) -> Self {
        let (pod_names, mut tasks) = (Arc::<Mutex<BTreeSet<String>>>::default(), JoinSet::new());
        let names = pod_names.clone();
        tasks.spawn(report(namespace.clone(), GroupVersionKind::gvk("", "v1", "Pod"), move |pod| {
            if !is_member(pod) {
                names.lock().insert(pod.name().into());
            }
            pod_status(pod)
        }));
        let routes = GroupVersionKind::gvk("gateway.networking.k8s.io", "v1", "HTTPRoute");
        tasks.spawn(report(namespace.clone(), routes, route_status));
        Self { pod_names, _tasks: tasks }
    }

    /// The random names of all pods so far.
    pub(crate) fn pod_names(&self) -> BTreeSet<String> {
        self.pod_names.lock().clone()
    }
}

/// Patches the status of each object of a kind for which `status` returns one. It watches, since dozens of namespaces
/// that poll would take the machine.
async fn report(namespace: Namespace, kind: GroupVersionKind, status: impl Fn(&Value) -> Option<Value>) {
    let api =
        Api::<DynamicObject>::namespaced_with(namespace.client(), namespace.name(), &ApiResource::from_gvk(&kind));
    loop {
        if let Ok(events) = api.watch(&WatchParams::default(), "0").await {
            let mut events = std::pin::pin!(events);
            while let Some(Ok(event)) = events.next().await {
                let (WatchEvent::Added(object) | WatchEvent::Modified(object)) = event else { continue };
                let object = json!(object);
                let Some(mut patch) = status(&object) else { continue };
                patch["metadata"] = json!({"resourceVersion": object["metadata"]["resourceVersion"]});
                // An object that has changed since comes again.
                namespace.try_patch(&kind.kind, &format!("{}/status", object.name()), patch).await.ok();
            }
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

pub(crate) fn is_member(pod: &Value) -> bool {
    pod["metadata"]["labels"]["db.novacraft.com/component"] == "member"
}

fn pod_status(pod: &Value) -> Option<Value> {
    let owner = pod["metadata"]["ownerReferences"][0]["kind"].text();
    // A member that was said to run would be asked for its state, and none would answer.
    if pod["status"]["phase"] != "Pending" || is_member(pod) {
        return None;
    }
    let mut patch = running(pod);
    let (status, now) = (&mut patch["status"], Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true));
    let ended =
        |code: i32, message: &str| json!({"terminated": {"exitCode": code, "finishedAt": now, "message": message}});
    if owner == "Job" {
        (status["phase"], status["conditions"], status["podIP"]) = (json!("Succeeded"), Value::Null, Value::Null);
        let container = &mut status["containerStatuses"][0];
        (container["ready"], container["started"]) = (json!(false), json!(false));
        container["state"] = ended(0, &json!({"done": job_result(pod, &now)}).to_string());
    } else if pod["spec"]["containers"][0]["image"].text().ends_with(BROKEN) {
        status["conditions"] = json!([{"type": "Ready", "status": "False", "lastTransitionTime": now}]);
        let container = &mut status["containerStatuses"][0];
        (container["ready"], container["started"], container["restartCount"]) = (json!(false), json!(false), json!(1));
        container["state"] = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        container["lastState"] = ended(3, "no widgets");
    }
    Some(patch)
}

/// What a seed Job or a backup's Job reports when all goes well.
fn job_result(pod: &Value, now: &str) -> Value {
    let last = pod["spec"]["containers"][0]["command"].items().last();
    let arguments: Value =
        last.and_then(|text| serde_json::from_str(text.text().strip_prefix("--order=")?).ok()).unwrap_or_default();
    if let Some(generation) = arguments["attempt"]["generation"].as_u64() {
        return json!({
            "incarnation": format!("{generation}-played"), "clusterId": format!("c{generation}"), "memberId": "a1",
            "revision": 1, "sourceRevision": 1, "keyCount": 0,
        });
    }
    let Value::Object(mut manifest) = arguments["origin"].clone() else { return Value::Null };
    let stored = json!({
        "formatVersion": 1, "sizeBytes": 100, "checksum": format!("sha256:{:064}", 0), "engineVersion": "3.5.30",
        "revision": 1, "keyCount": 0, "startTime": now, "snapshotTime": now, "completionTime": now,
    });
    manifest.extend(stored.as_object().cloned().unwrap_or_default());
    manifest.into()
}

fn route_status(route: &Value) -> Option<Value> {
    let generation = &route["metadata"]["generation"];
    let accepted = json!({
        "type": "Accepted", "status": "True", "reason": "Accepted", "message": "", "observedGeneration": generation,
        "lastTransitionTime": "2020-01-01T00:00:00Z",
    });
    let parent = json!({"parentRef": route["spec"]["parentRefs"][0], "controllerName": "example.com/a", "conditions": [accepted]});
    let is_new = route["status"]["parents"][0]["conditions"][0]["observedGeneration"] != *generation;
    is_new.then(|| json!({"status": {"parents": [parent]}}))
}
