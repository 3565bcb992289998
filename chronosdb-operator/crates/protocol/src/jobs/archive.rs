//! The archiver: stores every change, and serves its state over HTTP.

use std::{collections::BTreeSet, net::SocketAddr};

use chrono::{DateTime, Utc};
use chronosdb_etcd::{Incarnation, cluster::ClusterAccess};
use chronosdb_storage::{
    StoreConfig,
    archive::{growth::Growth, run::RestorableSpan},
    keys::KeyId,
    layout::DatabasePath,
};
use serde::{Deserialize, Serialize};

use super::task::{JobArgs, Task};

/// A running archiver may be older than the operator. The first release's archiver ignores unknown fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ArchiveArgs {
    pub remote: ClusterAccess,
    pub store: StoreConfig,
    pub database: DatabasePath,
    pub incarnation: Incarnation,
    /// Where `/state` is served.
    pub listen: SocketAddr,
}

impl JobArgs for ArchiveArgs {
    const TASKS: &'static [Task] = &[Task::Archive];
    const NEEDS_ETCD: bool = false;
    type Output = ();
}

/// The answer to `/state`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ArchiverState {
    pub incarnation: Option<Incarnation>,
    pub window: Option<RestorableSpan>,
    /// Set when the archive has no base backup to replay onto. A backup at or after this revision is needed.
    pub needs_base_from: Option<i64>,
    /// No backup that was taken before this time can be the base.
    pub needs_base_since: Option<DateTime<Utc>>,
    /// The current run of the archive, if it began after a break.
    pub after_break: Option<ArchiveBreak>,
    /// False for an archiver of the first release.
    pub notices_breaks: bool,
    /// Every change made before this time is stored.
    pub archived_until: Option<DateTime<Utc>>,
    pub error: Option<String>,
    /// Why the window cannot be found out.
    pub listing_error: Option<String>,
    /// The keys that the window's segments are encrypted for.
    pub keys: BTreeSet<KeyId>,
    pub growth: Growth,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ArchiveBreak {
    pub run: String,
    pub cause: String,
}
