//! Reads the spec into the lifecycle's plain values, with the operator's flags and catalog applied.

use kube::ResourceExt;
use operator_core::Key;

use crate::{
    api::database::{ChronosDB, WhenDeleted},
    config::Config,
    lifecycle::{Wanted, World},
    names::Names,
    record::{Record, Settings, Slot},
};

const DEFAULT_QUOTA_LIMIT: u64 = 2 << 30;

pub(super) fn wanted(config: &Config, database: &ChronosDB, world: &World) -> Wanted {
    let spec = &database.spec;
    let record =
        world.recovery.as_ref().map(|it| &*it.copy).or(world.record.as_ref()).filter(|record| record.cluster.is_some());
    let upgrading =
        record.and_then(Record::active_upgrade).into_iter().flat_map(|upgrade| [&upgrade.to, &upgrade.from]);
    let pinned = upgrading.chain(record.map(|record| &record.engine));
    // A volume that has not grown to the size must still hold the quota.
    let capacities = world.claims.values().filter(|claim| claim.bound).map(|claim| claim.capacity);
    let default_quota = (capacities.fold(spec.storage.size.bytes(), u64::min) / 4).min(DEFAULT_QUOTA_LIMIT);
    Wanted {
        names: Names(Key::of(database)),
        uid: database.uid().unwrap_or_default(),
        generation: database.metadata.generation.unwrap_or_default(),
        replicas: spec.replicas.clamp(1, Slot::MOST.into()) as u8,
        paused: spec.paused,
        hibernated: spec.hibernated,
        restores_first: spec.restore_from.is_some(),
        engine: config.catalog.resolve(
            &spec.version,
            spec.image_repository.as_deref(),
            &config.engine_repository,
            pinned,
        ),
        agent_image: config.agent_image.clone(),
        settings: Settings {
            resources: spec.resources.clone(),
            placement: spec.placement.clone(),
            pod_labels: spec.pod_labels.clone(),
            pod_annotations: spec.pod_annotations.clone(),
            image_pull_secrets: spec.image_pull_secrets.clone(),
            quota_bytes: spec.engine.quota.as_ref().map_or(default_quota, |quota| quota.bytes()),
            compact_after_seconds: spec.engine.compact_after.duration().map(|after| after.as_secs()),
            extra_flags: spec.engine.extra_flags.clone(),
            restarted_at: spec.restarted_at.clone(),
            pod_security_context: spec.pod_security_context.clone(),
        },
        volume_size: spec.storage.size.clone(),
        volume_class: spec.storage.storage_class_name.clone(),
        owns_volumes: spec.storage.when_deleted == WhenDeleted::Delete,
        discard: spec.storage.discard.clone(),
        backup_first: spec.upgrade.backup_first,
        member_timeout: spec.upgrade.member_timeout.duration(),
        replace_after: spec.healing.replace_after.duration(),
    }
}
