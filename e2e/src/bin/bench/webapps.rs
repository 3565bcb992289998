//! The case of many new WebApps, which all wait when the target starts.

use e2e::Object;
use serde_json::{Value, json};

use crate::cluster::{BenchCluster, DEPLOYMENTS, SERVICES, WEBAPPS, each, uid};
use crate::process::Process;
use crate::report::{Measurement, Measurements, Report, delays};
use crate::target::Target;

const MODEL: &str = "the-model-app";
const SAMPLES: usize = 100;

/// What webapp-operator writes for one app, so that the ceiling writes the very same.
pub(crate) struct Model {
    uid: String,
    deployment: String,
    service: String,
    status: String,
}

impl Model {
    pub(crate) async fn take() -> Self {
        let cluster = BenchCluster::new().await;
        let _operator = Target::WebApp.start(&cluster.kubeconfig());
        // Only once a child has been changed does its field manager's entry leave out the defaults.
        let mut first = webapp(MODEL);
        (first["spec"]["port"], first["spec"]["service"]) = (81.into(), json!({"port": 81}));
        cluster.create(WEBAPPS, first).await;
        cluster.ns.wait("WebApp", MODEL, "its status", Object::is_observed).await;
        cluster.patch(WEBAPPS, MODEL, json!({"spec": {"port": null, "service": null}})).await;
        let app = cluster.ns.wait("WebApp", MODEL, "its status", Object::is_observed).await;
        let written = async |kind| {
            let child = cluster.ns.get(kind, MODEL).await;
            let mut manifest = set_by(&child["metadata"]["managedFields"][0]["fieldsV1"], &child);
            manifest["metadata"]["name"] = MODEL.into();
            (manifest["apiVersion"], manifest["kind"]) = (child["apiVersion"].clone(), kind.into());
            manifest.to_string()
        };
        let status = json!({"status": app["status"]}).to_string();
        let status = status.replace(r#""observedGeneration":2"#, r#""observedGeneration":1"#);
        Self {
            uid: app.uid().into(),
            deployment: written("Deployment").await,
            service: written("Service").await,
            status,
        }
    }
}

/// The part of a value that a field manager's entry names, which leaves out the API server's defaults.
fn set_by(fields: &Value, value: &Value) -> Value {
    let named = || fields.as_object().into_iter().flatten().filter(|(name, _)| *name != ".");
    match value {
        _ if named().next().is_none() => value.clone(),
        // The lists of a plain WebApp's children have one entry each.
        Value::Array(entries) => named().zip(entries).map(|((_, fields), entry)| set_by(fields, entry)).collect(),
        _ => named().map(|(name, fields)| (&name[2..], set_by(fields, &value[&name[2..]]))).collect(),
    }
}

pub(crate) fn name(index: usize) -> String {
    format!("app-{index:05}")
}

pub(crate) fn webapp(name: &str) -> Value {
    let spec = json!({"image": "nginxdemos/hello", "replicas": 2});
    json!({"apiVersion": "web.novacraft.com/v1", "kind": "WebApp", "metadata": {"name": name}, "spec": spec})
}

/// Creates apps, and returns their UIDs.
pub(crate) async fn create(cluster: &BenchCluster, count: usize) -> Vec<String> {
    each(count, async |index| uid(&cluster.create(WEBAPPS, webapp(&name(index))).await)).await
}

pub(crate) async fn run(target: &Target, model: &Model, count: usize, report: &mut Report) {
    let (cluster, case) = (BenchCluster::new().await, format!("{count} WebApps"));
    if *target == Target::Ceiling {
        return report.add(&case, target, ceiling(&cluster, model, count).await);
    }
    let idle = idle_memory(&cluster, target).await;
    create(&cluster, count).await;
    let (process, mut measurements) = converge(&cluster, target, count).await;
    let mut samples = Vec::new();
    for index in 0..SAMPLES.min(count) {
        samples.push(change_image(&cluster, index).await);
    }
    measurements.extend(delays(samples).into_iter().chain([(Measurement::Idle, idle)]));
    report.add(&case, target, measurements);
    drop(process);
}

/// After one app has shown that the target works.
pub(crate) async fn idle_memory(cluster: &BenchCluster, target: &Target) -> f64 {
    let process = target.start(&cluster.kubeconfig()).expect("a process");
    cluster.create(WEBAPPS, webapp(MODEL)).await;
    cluster.ns.wait("Service", MODEL, "to exist", |_| true).await;
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    process.memory()
}

/// Starts the target, and measures it until each app has its status. A peer need not write one.
pub(crate) async fn converge(cluster: &BenchCluster, target: &Target, count: usize) -> (Process, Measurements) {
    let is_ours = *target == Target::WebApp;
    let mut watches = Vec::new();
    for kind in if is_ours { &[WEBAPPS][..] } else { &[DEPLOYMENTS, SERVICES] } {
        watches.push(cluster.watch(*kind, "").await);
    }
    let baseline = cluster.baseline(None).await;
    let process = target.start(&cluster.kubeconfig()).expect("a process");
    let is_done = |object: &Value| object.name() != MODEL && (!is_ours || object.is_observed());
    futures::future::join_all(watches.iter_mut().map(|watch| watch.until(count, is_done))).await;
    let measurements = cluster.read(baseline, Some(&process)).await;
    (process, measurements)
}

/// Milliseconds from a change of an app's image until its Deployment has it.
pub(crate) async fn change_image(cluster: &BenchCluster, index: usize) -> f64 {
    let name = name(index);
    let mut watch = cluster.watch(DEPLOYMENTS, &format!("fieldSelector=metadata.name%3D{name}")).await;
    let change = cluster.patch(WEBAPPS, &name, json!({"spec": {"image": "changed"}}));
    watch
        .delay(change, |deployment| deployment["spec"]["template"]["spec"]["containers"][0]["image"] == "changed")
        .await
}

async fn ceiling(cluster: &BenchCluster, model: &Model, count: usize) -> Measurements {
    let uids = create(cluster, count).await;
    let mut watch = cluster.watch(WEBAPPS, "").await;
    let copy = |text: &str, index: usize| text.replace(MODEL, &name(index)).replace(&model.uid, &uids[index]);
    let baseline = cluster.baseline(None).await;
    each(count, async |index| {
        cluster.create(DEPLOYMENTS, copy(&model.deployment, index)).await;
        cluster.create(SERVICES, copy(&model.service, index)).await;
    })
    .await;
    let children = (Measurement::Other("children alone, s"), baseline.started.elapsed().as_secs_f64());
    let statuses = each(count, async |index| {
        cluster.patch(WEBAPPS, &format!("{}/status", name(index)), copy(&model.status, index)).await
    });
    tokio::join!(statuses, watch.until(count, Object::is_observed));
    [cluster.read(baseline, None).await, vec![children]].concat()
}
