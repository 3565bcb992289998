//! The caches and short-lived memory that the controller keeps between reconciles.

use std::sync::Arc;

use chrono::Utc;
use chronosdb_api::ChronosDBBackup;
use operator_core::{Cache, Key};

use super::slots::{JobSlots, queue::Entry};
use crate::controllers::shared::caches::Caches;

pub struct Backups {
    pub caches: Caches,
    pub resources: Cache,
    pub job_slots: Arc<JobSlots>,
}

/// The backup's entry in the queue for a slot.
pub fn entry(backup: &ChronosDBBackup) -> Entry {
    let (key, since) = (Key::of(backup), backup.status.as_ref().and_then(|status| status.queued_since));
    Entry { database: key.sibling(&backup.spec.database), backup: key, since: since.unwrap_or_else(Utc::now) }
}
