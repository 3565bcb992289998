//! `make chaos`: clients read, write and watch a database while it is changed and harmed at random. Every answer is
//! recorded and checked.

mod campaign;
mod clock;
mod faults;
mod history;
mod operations;
mod options;
mod phases;
mod report;
mod run;
mod site;
mod volumes;
mod workload;

use std::{path::Path, process::ExitCode};

use clap::Parser;
use parking_lot::Mutex;

use crate::{campaign::Campaign, history::HistoryFile, options::Options, report::Tally, site::Site};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let options = Options::parse();
    let outcome = match &options.check {
        Some(path) => check(path),
        None => run(&options).await,
    };
    match &outcome {
        Ok(()) => println!("Passed"),
        Err(fault) => eprintln!("Failed: {fault}"),
    }
    outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn run(options: &Options) -> Result<(), String> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    println!("To run this again: make chaos ARGS='{}'", arguments.join(" "));
    println!("To check its history again: make chaos ARGS='--check {}'", options.history().display());
    let (site, phases) = (Site::new().await, phases::all().await);
    let left = Mutex::new(phases.clone());
    let rounds = async {
        let mut campaign = Campaign::start(&site, options).await;
        (campaign.play().await, campaign)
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
    campaign.run.tally.print_rounds();
    let left = left.into_inner();
    println!(
        "The operator was also killed in {} of {} phases; not in {left:?}",
        phases.len() - left.len(),
        phases.len()
    );
    outcome.and(campaign.run.tally.print_history(&campaign.run.checker))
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
