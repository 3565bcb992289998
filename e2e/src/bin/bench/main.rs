//! Measures the operators beside their peers, against a real control plane on loopback: `make bench`.
//!
//! Each target gets a new control plane in each round, and they take turns, so that none profits from a warm
//! server or a quiet minute.

mod chart;
mod cluster;
mod databases;
mod first_start;
mod fleet;
mod limits;
mod pods;
mod process;
mod report;
mod take_over;
mod target;
mod users;
mod webapps;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use report::Report;
use target::Target;

#[derive(Parser)]
struct Options {
    /// What to run
    #[arg(long, value_delimiter = ',', default_value = "webapps,pods,shipped,limits")]
    suites: Vec<Suite>,
    /// How often each target runs. The limits and the fleet are run once
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// How many WebApps, pods or databases a case has. The limits use ten times as many
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(10..=1000))]
    size: u32,
    /// Another WebApp operator to measure: a shell command that runs it against $KUBECONFIG. May be repeated
    #[arg(long, value_name = "NAME=COMMAND", value_parser = Target::peer)]
    peer: Vec<Target>,
    /// Where bench.json and bench.svg go
    #[arg(long, default_value = "target")]
    output: PathBuf,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Suite {
    /// New WebApps: the ceiling, webapp-operator and any peers
    Webapps,
    /// Sets of pods: the ceilings, podset-operator and the tuned ReplicaSet controller
    Pods,
    /// The same for the ReplicaSet controller as shipped, whose rate limit makes a round last minutes
    Shipped,
    /// Ten times the size, fairness, unrelated objects, and memory growth over time
    Limits,
    /// chronosdb-operator with as many databases, whose pods the benchmark plays: `make bench-fleet`
    Fleet,
    /// chronosdb-operator, on kind: `make bench-databases`
    Databases,
    /// A new database until it is Ready, beside the first release, on kind: `make bench-first-start`
    FirstStart,
    /// 500 users of one database, on kind: `make bench-users`
    Users,
    /// Taking over an etcd of 100 MB, on kind: `make bench-take-over`
    TakeOver,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let Options { suites, rounds, size, peer, output } = Options::parse();
    std::fs::create_dir_all(&output)?;
    let (size, mut report) = (size as usize, Report::default());
    let for_suite = |suite, targets: Vec<Target>| if suites.contains(&suite) { targets } else { Vec::new() };
    let of_webapps = for_suite(Suite::Webapps, [vec![Target::Ceiling, Target::WebApp], peer].concat());
    let mut of_pods =
        for_suite(Suite::Pods, vec![Target::Ceiling, Target::WatchingCeiling, Target::PodSet, Target::TunedReplicaSet]);
    of_pods.extend(for_suite(Suite::Shipped, vec![Target::ShippedReplicaSet]));

    if !of_webapps.is_empty() {
        let model = webapps::Model::take().await;
        for (round, target) in interleave(rounds, &of_webapps) {
            eprintln!("WebApps, round {round} of {rounds}: {target}");
            webapps::run(target, &model, size, &mut report).await;
        }
    }
    for (round, target) in interleave(rounds, &of_pods) {
        eprintln!("Pods, round {round} of {rounds}: {target}");
        pods::run(target, size, &mut report).await;
    }
    if suites.contains(&Suite::Limits) {
        limits::run(size, &mut report).await;
    }
    if suites.contains(&Suite::Fleet) {
        fleet::run(size, &mut report).await;
    }
    if suites.contains(&Suite::Databases) {
        databases::run(rounds as usize, &mut report).await;
    }
    if suites.contains(&Suite::FirstStart) {
        first_start::run(rounds, &mut report).await;
    }
    for round in (1..=rounds).filter(|_| suites.contains(&Suite::Users)) {
        for login in ["Certificate", "Password"] {
            eprintln!("Users, round {round} of {rounds}: {login}");
            users::run(login, &mut report).await;
        }
    }
    for round in (1..=rounds).filter(|_| suites.contains(&Suite::TakeOver)) {
        eprintln!("Take-over, round {round} of {rounds}");
        take_over::run(&mut report).await;
    }

    print!("{report}");
    std::fs::write(output.join("bench.json"), format!("{:#}\n", report.json()))?;
    std::fs::write(output.join("bench.svg"), chart::draw(&report))
}

fn interleave(rounds: u32, targets: &[Target]) -> impl Iterator<Item = (u32, &Target)> {
    (1..=rounds).flat_map(move |round| targets.iter().map(move |target| (round, target)))
}
