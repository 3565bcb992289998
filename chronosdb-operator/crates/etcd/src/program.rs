//! The `etcd` program on `PATH`, as the agent and the Jobs run it.

use std::{process::ExitStatus, time::Duration};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};

use crate::version::Version;

/// etcd takes up to 7 s to transfer leadership, and as long again to finish open requests. A pod has 30 s to stop.
const STOP_WITHIN: Duration = Duration::from_secs(20);

pub fn command() -> Command {
    let mut command = Command::new("etcd");
    // etcd 3.4 refuses to run on arm64 without this variable.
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

/// Stops etcd with SIGTERM if it still runs, so that it can finish requests, transfer leadership and close its files.
/// If that takes too long it is killed, which loses nothing: every acknowledged write is in its write-ahead log.
pub async fn stop(engine: &mut Child) -> std::io::Result<ExitStatus> {
    stop_within(engine, STOP_WITHIN).await
}

async fn stop_within(engine: &mut Child, patience: Duration) -> std::io::Result<ExitStatus> {
    if let Some(pid) = engine.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
        kill_process(pid, Signal::TERM)?;
    }
    if tokio::time::timeout(patience, engine.wait()).await.is_err() {
        tracing::warn!("killing etcd, which has not stopped within {patience:?}");
        engine.start_kill()?;
    }
    engine.wait().await
}

#[cfg(test)]
mod tests {
    use std::{os::unix::process::ExitStatusExt, process::Stdio};

    use tokio::io::AsyncReadExt;

    use super::*;

    /// The signal that ends a script which begins with `prelude`.
    async fn ended_by(prelude: &str, patience: Duration) -> Option<i32> {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{prelude}; echo; exec sleep 60")]).stdout(Stdio::piped()).kill_on_drop(true);
        let mut program = shell.spawn().unwrap();
        program.stdout.take().unwrap().read_u8().await.unwrap();
        stop_within(&mut program, patience).await.unwrap().signal()
    }

    #[tokio::test]
    async fn only_an_engine_that_ignores_sigterm_is_killed() {
        assert_eq!(ended_by("true", STOP_WITHIN).await, Some(Signal::TERM.as_raw()));
        assert_eq!(ended_by("trap '' TERM", Duration::from_millis(50)).await, Some(Signal::KILL.as_raw()));
    }
}
