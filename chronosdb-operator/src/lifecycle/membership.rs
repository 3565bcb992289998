//! Adds and removes members, one at a time, and cleans up after removed ones.

use chronosdb_api::database_status::Phase;
use chronosdb_etcd::admin::AdminCall;
use chronosdb_protocol::{Ordinal, agent_state::Activity};
use operator_core::Event;

use super::{
    observed::{Claim, Pod},
    quorate::Quorate,
    reconfiguring, set_aside,
    step::{Decision, Step},
    upgrade, volumes,
};
use crate::state::record::{MemberRecord, Record};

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

/// Writes each member and its claim to the record, before anything is done to that member.
pub fn record_members(view: &Quorate<'_>) -> Option<Decision> {
    let mut members = view.record.members.clone();
    for (ordinal, member) in &view.quorum.members {
        let previous = members.get(ordinal).filter(|previous| previous.id == member.id);
        // A claim that was created again over the same volume has another UID.
        let previous_claim =
            previous.filter(|_| !view.is_healthy(*ordinal)).and_then(|previous| previous.claim.clone());
        let claim = previous_claim.or_else(|| view.observed.claims.get(ordinal).map(|claim| claim.uid.clone()));
        let leaving = previous.is_some_and(|previous| previous.leaving);
        members.insert(*ordinal, MemberRecord { id: member.id, learner: member.learner, claim, leaving });
    }
    (members != view.record.members).then(|| {
        scaling(view, "the membership has changed".into()).write(view.record.with(|record| record.members = members))
    })
}

/// Deletes the pods and claims of ordinals that have no member. Old data must go before the ordinal is reused, as it
/// would bring the removed member back.
pub fn clean_up_removed(view: &Quorate<'_>) -> Option<Decision> {
    let record = view.record;
    // If no member is healthy, the volumes that would be deleted here may hold the only intact data.
    if !view.voters().any(|ordinal| view.is_healthy(ordinal)) {
        return None;
    }
    let needed = view.members().next_back().map_or(0, |ordinal| ordinal.0 + 1).max(view.desired.replicas);
    if record.replicas > needed {
        let stopping = scaling(view, "stopping the pods of removed members".into());
        if (needed..record.replicas).any(|ordinal| view.awaits_agent_report(Ordinal(ordinal))) {
            return Some(stopping.poll_soon());
        }
        let (set_aside, known) = (set_aside::set_aside(view), set_aside::known_claims(view));
        return Some(
            stopping.write(record.with(|it| (it.replicas, it.set_aside, it.known_claims) = (needed, set_aside, known))),
        );
    }
    Ordinal::all().filter(|ordinal| !view.is_member(*ordinal)).find_map(|ordinal| {
        let cleaning_up = || scaling(view, format!("cleaning up the old pod and volume of {}", view.name(ordinal)));
        if !view.is_removed(ordinal) {
            return Some(report_vanished(view, ordinal));
        }
        let claim = view.observed.claims.get(&ordinal);
        let is_spare = |claim: &&Claim| view.knows_contents(ordinal, claim) && view.kept_data(ordinal).is_none();
        if let Some(claim) =
            claim.filter(is_spare).filter(|it| !it.deleting && is_claim_obsolete(view, ordinal, it, needed))
        {
            return Some(cleaning_up().then(Step::DeleteClaim { ordinal, uid: claim.uid.clone() }));
        }
        // Kubernetes keeps a deleted claim for as long as a scheduled pod uses it.
        let holds_claim = |pod: &&Pod| pod.node.is_some() && claim.is_some_and(|claim| claim.deleting);
        let pod = view.pod(ordinal).filter(|pod| holds_claim(pod) || pod.deleted_by.is_some());
        if let Some(step) = pod.and_then(|pod| view.delete_pod_step(ordinal, pod)) {
            return Some(cleaning_up().then(step));
        }
        let forget =
            |it: &mut Record| it.known_claims.extend(it.members.remove(&ordinal).and_then(|member| member.claim));
        record.members.contains_key(&ordinal).then(|| cleaning_up().write(record.with(forget)))
    })
}

