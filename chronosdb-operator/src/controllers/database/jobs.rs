//! What a database's Jobs are made from.

use std::time::Duration;

use chronosdb_api::ChronosDB;
use chronosdb_protocol::Ordinal;
use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use operator_core::digest;

use crate::{
    config::Config,
    lifecycle::{ObservedState, View},
    render::{
        jobs::seed::{self, SeedTarget},
        pod_config::pod_config,
    },
};

const INSPECTION_DEADLINE: Duration = Duration::from_hours(1);

/// The Job that gives a new database its first volume. Its name covers all that it depends on, so that a corrected
/// spec starts another, and a result is never taken for that of another claim.
pub fn first_volume_job(config: &Config, database: &ChronosDB, state: &ObservedState) -> Option<Job> {
    let record = state
        .record
        .as_ref()
        .filter(|record| record.cluster.is_none() && record.restore.is_none() && !state.forbids_bootstrap())?;
    let claim =
        state.claims.get(&Ordinal::FIRST).filter(|claim| !claim.deleting && database.spec.restore_from.is_none())?;
    // Until then, its pod could be given a user that the namespace refuses.
    if record.template.namespace_assigns_user != state.namespace_assigns_user {
        return None;
    }
    let pod_config = pod_config(config, database, record);
    let images = (&record.engine.image, &config.agent_image);
    let pod = (&record.revision, record.template, &pod_config.members.labels, &pod_config.policy.pod_annotations);
    let attempt = digest(&(&record.owner, &claim.uid, images, pod));
    Some(seed::bootstrap_job(&pod_config, &format!("{}-seed-{attempt:.8}", database.name_any()), 1))
}

/// The Job that looks at the volume of a member that hangs. Each change to the spec starts another.
pub fn inspection(config: &Config, database: &ChronosDB, view: &View<'_>, ordinal: Ordinal) -> Option<Job> {
    let pod = view.pod(ordinal)?;
    let attempt = digest(&(&pod.uid, &view.record.revision, view.desired.generation));
    let name = format!("{}-inspect-{attempt:.8}", view.name(ordinal));
    let pod_config = pod_config(config, database, view.record).without_backup_settings();
    let seed_target = SeedTarget { ordinal, node: pod.node.clone() };
    Some(seed::inspect_job(&pod_config, &name, &seed_target, view.record.incarnation().cloned(), INSPECTION_DEADLINE))
}
