//! What a prune Job does: removes the backups that it is given, and the segments that only they led to.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{
    archive::{catalog, head::Head, run::Run, timeline::Base},
    record::Incarnation,
    store::{
        Access, Store,
        layout::{BackupPath, DatabasePath},
        manifest::Manifest,
        transfer,
    },
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Order {
    pub store: Access,
    pub database: DatabasePath,
    pub backups: Vec<BackupPath>,
    /// The incarnations of those backups, each with the revision of the oldest backup that retention keeps.
    pub histories: BTreeMap<Incarnation, Option<i64>>,
    /// The newest backups that retention keeps in this destination.
    #[serde(default)]
    pub kept: Vec<BackupPath>,
}

/// The order is made from objects. What is removed is decided by what the destination really holds.
pub async fn run(order: Order) -> Result<()> {
    let store = Store::open(&order.store)?;
    prove_one_kept(&store, &order.kept).await.context("no newer backup is whole")?;
    let mut expired = Vec::new();
    for backup in order.backups.iter().filter(|backup| backup.database == order.database) {
        let manifest = store.read(&backup.manifest()).await?.map(|bytes| Manifest::decode(&bytes));
        match manifest {
            Some(Ok(manifest)) if !manifest.origin.trigger.recurs() => tracing::warn!("{backup} is not retention's"),
            Some(Err(error)) => tracing::warn!("leaving {backup}, whose manifest cannot be read: {error:#}"),
            _ => expired.push(backup),
        }
    }
    // Segments go first: the archiver works out its window anew when it sees that a backup has gone.
    if let Some(staying) = staying(&store, &order.database, &expired).await? {
        for (incarnation, kept) in &order.histories {
            remove_segments(&store, &order.database, incarnation, &needed(&staying, incarnation, *kept)).await?;
        }
    }
    for backup in expired {
        tracing::info!("removing {backup}");
        store.discard(backup).await?;
    }
    Ok(())
}

/// Retention gives up old backups for newer ones, so one of those must still be what was verified.
async fn prove_one_kept(store: &Store, kept: &[BackupPath]) -> Result<()> {
    let mut outcome = Ok(());
    for backup in kept {
        outcome = async { transfer::check(store, backup, &Manifest::load(store, backup).await?.stored).await }.await;
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

/// `None` if a manifest cannot be read, such as a later release's: its backup may need every segment.
async fn staying(store: &Store, database: &DatabasePath, expired: &[&BackupPath]) -> Result<Option<Vec<Base>>> {
    let mut paths = catalog::backups(store, database).await?;
    paths.retain(|backup| !expired.contains(&backup));
    let count = paths.len();
    Ok(Some(catalog::bases(store, paths).await?).filter(|bases| bases.len() == count))
}

/// The backups whose segments stay: those from the oldest that retention keeps on, or without that one, all.
fn needed<'a>(staying: &'a [Base], incarnation: &Incarnation, kept: Option<i64>) -> Vec<&'a Manifest> {
    let ours = || staying.iter().map(|base| &base.manifest).filter(|it| it.origin.incarnation == *incarnation);
    let oldest_kept = ours().filter(|it| it.origin.trigger.recurs() && Some(it.revision) == kept);
    let since = oldest_kept.map(|it| it.snapshot_time).min();
    ours().filter(|it| Some(it.snapshot_time) >= since).collect()
}

async fn remove_segments(
    store: &Store,
    database: &DatabasePath,
    incarnation: &Incarnation,
    bases: &[&Manifest],
) -> Result<()> {
    let runs = catalog::runs(store, database, incarnation).await?;
    for (nth, run) in runs.iter().enumerate() {
        // The last run may be going on, and be waiting for its first backup.
        let is_open = nth + 1 == runs.len() && !bases.is_empty();
        let is_base = |base: &&&Manifest| if is_open { run.admits(base) } else { run.continues(base) };
        match bases.iter().filter(is_base).map(|base| base.revision).min() {
            None if is_open => {}
            needed_after => remove_from(store, database, run, needed_after).await?,
        }
    }
    Ok(())
}

