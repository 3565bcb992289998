//! The checks of a seed Job. It refuses to start a new database on a volume that has data, and to exceed the volume or
//! the quota.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use chronosdb_etcd::{
    scratch::{Data, EtcdTools, Purpose},
    volume::Directory,
};
use chronosdb_protocol::jobs::seed::SeedArgs;

/// Room for three write-ahead log files: the new member's, the one that it preallocates, and the next one of the member
/// that still runs on this volume.
const LOG_BYTES: u64 = 3 * (64 << 20);

/// The volume may hold a database's data even though the record lists none.
pub(super) fn volume_is_unused(args: &SeedArgs, found: &[Directory]) -> Result<()> {
    let founds = args.previous.is_none() && !args.content.is_on_volume();
    match found.iter().find(|directory| founds && directory.has_served()) {
        None => Ok(()),
        Some(data) => bail!(
            "the volume of {} holds the data of a database, in {}, which the record does not list. To bring it \
             back, create a ChronosDBRestore with source.survivor; to give it up, delete the claim",
            args.member,
            data.name(),
        ),
    }
}

pub(super) fn snapshot_fits(args: &SeedArgs, snapshot: &Path) -> Result<()> {
    let space = rustix::fs::statvfs(&args.volume).context("cannot read the member's volume")?;
    let (free, needed) = (space.f_bavail.saturating_mul(space.f_frsize), snapshot.metadata()?.len() + LOG_BYTES);
    ensure!(
        free >= needed,
        "the data needs {} MiB beside what is on the volume of {}, which has {} MiB free: raise storage.size, or \
         restore into a new database",
        needed >> 20,
        args.member,
        free >> 20,
    );
    Ok(())
}

/// A database that is over its quota accepts no writes. The operator fixes that by compacting, so only the compacted
/// size has to fit.
pub(super) async fn snapshot_fits_quota(tools: &EtcdTools, snapshot: &Path, quota: u64) -> Result<()> {
    if snapshot.metadata()?.len() <= quota {
        return Ok(());
    }
    let directory = tools.scratch.join("measured");
    let size = tools.start(&directory, Data::Snapshot(snapshot), Purpose::Throwaway).await?.least_size().await?;
    tokio::fs::remove_dir_all(directory).await?;
    ensure!(
        size <= quota,
        "the data takes {} MiB, and the database's quota is {} MiB: raise engine.quota",
        size.div_ceil(1 << 20),
        quota >> 20
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use chronosdb_storage::fixtures::from;
    use serde_json::json;

    use super::*;

    #[test]
    fn data_that_would_not_fit_is_refused_with_both_sizes() {
        let (volume, snapshot) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
        let args: SeedArgs = from(json!({
            "attempt": {"id": "", "generation": 1, "serial": 1}, "member": "orders-0", "peerUrl": "",
            "volume": volume.path(), "scratch": "", "content": "empty",
        }));
        snapshot_fits(&args, snapshot.path()).unwrap();
        let space = rustix::fs::statvfs(volume.path()).unwrap();
        // A sparse file takes no space.
        snapshot.as_file().set_len(space.f_blocks * space.f_frsize).unwrap();
        let refusal = snapshot_fits(&args, snapshot.path()).unwrap_err().to_string();
        assert!(refusal.starts_with("the data needs") && refusal.contains("MiB free: raise storage.size"), "{refusal}");
    }
}
