//! The caches, connections and short-lived memory that the controller keeps between reconciles.

mod connections;
pub mod hashing;
pub mod probe;
pub mod recent_failures;
mod refusals;

use std::sync::Arc;

use chrono::Utc;
use operator_core::{Cache, Json};

use self::{hashing::Hashing, probe::Probes, recent_failures::RecentFailures, refusals::Refusals};
use crate::{
    controllers::shared::{caches::Caches, index::Index},
    lifecycle,
    state::record::Record,
};

/// The caches and connections through which databases are observed.
pub struct Databases {
    pub caches: Caches,
    pub sets: Cache,
    pub probes: Probes,
    pub hashing: Hashing,
    pub recent_failures: RecentFailures,
    pub refusals: Refusals,
    /// The records in which a replacement has begun.
    pub marked_as_replacing: Arc<Index<Json, Record>>,
    /// Held from counting the replacements under way to recording one more.
    pub replacing: tokio::sync::Mutex<()>,
}

impl Databases {
    /// Whether other databases hold all the slots of `--max-replacements`.
    pub fn replacements_are_full(&self, except_owner: &str) -> bool {
        let now = Utc::now();
        let marked = self.marked_as_replacing.within("");
        let others =
            marked.iter().filter(|(_, record)| record.owner != except_owner && lifecycle::is_replacing(record, now));
        others.count() >= self.caches.config.max_replacements.get()
    }
}
