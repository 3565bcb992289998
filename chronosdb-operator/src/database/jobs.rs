//! What a database's Jobs are made from.

use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use operator_core::digest;

use crate::{
    api::database::ChronosDB,
    config::Config,
    lifecycle::{View, World},
    record::{Record, Slot},
    seed::{self, Placing},
    worker::pod::Site,
};

const INSPECTION_DEADLINE: Duration = Duration::from_hours(1);

/// What the pods that back up, restore and seed need to know.
pub fn site(config: &Config, database: &ChronosDB, record: &Record) -> Site {
    let mut policy = database.spec.backup.clone().unwrap_or_default();
    config.proxy.add_to(&mut policy.env);
    Site {
        namespace: database.namespace().unwrap_or_default(),
        database: database.name_any(),
        engine_image: record.engine.image.clone(),
        // These pods take orders that an older agent may not understand.
        agent_image: config.agent_image.clone(),
        agent_pull_policy: Some(config.agent_pull_policy.clone()),
        members: super::pod::profile(record, &database.spec.labels),
        workers_follow_members: record.template.workers_follow_members,
        quota_bytes: record.settings.quota_bytes,
        policy,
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
    // Until then, its pod could be given a user that the namespace refuses.
    if record.template.namespace_assigns_user != world.namespace_assigns_user {
        return None;
    }
    let site = site(config, database, record);
    let images = (&record.engine.image, &config.agent_image);
    let pod = (&record.revision, record.template, &site.members.labels, &site.policy.pod_annotations);
    let attempt = digest(&(&record.owner, &claim.uid, images, pod));
    Some(seed::empty_job(&site, &format!("{}-seed-{attempt:.8}", database.name_any()), 1))
}

/// The Job that looks at the volume of a member that hangs. Each change to the spec starts another.
pub(super) fn inspection(config: &Config, database: &ChronosDB, view: &View<'_>, slot: Slot) -> Option<Job> {
    let pod = view.pod(slot)?;
    let attempt = digest(&(&pod.uid, &view.record.revision, view.wanted.generation));
    let name = format!("{}-inspect-{attempt:.8}", view.name(slot));
    let site = site(config, database, view.record).without_backup_settings();
    let placing = Placing { slot, node: pod.node.clone() };
    Some(seed::inspect_job(&site, &name, &placing, view.record.incarnation().cloned(), INSPECTION_DEADLINE))
}
