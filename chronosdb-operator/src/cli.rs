//! The command line. One binary is the operator, the agent in its members' pods, the worker in its Jobs, and the
//! kubectl plugin.

use std::process::ExitCode;

use chronosdb_api::{ChronosDB, ChronosDBBackup, ChronosDBRestore, ChronosDBUser};
use chronosdb_protocol::{agent_args::AgentArgs, file_transfer, login};
use chronosdb_runtime::{
    agent::{self, EtcdctlAs, Install},
    file_transfer::FileTransfer,
    jobs::WorkCommand,
};
use clap::{Parser, Subcommand};
use operator_core::{Crd, Flags};
use tokio::runtime::Builder;

use crate::{
    config::Config,
    controllers::{backup, database, restore, shared::caches::Caches, user},
    plugin,
    state::names::OPERATOR,
};

/// Runs ChronosDB, a replicated database whose engine is etcd
#[derive(Parser)]
#[command(name = OPERATOR, version)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    config: Config,
}

#[derive(Subcommand)]
enum Command {
    /// Print the CustomResourceDefinitions as YAML
    Crd,
    #[command(hide = true)]
    Install(Install),
    #[command(hide = true)]
    Agent(AgentArgs),
    #[command(hide = true)]
    Work(WorkCommand),
    #[command(hide = true, name = login::COMMAND)]
    EtcdctlAs(EtcdctlAs),
    #[command(hide = true, name = file_transfer::RECEIVE)]
    Receive(FileTransfer),
    #[command(hide = true, name = file_transfer::SEND)]
    Send(FileTransfer),
}

/// The whole program.
pub fn main() -> ExitCode {
    if operator_core::plugin::is_run_as(plugin::PROGRAM) {
        return plugin::main();
    }
    let Cli { command, flags, config } = Cli::parse();
    match command {
        None => operator_core::run(OPERATOR, flags, |operator| {
            let caches = Caches::new(operator, &config);
            database::add(operator, &caches);
            backup::add(operator, &caches);
            restore::add(operator, &caches);
            user::add(operator, &caches);
        }),
        Some(Command::Crd) => operator_core::print_crds(&[
            ChronosDB::definition(),
            Crd::of::<ChronosDBBackup>(),
            Crd::of::<ChronosDBRestore>(),
            Crd::of::<ChronosDBUser>(),
        ]),
        Some(Command::Install(install)) => install.run(),
        Some(Command::Agent(args)) => {
            in_pod(Builder::new_current_thread(), async { agent::run(args).await.map(|()| ExitCode::SUCCESS) })
        }
        Some(Command::EtcdctlAs(etcdctl)) => in_pod(Builder::new_current_thread(), async { etcdctl.run() }),
        Some(Command::Receive(file)) => in_pod(Builder::new_current_thread(), async { file.receive() }),
        Some(Command::Send(file)) => in_pod(Builder::new_current_thread(), async { file.send() }),
        Some(Command::Work(work)) => in_pod(Builder::new_multi_thread(), async { Ok(work.run().await) }),
    }
}

/// Runs the agent or a worker. They log as JSON, as etcd does in the same pod.
fn in_pod(mut runtime: Builder, task: impl Future<Output = anyhow::Result<ExitCode>>) -> ExitCode {
    tracing_subscriber::fmt().json().flatten_event(true).with_target(false).with_writer(std::io::stderr).init();
    operator_core::install_tls_provider();
    let result = runtime.enable_all().build().map_err(Into::into).and_then(|runtime| runtime.block_on(task));
    result.unwrap_or_else(|error| {
        tracing::error!("{error:#}");
        ExitCode::FAILURE
    })
}
