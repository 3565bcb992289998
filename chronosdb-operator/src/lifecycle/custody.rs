//! Keeps account of what the volumes hold beside the database, so that no claim is deleted on a guess.

use std::collections::BTreeSet;

use super::{Claim, Step, View};
use crate::{
    agent::{Activity, AgentState, OtherData},
    engine::log::REMOVED,
    record::{Incarnation, SetAside, Slot},
};

impl<'a> View<'a> {
    fn agent(&self, slot: Slot) -> Option<&'a AgentState> {
        self.pod(slot).filter(|pod| !self.is_fenced(pod))?.agent.as_ref()
    }

    fn other_data(&self, slot: Slot) -> Option<&'a [OtherData]> {
        self.agent(slot)?.other_data.as_deref()
    }

    fn is_discarded(&self, name: &Incarnation) -> bool {
        self.wanted.discard.contains(&name.to_string())
    }

    fn noted(&self, slot: Slot) -> impl Iterator<Item = &'a SetAside> + use<'a> {
        self.record.set_aside.iter().filter(move |copy| copy.slot == slot)
    }

    /// Data on the slot's volume that the user has not given up, by the record's account or the agent's.
    pub(super) fn kept_data(&self, slot: Slot) -> Option<&'a Incarnation> {
        #[cfg(test)]
        if super::simulation::Guard::SetAside.is_removed() {
            return None;
        }
        let seen = self.other_data(slot).into_iter().flatten().map(|found| &found.incarnation);
        self.noted(slot).map(|copy| &copy.incarnation).chain(seen).find(|name| !self.is_discarded(name))
    }

    /// Whether we have reason to think that the claim holds nothing but what the record lists.
    pub(super) fn knows(&self, slot: Slot, claim: &Claim) -> bool {
        // An agent of the first release lists nothing, and has kept nothing.
        let has_looked = |agent: &AgentState| {
            agent.other_data.is_some() || (!agent.lists_other_data && agent.activity != Activity::Starting)
        };
        !claim.bound
            || self.record.known_claims.contains(&claim.uid)
            || self.record.members.get(&slot).is_some_and(|seat| seat.claim.as_ref() == Some(&claim.uid))
            || self.noted(slot).next().is_some()
            || self.agent(slot).is_some_and(has_looked)
    }

    /// Whether a pod that has only just been made will tell what is not yet known of its volume.
    pub(super) fn is_about_to_be_seen(&self, slot: Slot) -> bool {
        let Some(claim) = self.world.claims.get(&slot).filter(|claim| claim.bound && !claim.deleting) else {
            return false;
        };
        let is_unmeasured = self.other_data(slot).is_none() && self.noted(slot).any(|copy| copy.bytes.is_none());
        (is_unmeasured || !self.knows(slot, claim))
            && !self.has_lasted(self.pod(slot).map_or(claim.created, |pod| pod.created))
    }

    /// Whether the quorum that lacks the slot's member descends from one that had it, and so has all that it wrote.
    /// Otherwise the others may have been put back to a time before it joined.
    pub(super) fn is_removed(&self, slot: Slot) -> bool {
        let is_listed = self.world.quorum.as_ref().is_none_or(|quorum| quorum.members.contains_key(&slot));
        let has_nothing = |agent: &AgentState| match &agent.activity {
            Activity::Empty | Activity::Lost { .. } => true,
            Activity::Damaged { cause } => cause.contains(REMOVED),
            Activity::Starting | Activity::Running | Activity::Crashing { .. } => false,
        };
        let is_planned = self.record.members.get(&slot).is_none_or(|seat| seat.leaving || seat.learner);
        let is_gone = self.world.claims.get(&slot).is_none_or(|claim| claim.deleting || !claim.bound);
        !is_listed && (is_planned || is_gone || self.agent(slot).is_some_and(has_nothing))
    }
}

/// An agent's word replaces the record's for its volume.
pub(super) fn set_aside(view: &View<'_>) -> Vec<SetAside> {
    let on = |slot: Slot| match view.other_data(slot) {
        Some(found) => {
            let copy = |OtherData { incarnation, directory, bytes }: OtherData| SetAside {
                incarnation,
                slot,
                directory: Some(directory),
                bytes: Some(bytes),
            };
            found.iter().cloned().map(copy).collect()
        }
        None => view.noted(slot).cloned().collect::<Vec<_>>(),
    };
    let volumes = view.world.claims.iter().filter(|(_, claim)| claim.bound);
    let mut copies: Vec<_> = volumes.flat_map(|(slot, _)| on(*slot)).collect();
    copies.sort();
    copies
}

pub(super) fn known_claims(view: &View<'_>) -> BTreeSet<String> {
    let is_spare = |slot: &Slot| view.record.cluster.is_some() && !view.record.members.contains_key(slot);
    let claims = view.world.claims.iter().filter(|(slot, claim)| is_spare(slot) && view.knows(**slot, claim));
    claims.map(|(_, claim)| claim.uid.clone()).collect()
}

/// A restore may be reading set-aside data, so nothing more is discarded under its lock.
pub(super) fn tell_agents(view: &View<'_>) -> impl Iterator<Item = Step> {
    let pods = view.world.pods.iter().filter(|(_, pod)| view.record.restore.is_none() && pod.deleted_by.is_none());
    pods.filter_map(|(&slot, pod)| {
        let given_up = view.noted(slot).map(|copy| &copy.incarnation).filter(|name| view.is_discarded(name));
        // Its claim must stay, so the directory of the member that was removed from it goes alone.
        let is_stale = view.kept_data(slot).is_some()
            && view.is_removed(slot)
            && view.agent(slot).is_some_and(|agent| agent.has_data);
        let names: Vec<_> = given_up.chain(view.record.incarnation().filter(|_| is_stale)).cloned().collect();
        (names != pod.discards).then(|| Step::Discard { slot, uid: pod.uid.clone(), names })
    })
}
