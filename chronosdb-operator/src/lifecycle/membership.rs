//! Members joining and leaving, one at a time.

use operator_core::Event;

use super::{Claim, Decision, Quorate, Step, custody, upgrade, volumes};
use crate::{
    agent::Activity,
    api::database_status::Phase,
    engine::admin::Request,
    record::{Record, Seat, Slot},
};

fn scaling(view: &Quorate<'_>, message: String) -> Decision {
    Decision::busy(view.phase_or(Phase::Scaling), reason(view), message)
}

fn reason(view: &Quorate<'_>) -> &'static str {
    match view.phase_or(Phase::Scaling) {
        Phase::Bootstrapping | Phase::Restoring => "Starting",
        Phase::Degraded => "Replacing",
        _ => "Scaling",
    }
}

/// Notes each member and its claim before anything is done to it.
pub(super) fn record_members(view: &Quorate<'_>) -> Option<Decision> {
    let mut seats = view.record.members.clone();
    for (slot, member) in &view.quorum.members {
        let seat = seats.get(slot).filter(|seat| seat.id == member.id);
        // A claim that was created again over the same volume has another UID.
        let noted = seat.filter(|_| !view.is_sound(*slot)).and_then(|seat| seat.claim.clone());
        let claim = noted.or_else(|| view.world.claims.get(slot).map(|claim| claim.uid.clone()));
        let leaving = seat.is_some_and(|seat| seat.leaving);
        seats.insert(*slot, Seat { id: member.id, learner: member.learner, claim, leaving });
    }
    (seats != view.record.members).then(|| {
        scaling(view, "the membership has changed".into()).write(view.record.with(|record| record.members = seats))
    })
}

/// Clears the slots that have no member. Old data must go first, as it would bring a removed member back.
pub(super) fn vacate(view: &Quorate<'_>) -> Option<Decision> {
    let record = view.record;
    // What is deleted here may be all that is left if no member's data is whole.
    if !view.voters().any(|slot| view.is_sound(slot)) {
        return None;
    }
    let needed = view.members().next_back().map_or(0, |slot| slot.0 + 1).max(view.wanted.replicas);
    if record.slots > needed {
        let stopping = scaling(view, "stopping the pods of removed members".into());
        if (needed..record.slots).any(|slot| view.is_about_to_be_seen(Slot(slot))) {
            return Some(stopping.watchful());
        }
        let (set_aside, known) = (custody::set_aside(view), custody::known_claims(view));
        return Some(
            stopping.write(record.with(|it| (it.slots, it.set_aside, it.known_claims) = (needed, set_aside, known))),
        );
    }
    Slot::all().filter(|slot| !view.is_member(*slot)).find_map(|slot| {
        let clearing = || scaling(view, format!("clearing the place of {}", view.name(slot)));
        if !view.is_removed(slot) {
            return Some(report_vanished(view, slot));
        }
        let claim = view.world.claims.get(&slot);
        let is_spare = |claim: &&Claim| view.knows(slot, claim) && view.kept_data(slot).is_none();
        if let Some(claim) = claim.filter(is_spare).filter(|it| !it.deleting && is_spent(view, slot, it, needed)) {
            return Some(clearing().then(Step::DeleteClaim { slot, uid: claim.uid.clone() }));
        }
        // A claim stays until no pod that has a node uses it.
        let holds_claim = |pod: &&super::Pod| pod.node.is_some() && claim.is_some_and(|claim| claim.deleting);
        let pod = view.pod(slot).filter(|pod| holds_claim(pod) || pod.deleted_by.is_some());
        if let Some(step) = pod.and_then(|pod| view.discard(slot, pod)) {
            return Some(clearing().then(step));
        }
        let forget = |it: &mut Record| it.known_claims.extend(it.members.remove(&slot).and_then(|seat| seat.claim));
        record.members.contains_key(&slot).then(|| clearing().write(record.with(forget)))
    })
}

fn report_vanished(view: &Quorate<'_>, slot: Slot) -> Decision {
    let (name, claim) = (view.name(slot), view.wanted.names.claim(slot).name);
    let message = format!(
        "{name} is no longer a member, and the operator did not remove it. If the others' volumes were put back in \
         time, it has newer data than they do. To give its data up, delete claim {claim}"
    );
    // One that was removed by hand hears of it from its peers within seconds.
    if view.pod(slot).is_some_and(|pod| !view.has_lasted(pod.changed)) {
        Decision::busy(Phase::Degraded, "MemberVanished", message).watchful()
    } else {
        Decision::stalled(Phase::Degraded, "MemberVanished", message)
    }
}

/// Whether the claim in a slot without a member is of no more use.
fn is_spent(view: &Quorate<'_>, slot: Slot, claim: &Claim, needed: u8) -> bool {
    let was_used = view.record.members.get(&slot).is_some_and(|seat| seat.claim.as_ref() == Some(&claim.uid));
    let has_data =
        matches!(view.activity(slot), Some(Activity::Running | Activity::Crashing { .. } | Activity::Damaged { .. }))
            && view
                .pod(slot)
                .is_some_and(|pod| pod.agent.as_ref().is_some_and(|agent| agent.has_data) && !view.is_leaving(slot));
    // After a restore, a volume on a dead node keeps its slot's pod from starting anywhere else.
    let strands_pod = (view.pod(slot).zip(view.wanted.replace_after)).is_some_and(|(pod, limit)| {
        claim.bound
            && !pod.ready
            && pod.agent.is_none()
            && view.age(pod.changed.max(claim.created)) >= limit
            && !pod.running
    });
    let is_surplus = slot.0 >= needed && view.pods_come_back_right();
    was_used || has_data || strands_pod || is_surplus || volumes::is_unfit(view.wanted, claim)
}

/// Removes the highest member that is not wanted, but none that the wanted size still needs as a voter.
pub(super) fn shrink(view: &Quorate<'_>) -> Option<Decision> {
    let replicas = view.wanted.replicas;
    let surplus = || view.members().filter(|slot| slot.0 >= replicas);
    let is_dead_weight = |slot: &Slot| view.is_down(*slot) || !view.voters().any(|voter| voter == *slot);
    let has_spare_voters = view.voters().count() > replicas.into();
    let slot = surplus().rfind(is_dead_weight).or_else(|| surplus().next_back().filter(|_| has_spare_voters))?;

    let goal = format!("removing {}", view.name(slot));
    let unsound = view.members().find(|other| *other != slot && !view.is_sound(*other));
    match unsound {
        Some(other) if !is_dead_weight(&slot) || !view.can_spare(slot) => {
            Some(view.wait_for(view.phase_or(Phase::Scaling), other, reason(view), &format!("waiting before {goal}")))
        }
        _ => remove(
            view,
            slot,
            scaling(view, goal),
            Event::normal("MemberRemoved", format!("Removed {}", view.name(slot))),
        ),
    }
}

/// Removes a member from the cluster, if the others can spare it. [`vacate`] then clears its slot.
pub(super) fn remove(view: &Quorate<'_>, slot: Slot, decision: Decision, event: Event) -> Option<Decision> {
    let id = view.quorum.members.get(&slot)?.id;
    let stays = |other: &Slot| *other != slot && view.is_sound(*other);
    let via = view.quorum.leader.filter(stays).or_else(|| view.voters().find(stays))?;
    if !view.can_spare(slot) || !view.pods_come_back_right() {
        return None;
    }
    if let Some(committed) = upgrade::before_losing(view, slot) {
        return Some(decision.write(committed));
    }
    Some(view.clear(slot, decision, |decision| {
        if view.record.members.get(&slot).is_some_and(|seat| seat.leaving) {
            decision.then(Step::Ask(via, Request::Remove(id))).then(Step::Tell(event))
        } else {
            let mark = |it: &mut Record| it.members.get_mut(&slot).into_iter().for_each(|seat| seat.leaving = true);
            decision.write(view.record.with(mark))
        }
    }))
}

/// Fills the empty slots. A learner is added only when its pod is up and waiting, so that a pod that cannot start
/// never touches the membership.
pub(super) fn grow(view: &Quorate<'_>) -> Option<Decision> {
    let (record, replicas) = (view.record, view.wanted.replicas);
    let via = view.quorum.leader.filter(|leader| view.is_current(*leader)).unwrap_or(view.quorum.witness);
    let joining = |slot| scaling(view, format!("{} is joining", view.name(slot)));
    let wait_for = |slot| view.wait_for(view.phase_or(Phase::Scaling), slot, reason(view), "adding a member");

    if record.slots < replicas {
        let missing = Slot::first(replicas).filter(|slot| !view.world.claims.contains_key(slot));
        let decision = Decision { steps: missing.map(Step::CreateClaim).collect(), ..joining(Slot(record.slots)) };
        return Some(decision.write(record.with(|record| record.slots = replicas)));
    }
    if let Some((&slot, learner)) = view.quorum.members.iter().find(|(_, member)| member.learner) {
        let runs = view.report(slot).is_some_and(|report| report.id == learner.id);
        if !runs || view.is_leaving(slot) || view.loss(slot).is_some() {
            return Some(wait_for(slot));
        }
        let promote = joining(slot).then(Step::Ask(via, Request::Promote(learner.id)));
        return Some(promote.tell("MemberAdded", format!("{} has caught up and votes", view.name(slot))));
    }

    let mut vacant = Slot::first(replicas).filter(|slot| !view.is_member(*slot));
    let is_waiting = |slot: &Slot| {
        view.activity(*slot) == Some(&Activity::Empty)
            && view.pod(*slot).is_some_and(|pod| !view.is_outdated(pod))
            && view.world.claims.get(slot).is_some_and(|claim| !claim.deleting)
            && !view.is_leaving(*slot)
            && !record.members.contains_key(slot)
    };
    let Some(slot) = vacant.clone().find(is_waiting) else {
        return vacant.next().map(|slot| report_stranded(view, slot).unwrap_or_else(|| wait_for(slot)));
    };
    // Before 3.5.30 and 3.6.11, the engine adds nobody while a voter is away.
    Some(match view.voters().find(|voter| view.is_down(*voter)) {
        Some(away) => wait_for(away),
        None => joining(slot).then(Step::Ask(via, Request::AddLearner { peer_url: view.wanted.names.peer_url(slot) })),
    })
}

/// A volume whose pod does not start would be replaced by a new one, were it known to hold nothing of value.
fn report_stranded(view: &Quorate<'_>, slot: Slot) -> Option<Decision> {
    view.pod(slot).filter(|pod| pod.agent.is_none() && view.has_lasted(pod.changed))?;
    let claim = view.world.claims.get(&slot).filter(|claim| !claim.deleting)?;
    let content = match view.kept_data(slot) {
        Some(name) => format!("the set-aside data {name}"),
        None if view.knows(slot, claim) => return None,
        None => "data that the operator has never seen".into(),
    };
    let message = format!(
        "{} cannot join: {}. Its volume is not replaced, since it may hold {content}. Get the pod to run, or give that \
         data up by deleting claim {}",
        view.name(slot),
        view.ailment(slot),
        view.wanted.names.claim(slot).name,
    );
    Some(Decision::stalled(Phase::Degraded, "VolumeKept", message))
}
