//! WebApp, with Kubernetes' own Deployment controller and a played kubelet.

mod children;
mod neighbours;
mod status;

use e2e::control_plane::{self, Process};
use e2e::{Namespace, Operator};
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
    ns.wait("WebApp", "shop", "to be observed", e2e::Object::is_observed).await
}

fn container(deployment: &Value) -> &Value {
    let containers = e2e::Object::items(&deployment["spec"]["template"]["spec"]["containers"]);
    containers.iter().find(|container| container["name"] == "webapp").expect("the app's container")
}
