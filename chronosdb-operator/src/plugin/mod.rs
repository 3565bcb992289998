//! `kubectl chronosdb`. It works through the same resources as any user, with the user's own permissions.

mod ctl;
mod export;
mod file_transfer;
mod follow;
mod import;
mod login;
mod overview;
mod report;
mod requests;
mod session;
mod users;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use operator_core::plugin::Connection;

use self::{
    requests::{BackupOptions, RestoreOptions},
    session::Session,
};

/// The name by which kubectl finds the plugin.
pub const PROGRAM: &str = "kubectl-chronosdb";

/// Looks at, backs up, restores and queries ChronosDB databases
#[derive(Parser)]
#[command(name = PROGRAM, bin_name = "kubectl chronosdb", version)]
#[command(after_help = "Exit codes: 0 done, 1 failed, 2 wrong usage, 3 not confirmed. ctl exits with etcdctl's code.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Command {
    /// Show members, upgrade, backups and the restorable window
    Status(overview::Options),
    /// Take a backup, and wait until it is verified
    Backup(BackupOptions),
    /// Replace a database's data, and wait until it serves again
    Restore(RestoreOptions),
    /// Replace a database's data with a file from `etcdctl snapshot save`, creating the database if there is none
    Import(import::Options),
    /// Write a backup, or any point of the archive, to a snapshot file for etcd's own tools
    Export(export::Options),
    /// Run etcdctl with the database's credentials, as in: ctl -- get foo
    Ctl(ctl::Options),
    /// List who may do what
    Users(users::Options),
    /// Write one archive for a bug report, without any Secret
    Report(report::Options),
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    operator_core::install_tls_provider();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(run(cli))).unwrap_or_else(|error| {
        match error.downcast_ref() {
            Some(kube::Error::Api(status)) => eprintln!("error: {}", status.message),
            _ => eprintln!("error: {error:#}"),
        }
        ExitCode::FAILURE
    })
}

async fn run(cli: Cli) -> Result<ExitCode> {
    let session = Session::open(cli.connection).await?;
    match cli.command {
        Command::Status(options) => overview::run(&session, options).await,
        Command::Backup(options) => requests::backup(&session, options).await,
        Command::Restore(options) => requests::restore(&session, options).await,
        Command::Import(options) => import::run(&session, options).await,
        Command::Export(options) => export::run(&session, options).await,
        Command::Ctl(options) => ctl::run(&session, options).await,
        Command::Users(options) => users::run(&session, options).await,
        Command::Report(options) => report::run(&session, options).await,
    }
}
