//! The caches, connections and short-lived memory that the controller keeps between reconciles.

pub mod hashing;
pub mod probe;
pub mod recent_failures;

use operator_core::{Api, Cache};

use self::{hashing::Hashing, probe::Probes, recent_failures::RecentFailures};
use crate::{config::Config, controllers::shared::caches::Caches, state::record::Records};

/// The caches and connections through which databases are seen.
pub struct Databases {
    pub config: Config,
    pub api: Api,
    pub backups: Cache,
    pub records: Records,
    pub secrets: Cache,
    pub claims: Cache,
    pub pods: Cache,
    pub sets: Cache,
    pub jobs: Cache,
    pub caches: Caches,
    pub probes: Probes,
    pub hashing: Hashing,
    pub recent_failures: RecentFailures,
    /// Held from counting the replacements under way to recording one more.
    pub replacing: tokio::sync::Mutex<()>,
}
