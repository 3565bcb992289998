//! Tells the observe stage when to make the queries that are too costly for every reconcile.

use chronosdb_api::database_status::UpgradePhase;
use chronosdb_protocol::{
    Ordinal,
    agent_state::{Activity, AgentState},
};
use operator_core::Time;

use super::{
    desired::WindowState,
    observed::{ObservedState, Pod},
    view::View,
};
use crate::state::record::Record;

/// Whether a new database may be about to bootstrap, so that its claims must be read directly from the API server.
pub fn needs_live_claims(observed: &ObservedState, uid: &str) -> bool {
    observed.claims.is_empty()
        && observed.record.as_ref().is_none_or(|record| record.owner != uid || record.awaits_rescue)
}

/// The ordinals that lack a pod which is ready, answers, and is not about to stop. A learner is never ready, so it
/// counts only once it has been promoted.
pub fn not_serving<'a>(record: &'a Record, observed: &'a ObservedState) -> impl Iterator<Item = Ordinal> + use<'a> {
    let serves = |ordinal: &Ordinal, pod: &Pod| {
        let runs = |agent: &AgentState| {
            agent.activity == Activity::Running && !agent.stopping && agent.engine_image == pod.image
        };
        let answers = pod.agent.iter().any(runs) && pod.engine.iter().any(|it| it.current);
        (pod.ready && pod.deleted_by.is_none() && answers) || record.members.get(ordinal).is_some_and(|it| it.learner)
    };
    Ordinal::first(record.pod_count())
        .filter(move |ordinal| !observed.pods.get(ordinal).is_some_and(|pod| serves(ordinal, pod)))
}

/// Whether a member may have to be replaced, so that the other databases' replacements must be counted.
pub fn may_heal(record: &Record, observed: &ObservedState) -> bool {
    let is_healthy = |pod: &Pod| pod.agent.as_ref().is_some_and(|agent| agent.has_data) && pod.ready;
    !record.members.keys().all(|ordinal| observed.pods.get(ordinal).is_some_and(is_healthy))
        || observed.claims.values().any(|claim| claim.deleting)
        || !observed.hashes.is_empty()
}

/// The first pod that the StatefulSet lacks. The API server may be refusing it.
pub fn missing_pod(view: &View<'_>) -> Option<Ordinal> {
    let missing = Ordinal::first(view.record.pod_count()).find(|ordinal| view.pod(*ordinal).is_none());
    missing.filter(|_| view.is_stateful_set_current())
}

/// An outdated pod that a rollout may delete. The API server must first say whether it would admit the next one.
pub fn pod_to_replace(view: &View<'_>) -> Option<Ordinal> {
    let may_roll = view.desired.window == WindowState::Open
        && view.record.active_upgrade().is_none()
        && view.is_stateful_set_current();
    view.observed.pods.iter().find(|(_, pod)| may_roll && view.is_outdated(pod)).map(|(ordinal, _)| *ordinal)
}

/// Identifies a comparison of the members' data. The result is valid for as long as this key stays the same.
#[derive(Clone, Debug, PartialEq)]
pub struct HashKey {
    /// The members that are compared, each with the UID of its pod.
    pub members: Vec<(Ordinal, String)>,
    /// When the upgrade began verifying. `None` under etcd's corruption alarm.
    pub verifying_since: Option<Time>,
}

/// Hashing reads all of the data, so it is done only under etcd's corruption alarm, and to verify an upgrade.
pub fn needs_hashes(record: &Record, observed: &ObservedState) -> bool {
    observed.has_corruption_alarm() || verifying_since(record).is_some()
}

/// Which members to hash, and at which revision if the database takes writes. `None` if too few answer: an alarm needs
/// a majority, and an upgrade all.
pub fn to_hash(record: &Record, observed: &ObservedState) -> Option<(HashKey, Option<i64>)> {
    let (size, is_alarmed) = (observed.quorum.as_ref()?.members.len(), observed.has_corruption_alarm());
    let current = || {
        observed
            .pods
            .iter()
            .filter_map(|(ordinal, pod)| Some((*ordinal, pod, pod.engine.as_ref().filter(|it| it.current)?)))
    };
    let key = HashKey {
        members: current().map(|(ordinal, pod, _)| (ordinal, pod.uid.clone())).collect(),
        verifying_since: verifying_since(record).filter(|_| !is_alarmed),
    };
    let revision = current().map(|(.., status)| status.revision).min().filter(|_| !is_alarmed);
    (key.members.len() >= if is_alarmed { size / 2 + 1 } else { size }).then_some((key, revision))
}

fn verifying_since(record: &Record) -> Option<Time> {
    record.active_upgrade().filter(|upgrade| upgrade.phase == UpgradePhase::Verifying).map(|upgrade| upgrade.since)
}
