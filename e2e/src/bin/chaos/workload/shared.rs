//! What the clients, the watchers and the sampler share.

use std::{collections::BTreeMap, time::Duration};

use parking_lot::Mutex;
use tokio::sync::RwLock;

use super::{access::Access, members::Members};
use crate::history::{ClusterId, Revision, Round};

/// A request that takes longer is given up, and the next goes over a new connection, perhaps to another member.
pub(super) const TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Shared {
    pub(super) access: Access,
    pub(super) round: Mutex<Round>,
    /// Each request holds it for reading, so that a round can end with none in flight.
    pub(super) gate: RwLock<()>,
    /// The revision that each watcher has reached.
    pub(super) watched: Mutex<BTreeMap<u32, Revision>>,
    /// The revision at which each restored cluster began.
    pub(super) bases: Mutex<BTreeMap<ClusterId, Revision>>,
    pub(super) members: Mutex<Members>,
}
