//! The safety checks for a database that has a quorum, and how leadership and clients are moved off a member before it
//! is disrupted.

use std::{ops::Deref, time::Duration};

use chronosdb_etcd::admin::AdminCall;
use chronosdb_protocol::Ordinal;

use super::{
    observed::Quorum,
    step::{Decision, Step},
    view::View,
};

/// How long a change to the Service's endpoints takes to reach every node.
const DRAIN_TIME: Duration = Duration::from_secs(2);

/// A [`View`] of a database that has a quorum.
#[derive(Clone, Copy)]
pub struct Quorate<'a> {
    view: View<'a>,
    pub quorum: &'a Quorum,
}

impl<'a> Deref for Quorate<'a> {
    type Target = View<'a>;

    fn deref(&self) -> &View<'a> {
        &self.view
    }
}

impl<'a> View<'a> {
    pub fn quorate(&self) -> Option<Quorate<'a>> {
        Some(Quorate { view: *self, quorum: self.observed.quorum.as_ref()? })
    }
}

impl<'a> Quorate<'a> {
    pub fn members(&self) -> impl DoubleEndedIterator<Item = Ordinal> + use<'a> {
        self.quorum.members.keys().copied()
    }

    pub fn voters(&self) -> impl DoubleEndedIterator<Item = Ordinal> + use<'a> {
        self.quorum.members.iter().filter(|(_, member)| !member.learner).map(|(ordinal, _)| *ordinal)
    }

    pub fn is_member(&self, ordinal: Ordinal) -> bool {
        self.quorum.members.contains_key(&ordinal)
    }

    /// The guard of every step that stops a healthy member: all members vote and are healthy.
    pub fn all_healthy(&self) -> bool {
        #[cfg(test)]
        if crate::removable_guards::Guard::AllHealthy.is_removed() {
            return true;
        }
        self.is_stateful_set_current() && self.members().all(|ordinal| self.is_healthy(ordinal))
    }

    pub fn is_converged(&self) -> bool {
        self.members().eq(Ordinal::first(self.desired.replicas)) && self.all_healthy()
    }

    /// The guard of every removal: the others keep a quorum, and one of them has intact data.
    pub fn can_spare(&self, ordinal: Ordinal) -> bool {
        #[cfg(test)]
        if crate::removable_guards::Guard::Spare.is_removed() {
            return true;
        }
        let others = || self.voters().filter(|other| *other != ordinal);
        let staying = others().filter(|other| self.is_current(*other) && !self.is_leaving(*other));
        staying.count() > others().count() / 2 && others().any(|other| self.is_healthy(other))
    }

    pub fn has_quorum_without(&self, ordinal: Ordinal) -> bool {
        self.voters().filter(|other| *other != ordinal && self.is_current(*other)).count() > self.voters().count() / 2
    }

    /// The highest of `ordinals` that is not the leader, or else the leader.
    pub fn leader_last(&self, ordinals: impl Iterator<Item = Ordinal>) -> Option<Ordinal> {
        ordinals.max_by_key(|ordinal| (Some(*ordinal) != self.quorum.leader, *ordinal))
    }

    /// Moves leadership off a member before it is disrupted. The lowest ordinal gets it, as scaling down removes that
    /// last.
    pub fn move_leadership(&self, ordinal: Ordinal, decision: &Decision) -> Option<Decision> {
        let successor = self.voters().find(|successor| *successor != ordinal && self.is_healthy(*successor))?;
        let request = AdminCall::MoveLeader(self.quorum.members.get(&successor)?.id);
        (self.quorum.leader == Some(ordinal) && self.is_current(ordinal))
            .then(|| decision.clone().then(Step::EtcdCall(ordinal, request)))
    }

    /// Moves leadership and clients off a member, and only then calls `disturb`.
    pub fn drain_then(
        &self,
        ordinal: Ordinal,
        decision: Decision,
        disturb: impl FnOnce(Decision) -> Decision,
    ) -> Decision {
        if let Some(moving) = self.move_leadership(ordinal, &decision) {
            return moving;
        }
        let Some(pod) = self.pod(ordinal).filter(|pod| pod.ready && self.voters().count() > 1) else {
            return disturb(decision);
        };
        let decision = Decision { drains: Some(ordinal), ..decision };
        match pod.drained.map(|since| DRAIN_TIME.saturating_sub(self.age(since))) {
            None => decision.then(Step::SetServing { ordinal, uid: pod.uid.clone(), serving: false }),
            Some(Duration::ZERO) => disturb(decision),
            Some(left) => decision.wake_in(left),
        }
    }
}
