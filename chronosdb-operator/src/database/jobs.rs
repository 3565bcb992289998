//! What a database's Jobs are made from.

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use operator_core::digest;

use crate::{
    api::database::ChronosDB,
    config::Config,
    lifecycle::World,
    record::{Record, Slot},
    seed,
    worker::pod::Site,
};

/// What the pods that back up, restore and seed need to know.
pub fn site(config: &Config, database: &ChronosDB, record: &Record) -> Site {
    Site {
        namespace: database.namespace().unwrap_or_default(),
        database: database.name_any(),
        engine_image: record.engine.image.clone(),
        // These pods take orders that an older agent may not understand.
        agent_image: config.agent_image.clone(),
        agent_pull_policy: Some(config.agent_pull_policy.clone()),
        image_pull_secrets: record.settings.image_pull_secrets.clone(),
        member_placement: record.settings.placement.clone(),
        policy: database.spec.backup.clone().unwrap_or_default(),
    }
}

/// The Job that gives a new database its first volume. Its name covers all that it depends on, so that a corrected
/// spec starts another, and a result is never taken for that of another claim.
pub(super) fn seed_job(config: &Config, database: &ChronosDB, world: &World) -> Option<Job> {
    let record = world
        .record
        .as_ref()
        .filter(|record| record.cluster.is_none() && record.restore.is_none() && !world.forbids_bootstrap())?;
    let claim =
        world.claims.get(&Slot::FIRST).filter(|claim| !claim.deleting && database.spec.restore_from.is_none())?;
    let attempt = digest(&(&record.owner, &claim.uid, &record.engine.image, &config.agent_image, &record.revision));
    Some(seed::empty_job(&site(config, database, record), &format!("{}-seed-{attempt:.8}", database.name_any()), 1))
}
