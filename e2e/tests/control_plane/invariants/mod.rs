//! What holds for every operator. Each promise is one function, which runs once for each of them.
//!
//! No kubelet runs, so no resource gets ready. Each is at rest once it has made all that it can.

mod admission;
mod coexistence;
mod isolation;
mod ownership;
mod state;

use e2e::control_plane::{self, Process};
use e2e::{Namespace, Object, Operator};
use serde_json::{Value, json};

/// Makes a test of each named promise for each operator.
macro_rules! for_every_operator {
    ($($promise:ident),+ $(,)?) => {$(
        mod $promise {
            #[tokio::test]
            async fn webapp() {
                super::$promise(e2e::Operator::WebApp).await;
            }

            #[tokio::test]
            async fn podset() {
                super::$promise(e2e::Operator::PodSet).await;
            }

            #[tokio::test]
            async fn chronosdb() {
                super::$promise(e2e::Operator::ChronosDb).await;
            }
        }
    )+};
}
use for_every_operator;

const NAME: &str = "thing";
const KINDS: [&str; 10] = [
    "Deployment",
    "StatefulSet",
    "Job",
    "Service",
    "Ingress",
    "HorizontalPodAutoscaler",
    "PodDisruptionBudget",
    "ConfigMap",
    "Secret",
    "PersistentVolumeClaim",
];

/// A resource with all the optional children that this control plane knows.
fn resource(operator: Operator, name: &str) -> Value {
    let mut resource = operator.sample();
    resource["metadata"]["name"] = name.into();
    if operator == Operator::WebApp {
        resource["spec"] = json!({
            "image": "nginxdemos/nginx-hello", "replicas": 2, "restricted": true,
            "ingress": {"host": "thing.example.com"}, "autoscaling": {"maxReplicas": 5}, "disruptionBudget": {},
        });
    }
    resource
}

/// How many objects of each kind an operator makes for a [`resource`], at least.
fn expected(operator: Operator) -> &'static [(&'static str, usize)] {
    match operator {
        Operator::WebApp => &[
            ("Deployment", 1),
            ("Service", 1),
            ("Ingress", 1),
            ("HorizontalPodAutoscaler", 1),
            ("PodDisruptionBudget", 1),
        ],
        Operator::PodSet => &[("Pod", 3)],
        Operator::ChronosDb => {
            &[("StatefulSet", 1), ("Service", 2), ("Secret", 2), ("PersistentVolumeClaim", 1), ("Job", 1)]
        }
    }
}

/// All that an operator has made for a resource, each with its `kind`.
async fn children(ns: &Namespace, operator: Operator, name: &str) -> Vec<Value> {
    let (kinds, selector) = match operator {
        Operator::PodSet => (&["Pod"][..], format!("app.example.com/podset={name}")),
        _ => (&KINDS[..], format!("app.kubernetes.io/managed-by={operator},app.kubernetes.io/instance={name}")),
    };
    let mut all = Vec::new();
    for kind in kinds {
        for mut child in ns.list(kind, &selector).await {
            child["kind"] = (*kind).into();
            all.push(child);
        }
    }
    all
}

async fn has_children(ns: &Namespace, operator: Operator, name: &str) -> bool {
    let all = children(ns, operator, name).await;
    expected(operator).iter().all(|(kind, count)| all.iter().filter(|child| child["kind"] == *kind).count() >= *count)
}

async fn wait_children(ns: &Namespace, operator: Operator, name: &str) {
    e2e::eventually(&format!("the children of {name}"), 60, async || {
        has_children(ns, operator, name).await.then_some(())
    })
    .await;
    ns.wait(operator.kind(), name, "to be observed", Object::is_observed).await;
}

/// Waits until Kubernetes' own controllers have made their pods, and the operator has had time to write the counts
/// that it postpones.
async fn wait_idle(ns: &Namespace, process: &Process) {
    ns.wait_list("Pod", "", "some", |pods| !pods.is_empty()).await;
    let is_counted = |it: &Value| it.is_observed() && it["status"]["updatedReplicas"] == it["spec"]["replicas"];
    ns.wait_list("Deployment", "", "to have counted their pods", |all| all.iter().all(is_counted)).await;
    let is_quiet = async || {
        let before = process.writes().len();
        for _ in 0..3 {
            process.settle().await;
        }
        (process.writes().len() == before).then_some(())
    };
    e2e::eventually("the operator to come to rest", 60, is_quiet).await;
}

/// An operator with one resource at rest.
async fn converged(operator: Operator) -> (Namespace, Process) {
    let ns = control_plane::namespace().await;
    let process = ns.operator(operator).start().await;
    ns.apply(resource(operator, NAME)).await;
    wait_children(&ns, operator, NAME).await;
    wait_idle(&ns, &process).await;
    (ns, process)
}

fn is_owned(child: &Value) -> bool {
    !child["metadata"]["ownerReferences"].is_null()
}

/// Kinds and names, in which a part that is generated shows as `*`.
fn outline(children: &[Value]) -> Vec<String> {
    let is_generated = |child: &Value| child["kind"] == "Pod" || child["kind"] == "Job";
    children
        .iter()
        .map(|child| format!("{} {}", child["kind"].text(), if is_generated(child) { "*" } else { child.name() }))
        .collect()
}
