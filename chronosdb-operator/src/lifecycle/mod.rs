//! A database's lifecycle as a pure state machine: from the desired and the observed state, it decides the next step.
//!
//! It is a chain of small planners. Each checks that its own steps are safe, so their order only sets their priority.

pub mod answers;
mod corruption;
mod desired;
mod external;
mod healing;
mod housekeeping;
mod maintenance;
mod membership;
mod observed;
pub mod queries;
mod quorate;
mod quorum;
mod reconfiguring;
mod rollback;
mod rollout;
mod set_aside;
#[cfg(test)]
pub mod simulation;
mod space;
mod start;
mod step;
#[cfg(test)]
mod tests;
mod upgrade;
mod view;
mod volumes;

use chronosdb_api::database_status::Phase;
use operator_core::{Health, Time};

pub(crate) use self::volumes::LEAST_GROWTH;
pub use self::{
    desired::{DesiredState, ExternalSpec, WindowState},
    healing::is_replacing,
    maintenance::waiting,
    observed::{
        AgentFault, Claim, LiveClaims, ObservedState, Pod, Probed, Quorum, Refusal, Resize, StatefulSetState,
        TaskProgress,
    },
    quorate::Quorate,
    quorum::UNREACHABLE,
    rollout::to_inspect,
    step::{Decision, OwnerChange, Step},
    upgrade::refusal,
    view::View,
};

/// Planners that need no quorum. The first that returns a decision wins.
const ALWAYS: [fn(&View<'_>) -> Option<Decision>; 11] = [
    start::adopt_data,
    external::note_source,
    // A restore's pods are made from the settings too.
    rollout::adopt_settings,
    start::yield_to_restore,
    start::seed,
    start::stop_or_start,
    corruption::handle_alarm,
    rollback::roll_back,
    rollout::repair,
    rollout::reinstall_agent,
    quorum::report_unknown_members,
];

/// Planners that need a quorum. The first that has a step wins, so a planner that only waits does not block the others.
const WITH_QUORUM: [fn(&Quorate<'_>) -> Option<Decision>; 11] = [
    membership::record_members,
    membership::clean_up_removed,
    healing::replace,
    healing::report_failed_change,
    membership::shrink,
    membership::grow,
    upgrade::advance,
    healing::report_unhealthy,
    rollout::roll,
    space::reclaim,
    start::settle,
];

pub fn decide(desired: &DesiredState, observed: &ObservedState, now: Time) -> Decision {
    // A pause keeps the members running, so the phase must be that of a running database.
    if desired.paused && desired.hibernated && observed.record.as_ref().is_some_and(|record| !record.stopped) {
        let running = decide(&DesiredState { hibernated: false, ..desired.clone() }, observed, now);
        let health = Health::stalled("Paused", format!("not hibernating: {}", running.health.message));
        return Decision { health, ..running };
    }
    let mut decision = match View::new(desired, observed, now) {
        None => start::establish(desired, observed, now),
        Some(view) => housekeeping::add(&view, upgrade::overlay(&view, next(&view))),
    };
    if desired.paused {
        let message = format!("spec.paused is set, so nothing is changed; {}", decision.health.message);
        let health = if decision.health.is_ready() { Health::ready } else { Health::stalled };
        // Even while paused, remove the claims' owner if the user has asked to keep the volumes.
        let keeps_volume = |step: &Step| match step {
            Step::CopyRecord { ordinal, .. } => {
                !desired.owns_volumes && observed.claims.get(ordinal).is_some_and(|it| it.owner.is_some())
            }
            _ => false,
        };
        let steps = decision.steps.into_iter().filter(keeps_volume).collect();
        decision = Decision { steps, ..Decision::new(decision.phase, health("Paused", message)) };
    }
    decision
}

fn next(view: &View<'_>) -> Decision {
    if let Some(decision) = ALWAYS.iter().find_map(|planner| planner(view)) {
        return decision;
    }
    let Some(quorate) = view.quorate() else { return quorum::report_no_quorum(view) };
    let mut waiting = None;
    for decision in WITH_QUORUM.iter().filter_map(|planner| planner(&quorate)) {
        if decision.is_active() {
            return decision;
        }
        waiting.get_or_insert(decision);
    }
    waiting.unwrap_or_else(|| {
        let (members, desired) = (quorate.members().count(), view.desired.replicas);
        if quorate.is_converged() {
            Decision::new(
                Phase::Running,
                Health::ready("Healthy", format!("{members} of {desired} members are healthy")),
            )
        } else {
            let phase =
                if members == usize::from(desired) { view.restart_phase() } else { view.phase_or(Phase::Scaling) };
            Decision::busy(phase, "Scaling", "waiting for the StatefulSet").poll_soon()
        }
    })
}
