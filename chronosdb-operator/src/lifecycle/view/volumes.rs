//! What is known of the data on each volume.

use chronosdb_etcd::{Incarnation, log};
use chronosdb_protocol::{
    Ordinal,
    agent_state::{Activity, AgentState, OtherData},
};

use super::View;
use crate::{lifecycle::observed::Claim, state::record::SetAside};

impl<'a> View<'a> {
    pub fn agent(&self, ordinal: Ordinal) -> Option<&'a AgentState> {
        self.pod(ordinal).filter(|pod| !self.is_fenced(pod))?.agent.as_ref()
    }

    pub fn other_data(&self, ordinal: Ordinal) -> Option<&'a [OtherData]> {
        self.agent(ordinal)?.other_data.as_deref()
    }

    pub fn is_discarded(&self, name: &Incarnation) -> bool {
        self.desired.discard.contains(&name.to_string())
    }

    pub fn recorded_set_aside(&self, ordinal: Ordinal) -> impl Iterator<Item = &'a SetAside> + use<'a> {
        self.record.set_aside.iter().filter(move |copy| copy.ordinal == ordinal)
    }

    /// Set-aside data on the ordinal's volume that the user has not given up, according to the record or the agent.
    pub fn kept_data(&self, ordinal: Ordinal) -> Option<&'a Incarnation> {
        #[cfg(test)]
        if crate::removable_guards::Guard::SetAside.is_removed() {
            return None;
        }
        let seen = self.other_data(ordinal).into_iter().flatten().map(|found| &found.incarnation);
        self.recorded_set_aside(ordinal).map(|copy| &copy.incarnation).chain(seen).find(|name| !self.is_discarded(name))
    }

    /// Whether we have reason to think that the claim holds nothing but what the record lists.
    pub fn knows_contents(&self, ordinal: Ordinal, claim: &Claim) -> bool {
        // An agent of the first release lists no other data, and never set any aside.
        let has_listed = |agent: &AgentState| {
            agent.other_data.is_some() || (!agent.lists_other_data && agent.activity != Activity::Starting)
        };
        !claim.bound
            || self.record.known_claims.contains(&claim.uid)
            || self.record.members.get(&ordinal).is_some_and(|member| member.claim.as_ref() == Some(&claim.uid))
            || self.recorded_set_aside(ordinal).next().is_some()
            || self.agent(ordinal).is_some_and(has_listed)
    }

    /// Whether the volume's contents are not fully known yet, and a newly created pod is about to report them.
    pub fn awaits_agent_report(&self, ordinal: Ordinal) -> bool {
        let Some(claim) = self.observed.claims.get(&ordinal).filter(|claim| claim.bound && !claim.deleting) else {
            return false;
        };
        let is_unmeasured =
            self.other_data(ordinal).is_none() && self.recorded_set_aside(ordinal).any(|copy| copy.bytes.is_none());
        (is_unmeasured || !self.knows_contents(ordinal, claim))
            && !self.has_lasted(self.pod(ordinal).map_or(claim.created, |pod| pod.created))
    }

    /// Whether the member was really removed: the quorum that lacks it descends from one that had it, and so has all of
    /// its writes. Otherwise the other members' volumes may have been reverted to a time before it joined.
    pub fn is_removed(&self, ordinal: Ordinal) -> bool {
        let is_listed = self.observed.quorum.as_ref().is_none_or(|quorum| quorum.members.contains_key(&ordinal));
        let has_nothing = |agent: &AgentState| match &agent.activity {
            Activity::Empty | Activity::Lost { .. } => true,
            Activity::Damaged { cause } => log::says_removed(cause),
            Activity::Starting | Activity::Running | Activity::Crashing { .. } => false,
        };
        let is_planned = self.record.members.get(&ordinal).is_none_or(|member| member.leaving || member.learner);
        let is_gone = self.observed.claims.get(&ordinal).is_none_or(|claim| claim.deleting || !claim.bound);
        !is_listed && (is_planned || is_gone || self.agent(ordinal).is_some_and(has_nothing))
    }
}
