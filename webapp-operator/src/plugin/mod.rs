//! `kubectl webapp`. It works through the same resources as any user, with the user's own permissions.

mod cli;
mod completion;
mod history;
mod requests;
mod session;
mod status;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
pub(crate) use cli::PROGRAM;
use cli::{Cli, Command};
pub(crate) use completion::COMPLETER;
use session::Session;

pub(crate) fn main() -> ExitCode {
    block_on(run(Cli::parse()))
}

/// What kubectl runs when the user presses Tab.
pub(crate) fn complete() -> ExitCode {
    block_on(completion::run(std::env::args().skip(1).collect()))
}

fn block_on(command: impl Future<Output = Result<ExitCode>>) -> ExitCode {
    operator_core::install_tls_provider();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(command)).unwrap_or_else(|error| {
        match error.downcast_ref() {
            Some(kube::Error::Api(status)) => eprintln!("error: {}", status.message),
            _ => eprintln!("error: {error:#}"),
        }
        ExitCode::FAILURE
    })
}

async fn run(cli: Cli) -> Result<ExitCode> {
    let session = Session::open(&cli.connection).await?;
    match cli.command {
        Command::Status(options) => return status::run(&session, options).await,
        Command::History(which) => history::list(&session, &which).await,
        Command::Undo(options) => history::undo(&session, options).await,
        Command::Promote { which, full } => requests::promote(&session, &which, full).await,
        Command::Abort(which) => requests::abort(&session, &which).await,
        Command::Retry(which) => requests::retry(&session, &which).await,
    }?;
    Ok(ExitCode::SUCCESS)
}
