//! WebApp's operations, but for releases.

use e2e::{Namespace, Object, Operator};
use serde_json::{Value, json};

use super::{delete, lose, orphan};
use crate::run::Run;
use crate::story::{Place, Story};

pub(super) const WEBAPP: Story = Story {
    name: "webapp-life",
    operator: Operator::WebApp,
    place: Place::ControlPlane,
    play: |run| Box::pin(life(run)),
    exceptions: &[],
};

pub(super) const STORIES: &[Story] = &[
    Story { name: "webapp-adoption", play: |run| Box::pin(adoption(run)), ..WEBAPP },
    WEBAPP,
    Story { name: "webapp-children", play: |run| Box::pin(children(run)), ..WEBAPP },
];

async fn life(run: &Run) {
    run.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}})).await;
    let mut spec = json!({
        "replicas": 1, "ingress": ingress(), "disruptionBudget": {}, "env": [{"name": "OLD", "value": "1"}],
        "envFrom": [{"configMapRef": {"name": "settings"}}], "restartOnConfigChange": true,
    });
    run.operation("create", serve(run, spec.clone(), 1)).await;
    spec.as_object_mut().expect("a spec").remove("env");
    (spec["image"], spec["port"]) = (json!("shop:2"), json!(8080));
    run.operation("change", serve(run, spec.clone(), 1)).await;
    let reconfigure = async {
        let old = run.list("Pod", "").await.remove(0);
        run.patch("ConfigMap", "settings", json!({"data": {"key": "new"}})).await;
        run.wait_gone("Pod", old.name()).await;
        ready(run, 1).await;
    };
    run.operation("restart for a ConfigMap", reconfigure).await;
    spec["replicas"] = json!(3);
    run.operation("scale", serve(run, spec.clone(), 3)).await;
    spec.as_object_mut().expect("a spec").remove("replicas");
    spec["autoscaling"] = json!({"maxReplicas": 5});
    run.operation("hand the count to an autoscaler", serve(run, spec, 3)).await;
    run.operation("suspend and prune", serve(run, json!({"suspended": true}), 0)).await;
    run.operation("delete", delete(run, "WebApp", "shop", &["Deployment", "ReplicaSet", "Service"])).await;
}

async fn children(run: &Run) {
    let mut spec = json!({"ingress": ingress()});
    run.operation("create", serve(run, spec.clone(), 1)).await;
    let edit = async {
        run.patch("Service", "shop", json!({"spec": {"ports": [{"name": "http", "port": 81}]}})).await;
        run.wait("Service", "shop", "its port", |it| it["spec"]["ports"][0]["port"] == 80).await;
    };
    run.operation("repair an edit that clashes", edit).await;
    run.operation("replace a deleted Service", lose(run, "Service", "shop")).await;
    (spec["service"], spec["ingress"]["name"]) = (json!({"name": "web"}), json!("public"));
    run.operation("rename", serve(run, spec.clone(), 1)).await;
    spec["env"] = json!([{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]);
    run.operation("name a variable twice", serve(run, spec.clone(), 1)).await;
    run.operation("orphan", orphan(run, "WebApp", "shop")).await;
    run.operation("own the orphans again", serve(run, spec, 1)).await;
}

async fn adoption(run: &Run) {
    let (metadata, labels) = (json!({"name": "shop"}), json!({"app": "shop"}));
    let container = json!({"name": "webapp", "image": "shop:1", "env": [{"name": "OLD", "value": "1"}]});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    run.create(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})).await;
    let spec = json!({"selector": labels, "ports": [{"port": 80}]});
    run.create(json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})).await;
    run.wait("Deployment", "shop", "a ready pod", |it| it["status"]["availableReplicas"] == 1).await;
    run.operation("adopt", serve(run, json!({"adopt": true, "selector": {"matchLabels": labels}}), 1)).await;
}

fn ingress() -> Value {
    json!({"host": "shop.example.com", "assumeServed": true})
}

/// The image may be left out.
pub(super) async fn apply(ns: &Namespace, mut spec: Value) {
    spec.as_object_mut().expect("a spec").entry("image").or_insert("shop:1".into());
    ns.apply(
        json!({"apiVersion": "web.novacraft.com/v1", "kind": "WebApp", "metadata": {"name": "shop"}, "spec": spec}),
    )
    .await;
}

pub(super) async fn serve(ns: &Namespace, spec: Value, pods: usize) {
    apply(ns, spec).await;
    ready(ns, pods).await;
}

pub(super) async fn ready(ns: &Namespace, pods: usize) {
    ns.wait_ready("WebApp", "shop").await;
    wait_pods(ns, pods).await;
}

/// Those of Jobs do not count.
pub(super) async fn wait_pods(ns: &Namespace, count: usize) {
    let are_ready = |pods: &[Value]| pods.len() == count && pods.iter().all(|pod| pod.is("Ready"));
    ns.wait_list("Pod", "!job-name", &format!("{count} ready"), are_ready).await;
}
