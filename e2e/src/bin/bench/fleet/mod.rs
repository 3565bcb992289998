//! One chronosdb-operator with a thousand databases of three members. Their pods would not fit on one machine, so the
//! benchmark plays them, in front of one real etcd cluster that they all share.

mod engine;
mod member;
mod nodes;

use std::time::{Duration, Instant};

use e2e::{Object, Operator};
use serde_json::json;

use self::engine::Engine;
use crate::cluster::{BenchCluster, Kind, SERVICES, each};
use crate::process::Process;
use crate::report::{Measurement, Measurements, Report, delays};
use crate::target::Target;

const DATABASES: Kind = Kind("/apis/db.novacraft.com/v1alpha1", "chronosdbs");
const CONTROLLERS: &str = "serviceaccount,statefulset,job,disruption,garbagecollector";
/// Long enough for several health checks of each database.
const IDLE_TIME: Duration = Duration::from_secs(60);
const SAMPLES: usize = 100;

pub(crate) async fn run(size: usize, report: &mut Report) {
    let cluster = BenchCluster::with(&[Operator::ChronosDb], CONTROLLERS, &[DATABASES]).await;
    let engine = Engine::start().await;
    tokio::select! {
        () = nodes::run(&cluster, &engine) => unreachable!(),
        () = measure(&cluster, size, report) => {}
    }
}

async fn measure(cluster: &BenchCluster, size: usize, report: &mut Report) {
    let mut add =
        |case: &str, measurements| report.add(&format!("{size} databases, {case}"), &Target::ChronosDb, measurements);
    let start = async || {
        let process = Target::ChronosDb.start(&cluster.kubeconfig()).expect("an operator is a process");
        process.wait_ready().await;
        process
    };

    eprintln!("Fleet: creating {size} databases");
    let operator = start().await;
    let mut databases = cluster.watch(DATABASES, "").await;
    let create = each(size, async |index| {
        let metadata = json!({"name": format!("db-{index}")});
        let database =
            json!({"apiVersion": "db.novacraft.com/v1alpha1", "kind": "ChronosDB", "metadata": metadata, "spec": {}});
        cluster.create(DATABASES, database).await;
    });
    let all_ready = async { drop(tokio::join!(create, databases.until(size, |database| database.is("Ready")))) };
    add("created", cluster.measure(Some(&operator), all_ready).await);

    eprintln!("Fleet: idling");
    add("idle", idle(cluster, &operator, size).await);
    add("a change to one", changes(cluster, size, "steady").await);

    eprintln!("Fleet: restarting the operator");
    drop(operator);
    let baseline = cluster.baseline(None).await;
    let operator = start().await;
    let mut restart = vec![(Measurement::Time, baseline.started.elapsed().as_secs_f64())];
    restart.extend(changes(cluster, size, "restarted").await);
    tokio::time::sleep(IDLE_TIME / 2).await;
    restart.push((Measurement::Peak, operator.peak_memory()));
    add("a restart, and changes just after it", restart);
}

async fn idle(cluster: &BenchCluster, operator: &Process, size: usize) -> Measurements {
    let (before, started) = (operator.cpu_seconds(), Instant::now());
    tokio::time::sleep(IDLE_TIME).await;
    let cores = (operator.cpu_seconds() - before) / started.elapsed().as_secs_f64();
    let ready = cluster.ns.list("ChronosDB", "").await.iter().filter(|database| database.is("Ready")).count();
    assert_eq!(ready, size, "idle databases stay Ready");
    let each = Measurement::Other("CPU for each, ten-thousandths of a core");
    vec![(Measurement::Idle, operator.memory()), (each, cores * 10_000.0 / size as f64)]
}

/// From a change of one database's `service.annotations` until its client Service has them.
async fn changes(cluster: &BenchCluster, size: usize, text: &str) -> Measurements {
    let (mut services, mut samples) = (cluster.watch(SERVICES, "").await, Vec::new());
    for index in (0..size).step_by(size.div_ceil(SAMPLES)) {
        let (name, service) = (format!("db-{index}"), format!("db-{index}-client"));
        let change = cluster.patch(DATABASES, &name, json!({"spec": {"service": {"annotations": {"sample": text}}}}));
        samples.push(
            services.delay(change, |it| it.name() == service && it["metadata"]["annotations"]["sample"] == text).await,
        );
    }
    delays(samples)
}
