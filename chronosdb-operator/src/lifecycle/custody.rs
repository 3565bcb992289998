//! Keeps account of what the volumes hold beside the database, so that no claim is deleted on a guess.

use std::collections::BTreeSet;

use super::{step::Step, view::View, world::Claim};
use crate::{
    agent::{Activity, AgentState, OtherData},
    engine::log::REMOVED,
    record::{Incarnation, Ordinal, SetAside},
};

impl<'a> View<'a> {
    fn agent(&self, ordinal: Ordinal) -> Option<&'a AgentState> {
        self.pod(ordinal).filter(|pod| !self.is_fenced(pod))?.agent.as_ref()
    }

    fn other_data(&self, ordinal: Ordinal) -> Option<&'a [OtherData]> {
        self.agent(ordinal)?.other_data.as_deref()
    }

    fn is_discarded(&self, name: &Incarnation) -> bool {
        self.desired.discard.contains(&name.to_string())
    }

    fn noted(&self, ordinal: Ordinal) -> impl Iterator<Item = &'a SetAside> + use<'a> {
        self.record.set_aside.iter().filter(move |copy| copy.ordinal == ordinal)
    }

    /// Data on the slot's volume that the user has not given up, by the record's account or the agent's.
    pub fn kept_data(&self, ordinal: Ordinal) -> Option<&'a Incarnation> {
        #[cfg(test)]
        if super::simulation::Guard::SetAside.is_removed() {
            return None;
        }
        let seen = self.other_data(ordinal).into_iter().flatten().map(|found| &found.incarnation);
        self.noted(ordinal).map(|copy| &copy.incarnation).chain(seen).find(|name| !self.is_discarded(name))
    }

    /// Whether we have reason to think that the claim holds nothing but what the record lists.
    pub fn knows(&self, ordinal: Ordinal, claim: &Claim) -> bool {
        // An agent of the first release lists nothing, and has kept nothing.
        let has_looked = |agent: &AgentState| {
            agent.other_data.is_some() || (!agent.lists_other_data && agent.activity != Activity::Starting)
        };
        !claim.bound
            || self.record.known_claims.contains(&claim.uid)
            || self.record.members.get(&ordinal).is_some_and(|recorded| recorded.claim.as_ref() == Some(&claim.uid))
            || self.noted(ordinal).next().is_some()
            || self.agent(ordinal).is_some_and(has_looked)
    }

    /// Whether a pod that has only just been made will tell what is not yet known of its volume.
    pub fn is_about_to_be_seen(&self, ordinal: Ordinal) -> bool {
        let Some(claim) = self.observed.claims.get(&ordinal).filter(|claim| claim.bound && !claim.deleting) else {
            return false;
        };
        let is_unmeasured = self.other_data(ordinal).is_none() && self.noted(ordinal).any(|copy| copy.bytes.is_none());
        (is_unmeasured || !self.knows(ordinal, claim))
            && !self.has_lasted(self.pod(ordinal).map_or(claim.created, |pod| pod.created))
    }

    /// Whether the quorum that lacks the slot's member descends from one that had it, and so has all that it wrote.
    /// Otherwise the others may have been put back to a time before it joined.
    pub fn is_removed(&self, ordinal: Ordinal) -> bool {
        let is_listed = self.observed.quorum.as_ref().is_none_or(|quorum| quorum.members.contains_key(&ordinal));
        let has_nothing = |agent: &AgentState| match &agent.activity {
            Activity::Empty | Activity::Lost { .. } => true,
            Activity::Damaged { cause } => cause.contains(REMOVED),
            Activity::Starting | Activity::Running | Activity::Crashing { .. } => false,
        };
        let is_planned = self.record.members.get(&ordinal).is_none_or(|recorded| recorded.leaving || recorded.learner);
        let is_gone = self.observed.claims.get(&ordinal).is_none_or(|claim| claim.deleting || !claim.bound);
        !is_listed && (is_planned || is_gone || self.agent(ordinal).is_some_and(has_nothing))
    }
}

/// An agent's word replaces the record's for its volume.
pub fn set_aside(view: &View<'_>) -> Vec<SetAside> {
    let on = |ordinal: Ordinal| match view.other_data(ordinal) {
        Some(found) => {
            let copy = |OtherData { incarnation, directory, bytes }: OtherData| SetAside {
                incarnation,
                ordinal,
                directory: Some(directory),
                bytes: Some(bytes),
            };
            found.iter().cloned().map(copy).collect()
        }
        None => view.noted(ordinal).cloned().collect::<Vec<_>>(),
    };
    let volumes = view.observed.claims.iter().filter(|(_, claim)| claim.bound);
    let mut copies: Vec<_> = volumes.flat_map(|(ordinal, _)| on(*ordinal)).collect();
    copies.sort();
    copies
}

pub fn known_claims(view: &View<'_>) -> BTreeSet<String> {
    let is_spare = |ordinal: &Ordinal| view.record.cluster.is_some() && !view.record.members.contains_key(ordinal);
    let claims =
        view.observed.claims.iter().filter(|(ordinal, claim)| is_spare(ordinal) && view.knows(**ordinal, claim));
    claims.map(|(_, claim)| claim.uid.clone()).collect()
}

/// A restore may be reading set-aside data, so nothing more is discarded under its lock.
pub fn request_discards(view: &View<'_>) -> impl Iterator<Item = Step> {
    let pods = view.observed.pods.iter().filter(|(_, pod)| view.record.restore.is_none() && pod.deleted_by.is_none());
    pods.filter_map(|(&ordinal, pod)| {
        let given_up = view.noted(ordinal).map(|copy| &copy.incarnation).filter(|name| view.is_discarded(name));
        // Its claim must stay, so the directory of the member that was removed from it goes alone.
        let is_stale = view.kept_data(ordinal).is_some()
            && view.is_removed(ordinal)
            && view.agent(ordinal).is_some_and(|agent| agent.has_data);
        let names: Vec<_> = given_up.chain(view.record.incarnation().filter(|_| is_stale)).cloned().collect();
        (names != pod.discards).then(|| Step::Discard { ordinal, uid: pod.uid.clone(), names })
    })
}
