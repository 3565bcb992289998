//! The caches, connections and short-lived memory that the controller keeps between reconciles.

pub mod hashing;
pub mod probe;
pub mod recent_failures;

use chrono::Utc;
use operator_core::Cache;

use self::{hashing::Hashing, probe::Probes, recent_failures::RecentFailures};
use crate::{controllers::shared::caches::Caches, lifecycle};

/// The caches and connections through which databases are observed.
pub struct Databases {
    pub caches: Caches,
    pub sets: Cache,
    pub probes: Probes,
    pub hashing: Hashing,
    pub recent_failures: RecentFailures,
    /// Held from counting the replacements under way to recording one more.
    pub replacing: tokio::sync::Mutex<()>,
}

impl Databases {
    /// Whether other databases hold all the slots of `--max-replacements`.
    pub fn replacements_are_full(&self, except_owner: &str) -> bool {
        let now = Utc::now();
        let others = self
            .caches
            .records
            .all()
            .filter(|record| record.owner != except_owner && lifecycle::is_replacing(record, now));
        others.count() >= self.caches.config.max_replacements.get()
    }
}
