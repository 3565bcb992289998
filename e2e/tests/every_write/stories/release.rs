//! A WebApp's releases.

use e2e::{Namespace, Object};
use serde_json::{Value, json};

use super::delete;
use super::webapp::{WEBAPP, apply, ready, serve, wait_pods};
use crate::played::BROKEN;
use crate::run::Run;
use crate::story::Story;

pub(super) const STORIES: &[Story] = &[
    Story { name: "webapp-promotion", play: |run| Box::pin(promotion(run)), ..WEBAPP },
    Story { name: "webapp-rollback", play: |run| Box::pin(rollback(run)), ..WEBAPP },
];

async fn promotion(run: &Run) {
    let gateway =
        json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "metadata": {"name": "public"}});
    run.create(gateway).await;
    let mut spec = json!({"route": {"parentRefs": [{"name": "public"}], "hostnames": ["shop.example.com"]}});
    run.operation("create with a route", serve(run, spec.clone(), 1)).await;
    spec["image"] = json!("shop:2");
    spec["release"] = json!({"preDeploy": {"command": ["migrate"]}, "canary": canary(), "watchFor": "0s"});
    run.operation("run a Job and a canary", reach(run, spec, "Paused", 2)).await;
    let promote = async {
        ask(run, "promote", "/all").await;
        run.wait_phase("shop", "Completed").await;
        ready(run, 1).await;
    };
    run.operation("promote", promote).await;
}

async fn rollback(run: &Run) {
    let spec = |tag: &str| {
        let release = json!({"canary": canary(), "watchFor": "0s", "rollback": "Automatic"});
        json!({"image": format!("shop:{tag}"), "release": release})
    };
    run.operation("release a first revision", serve(run, spec("1"), 1)).await;
    run.operation("roll a crashing canary back", reach(run, spec(BROKEN), "RolledBack", 1)).await;
    run.operation("run a canary", reach(run, spec("2"), "Paused", 2)).await;
    let abort = async {
        ask(run, "abort", "").await;
        run.wait_phase("shop", "RolledBack").await;
        wait_pods(run, 1).await;
    };
    run.operation("abort", abort).await;
    let mut direct = spec(BROKEN);
    direct["release"].as_object_mut().expect("a release").remove("canary");
    run.operation("roll a crashing rollout back", reach(run, direct, "RolledBack", 1)).await;
    run.operation("delete", delete(run, "WebApp", "shop", &["ControllerRevision", "Pod", "Service"])).await;
}

fn canary() -> Value {
    json!({"steps": [{"weight": 50, "pause": "Manual"}]})
}

async fn reach(ns: &Namespace, spec: Value, phase: &str, pods: usize) {
    apply(ns, spec).await;
    ns.wait_phase("shop", phase).await;
    wait_pods(ns, pods).await;
}

/// Writes the annotation that the plugin's command of this name does.
async fn ask(ns: &Namespace, command: &str, suffix: &str) {
    let release = ns.get("WebApp", "shop").await["status"]["release"].take();
    let trial = format!("{}/{}{suffix}", release["candidate"].text(), release["trial"]);
    let annotations = json!({format!("web.novacraft.com/{command}"): trial});
    ns.patch("WebApp", "shop", json!({"metadata": {"annotations": annotations}})).await;
}
