//! The pods that move data, so that none of it flows through the operator. Each runs one subcommand of this binary,
//! takes its order as JSON, and reports in its termination message.

pub mod deadline;
pub mod pod;
mod profile;
pub mod progress;
pub mod runs;

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;

use crate::{
    archive::archiver,
    backup::{find, prune, take},
    cgroup::{OomWatch, OutOfMemory},
    seed::{build, inspect},
    store::served,
};

/// Kubernetes keeps 4 KiB of a termination message, and less in a pod of more than three containers, which share
/// 12 KiB. Escaping may double the text.
const MAX_CAUSE_BYTES: usize = 1000;
const STOPPED: &str = "the pod was stopped before it had finished";

/// Its name is also that of its container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Task {
    Seed,
    Inspect,
    Snapshot,
    Verify,
    Prune,
    Find,
    Archive,
    Serve,
}

/// The arguments of the subcommand `work`.
#[derive(Debug, clap::Args)]
pub struct WorkCommand {
    task: Task,
    /// What to do, as JSON.
    #[arg(long)]
    order: String,
    /// Where to write the result.
    #[arg(long, default_value = "/dev/termination-log")]
    report: PathBuf,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum JobReport<T> {
    Done(T),
    Failed(String),
}

impl<T> JobReport<T> {
    /// Fits a termination message, since JSON that was cut could not be read.
    fn failed(error: &anyhow::Error) -> Self {
        let mut cause = format!("{error:#}").replace(char::is_control, " ");
        cause.truncate(cause.floor_char_boundary(MAX_CAUSE_BYTES));
        Self::Failed(cause)
    }
}

impl WorkCommand {
    pub async fn run(self) -> ExitCode {
        let memory = OomWatch::start();
        let (report, code) = match self.perform().await {
            Ok(result) => (JobReport::Done(result), ExitCode::SUCCESS),
            Err(error) => {
                // The kernel may have killed etcd alone, which looks like any other failure of it.
                let error = memory.killed().into_iter().fold(error, |error, kill| error.context(out_of_memory(kill)));
                tracing::error!("{error:#}");
                (JobReport::failed(&error), ExitCode::FAILURE)
            }
        };
        match std::fs::write(&self.report, serde_json::to_vec(&report).unwrap_or_default()) {
            Ok(()) => code,
            Err(error) => {
                tracing::error!("cannot write {}: {error}", self.report.display());
                ExitCode::FAILURE
            }
        }
    }

    async fn perform(&self) -> Result<serde_json::Value> {
        let stop = CancellationToken::new();
        let (mut terminate, cancel) = (signal(SignalKind::terminate())?, stop.clone());
        tokio::spawn(async move {
            terminate.recv().await;
            cancel.cancel();
        });
        Ok(match self.task {
            Task::Seed => serde_json::to_value(build::run(self.order()?, stop).await?)?,
            Task::Inspect => serde_json::to_value(until_stopped(&stop, inspect::run(self.order()?)).await?)?,
            Task::Snapshot => take::snapshot(self.order()?, stop).await?.into(),
            Task::Verify => serde_json::to_value(take::verify(self.order()?, stop).await?)?,
            Task::Prune => serde_json::to_value(until_stopped(&stop, prune::run(self.order()?)).await?)?,
            Task::Find => serde_json::to_value(until_stopped(&stop, find::run(self.order()?)).await?)?,
            Task::Archive => archiver::run(self.order()?, stop).await?.into(),
            Task::Serve => stop.run_until_cancelled(served::serve(self.order()?)).await.unwrap_or(Ok(()))?.into(),
        })
    }

    fn order<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.order).context("cannot read the order")
    }
}

fn out_of_memory(kill: OutOfMemory) -> String {
    format!("its pod {kill}: raise spec.backup.resources")
}

/// Listens on both IP families, or on IPv4 alone in a pod that has no other.
pub async fn listen(address: SocketAddr) -> Result<TcpListener> {
    match TcpListener::bind(address).await {
        Err(_) if address.ip() == Ipv6Addr::UNSPECIFIED => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        bound => bound,
    }
    .with_context(|| format!("cannot listen on {address}"))
}

/// Ends `work` with an error when the pod is told to stop, so that the caller can clean up.
pub async fn until_stopped<T>(stop: &CancellationToken, work: impl Future<Output = Result<T>>) -> Result<T> {
    stop.run_until_cancelled(work).await.context(STOPPED)?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_cause_fits_the_termination_message_of_a_pod_with_six_containers() {
        for text in ["\u{1}", "\"", "\u{1f4be}", "a\u{20ac}"] {
            let report = JobReport::<()>::failed(&anyhow::Error::msg(text.repeat(5000)));
            assert!(serde_json::to_vec(&report).unwrap().len() <= (12 << 10) / 6, "{text:?}");
        }
    }
}
