//! PodSet, with a played kubelet.

mod admitted_labels;
mod count;
mod ownership;
mod pods_to_delete;
mod replacement;
mod surge;
mod termination;

use e2e::control_plane::{self, Process};
use e2e::{Namespace, Object, Operator};
use serde_json::{Value, json};

const PODS: &str = "app.example.com/podset=workers";
/// In the path of the watch of pods, and not in that of sets, which `/pods` would match too.
const POD_WATCH: &str = "/api/v1/";

async fn start() -> (Namespace, Process) {
    let ns = control_plane::namespace().await;
    let operator = ns.operator(Operator::PodSet).start().await;
    (ns, operator)
}

fn workers(spec: Value) -> Value {
    json!({"apiVersion": "app.example.com/v1alpha1", "kind": "PodSet", "metadata": {"name": "workers"}, "spec": spec})
}

fn template(image: &str) -> Value {
    json!({"spec": {"containers": [{"name": "main", "image": image}]}})
}

/// Waits until the status names `count` pods that pass `check`, and returns the names.
async fn wait_pods(ns: &Namespace, count: usize, check: impl Fn(&str) -> bool) -> Vec<String> {
    let names =
        |set: &Value| set["status"]["podNames"].items().iter().map(|name| name.text().to_owned()).collect::<Vec<_>>();
    let is_full =
        |set: &Value| set.is_observed() && names(set).len() == count && names(set).iter().all(|name| check(name));
    names(&ns.wait("PodSet", "workers", &format!("{count} pods"), is_full).await)
}

async fn full(ns: &Namespace, count: usize) -> Vec<String> {
    wait_pods(ns, count, |_| true).await
}

async fn pods_of(ns: &Namespace, image: &str) -> Vec<Value> {
    let mut pods = ns.list("Pod", PODS).await;
    pods.retain(|pod| pod["spec"]["containers"][0]["image"] == image);
    pods
}

/// How many pods an operator has made, whether or not it learned so.
fn created(operator: &Process) -> usize {
    operator.writes().iter().filter(|write| write.path.ends_with("/pods") && write.status == 201).count()
}

fn deleted(operator: &Process) -> usize {
    operator.writes().iter().filter(|write| write.method == "DELETE").count()
}
