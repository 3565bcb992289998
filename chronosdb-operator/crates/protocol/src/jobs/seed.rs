//! The seed Job: builds a verified cluster of one member on that member's volume.

use std::path::PathBuf;

use chronosdb_etcd::{ClusterId, Incarnation, MemberId, cluster::ClusterAccess};
use chronosdb_storage::{StoreConfig, archive::timeline::Target, layout::Scope};
use serde::{Deserialize, Serialize};

use super::task::{JobArgs, Task};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SeedArgs {
    pub attempt: SeedAttempt,
    pub member: String,
    pub peer_url: String,
    pub volume: PathBuf,
    pub scratch: PathBuf,
    pub content: SeedSource,
    /// The cluster that is being replaced, if there is one.
    pub previous: Option<PreviousCluster>,
}

impl JobArgs for SeedArgs {
    const TASKS: &'static [Task] = &[Task::Seed];
    const NEEDS_ETCD: bool = true;
    type Output = SeedResult;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SeedAttempt {
    /// The same for a Job that is run again, because its result was lost.
    pub id: String,
    pub generation: u32,
    /// That of the record which the order was made from.
    pub serial: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SeedSource {
    Empty,
    Stored {
        store: StoreConfig,
        scope: Scope,
        target: Target,
        /// The size at which the database refuses writes.
        #[serde(default)]
        quota: Option<u64>,
    },
    /// The directory of this incarnation on the volume, unless a running member has more in its open files.
    Survivor {
        directory: Option<Incarnation>,
    },
    SetAside(Incarnation),
}

impl SeedSource {
    /// Whether it comes from the volume that is seeded.
    pub fn is_on_volume(&self) -> bool {
        matches!(self, Self::Survivor { .. } | Self::SetAside(_))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PreviousCluster {
    pub remote: ClusterAccess,
    #[serde(default)]
    pub incarnation: Option<Incarnation>,
    /// The revision that it started at, for when no member answers.
    pub revision: i64,
    /// Whether etcd's authentication was on when a member last answered.
    #[serde(default)]
    pub auth_enabled: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SeedResult {
    #[serde(flatten)]
    pub seeded: SeededCluster,
    /// The revision of the source whose state this is.
    pub source_revision: i64,
    pub key_count: i64,
    #[serde(default)]
    pub auth_enabled: bool,
    /// Which of a member's writes the data may lack, and why.
    #[serde(default)]
    pub caveat: Option<String>,
}

/// What a seed Job built: a verified cluster of one member, which one write of the record makes the database.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SeededCluster {
    pub incarnation: Incarnation,
    pub cluster_id: ClusterId,
    pub member_id: MemberId,
    /// The revision that the new cluster starts at.
    pub revision: i64,
}
