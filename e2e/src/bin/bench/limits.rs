//! Our two operators alone: at ten times the size, under a neighbour's load, among bystanders, and over time.

use std::time::Duration;

use e2e::{Object, Operator};
use serde_json::json;

use crate::contender::Contender;
use crate::pods::{self, Sets};
use crate::report::{Figure, Report};
use crate::stage::{DEPLOYMENTS, Kind, PODS, SERVICES, Stage, WEBAPPS, each};
use crate::webapps;

const CREEP_ROUNDS: usize = 20;

pub(crate) async fn run(size: usize, report: &mut Report) {
    for (operator, contender) in [(Operator::WebApp, Contender::WebApp), (Operator::PodSet, Contender::PodSet)] {
        let bytes = std::fs::metadata(operator.binary()).expect("a built binary").len();
        report.add("Binary", &contender, [(Figure::Other("size, MB"), bytes as f64 / 1e6)]);
    }
    eprintln!("Limits: many WebApps");
    many_webapps(size * 10, report).await;
    eprintln!("Limits: many pods");
    many_pods(size * 10, report).await;
    eprintln!("Limits: bystanders");
    bystanders(size * 10, report).await;
    eprintln!("Limits: creep");
    creep(size / 5, report).await;
}

async fn many_webapps(count: usize, report: &mut Report) {
    let (stage, contender) = (Stage::new().await, Contender::WebApp);
    webapps::create(&stage, count).await;
    let (process, figures) = webapps::converge(&stage, &contender, count).await;
    report.add(&format!("{count} WebApps"), &contender, figures);
    drop(process);

    // The sweep after a start goes by name, so the last app would wait longest.
    let meter = stage.meter(None).await;
    let process = contender.start(&stage.kubeconfig()).expect("a process");
    process.wait_ready().await;
    let filled = meter.started.elapsed().as_secs_f64();
    let delay = webapps::change_image(&stage, count - 1).await;
    let mut before = -1.0;
    while std::mem::replace(&mut before, process.cpu_seconds()) < before {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    let mut figures = stage.read(meter, Some(&process)).await;
    figures.retain(|(figure, _)| *figure != Figure::Time);
    figures.extend([(Figure::Other("caches filled, s"), filled), (Figure::Other("delay of one change, ms"), delay)]);
    report.add(&format!("Restart with {count} WebApps"), &contender, figures);
}

async fn many_pods(count: usize, report: &mut Report) {
    let (stage, contender) = (Stage::new().await, Contender::PodSet);
    let sets = Sets::start(&stage, &contender).await;
    let large = sets.create("large", 0).await;
    report.add(&format!("0 to {count} pods"), &contender, sets.scale("large", &large, 0, count).await);

    let (other, mut longest) = (sets.create("other", 0).await, 0.0);
    let neighbour = async {
        for replicas in 2.. {
            tokio::time::sleep(Duration::from_millis(100)).await;
            longest = sets.add_pod("first", replicas).await.max(longest);
        }
    };
    tokio::select! {
        _ = sets.scale("other", &other, 0, count / 2) => {}
        () = neighbour => {}
    }
    let case = format!("One set grows by {}", count / 2);
    report.add(&case, &contender, [(Figure::Other("longest delay of another, ms"), longest)]);
}

async fn bystanders(count: usize, report: &mut Report) {
    let stage = Stage::new().await;
    each(count, async |index| {
        let name = format!("bystander-{index}");
        let mut pod = pods::template(&name);
        pod["metadata"]["name"] = name.as_str().into();
        stage.create(PODS, pod).await;
        stage
            .create(Kind("/api/v1", "secrets"), json!({"metadata": {"name": name}, "stringData": {"key": name}}))
            .await;
        stage.create(Kind("/api/v1", "configmaps"), json!({"metadata": {"name": name}, "data": {"key": name}})).await;
    })
    .await;
    let case = format!("Beside {count} pods, Secrets and ConfigMaps each");
    report.add(&case, &Contender::WebApp, [(Figure::Idle, webapps::idle_memory(&stage, &Contender::WebApp).await)]);
    let process = Sets::start(&stage, &Contender::PodSet).await.process.expect("a process");
    report.add(&case, &Contender::PodSet, [(Figure::Idle, process.memory())]);
}

async fn creep(count: usize, report: &mut Report) {
    let stage = Stage::new().await;
    let sets = Sets::start(&stage, &Contender::PodSet).await;
    let (podset, webapp) =
        (sets.process.as_ref().expect("a process"), Contender::WebApp.start(&stage.kubeconfig()).expect("a process"));
    let (set, case) = (sets.create("set", 0).await, format!("Creating and deleting {count}"));
    for round in 1..=CREEP_ROUNDS {
        let mut watch = stage.watch(WEBAPPS, "").await;
        tokio::join!(webapps::create(&stage, count), watch.until(count, Object::is_observed));
        for kind in [WEBAPPS, DEPLOYMENTS, SERVICES] {
            stage.delete(kind, "").await;
        }
        sets.scale("set", &set, 0, count).await;
        sets.scale("set", &set, count, 0).await;
        let figure = match round {
            1 => Figure::Other("after 1 round, MiB"),
            10 => Figure::Other("after 10 rounds, MiB"),
            CREEP_ROUNDS => Figure::Other("after 20 rounds, MiB"),
            _ => continue,
        };
        report.add(&case, &Contender::WebApp, [(figure.clone(), webapp.memory())]);
        report.add(&case, &Contender::PodSet, [(figure, podset.memory())]);
    }
}