fn report_vanished(view: &Quorate<'_>, ordinal: Ordinal) -> Decision {
    let (name, claim) = (view.name(ordinal), view.desired.names.claim(ordinal).name);
    let message = format!(
        "{name} is no longer a member, and the operator did not remove it. If the other members' volumes were \
         reverted to an earlier state, it has newer data than they do. To discard its data, delete claim {claim}"
    );
    // A member that was removed by hand learns that from its peers within seconds, so this is not a stall at first.
    if view.pod(ordinal).is_some_and(|pod| !view.has_lasted(pod.changed)) {
        Decision::busy(Phase::Degraded, "MemberVanished", message).poll_soon()
    } else {
        Decision::stalled(Phase::Degraded, "MemberVanished", message)
    }
}

/// Whether the claim of an ordinal that has no member is no longer needed.
fn is_claim_obsolete(view: &Quorate<'_>, ordinal: Ordinal, claim: &Claim, needed: u8) -> bool {
    let was_used = view.record.members.get(&ordinal).is_some_and(|member| member.claim.as_ref() == Some(&claim.uid));
    let has_data = matches!(
        view.activity(ordinal),
        Some(Activity::Running | Activity::Crashing { .. } | Activity::Damaged { .. })
    ) && view
        .pod(ordinal)
        .is_some_and(|pod| pod.agent.as_ref().is_some_and(|agent| agent.has_data) && !view.is_leaving(ordinal));
    // After a restore, a volume on a dead node keeps its pod from starting anywhere else.
    let strands_pod = (view.pod(ordinal).zip(view.desired.replace_after)).is_some_and(|(pod, limit)| {
        claim.bound
            && !pod.ready
            && pod.agent.is_none()
            && view.age(pod.changed.max(claim.created)) >= limit
            && !pod.running
    });
    let is_surplus = ordinal.0 >= needed && view.is_stateful_set_current();
    was_used || has_data || strands_pod || is_surplus || volumes::is_outdated_claim(view.desired, claim)
}

/// Scales down: removes the highest member beyond `spec.replicas`, unless it is still needed to have that many voters.
pub fn shrink(view: &Quorate<'_>) -> Option<Decision> {
    let replicas = view.desired.replicas;
    let surplus = || view.members().filter(|ordinal| ordinal.0 >= replicas);
    let is_not_serving = |ordinal: &Ordinal| view.is_down(*ordinal) || !view.voters().any(|voter| voter == *ordinal);
    let has_spare_voters = view.voters().count() > replicas.into();
    let ordinal = surplus().rfind(is_not_serving).or_else(|| surplus().next_back().filter(|_| has_spare_voters))?;

    let goal = format!("removing {}", view.name(ordinal));
    let unhealthy = view.members().find(|other| *other != ordinal && !view.is_healthy(*other));
    match unhealthy {
        Some(other) if !is_not_serving(&ordinal) || !view.can_spare(ordinal) => {
            Some(view.wait_for(view.phase_or(Phase::Scaling), other, reason(view), &format!("waiting before {goal}")))
        }
        _ => remove(
            view,
            ordinal,
            scaling(view, goal),
            Event::normal("MemberRemoved", format!("Removed {}", view.name(ordinal))),
        ),
    }
}

/// Removes a member from the cluster, if the others can spare it. [`clean_up_removed`] then deletes its pod and claim.
pub fn remove(view: &Quorate<'_>, ordinal: Ordinal, decision: Decision, event: Event) -> Option<Decision> {
    let id = view.quorum.members.get(&ordinal)?.id;
    let stays = |other: &Ordinal| *other != ordinal && view.is_healthy(*other);
    let via = view.quorum.leader.filter(stays).or_else(|| view.voters().find(stays))?;
    if !view.can_spare(ordinal) || !view.is_stateful_set_current() {
        return None;
    }
    if let Some(committed) = upgrade::before_losing(view, ordinal) {
        return Some(decision.write(committed));
    }
    Some(view.drain_then(ordinal, decision, |decision| {
        if view.record.members.get(&ordinal).is_some_and(|member| member.leaving) {
            reconfiguring::ask(view, via, stays, AdminCall::Remove(id), decision).then(Step::EmitEvent(event))
        } else {
            let mark =
                |it: &mut Record| it.members.get_mut(&ordinal).into_iter().for_each(|member| member.leaving = true);
            decision.write(view.record.with(mark))
        }
    }))
}

