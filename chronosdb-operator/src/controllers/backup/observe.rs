//! Observes one ChronosDBBackup: its database, its Jobs and their pods.

use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};

use super::slots::JobSlot;
use crate::controllers::shared::{
    database_info::{ClaimState, DatabaseInfo},
    job_progress::PodRejections,
};

#[derive(Default)]
pub struct Observed {
    pub info: Option<DatabaseInfo>,
    pub job_slot: JobSlot,
    /// Why its Job or claim could not be created a moment ago.
    pub refusal: Option<String>,
    /// The claim that the backup goes to. One of the user's is looked at only before the Job is created.
    pub claim: Option<ClaimState>,
    pub job: Option<Job>,
    pub cleanup: Option<Job>,
    /// Those of both Jobs, and of an earlier object of this name.
    pub pods: Vec<Pod>,
    pub pod_rejections: PodRejections,
}
