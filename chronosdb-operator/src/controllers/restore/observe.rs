//! Observes one ChronosDBRestore: its database, its source, the members' volumes and its Jobs.

use std::collections::BTreeMap;

use chronosdb_api::destination::Destination;
use chronosdb_protocol::Ordinal;
use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};

use crate::{
    controllers::shared::{
        database_info::{ClaimState, DatabaseInfo},
        job_progress::PodRejections,
    },
    render::jobs::seed::SeedTarget,
    state::backup_summary::BackupSummary,
};

#[derive(Default)]
pub struct Observed {
    pub info: Option<DatabaseInfo>,
    /// The backup that the source names.
    pub backup: Option<BackupSummary>,
    /// The present one of the database that this backup is of.
    pub backups_destination: Option<Destination>,
    /// The claim that the source is on. Looked at only while there is no seed Job.
    pub claim: Option<ClaimState>,
    /// The members' claims that are not being deleted.
    pub volumes: BTreeMap<Ordinal, Volume>,
    pub has_member_pods: bool,
    pub inspections: BTreeMap<Ordinal, Job>,
    pub seed: Option<Job>,
    /// The Job that serves the backup volume.
    pub server: Option<Job>,
    /// Those of all its Jobs.
    pub pods: Vec<Pod>,
    pub pod_rejections: PodRejections,
    /// The backup of the data that is being replaced.
    pub saved: Option<BackupSummary>,
}

#[derive(Clone, Debug, Default)]
pub struct Volume {
    /// The UID of its claim.
    pub claim: String,
    pub is_bound: bool,
    pub seed_target: SeedTarget,
    /// Whether its member's agent answers: a pod on a dead node stays Running. Asked only under the lock, before the seed Job.
    pub answers: bool,
}
