//! A database's state as gauges.

use operator_core::{Gauge, Metric};

use crate::{
    api::{database::ChronosDB, database_status::DatabaseStatus, time_of},
    lifecycle::{Decision, UNREACHABLE, View},
    pki::Outlook,
};

static DESIRED: Metric = Metric::new("desired_replicas", "Members that the spec asks for, or 0 in hibernation.");
static READY: Metric = Metric::new("ready_replicas", "Members whose pods are ready.");
static HEALTHY: Metric = Metric::new("healthy_members", "Members that vote and have every acknowledged write.");
static PHASE: Metric = Metric::of_states("phase", "phase", "The phase that the database is in.");
static UPGRADE_PHASE: Metric = Metric::of_states("upgrade_phase", "phase", "The phase of the present or last upgrade.");
static HAS_LEADER: Metric = Metric::new("has_leader", "Whether a quorum answers. Absent if none is expected.");
static SIZE: Metric = Metric::new("size_bytes", "The size of the largest member's data.");
static QUOTA: Metric = Metric::new("quota_bytes", "The size at which writes are refused.");
static CREATED: Metric = Metric::new("created_timestamp_seconds", "When the resource was created.");
static EXPIRY: Metric = Metric::new("certificate_expiry_timestamp_seconds", "When the first certificate runs out.");

pub(super) fn gauges(
    database: &ChronosDB,
    view: Option<&View<'_>>,
    status: &DatabaseStatus,
    decision: &Decision,
    certificates: &Outlook,
) -> Vec<Gauge> {
    let pods = || view.into_iter().flat_map(|view| view.world.pods.values());
    let size = pods().filter_map(|pod| Some(pod.engine.as_ref()?.size)).max();
    let expects_leader = |view: &&View<'_>| !view.record.stopped && decision.health.reason != UNREACHABLE;
    let created = database.metadata.creation_timestamp.as_ref().map(time_of);
    let gauges = [
        Some(DESIRED.at(if database.spec.hibernated { 0 } else { database.spec.replicas })),
        Some(READY.at(pods().filter(|pod| pod.ready).count() as f64)),
        Some(HEALTHY.at(status.ready_replicas.unwrap_or(0))),
        Some(PHASE.in_state(decision.phase.into())),
        status.upgrade.as_ref().map(|upgrade| UPGRADE_PHASE.in_state(upgrade.phase.into())),
        view.filter(expects_leader).map(|view| HAS_LEADER.at(view.world.quorum.is_some())),
        size.map(|size| SIZE.at(size as f64)),
        view.map(|view| QUOTA.at(view.record.settings.quota_bytes as f64)),
        created.map(|created| CREATED.at(created.timestamp() as f64)),
        certificates.expiry.map(|expiry| EXPIRY.at(expiry.timestamp() as f64)),
    ];
    gauges.into_iter().flatten().collect()
}
