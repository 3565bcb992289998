//! The probe of a database's `spec.external`, and what the status says of that etcd. Pure.

use chronosdb_api::{
    ChronosDB,
    conditions::{AVAILABLE, EXTERNAL_IGNORED, TAKEN_OVER},
    database_status::DatabaseStatus,
    external::External,
    values::in_binary_units,
};
use operator_core::{Child, Condition, Metric, Plan};

use crate::{
    config::Config,
    lifecycle::{Probed, View},
    render::{deployments, pod_config::pod_config},
    state::record::Record,
};

static UP: Metric = Metric::new("external_up", "Whether the external etcd answers, and can be backed up.");

/// The etcd to probe: before a take-over to back it up, and afterwards to notice a client that still writes to it.
pub fn probed<'a>(database: &'a ChronosDB, record: &Record) -> Option<&'a External> {
    let is_taken = record.external.as_ref().is_some_and(|it| it.taken_at.is_some());
    let spec = database.spec.external.as_ref().filter(|_| !database.spec.hibernated);
    spec.filter(|spec| record.is_unseeded() || (spec.take_over && is_taken))
}

pub fn probe(config: &Config, database: &ChronosDB, view: &View<'_>) -> Option<Child> {
    let (spec, pod_config) = (probed(database, view.record)?, pod_config(config, database, view.record));
    Some(Child::new(&deployments::probe(&pod_config, spec, view.taken_over_at())))
}

pub fn report<S>(plan: &mut Plan<S, DatabaseStatus>, database: &ChronosDB, view: &View<'_>) {
    if !view.is_external() {
        return plan.conditions.extend(database.spec.external.as_ref().map(|_| after_take_over(view)));
    }
    let (status, source) = (&mut plan.status, view.source());
    let before = database.status.as_ref().and_then(|status| u64::try_from(status.size_bytes?).ok());
    // Each change to the status is a write.
    let size = source.map(|it| before.filter(|old| old.abs_diff(it.size_bytes) <= old / 10).unwrap_or(it.size_bytes));
    (status.size_bytes, status.usage) = (size.and_then(|size| size.try_into().ok()), size.map(in_binary_units));
    status.engine_version = source.map(|source| source.version.to_string());
    status.cluster_id = view.record.external.as_ref().and_then(|it| it.cluster_id).map(|id| id.to_string());
    status.endpoint = None;

    // The others speak of members.
    plan.conditions.clear();
    plan.conditions.push(match source {
        Some(_) => Condition::new(AVAILABLE, true, "QuorumHolds", "the external etcd answers"),
        None => Condition::new(AVAILABLE, false, plan.health.reason, "the external etcd is not known to answer"),
    });
    let is_known = matches!(view.observed.probe, Some(Probed::Answers(_) | Probed::Unreachable(_)));
    plan.unknown.extend((!is_known).then_some(AVAILABLE));
    let is_up = source.is_some_and(|it| view.record.engine.version.can_restore(it.version));
    plan.gauges.extend(view.observed.probe.as_ref().map(|_| UP.at(is_up)));
}

fn after_take_over(view: &View<'_>) -> Condition {
    let ignored = |reason, message| Condition::new(EXTERNAL_IGNORED, true, reason, message);
    match (view.taken_over_at(), view.record.external.as_ref().and_then(|it| it.taken_at)) {
        (Some(revision), _) => {
            let message = format!(
                "began with the source's data at revision {revision}; remove spec.external once its clients have moved"
            );
            Condition::new(TAKEN_OVER, true, TAKEN_OVER, message)
        }
        (None, Some(_)) => ignored(
            TAKEN_OVER,
            "a take-over cannot be taken back: the members keep their data, and the external etcd is not backed up. To go \
             back, point the clients at that etcd, and protect it with another ChronosDB",
        ),
        (None, None) => ignored(
            "HasData",
            "the database has data of its own, so the external etcd is neither backed up nor taken over. Use another \
             ChronosDB for that, and remove spec.external here",
        ),
    }
}
