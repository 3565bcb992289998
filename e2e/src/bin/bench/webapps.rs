//! The case of many new WebApps, which all wait when the contender starts.

use e2e::Object;
use serde_json::{Value, json};

use crate::contender::Contender;
use crate::process::Process;
use crate::report::{Figure, Figures, Report, delays};
use crate::stage::{DEPLOYMENTS, SERVICES, Stage, WEBAPPS, each, uid};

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
        let stage = Stage::new().await;
        let _operator = Contender::WebApp.start(&stage.kubeconfig());
        // Only once a child has been changed does its field manager's entry leave out the defaults.
        let mut first = webapp(MODEL);
        (first["spec"]["port"], first["spec"]["service"]) = (81.into(), json!({"port": 81}));
        stage.create(WEBAPPS, first).await;
        stage.ns.wait("WebApp", MODEL, "its status", Object::is_observed).await;
        stage.patch(WEBAPPS, MODEL, json!({"spec": {"port": null, "service": null}})).await;
        let app = stage.ns.wait("WebApp", MODEL, "its status", Object::is_observed).await;
        let written = async |kind| {
            let child = stage.ns.get(kind, MODEL).await;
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
pub(crate) async fn create(stage: &Stage, count: usize) -> Vec<String> {
    each(count, async |index| uid(&stage.create(WEBAPPS, webapp(&name(index))).await)).await
}

pub(crate) async fn run(contender: &Contender, model: &Model, count: usize, report: &mut Report) {
    let (stage, case) = (Stage::new().await, format!("{count} WebApps"));
    if *contender == Contender::Ceiling {
        return report.add(&case, contender, ceiling(&stage, model, count).await);
    }
    let idle = idle_memory(&stage, contender).await;
    create(&stage, count).await;
    let (process, mut figures) = converge(&stage, contender, count).await;
    let mut samples = Vec::new();
    for index in 0..SAMPLES.min(count) {
        samples.push(change_image(&stage, index).await);
    }
    figures.extend(delays(samples).into_iter().chain([(Figure::Idle, idle)]));
    report.add(&case, contender, figures);
    drop(process);
}

/// After one app has shown that the contender works.
pub(crate) async fn idle_memory(stage: &Stage, contender: &Contender) -> f64 {
    let process = contender.start(&stage.kubeconfig()).expect("a process");
    stage.create(WEBAPPS, webapp(MODEL)).await;
    stage.ns.wait("Service", MODEL, "to exist", |_| true).await;
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    process.memory()
}

/// Starts the contender, and measures it until each app has its status. A peer need not write one.
pub(crate) async fn converge(stage: &Stage, contender: &Contender, count: usize) -> (Process, Figures) {
    let is_ours = *contender == Contender::WebApp;
    let mut watches = Vec::new();
    for kind in if is_ours { &[WEBAPPS][..] } else { &[DEPLOYMENTS, SERVICES] } {
        watches.push(stage.watch(*kind, "").await);
    }
    let meter = stage.meter(None).await;
    let process = contender.start(&stage.kubeconfig()).expect("a process");
    let is_done = |object: &Value| object.name() != MODEL && (!is_ours || object.is_observed());
    futures::future::join_all(watches.iter_mut().map(|watch| watch.until(count, is_done))).await;
    let figures = stage.read(meter, Some(&process)).await;
    (process, figures)
}

/// Milliseconds from a change of an app's image until its Deployment has it.
pub(crate) async fn change_image(stage: &Stage, index: usize) -> f64 {
    let name = name(index);
    let mut watch = stage.watch(DEPLOYMENTS, &format!("fieldSelector=metadata.name%3D{name}")).await;
    let change = stage.patch(WEBAPPS, &name, json!({"spec": {"image": "changed"}}));
    watch
        .delay(change, |deployment| deployment["spec"]["template"]["spec"]["containers"][0]["image"] == "changed")
        .await
}

async fn ceiling(stage: &Stage, model: &Model, count: usize) -> Figures {
    let uids = create(stage, count).await;
    let mut watch = stage.watch(WEBAPPS, "").await;
    let copy = |text: &str, index: usize| text.replace(MODEL, &name(index)).replace(&model.uid, &uids[index]);
    let meter = stage.meter(None).await;
    each(count, async |index| {
        stage.create(DEPLOYMENTS, copy(&model.deployment, index)).await;
        stage.create(SERVICES, copy(&model.service, index)).await;
    })
    .await;
    let children = (Figure::Other("children alone, s"), meter.started.elapsed().as_secs_f64());
    let statuses = each(count, async |index| {
        stage.patch(WEBAPPS, &format!("{}/status", name(index)), copy(&model.status, index)).await
    });
    tokio::join!(statuses, watch.until(count, Object::is_observed));
    [stage.read(meter, None).await, vec![children]].concat()
}
