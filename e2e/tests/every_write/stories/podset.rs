//! PodSet's operations.

use e2e::{Namespace, Object, Operator};
use serde_json::{Value, json};

use super::{delete, orphan};
use crate::run::Run;
use crate::story::{Exception, Place, Story};

const PODSET: Story = Story {
    name: "podset-life",
    operator: Operator::PodSet,
    place: Place::ControlPlane,
    play: |run| Box::pin(life(run)),
    exceptions: &[],
};

const FIRST_ATTEMPT: Exception = Exception {
    paths: &["Pod/*.metadata.annotations.app.example.com/attempt"],
    reason: "the first pod that ends is deleted before it is replaced, since a quota may count it, and nothing else \
        says that it has ended",
};

pub(super) const STORIES: &[Story] = &[
    PODSET,
    Story { name: "podset-pods", play: |run| Box::pin(pods(run)), exceptions: &[FIRST_ATTEMPT], ..PODSET },
    Story { name: "podset-admission", play: |run| Box::pin(admission(run)), ..PODSET },
];

async fn life(run: &Run) {
    run.operation("create", apply(run, "a:1", json!({"replicas": 2}))).await;
    run.operation("scale up", apply(run, "a:1", json!({"replicas": 5}))).await;
    run.operation("scale down", apply(run, "a:1", json!({"replicas": 2}))).await;
    run.operation("roll out", apply(run, "a:2", json!({"replicas": 2}))).await;
    let surge = json!({"maxSurge": 1, "maxUnavailable": 0});
    let spec = json!({"replicas": 2, "updateStrategy": surge, "podReplacementPolicy": "TerminationComplete"});
    run.operation("surge", apply(run, "a:3", spec)).await;
    run.operation("delete", delete(run, "PodSet", "workers", &["Pod"])).await;
}

async fn pods(run: &Run) {
    run.operation("create", apply(run, "a:1", json!({"replicas": 2}))).await;
    run.operation("replace a deleted pod", replace(run, async |pod| run.delete("Pod", pod).await)).await;
    let list = async |pod: &str| drop(run.patch("PodSet", "workers", json!({"spec": {"podsToDelete": [pod]}})).await);
    run.operation("delete a named pod", replace(run, list)).await;
    run.operation("release", release(run)).await;
    run.operation("orphan", orphan(run, "PodSet", "workers")).await;
    run.operation("adopt", apply(run, "a:1", json!({"replicas": 3}))).await;
    let fail = async |pod: &str| drop(run.patch_status("Pod", pod, json!({"phase": "Failed"})).await);
    run.operation("replace a failed pod", replace(run, fail)).await;
}

async fn admission(run: &Run) {
    run.rewrite_version_label().await;
    run.operation("create", apply(run, "a:1", json!({"replicas": 2}))).await;
    run.operation("release", release(run)).await;
}

async fn apply(ns: &Namespace, image: &str, mut spec: Value) {
    spec["template"] = json!({"spec": {"containers": [{"name": "main", "image": image}]}});
    let metadata = json!({"name": "workers"});
    ns.apply(json!({"apiVersion": "app.example.com/v1alpha1", "kind": "PodSet", "metadata": metadata, "spec": spec}))
        .await;
    ns.wait_ready("PodSet", "workers").await;
}

/// Does something to one of the set's pods, and waits until the set is whole without it.
async fn replace(ns: &Namespace, disturb: impl AsyncFn(&str)) {
    let pod = ns.get("PodSet", "workers").await["status"]["podNames"][0].take();
    disturb(pod.text()).await;
    let is_whole = |set: &Value| set.is("Ready") && !set["status"]["podNames"].items().contains(&pod);
    ns.wait("PodSet", "workers", "to replace the pod", is_whole).await;
}

async fn release(ns: &Namespace) {
    replace(ns, async |pod| drop(ns.patch("Pod", pod, json!({"metadata": {"labels": {"app": "debug"}}})).await)).await;
}
