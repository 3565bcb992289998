//! The command line: the operator, and the commands beside it.

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use operator_core::Flags;

use crate::{api, controller, import, names::OPERATOR, plugin, settings::Settings};

#[derive(Parser)]
#[command(name = OPERATOR, version)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Subcommand)]
enum Command {
    /// Print the CustomResourceDefinitions as YAML
    Crd,
    Import(import::Args),
}

/// The whole program.
pub fn main() -> ExitCode {
    if operator_core::plugin::is_run_as(plugin::PROGRAM) {
        return plugin::main();
    } else if operator_core::plugin::is_run_as(plugin::COMPLETER) {
        return plugin::complete();
    }
    let Cli { command, flags, settings } = Cli::parse();
    match command {
        Some(Command::Crd) => operator_core::print_crds(&api::crds()),
        Some(Command::Import(args)) => import::run(&args),
        None => operator_core::run(OPERATOR, flags, |operator| controller::setup(operator, settings)),
    }
}
