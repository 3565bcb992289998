//! Shows a backup's or restore's progress until it ends.

use std::{
    fmt::Debug,
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use chronosdb_api::{ChronosDBBackup, ChronosDBRestore, backup::BackupPhase, restore::RestorePhase};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

const POLL_EVERY: Duration = Duration::from_millis(500);
/// How long the API server may be unreachable.
const TOLERATED_OUTAGE: Duration = Duration::from_secs(60);

pub trait Followed: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned {
    /// Its phase and message.
    fn progress(&self) -> (String, Option<&str>);
    /// Whether it succeeded, once it has ended.
    fn outcome(&self) -> Option<bool>;
}

impl Followed for ChronosDBBackup {
    fn progress(&self) -> (String, Option<&str>) {
        (format!("{:?}", self.phase()), self.status.as_ref().and_then(|status| status.message.as_deref()))
    }

    fn outcome(&self) -> Option<bool> {
        self.phase().is_final().then(|| self.phase() == BackupPhase::Completed)
    }
}

impl Followed for ChronosDBRestore {
    fn progress(&self) -> (String, Option<&str>) {
        (format!("{:?}", self.phase()), self.status.as_ref().and_then(|status| status.message.as_deref()))
    }

    fn outcome(&self) -> Option<bool> {
        self.phase().is_final().then(|| self.phase() == RestorePhase::Completed)
    }
}

/// Progress goes to standard error, so that standard output holds only the object's name.
pub async fn follow<K: Followed>(api: &Api<K>, name: &str) -> Result<(K, ExitCode)> {
    let (began, mut answered, mut shown) = (Instant::now(), Instant::now(), String::new());
    loop {
        match api.get_opt(name).await {
            Ok(found) => {
                let found = found.with_context(|| format!("{} {name} was deleted", K::kind(&())))?;
                let (phase, message) = found.progress();
                let line = format!("{phase:<10} {}", message.unwrap_or("waiting for the operator"));
                if line != shown {
                    eprintln!("{:>4}s  {line}", began.elapsed().as_secs());
                }
                (answered, shown) = (Instant::now(), line);
                if let Some(succeeded) = found.outcome() {
                    return Ok((found, if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }));
                }
            }
            Err(kube::Error::Api(status)) if status.code < 500 => return Err(kube::Error::Api(status).into()),
            Err(error) if answered.elapsed() > TOLERATED_OUTAGE => {
                return Err(error)
                    .context(format!("lost contact with the API server; {name} continues in the cluster"));
            }
            Err(_) => {}
        }
        tokio::time::sleep(POLL_EVERY).await;
    }
}
