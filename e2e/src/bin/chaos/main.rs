//! `make chaos`: clients read, write and watch a database while it is changed and harmed at random. Every answer is
//! recorded and checked.

mod campaign;
mod clock;
mod faults;
mod history;
mod operations;
mod phases;
mod report;
mod site;
mod volumes;
mod workload;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::{Parser, ValueEnum};
use e2e::programs::checkout;
use parking_lot::Mutex;

use crate::{
    campaign::Campaign, faults::Fault, history::HistoryFile, operations::Operation, report::Tally, site::Site,
};

#[derive(Parser)]
struct Options {
    /// Chooses the operations, faults and requests. Their timing against the operator differs from run to run
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Begin no round after this many faults
    #[arg(long, default_value_t = 36)]
    faults: usize,
    /// Begin no round after this many minutes
    #[arg(long, default_value_t = 30)]
    minutes: u64,
    /// Faults during each operation
    #[arg(long, default_value_t = 6)]
    faults_per_round: usize,
    /// Only these operations
    #[arg(long, value_delimiter = ',')]
    operations: Vec<Operation>,
    /// Only these kinds of fault
    #[arg(long, value_delimiter = ',')]
    kinds: Vec<Fault>,
    /// Run nothing, and check the history that an earlier run has saved in target/chaos
    #[arg(long, value_name = "FILE")]
    check: Option<PathBuf>,
}

impl Options {
    fn operations(&self) -> Vec<Operation> {
        or_all(&self.operations)
    }

    fn kinds(&self) -> Vec<Fault> {
        or_all(&self.kinds)
    }

    fn history(&self) -> PathBuf {
        checkout().join(format!("target/chaos/seed-{}.jsonl", self.seed))
    }
}

fn or_all<T: ValueEnum>(chosen: &[T]) -> Vec<T> {
    if chosen.is_empty() { T::value_variants() } else { chosen }.to_vec()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let options = Options::parse();
    let outcome = match &options.check {
        Some(path) => check(path),
        None => run(&options).await,
    };
    outcome.map_err(|fault| eprintln!("Failed: {fault}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn run(options: &Options) -> Result<(), String> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    println!("To run this again: make chaos ARGS='{}'", arguments.join(" "));
    println!("To check its history again: make chaos ARGS='--check {}'", options.history().display());
    let (site, phases) = (Site::new().await, phases::all().await);
    let left = Mutex::new(phases.clone());
    let rounds = async {
        let mut campaign = Campaign::start(&site, options).await;
        (campaign.run().await, campaign)
    };
    let (outcome, mut campaign) = tokio::select! {
        () = phases::kill_operator_in_each(&site, &left) => unreachable!(),
        ended = rounds => ended,
    };
    if outcome.is_err() {
        site.print_diagnostics();
    }
    volumes::remove_all(&site).await;

    println!("\nSeed {}", options.seed);
    campaign.tally.print_rounds();
    let left = left.into_inner();
    println!(
        "The operator was also killed in {} of {} phases; not in {left:?}",
        phases.len() - left.len(),
        phases.len()
    );
    outcome.and(campaign.tally.print_history(&campaign.checker))
}

fn check(path: &Path) -> Result<(), String> {
    let (mut checker, rounds) = HistoryFile::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
    let mut tally = Tally::default();
    for round in &rounds {
        tally.note_pauses(round);
        checker.check(round)?;
    }
    tally.print_history(&checker)
}
