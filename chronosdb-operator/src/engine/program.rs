//! The `etcd` program on `PATH`, as the agent and the Jobs run it.

use std::process::ExitStatus;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};

use super::Version;

pub fn command() -> Command {
    let mut command = Command::new("etcd");
    // 3.4 runs on arm64 only when told that this is meant.
    command.envs(cfg!(target_arch = "aarch64").then_some(("ETCD_UNSUPPORTED_ARCH", "arm64"))).kill_on_drop(true);
    command
}

pub async fn version() -> Result<Version> {
    let output = command().arg("--version").output().await.context("cannot run the image's etcd")?;
    let text = String::from_utf8_lossy(&output.stdout);
    let version = text.lines().find_map(|line| Version::of_build(line.strip_prefix("etcd Version: ")?));
    let complaint = || String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or_default().to_owned();
    version.with_context(|| format!("`etcd --version` ended with {}: {}", output.status, complaint()))
}

/// Lets it finish its requests, hand leadership over and close its files, unless it has ended already.
pub async fn stop(engine: &mut Child) -> std::io::Result<ExitStatus> {
    if let Some(pid) = engine.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
        kill_process(pid, Signal::TERM)?;
    }
    engine.wait().await
}
