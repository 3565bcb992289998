//! Small steps that disturb nobody, and so go along with whatever else is decided.

use std::time::Duration;

use operator_core::Health;

use super::{Claim, Decision, Pod, Step, View, custody, healing, rollout, volumes};
use crate::record::{Record, Slot};

const NUDGE_POD_EVERY: Duration = Duration::from_secs(5);
const ADOPTION_TIME: Duration = Duration::from_secs(30);
const NUDGE_SET_EVERY: Duration = Duration::from_secs(10);

pub(super) fn add(view: &View<'_>, mut decision: Decision) -> Decision {
    // Until the record is this resource's, nothing else is either.
    if view.record.owner != view.wanted.uid {
        return decision;
    }
    // Nothing is done on the strength of a record until the claims have their copies of it.
    let mut steps: Vec<Step> = mirror(view).collect();
    steps.extend(restore_service(view, &decision));
    steps.extend(nudge(view));
    steps.extend(custody::tell_agents(view));
    if decision.steps.is_empty() {
        steps.extend(take_notes(view));
    }
    steps.append(&mut decision.steps);
    steps.extend(missing_claims(view));
    steps.extend(allow_eviction(view));
    steps.extend(renew_set(view).or_else(|| nudge_set(view)));
    steps.extend(volumes::resize(view));
    let health = trust_health(view)
        .or_else(|| volumes::health(view))
        .filter(|_| decision.health.is_ready())
        .unwrap_or(decision.health);
    let wake = decision.wake.or(lacking_certificates(view).next().map(|_| NUDGE_POD_EVERY / 2));
    Decision { steps, health, wake, ..decision }
}

fn claims<'a>(view: &View<'a>) -> impl Iterator<Item = (Slot, &'a Claim)> + use<'a> {
    view.world.claims.iter().filter(|(_, claim)| !claim.deleting).map(|(slot, claim)| (*slot, claim))
}

fn mirror(view: &View<'_>) -> impl Iterator<Item = Step> {
    let owner = view.wanted.owns_volumes.then_some(&view.wanted.uid);
    claims(view)
        .filter(move |(_, claim)| claim.mirrored != Some(view.record.serial) || claim.owner.as_ref() != owner)
        .map(|(slot, claim)| Step::Mirror { slot, uid: claim.uid.clone() })
}

/// Writes down what must still be known when the members no longer answer.
fn take_notes(view: &View<'_>) -> Option<Step> {
    let record = view.record;
    let auth_since = match view.world.has_auth {
        Some(is_on) => is_on.then(|| record.auth_since.unwrap_or(view.now)),
        None => record.auth_since,
    };
    let (set_aside, known_claims) = (custody::set_aside(view), custody::known_claims(view));
    let held_change = (rollout::has_changed_settings(view) && view.holds_settings()).then(|| view.change());
    let noted =
        Record { set_aside, known_claims, auth_since, held_change, proven: healing::proven(view), ..record.clone() };
    (noted != *record).then(|| Step::Record(noted.with(|_| {}).into()))
}

/// Puts back into the client Service what is no longer being kept out of it.
fn restore_service(view: &View<'_>, decision: &Decision) -> impl Iterator<Item = Step> {
    let is_back = |slot: Slot| decision.drains != Some(slot) && view.is_current(slot) && !view.is_leaving(slot);
    (view.world.pods.iter())
        .filter(move |(slot, pod)| pod.drained.is_some() && is_back(**slot))
        .map(|(slot, pod)| Step::SetServing { slot: *slot, uid: pod.uid.clone(), serving: true })
}

fn lacking_certificates<'a>(view: &View<'a>) -> impl Iterator<Item = (&'a Slot, &'a Pod)> + use<'a> {
    let wanted = view.world.certificates.as_ref();
    let is_behind =
        move |pod: &Pod| pod.agent.as_ref().zip(wanted).is_some_and(|(agent, it)| agent.mounted != it.files);
    view.world.pods.iter().filter(move |(_, pod)| pod.deleted_by.is_none() && is_behind(pod))
}

/// A nudge can reach the kubelet before the Secret does, so it is repeated.
fn nudge(view: &View<'_>) -> impl Iterator<Item = Step> {
    lacking_certificates(view)
        .filter(|(_, pod)| pod.nudged.is_none_or(|at| view.age(at) >= NUDGE_POD_EVERY))
        .map(|(slot, pod)| Step::Nudge { slot: *slot, uid: pod.uid.clone() })
}

fn allow_eviction(view: &View<'_>) -> impl Iterator<Item = Step> {
    let pods = view.world.pods.iter().filter(|(_, pod)| pod.holds_node && pod.deleted_by.is_none());
    pods.map(|(slot, pod)| Step::AllowEviction { slot: *slot, uid: pod.uid.clone() })
}

/// The StatefulSet makes a claim along with its pod, and not when the claim goes later. If it is refused one, only its
/// Events say so.
fn missing_claims(view: &View<'_>) -> impl Iterator<Item = Step> {
    let lacks_claim = |slot: &Slot| {
        !view.world.claims.contains_key(slot) && view.pod(*slot).is_none_or(|pod| pod.deleted_by.is_none())
    };
    Slot::first(view.record.pod_count()).filter(lacks_claim).map(Step::CreateClaim)
}

/// The garbage collector spares only the pods that it knows to be the StatefulSet's. One that is adopted while the
/// StatefulSet goes is deleted with it, so that waits until all were adopted some time ago.
fn renew_set(view: &View<'_>) -> Option<Step> {
    let set = view.world.set.as_ref().filter(|set| !set.deleting)?;
    let is_settled = |pod: &Pod| pod.owner.as_ref() == Some(&set.uid) && view.age(set.created) >= ADOPTION_TIME;
    if !view.world.pods.values().all(|pod| pod.deleted_by.is_some() || is_settled(pod)) {
        return None;
    }
    let has_other_volumes =
        set.volume_bytes != view.wanted.volume_size.bytes() || set.volume_class != view.wanted.volume_class;
    (has_other_volumes || set.has_other_labels).then(|| Step::RenewSet { uid: set.uid.clone() })
}

/// After a few refused creates its controller backs off for minutes, and does not notice when the obstacle has gone:
/// the pod of a deleted StatefulSet that held the name, say.
fn nudge_set(view: &View<'_>) -> Option<Step> {
    view.world.set.as_ref().filter(|set| set.follows_record && view.age(set.nudged) >= NUDGE_SET_EVERY)?;
    Slot::first(view.record.pod_count()).any(|slot| view.pod(slot).is_none()).then_some(Step::NudgeSet)
}

/// A rotation has not ended while a member still trusts the old CA.
fn trust_health(view: &View<'_>) -> Option<Health> {
    let wanted = &view.world.certificates.as_ref()?.trust;
    let lags =
        |pod: &Pod| pod.agent.as_ref().and_then(|agent| agent.loaded_trust.as_ref()).is_some_and(|it| it != wanted);
    let is_held = |slot: Slot| view.needs_restart(slot) && view.holds_restart(slot);
    let (slot, _) = view.world.pods.iter().find(|(slot, pod)| lags(pod) && !is_held(**slot))?;
    Some(Health::reconciling("RotatingCA", format!("waiting for the kubelet to give {} the new CAs", view.name(*slot))))
}
