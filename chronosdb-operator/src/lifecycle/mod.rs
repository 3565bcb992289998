//! A database's life as a pure state machine: from what is wanted and what was seen, the one next step.
//!
//! It is a chain of small planners. Each guards its own steps, so that their order is one of urgency, not of safety.

mod chores;
mod corruption;
mod custody;
mod guards;
mod healing;
mod maintenance;
mod membership;
mod patience;
mod quorum;
mod rollback;
mod rollout;
#[cfg(test)]
pub(crate) mod simulation;
mod space;
mod start;
mod step;
#[cfg(test)]
mod tests;
mod upgrade;
mod view;
mod volumes;
mod world;

pub use guards::Quorate;
pub use healing::is_replacing;
pub use maintenance::waiting;
use operator_core::{Health, Time};
pub use quorum::UNREACHABLE;
pub use rollout::to_inspect;
pub use step::{Decision, Step};
pub use upgrade::refusal;
pub use view::View;
pub(crate) use volumes::LEAST_GROWTH;
pub use world::*;

use crate::api::database_status::Phase;

/// These need no quorum. The first that has something to say decides.
const ALWAYS: [fn(&View<'_>) -> Option<Decision>; 10] = [
    start::adopt_data,
    // A restore's pods are made from the settings too.
    rollout::adopt_settings,
    start::yield_to_restore,
    start::seed,
    start::stop_or_start,
    corruption::mind_alarm,
    rollback::turn_back,
    rollout::repair,
    rollout::reinstall_agent,
    quorum::mind_strangers,
];

/// These need a quorum. The first that has a step decides, so that one that waits does not hold up the others.
const WITH_QUORUM: [fn(&Quorate<'_>) -> Option<Decision>; 11] = [
    membership::record_members,
    membership::vacate,
    healing::replace,
    healing::report_failed_change,
    membership::shrink,
    membership::grow,
    upgrade::advance,
    healing::report_unwell,
    rollout::roll,
    space::reclaim,
    start::settle,
];

pub fn decide(wanted: &Wanted, world: &World, now: Time) -> Decision {
    let mut decision = match View::new(wanted, world, now) {
        None => start::establish(wanted, world, now),
        Some(view) => chores::add(&view, upgrade::overlay(&view, next(&view))),
    };
    if wanted.paused {
        let message = format!("spec.paused is set, so nothing is changed; {}", decision.health.message);
        let health = if decision.health.is_ready() { Health::ready } else { Health::stalled };
        // A user who has asked to keep the volumes must not lose them to a pause.
        let keeps_volume = |step: &Step| match step {
            Step::Mirror { slot, .. } => {
                !wanted.owns_volumes && world.claims.get(slot).is_some_and(|it| it.owner.is_some())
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
    let Some(quorate) = view.quorate() else { return quorum::report_absence(view) };
    let mut waiting = None;
    for decision in WITH_QUORUM.iter().filter_map(|planner| planner(&quorate)) {
        if decision.is_active() {
            return decision;
        }
        waiting.get_or_insert(decision);
    }
    waiting.unwrap_or_else(|| {
        let (members, wanted) = (quorate.members().count(), view.wanted.replicas);
        if quorate.is_whole() {
            Decision::new(
                Phase::Running,
                Health::ready("Healthy", format!("{members} of {wanted} members are healthy")),
            )
        } else {
            let phase =
                if members == usize::from(wanted) { view.restart_phase() } else { view.phase_or(Phase::Scaling) };
            Decision::busy(phase, "Scaling", "waiting for the StatefulSet").watchful()
        }
    })
}
