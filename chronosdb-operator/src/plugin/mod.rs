//! `kubectl chronosdb`. It works through the same resources as any user, with the user's own permissions.

mod ctl;
mod follow;
mod overview;
mod report;
mod requests;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, bail};
use clap::{Args, Parser, Subcommand};
use kube::{
    Api, Client, Config, ResourceExt,
    config::{KubeConfigOptions, Kubeconfig},
    core::NamespaceResourceScope,
};

use self::requests::{BackupOptions, RestoreOptions};
use crate::api::database::ChronosDB;

/// The name by which kubectl finds the plugin.
pub const PROGRAM: &str = "kubectl-chronosdb";

/// Looks at, backs up, restores and queries ChronosDB databases
#[derive(Parser)]
#[command(name = PROGRAM, bin_name = "kubectl chronosdb", version)]
#[command(after_help = "Exit codes: 0 done, 1 failed, 2 wrong usage, 3 not confirmed. ctl passes etcdctl's on.")]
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
    /// Run etcdctl with the database's credentials, as in: ctl -- get foo
    Ctl(ctl::Options),
    /// Write one archive for a bug report, without any Secret
    Report(report::Options),
}

#[derive(Args, Clone)]
struct Connection {
    /// The namespace. Default: the context's
    #[arg(short, long, global = true)]
    namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    context: Option<String>,
    /// The kubeconfig file to use
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

#[derive(Args)]
struct Which {
    /// The ChronosDB. It may be left out if the namespace has only one
    database: Option<String>,
}

struct Session {
    client: Client,
    namespace: String,
    connection: Connection,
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
        Command::Ctl(options) => ctl::run(&session, options).await,
        Command::Report(options) => report::run(&session, options).await,
    }
}

impl Session {
    async fn open(connection: Connection) -> Result<Self> {
        let options = KubeConfigOptions { context: connection.context.clone(), ..KubeConfigOptions::default() };
        let config = match &connection.kubeconfig {
            Some(file) => Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?,
            None if connection.context.is_some() => Config::from_kubeconfig(&options).await?,
            None => Config::infer().await?,
        };
        let namespace = connection.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        Ok(Self { client: config.try_into()?, namespace, connection })
    }

    fn api<K: kube::Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    async fn database(&self, which: &Which) -> Result<ChronosDB> {
        let (api, namespace) = (self.api::<ChronosDB>(), &self.namespace);
        if let Some(name) = &which.database {
            return api.get_opt(name).await?.with_context(|| format!("there is no ChronosDB {name} in {namespace}"));
        }
        match <[ChronosDB; 1]>::try_from(api.list(&Default::default()).await?.items) {
            Ok([only]) => Ok(only),
            Err(all) if all.is_empty() => bail!("there is no ChronosDB in {namespace}"),
            Err(all) => bail!("name one of {}", all.iter().map(ResourceExt::name_any).collect::<Vec<_>>().join(", ")),
        }
    }
}
