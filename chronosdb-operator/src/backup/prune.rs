//! What a prune Job does: removes the backups that it is given, and the segments that only they led to.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    archive::{catalog, segment::Head},
    record::Incarnation,
    store::{
        Access, Store,
        layout::{BackupPath, DatabasePath},
    },
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    pub store: Access,
    pub database: DatabasePath,
    pub backups: Vec<BackupPath>,
    /// The histories that those backups belonged to, each with the revision of the oldest backup that retention keeps.
    pub histories: BTreeMap<Incarnation, Option<i64>>,
}

pub async fn run(order: Order) -> Result<()> {
    let store = Store::open(&order.store)?;
    // Segments go first: the archiver works out its window anew when it sees that a backup has gone.
    for (incarnation, kept) in &order.histories {
        let needed_after = match kept {
            Some(revision) => Some(*revision),
            None => oldest_other_base(&store, &order, incarnation).await?,
        };
        remove_segments(&store, &order.database, incarnation, needed_after).await?;
    }
    for backup in order.backups.iter().filter(|backup| backup.database == order.database) {
        tracing::info!("removing {backup}");
        store.discard(backup).await?;
    }
    Ok(())
}

/// For a history of which retention keeps nothing: the revision of its oldest backup of any other kind.
async fn oldest_other_base(store: &Store, order: &Order, incarnation: &Incarnation) -> Result<Option<i64>> {
    let mut staying = catalog::backups(store, &order.database).await?;
    staying.retain(|backup| !order.backups.contains(backup));
    let count = staying.len();
    let bases = catalog::bases(store, staying).await?;
    // A manifest that cannot be read, such as a later release's, may be that of a backup which needs every segment.
    if bases.len() < count {
        return Ok(Some(0));
    }
    let ours = bases.iter().map(|base| &base.manifest).filter(|manifest| manifest.origin.incarnation == *incarnation);
    Ok(ours.map(|manifest| manifest.revision).min())
}

/// Removes the whole history if no revision of it is needed.
async fn remove_segments(
    store: &Store,
    database: &DatabasePath,
    incarnation: &Incarnation,
    needed_after: Option<i64>,
) -> Result<()> {
    let history = catalog::history(store, database, incarnation).await?;
    let unneeded = history.spans().iter().filter(|span| needed_after.is_none_or(|after| span.last <= after));
    let files = unneeded.map(|span| span.file_name()).chain(needed_after.is_none().then(|| Head::FILE_NAME.into()));
    let directory = database.archive(incarnation);
    store.delete(files.map(|file| directory.clone().join(file)).collect()).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{archive::fixtures::Shelf, backup::fixtures::INCARNATION};

    const SEGMENTS: [(i64, i64); 2] = [(11, 20), (21, 40)];

    async fn prune(shelf: &Shelf, backup: i64, kept: Option<i64>) -> Result<()> {
        let (backups, histories) = (vec![Shelf::backup(backup)], [(INCARNATION.parse()?, kept)].into());
        run(Order { store: shelf.access(), database: Shelf::database(), backups, histories }).await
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
    async fn segments_are_gone_before_their_backup_is() {
        let shelf = Shelf::with(&[10, 30], &SEGMENTS).await;
        let undeletable = shelf.0.path().join(Shelf::backup(10).snapshot().as_ref());
        std::fs::create_dir(undeletable).unwrap();
        prune(&shelf, 10, Some(30)).await.unwrap_err();
        assert_eq!(shelf.segments().await, [(21, 40)]);
    }
}
