//! `make chaos`: clients write to a database while it is changed and harmed at random. It fails on a lost write,
//! members whose data differs, a second cluster under the database's name, or a database that does not heal.

mod faults;
mod operations;
mod phases;
mod resources;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use clap::Parser;
use e2e::{Namespace, Object, Operator, kind};
use faults::Fault;
use operations::Operation;
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};
use resources::{KIND, NAME, resource};
use serde_json::json;
use tokio::time::{sleep, timeout};

const HEAL_WITHIN: u64 = 600;

#[derive(Parser)]
struct Options {
    /// Chooses the operations and faults. Their timing against the operator differs from run to run
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Stop after this many faults
    #[arg(long, default_value_t = 36)]
    faults: usize,
    /// Begin no round after this many minutes
    #[arg(long, default_value_t = 30)]
    minutes: u64,
    /// Faults during each operation
    #[arg(long, default_value_t = 6)]
    faults_per_round: usize,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let options = Options::parse();
    let ns = kind::exclusive_namespace(&[Operator::ChronosDb]).await.within(HEAL_WITHIN);
    let minio = ns.minio().await;
    let s3 = json!({"bucket": minio.bucket, "endpoint": minio.endpoint, "credentialsSecret": minio.credentials_secret});
    let spec = json!({"version": kind::etcd_versions()[1], "tls": {"rotationGrace": "1s"}, "backup": {"destination": {"s3": s3}}});
    ns.create(resource(KIND, NAME, spec)).await;
    ns.wait_ready(KIND, NAME).await;

    let database = ns.database(NAME).await;
    let writers = [database.writer().await, database.writer().await];
    let cluster_ids = Mutex::new(BTreeSet::new());
    let mut phases = BTreeSet::new();
    let (faults, mut recovery_times) = tokio::select! {
        () = phases::kill_operator_in_each(&ns, &mut phases) => unreachable!(),
        result = run_rounds(&ns, &options) => result,
        () = record_cluster_ids(&database, &cluster_ids) => unreachable!(),
    };

    let reports = futures::future::join_all(writers.map(kind::Writer::finish)).await;
    let lost: Vec<_> = reports.iter().flat_map(|report| &report.lost).collect();
    recovery_times.sort();
    println!(
        "\nSeed {}: {} faults in {} rounds: {faults:?}",
        options.seed,
        faults.values().sum::<usize>(),
        recovery_times.len()
    );
    println!("The operator was also killed on first showing each of {} phases: {phases:?}", phases.len());
    println!(
        "Writes acknowledged: {}, lost: {}",
        reports.iter().map(|report| report.acknowledged).sum::<usize>(),
        lost.len()
    );
    println!("Longest pause: {:.1?}", reports.iter().map(|report| report.longest_pause).max().unwrap_or_default());
    println!(
        "From a round's last fault to Ready: median {:.0?}, longest {:.0?}",
        recovery_times[recovery_times.len() / 2],
        recovery_times[recovery_times.len() - 1]
    );
    assert!(lost.is_empty(), "acknowledged writes are lost: {lost:?}");
    assert_eq!(cluster_ids.lock().len(), 1, "more than one cluster has answered");
}

/// Returns how often each fault was injected, and how long the database took to recover in each round.
async fn run_rounds(ns: &Namespace, options: &Options) -> (BTreeMap<Fault, usize>, Vec<Duration>) {
    let (mut random, started) = (StdRng::seed_from_u64(options.seed), Instant::now());
    let (mut injected, mut recovery_times) = (BTreeMap::new(), Vec::new());
    // Drawing without replacement lets even a short run cover every kind.
    let (mut operations, mut faults) = (Vec::new(), Vec::new());
    loop {
        let (round, operation) = (recovery_times.len() + 1, draw(&mut operations, &Operation::ALL, &mut random));
        println!("[{:4.0?}] Round {round}: {operation:?}", started.elapsed());
        let pending = operation.begin(ns, round).await;
        let mut has_wiped = false;
        for _ in 0..options.faults_per_round {
            sleep(Duration::from_millis(random.random_range(0..4000))).await;
            // Two lost volumes at once are more than three members promise to survive.
            let drawn = draw(&mut faults, &Fault::WEIGHTED, &mut random);
            let fault = if drawn == Fault::VolumeWiped && has_wiped { Fault::FollowerKilled } else { drawn };
            has_wiped |= fault == Fault::VolumeWiped;
            let status = ns.get(KIND, NAME).await["status"].take();
            let phases = format!("{} {}", status["phase"].text(), status["upgrade"]["phase"].text());
            println!("[{:4.0?}]   {fault:?}, in {phases}", started.elapsed());
            if fault.inject(ns, &status, random.random()).await {
                *injected.entry(fault).or_default() += 1;
            }
        }
        let faults_ended = Instant::now();
        // The status may be older than the last fault, so it counts only once every member has answered.
        wait_healthy(ns).await;
        compare_hashes(ns).await;
        wait_healthy(ns).await;
        recovery_times.push(faults_ended.elapsed());
        pending.check(ns).await;
        if injected.values().sum::<usize>() >= options.faults || started.elapsed().as_secs() >= options.minutes * 60 {
            return (injected, recovery_times);
        }
    }
}

fn draw<T: Copy>(remaining: &mut Vec<T>, all: &[T], random: &mut StdRng) -> T {
    if remaining.is_empty() {
        remaining.extend(all);
        remaining.shuffle(random);
    }
    remaining.remove(0)
}

/// Waits until the database is Ready and all its members answer. If an upgrade's backup has failed, it deletes that
/// backup, as the status tells the user to. It repairs nothing else.
async fn wait_healthy(ns: &Namespace) {
    e2e::eventually("the database to heal", HEAL_WITHIN, async || {
        let database = ns.get(KIND, NAME).await;
        if database.is_stalled_by("UpgradeBackupFailed") {
            ns.delete("ChronosDBBackup", database["status"]["upgrade"]["backup"].text()).await;
        }
        let is_ready = database.is_observed() && database.is("Ready") && !database.is("RotatingCA");
        let pods = ns.list("Pod", "db.novacraft.com/database=db,db.novacraft.com/component=member").await;
        (is_ready && pods.iter().all(|pod| pod.is("Ready"))).then_some(())
    })
    .await
}

async fn compare_hashes(ns: &Namespace) {
    let database = ns.database(NAME).await;
    let hashes = e2e::eventually("every member to give its hash", HEAL_WITHIN, async || {
        let revision = database.client().await.get("any", None).await.ok()?.header()?.revision();
        let members = database.client().await.member_list().await.ok()?.members().len();
        // Each new connection goes to any member.
        let mut hashes = BTreeMap::new();
        for _ in 0..100 {
            let answer = database.client().await.hash_kv(revision).await.ok()?;
            hashes.insert(answer.header()?.member_id(), (answer.compact_version(), answer.hash()));
            if hashes.len() == members {
                return Some(hashes);
            }
        }
        None
    })
    .await;
    assert_eq!(hashes.values().collect::<BTreeSet<_>>().len(), 1, "the members' data differs: {hashes:x?}");
}

async fn record_cluster_ids(database: &kind::Database, seen: &Mutex<BTreeSet<u64>>) {
    loop {
        let ask = async { database.connect(database.tls().await).await.ok()?.status().await.ok() };
        let status = timeout(Duration::from_secs(2), ask).await.ok().flatten();
        seen.lock().extend(status.and_then(|status| Some(status.header()?.cluster_id())));
        sleep(Duration::from_secs(1)).await;
    }
}
