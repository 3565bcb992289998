//! An operator as a process: the command line, start-up, leader election and shutdown.

use std::{io::Write, process::ExitCode, sync::Arc, time::Duration};

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::{
    Api, Crd, Flags, Key, Operator, digest,
    leader::{self, Elector},
    metrics::Metrics,
    readiness::Readiness,
    server,
    tasks::{CriticalTasks, TaskExited},
};

/// How long reconciles that are under way may take after SIGTERM.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(8);

#[derive(Parser)]
#[command(version)]
struct Cli<Settings: Args> {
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
}

/// The whole `main` of an operator whose own flags are `Settings`.
pub fn main<Settings: Args>(
    name: &'static str,
    crds: fn() -> Vec<Crd>,
    setup: impl FnOnce(&mut Operator, Settings),
) -> ExitCode {
    let matches = Cli::<Settings>::command().name(name).get_matches();
    let cli = Cli::<Settings>::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    match cli.command {
        Some(Command::Crd) => print_crds(&crds()),
        None => run(name, cli.flags, |operator| setup(operator, cli.settings)),
    }
}

/// The `crd` command, for an operator that parses its command line itself.
pub fn print_crds(crds: &[Crd]) -> ExitCode {
    let print = |crd: &Crd| write!(std::io::stdout(), "---\n{}", crd.to_yaml().map_err(std::io::Error::other)?);
    match crds.iter().try_for_each(print) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("cannot print the CRDs: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Runs an operator until SIGTERM or SIGINT, for one that parses its command line itself.
pub fn run(name: &'static str, flags: Flags, setup: impl FnOnce(&mut Operator)) -> ExitCode {
    flags.start_logging();
    install_tls_provider();
    raise_open_file_limit();
    let result = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime.block_on(operate(name, flags, setup)),
        Err(error) => Err(error.into()),
    };
    result.inspect_err(|error| tracing::error!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Some container runtimes set a soft limit of 1,024, which the connections to 170 databases would use up.
fn raise_open_file_limit() {
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

/// Makes ring the process's TLS provider, unless it has one. [`run`] does this; other commands that use TLS must too.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but is far smaller than aws-lc")]
pub fn install_tls_provider() {
    rustls::crypto::ring::default_provider().install_default().ok();
}

async fn operate(
    name: &'static str,
    flags: Flags,
    setup: impl FnOnce(&mut Operator),
) -> Result<(), Box<dyn std::error::Error>> {
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "starting {name}");
    let stop = stop_on_signal()?;
    let (metrics, readiness) = (Arc::new(Metrics::new()?), Arc::new(Readiness::default()));
    let api = (Api::connect(name, metrics.clone()).await)
        .map_err(|error| format!("{error}; set KUBECONFIG, or run in a pod with a service account"))?;
    let mut operator = Operator::new(api.clone(), metrics.clone(), &flags);
    setup(&mut operator);

    let mut servers = CriticalTasks::default();
    let scraped = server::metrics(metrics.clone(), operator.controllers.clone());
    server::serve(&mut servers, "--metrics-bind-address", flags.metrics_bind_address, scraped).await?;
    let probes = server::probes(readiness.clone());
    server::serve(&mut servers, "--health-probe-bind-address", flags.health_probe_bind_address, probes).await?;
    let lease = flags.leader_elect.then(|| lease(name, &flags, &api));
    tokio::select! {
        ended = run_while_leader(&operator, lease, &metrics, &readiness, &stop) => Ok(ended?),
        exit = servers.first_exit() => Err(exit.into()),
    }
}

/// Reconciles whenever this replica holds the `lease`, or all the time if there is none. If a critical task exits,
/// writes may still be in flight, so the Lease is left to expire and is not released.
async fn run_while_leader(
    operator: &Operator,
    lease: Option<Key>,
    metrics: &Metrics,
    readiness: &Arc<Readiness>,
    stop: &CancellationToken,
) -> Result<(), TaskExited> {
    let Some(lease) = lease else { return run_until_stopped(operator, readiness, stop).await.map(drop) };
    let leading = metrics.leading.with_label_values(&[&*lease.name]);
    let mut elector = Elector::new(&operator.api(), lease, readiness.clone());
    readiness.await_start(leader::READINESS_CHECK);
    while stop.run_until_cancelled(elector.acquire()).await.is_some() {
        leading.set(1);
        tokio::select! {
            () = elector.hold() => {}
            drained = run_until_stopped(operator, readiness, stop) => if drained? { elector.release().await },
        }
        leading.set(0);
        // The aborted tasks must be gone before their caches are cleared.
        tokio::task::yield_now().await;
        operator.reset();
        readiness.keep_only(leader::READINESS_CHECK);
    }
    Ok(())
}

/// Works until `stop`, and returns whether all reconciles have ended.
async fn run_until_stopped(
    operator: &Operator,
    readiness: &Arc<Readiness>,
    stop: &CancellationToken,
) -> Result<bool, TaskExited> {
    let overdue = async {
        stop.cancelled().await;
        tokio::time::sleep(SHUTDOWN_TIMEOUT).await;
    };
    tokio::select! {
        worked = operator.work(readiness, stop.clone()) => worked.map(|()| true),
        () = overdue => Ok(false),
    }
}

/// By default, installations that watch different namespaces use different Leases, even if they run in one namespace.
fn lease(name: &str, flags: &Flags, api: &Api) -> Key {
    let namespace =
        flags.leader_election_namespace.as_deref().filter(|name| !name.is_empty()).unwrap_or(api.namespace());
    match (flags.leader_election_id.as_deref().filter(|id| !id.is_empty()), flags.namespaces()) {
        (Some(id), _) => Key::new(namespace, id),
        (None, all) if all.is_empty() => Key::new(namespace, name),
        (None, some) => Key::new(namespace, &format!("{name}-{}", digest(&some))),
    }
}

fn stop_on_signal() -> std::io::Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signal, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            signal.recv().await;
            tracing::info!("shutting down");
            stop.cancel();
        });
    }
    Ok(stop)
}
