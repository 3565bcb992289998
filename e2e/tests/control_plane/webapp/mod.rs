//! WebApp, with Kubernetes' own Deployment controller and a played kubelet.

mod adoption;
mod children;
mod mistakes;
mod neighbours;
mod plugin;
mod publishing;
mod releases;
mod status;

use e2e::control_plane::{self, Process};
use e2e::{Namespace, Object, Operator};
use serde_json::{Value, json};

const PODS: &str = "web.novacraft.com/webapp=shop";

async fn start() -> (Namespace, Process) {
    let ns = control_plane::namespace().await;
    let operator = ns.operator(Operator::WebApp).start().await;
    (ns, operator)
}

/// A WebApp named `shop`. The image may be left out.
fn shop(mut spec: Value) -> Value {
    spec.as_object_mut().expect("a spec").entry("image").or_insert("shop:1".into());
    json!({"apiVersion": "web.novacraft.com/v1", "kind": "WebApp", "metadata": {"name": "shop"}, "spec": spec})
}

/// Applies a spec, and waits until the operator has acted on it.
async fn apply(ns: &Namespace, spec: Value) -> Value {
    ns.apply(shop(spec)).await;
    // A write that lost a race with the Deployment controller is tried again, and the status says so meanwhile.
    let is_pending = |ready: &Value| {
        ready["reason"] == "Retrying" || ready["message"].text().starts_with("waiting for the Deployment")
    };
    let is_acted_on = |app: &Value| app.is_observed() && !app.condition("Ready").is_some_and(is_pending);
    ns.wait("WebApp", "shop", "to be acted on", is_acted_on).await
}

fn container(deployment: &Value) -> &Value {
    let containers = deployment["spec"]["template"]["spec"]["containers"].items();
    containers.iter().find(|container| container["name"] == "webapp").expect("the app's container")
}