/// Adds members at the vacant ordinals. A learner is added only when its pod is up and waiting, so that a pod that
/// cannot start never changes the membership.
pub fn grow(view: &Quorate<'_>) -> Option<Decision> {
    let (record, replicas) = (view.record, view.desired.replicas);
    let via = view.quorum.leader.filter(|leader| view.is_current(*leader)).unwrap_or(view.quorum.responding_member);
    let joining = |ordinal| scaling(view, format!("{} is joining", view.name(ordinal)));
    let wait_for = |ordinal| view.wait_for(view.phase_or(Phase::Scaling), ordinal, reason(view), "adding a member");

    if record.replicas < replicas {
        let missing = Ordinal::first(replicas).filter(|ordinal| !view.observed.claims.contains_key(ordinal));
        let decision =
            Decision { steps: missing.map(Step::CreateClaim).collect(), ..joining(Ordinal(record.replicas)) };
        return Some(decision.write(record.with(|record| record.replicas = replicas)));
    }
    if let Some((&ordinal, learner)) = view.quorum.members.iter().find(|(_, member)| member.learner) {
        let runs = view.report(ordinal).is_some_and(|status| status.id == learner.id);
        if !runs || view.is_leaving(ordinal) || view.data_loss(ordinal).is_some() {
            return Some(wait_for(ordinal));
        }
        let promote = joining(ordinal).then(Step::EtcdCall(via, AdminCall::Promote(learner.id)));
        return Some(
            promote.emit("MemberAdded", format!("{} has caught up and is now a voting member", view.name(ordinal))),
        );
    }

    let mut vacant = Ordinal::first(replicas).filter(|ordinal| !view.is_member(*ordinal));
    let is_waiting = |ordinal: &Ordinal| {
        view.activity(*ordinal) == Some(&Activity::Empty)
            && view.pod(*ordinal).is_some_and(|pod| !view.is_outdated(pod))
            && view.observed.claims.get(ordinal).is_some_and(|claim| !claim.deleting)
            && !view.is_leaving(*ordinal)
            && !record.members.contains_key(ordinal)
    };
    let Some(ordinal) = vacant.clone().find(is_waiting) else {
        return vacant.next().map(|ordinal| report_stranded(view, ordinal).unwrap_or_else(|| wait_for(ordinal)));
    };
    // Before 3.5.30 and 3.6.11, etcd refuses to add a member while a voter is down.
    Some(match view.voters().find(|voter| view.is_down(*voter)) {
        Some(down) => wait_for(down),
        None => {
            let add = AdminCall::AddLearner { peer_url: view.desired.names.addresses().peer_url(ordinal) };
            reconfiguring::ask(view, via, |voter| view.is_current(*voter), add, joining(ordinal))
        }
    })
}

/// Reports a pod that does not start, and whose volume cannot be replaced because it may hold data of value.
fn report_stranded(view: &Quorate<'_>, ordinal: Ordinal) -> Option<Decision> {
    view.pod(ordinal).filter(|pod| pod.agent.is_none() && view.has_lasted(pod.changed))?;
    let claim = view.observed.claims.get(&ordinal).filter(|claim| !claim.deleting)?;
    let content = match view.kept_data(ordinal) {
        Some(name) => format!("the set-aside data {name}"),
        None if view.knows_contents(ordinal, claim) => return None,
        None => "data that the operator has never seen".into(),
    };
    let message = format!(
        "{} cannot join: {}. Its volume is not replaced, since it may hold {content}. Get the pod to run, or discard \
         that data by deleting claim {}",
        view.name(ordinal),
        view.unhealthy_reason(ordinal),
        view.desired.names.claim(ordinal).name,
    );
    Some(Decision::stalled(Phase::Degraded, "VolumeKept", message))
}
