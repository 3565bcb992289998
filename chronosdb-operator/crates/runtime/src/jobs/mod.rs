//! The subcommand `work`, which moves data so that none of it flows through the operator. It takes its arguments as JSON,
//! and reports in its termination message.

mod archive;
mod backup;
mod find;
mod inspect;
mod listener;
mod prune;
mod seed;
mod serve;
mod shutdown;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use chronosdb_protocol::jobs::{
    report::{JobReport, out_of_memory},
    task::Task,
};
use serde::de::DeserializeOwned;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use self::shutdown::until_stopped;
use crate::cgroup::OomWatch;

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
            Task::Seed => serde_json::to_value(seed::run(self.order()?, stop).await?)?,
            Task::Inspect => serde_json::to_value(until_stopped(&stop, inspect::run(self.order()?)).await?)?,
            Task::Snapshot => backup::snapshot(self.order()?, stop).await?.into(),
            Task::Verify => serde_json::to_value(backup::verify(self.order()?, stop).await?)?,
            Task::Prune => serde_json::to_value(until_stopped(&stop, prune::run(self.order()?)).await?)?,
            Task::Find => serde_json::to_value(until_stopped(&stop, find::run(self.order()?)).await?)?,
            Task::Archive => archive::run(self.order()?, stop).await?.into(),
            Task::Serve => stop.run_until_cancelled(serve::serve(self.order()?)).await.unwrap_or(Ok(()))?.into(),
        })
    }

    fn order<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.order).context("cannot read the order")
    }
}
