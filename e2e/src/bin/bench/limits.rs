//! Our two operators alone: at ten times the size, beside a busy set, among unrelated objects, and over time.

use std::time::Duration;

use e2e::{Object, Operator};
use serde_json::json;

use crate::cluster::{BenchCluster, DEPLOYMENTS, Kind, PODS, SERVICES, WEBAPPS, each};
use crate::pods::{self, Sets};
use crate::report::{Measurement, Report};
use crate::target::Target;
use crate::webapps;

const GROWTH_ROUNDS: usize = 20;

pub(crate) async fn run(size: usize, report: &mut Report) {
    for (operator, target) in [(Operator::WebApp, Target::WebApp), (Operator::PodSet, Target::PodSet)] {
        let bytes = std::fs::metadata(operator.binary()).expect("a built binary").len();
        report.add("Binary", &target, [(Measurement::Other("size, MB"), bytes as f64 / 1e6)]);
    }
    eprintln!("Limits: many WebApps");
    many_webapps(size * 10, report).await;
    eprintln!("Limits: many pods");
    many_pods(size * 10, report).await;
    eprintln!("Limits: unrelated objects");
    unrelated_objects(size * 10, report).await;
    eprintln!("Limits: memory growth");
    memory_growth(size / 5, report).await;
}

async fn many_webapps(count: usize, report: &mut Report) {
    let (cluster, target) = (BenchCluster::new().await, Target::WebApp);
    webapps::create(&cluster, count).await;
    let (process, measurements) = webapps::converge(&cluster, &target, count).await;
    report.add(&format!("{count} WebApps"), &target, measurements);
    drop(process);

    // The initial sync after a start goes by name, so the last app would wait longest.
    let baseline = cluster.baseline(None).await;
    let process = target.start(&cluster.kubeconfig()).expect("a process");
    process.wait_ready().await;
    let filled = baseline.started.elapsed().as_secs_f64();
    let delay = webapps::change_image(&cluster, count - 1).await;
    let mut before = -1.0;
    while std::mem::replace(&mut before, process.cpu_seconds()) < before {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    let mut measurements = cluster.read(baseline, Some(&process)).await;
    measurements.retain(|(measurement, _)| *measurement != Measurement::Time);
    measurements.extend([
        (Measurement::Other("caches filled, s"), filled),
        (Measurement::Other("delay of one change, ms"), delay),
    ]);
    report.add(&format!("Restart with {count} WebApps"), &target, measurements);
}

async fn many_pods(count: usize, report: &mut Report) {
    let (cluster, target) = (BenchCluster::new().await, Target::PodSet);
    let sets = Sets::start(&cluster, &target).await;
    let large = sets.create("large", 0).await;
    report.add(&format!("0 to {count} pods"), &target, sets.scale("large", &large, 0, count).await);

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
    report.add(&case, &target, [(Measurement::Other("longest delay of another, ms"), longest)]);
}

async fn unrelated_objects(count: usize, report: &mut Report) {
    let cluster = BenchCluster::new().await;
    each(count, async |index| {
        let name = format!("bystander-{index}");
        let mut pod = pods::template(&name);
        pod["metadata"]["name"] = name.as_str().into();
        cluster.create(PODS, pod).await;
        cluster
            .create(Kind("/api/v1", "secrets"), json!({"metadata": {"name": name}, "stringData": {"key": name}}))
            .await;
        cluster.create(Kind("/api/v1", "configmaps"), json!({"metadata": {"name": name}, "data": {"key": name}})).await;
    })
    .await;
    let case = format!("Beside {count} pods, Secrets and ConfigMaps each");
    report.add(&case, &Target::WebApp, [(Measurement::Idle, webapps::idle_memory(&cluster, &Target::WebApp).await)]);
    let process = Sets::start(&cluster, &Target::PodSet).await.process.expect("a process");
    report.add(&case, &Target::PodSet, [(Measurement::Idle, process.memory())]);
}

async fn memory_growth(count: usize, report: &mut Report) {
    let cluster = BenchCluster::new().await;
    let sets = Sets::start(&cluster, &Target::PodSet).await;
    let (podset, webapp) =
        (sets.process.as_ref().expect("a process"), Target::WebApp.start(&cluster.kubeconfig()).expect("a process"));
    let (set, case) = (sets.create("set", 0).await, format!("Creating and deleting {count}"));
    for round in 1..=GROWTH_ROUNDS {
        let mut watch = cluster.watch(WEBAPPS, "").await;
        tokio::join!(webapps::create(&cluster, count), watch.until(count, Object::is_observed));
        for kind in [WEBAPPS, DEPLOYMENTS, SERVICES] {
            cluster.delete(kind, "").await;
        }
        sets.scale("set", &set, 0, count).await;
        sets.scale("set", &set, count, 0).await;
        let measurement = match round {
            1 => Measurement::Other("after 1 round, MiB"),
            10 => Measurement::Other("after 10 rounds, MiB"),
            GROWTH_ROUNDS => Measurement::Other("after 20 rounds, MiB"),
            _ => continue,
        };
        report.add(&case, &Target::WebApp, [(measurement.clone(), webapp.memory())]);
        report.add(&case, &Target::PodSet, [(measurement, podset.memory())]);
    }
}