/// Removes the whole run if no revision of it is needed.
async fn remove_from(store: &Store, database: &DatabasePath, run: &Run, needed_after: Option<i64>) -> Result<()> {
    let directory = database.archive(&run.name);
    let unneeded = run.spans().iter().filter(|span| needed_after.is_none_or(|after| span.last <= after));
    store.delete(unneeded.map(|span| directory.clone().join(span.file_name())).collect()).await?;
    // Without their head, segments that an interruption left would pass for a run that has no beginning.
    store.delete(needed_after.is_none().then(|| directory.join(Head::FILE_NAME)).into_iter().collect()).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        archive::fixtures::Shelf,
        backup::fixtures::INCARNATION,
        store::manifest::{Trigger, tests::manifest},
    };

    const SEGMENTS: [(i64, i64); 2] = [(11, 20), (21, 40)];

    async fn prune(shelf: &Shelf, backup: i64, kept: Option<i64>) -> Result<()> {
        let (backups, histories) = (vec![Shelf::backup(backup)], [(INCARNATION.parse()?, kept)].into());
        run(Order { store: shelf.access(), database: Shelf::database(), backups, histories, kept: Vec::new() }).await
    }

    #[tokio::test]
    async fn a_history_goes_with_its_last_backup_of_any_kind() {
        let shelf = Shelf::with(&[10, 30], &SEGMENTS).await;
        prune(&shelf, 10, None).await.unwrap();
        assert_eq!(shelf.segments().await, [(21, 40)]);
        prune(&shelf, 30, None).await.unwrap();
        assert_eq!(shelf.segments().await, []);
    }

    #[tokio::test]
    async fn segments_stay_for_a_backup_whose_manifest_cannot_be_read() {
        let shelf = Shelf::with(&[10], &SEGMENTS).await;
        shelf.store().write(&Shelf::backup(15).manifest(), br#"{"formatVersion": 2}"#.into()).await.unwrap();
        prune(&shelf, 10, None).await.unwrap();
        assert_eq!(shelf.segments().await, SEGMENTS);
    }

    #[tokio::test]
    async fn nothing_is_removed_for_newer_backups_that_are_not_whole() {
        let shelf = Shelf::with(&[10, 30], &SEGMENTS).await;
        let (backups, kept) = (vec![Shelf::backup(10)], vec![Shelf::backup(40), Shelf::backup(30)]);
        let histories = [(INCARNATION.parse().unwrap(), Some(30))].into();
        let refusal = run(Order { store: shelf.access(), database: Shelf::database(), backups, histories, kept }).await;
        assert!(format!("{:#}", refusal.unwrap_err()).starts_with("no newer backup is whole"));
        assert_eq!(
            (catalog::backups(&shelf.store(), &Shelf::database()).await.unwrap().len(), shelf.segments().await),
            (2, SEGMENTS.into())
        );
    }

    #[tokio::test]
    async fn a_backup_that_was_made_by_hand_stays_whatever_an_object_says() {
        let shelf = Shelf::with(&[30], &[]).await;
        let mut manual = manifest(INCARNATION, 10, 10);
        manual.origin.trigger = Trigger::Manual;
        shelf.store().write(&Shelf::backup(10).manifest(), manual.encode().unwrap()).await.unwrap();
        prune(&shelf, 10, Some(30)).await.unwrap();
        assert_eq!(Manifest::load(&shelf.store(), &Shelf::backup(10)).await.unwrap(), manual);
    }

    #[tokio::test]
    async fn segments_are_gone_before_their_backup_is() {
        let shelf = Shelf::with(&[10, 30], &SEGMENTS).await;
        let undeletable = shelf.0.path().join(Shelf::backup(10).snapshot().as_ref());
        std::fs::create_dir(undeletable).unwrap();
        prune(&shelf, 10, Some(30)).await.unwrap_err();
        assert_eq!(shelf.segments().await, [(21, 40)]);
    }
}
