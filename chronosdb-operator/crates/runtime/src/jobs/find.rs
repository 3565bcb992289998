//! Finds the stored backup of a given name. As a Job of its own, it also removes the files of a failed attempt.

use anyhow::{Context, Result};
use chronosdb_protocol::jobs::{backup::BackupResult, find::FindArgs};
use chronosdb_storage::{Store, catalog, layout::BackupPath, manifest::Manifest, transfer};

pub(super) async fn run(args: FindArgs) -> Result<Option<BackupResult>> {
    let store = Store::open(&args.store)?;
    discard_unless_proven(&store, &args.path).await?;
    match location(&store, &args.path).await? {
        Some(found) => verified(&store, found, &args.path).await.map(Some),
        None => Ok(None),
    }
}

/// Checks the backup that was `found` for a ChronosDBBackup whose own path is `path`.
pub(super) async fn verified(store: &Store, found: BackupPath, path: &BackupPath) -> Result<BackupResult> {
    let load = async {
        let manifest = Manifest::load(store, &found).await?;
        transfer::check(store, &found, &manifest.stored).await.map(|()| manifest)
    };
    let manifest = load.await.context("a backup of this name was completed before, but cannot be verified now")?;
    Ok(BackupResult { manifest, earlier: (found != *path).then_some(found) })
}

/// The backup at `path`, or else one of the same name. The first release may have taken several; the newest is used.
pub(super) async fn location(store: &Store, path: &BackupPath) -> Result<Option<BackupPath>> {
    let is_namesake = |other: &BackupPath| other.backup_name().is_some_and(|name| path.backup_name() == Some(name));
    let all = catalog::backups(store, &path.database).await?;
    Ok(all.iter().find(|other| *other == path).or_else(|| all.iter().rfind(|other| is_namesake(other))).cloned())
}

/// A manifest means that the snapshot beside it was verified, whatever has become of its Job since.
pub(super) async fn is_proven(store: &Store, path: &BackupPath) -> Result<bool> {
    Ok(store.read(&path.manifest()).await?.is_some())
}

pub(super) async fn discard_unless_proven(store: &Store, path: &BackupPath) -> Result<()> {
    if is_proven(store, path).await? { Ok(()) } else { store.discard(path).await }
}
