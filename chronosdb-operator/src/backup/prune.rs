//! What a prune Job does: removes the backups that it is given, and the segments that only they led to.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    archive::{catalog, segment::Head, timeline::Base},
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
    for backup in order.backups.iter().filter(|backup| backup.database == order.database) {
        tracing::info!("removing {backup}");
        store.discard(backup).await?;
    }
    if order.histories.is_empty() {
        return Ok(());
    }
    let bases = catalog::bases(&store, catalog::backups(&store, &order.database).await?).await?;
    for (incarnation, kept) in &order.histories {
        let history = catalog::history(&store, &order.database, incarnation).await?;
        let needed_after = kept.or_else(|| needed_after(&bases, incarnation));
        let unneeded = history.spans().iter().filter(|span| needed_after.is_none_or(|after| span.last <= after));
        let files = unneeded.map(|span| span.file_name()).chain(needed_after.is_none().then(|| Head::FILE_NAME.into()));
        let directory = order.database.archive(incarnation);
        store.delete(files.map(|file| directory.clone().join(file)).collect()).await?;
    }
    Ok(())
}

/// For a history of which retention keeps nothing: the revision of its oldest backup of any other kind.
fn needed_after(bases: &[Base], incarnation: &Incarnation) -> Option<i64> {
    let ours = bases.iter().map(|base| &base.manifest).filter(|manifest| manifest.origin.incarnation == *incarnation);
    ours.map(|manifest| manifest.revision).min()
}
