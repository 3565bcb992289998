//! What may be done to a member of a database that has a quorum, and how it is made harmless first.

use std::{ops::Deref, time::Duration};

use super::{Decision, Quorum, Step, View};
use crate::{engine::admin::Request, record::Slot};

/// How long the Service's change takes to reach every node.
const DRAIN_TIME: Duration = Duration::from_secs(2);

/// A database that has a quorum too.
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
        Some(Quorate { view: *self, quorum: self.world.quorum.as_ref()? })
    }
}

impl<'a> Quorate<'a> {
    pub fn members(&self) -> impl DoubleEndedIterator<Item = Slot> + use<'a> {
        self.quorum.members.keys().copied()
    }

    pub fn voters(&self) -> impl DoubleEndedIterator<Item = Slot> + use<'a> {
        self.quorum.members.iter().filter(|(_, member)| !member.learner).map(|(slot, _)| *slot)
    }

    pub fn is_member(&self, slot: Slot) -> bool {
        self.quorum.members.contains_key(&slot)
    }

    /// The guard of every step that stops a healthy member: all members vote and are sound.
    pub(super) fn is_steady(&self) -> bool {
        #[cfg(test)]
        if super::simulation::Guard::Steady.is_removed() {
            return true;
        }
        self.pods_come_back_right() && self.members().all(|slot| self.is_sound(slot))
    }

    pub(super) fn is_whole(&self) -> bool {
        self.members().eq(Slot::first(self.wanted.replicas)) && self.is_steady()
    }

    /// The guard of every removal: the others keep a quorum, and one of them has whole data.
    pub(super) fn can_spare(&self, slot: Slot) -> bool {
        #[cfg(test)]
        if super::simulation::Guard::Spare.is_removed() {
            return true;
        }
        let others = || self.voters().filter(|other| *other != slot);
        let staying = others().filter(|other| self.is_current(*other) && !self.is_leaving(*other));
        staying.count() > others().count() / 2 && others().any(|other| self.is_sound(other))
    }

    pub(super) fn has_quorum_without(&self, slot: Slot) -> bool {
        self.voters().filter(|other| *other != slot && self.is_current(*other)).count() > self.voters().count() / 2
    }

    /// Of `slots`, the highest that does not lead, or else the leader.
    pub(super) fn leader_last(&self, slots: impl Iterator<Item = Slot>) -> Option<Slot> {
        slots.max_by_key(|slot| (Some(*slot) != self.quorum.leader, *slot))
    }

    /// Takes leadership off a member before it is disturbed. The lowest slot is the one that stays longest.
    pub(super) fn hand_over(&self, slot: Slot, decision: &Decision) -> Option<Decision> {
        let heir = self.voters().find(|heir| *heir != slot && self.is_sound(*heir))?;
        let request = Request::MoveLeader(self.quorum.members.get(&heir)?.id);
        (self.quorum.leader == Some(slot) && self.is_current(slot))
            .then(|| decision.clone().then(Step::Ask(slot, request)))
    }

    /// Moves leadership and clients off a member, and only then goes on to `disturb` it.
    pub(super) fn clear(&self, slot: Slot, decision: Decision, disturb: impl FnOnce(Decision) -> Decision) -> Decision {
        if let Some(handing_over) = self.hand_over(slot, &decision) {
            return handing_over;
        }
        let Some(pod) = self.pod(slot).filter(|pod| pod.ready && self.voters().count() > 1) else {
            return disturb(decision);
        };
        let decision = Decision { drains: Some(slot), ..decision };
        match pod.drained.map(|since| DRAIN_TIME.saturating_sub(self.age(since))) {
            None => decision.then(Step::SetServing { slot, uid: pod.uid.clone(), serving: false }),
            Some(Duration::ZERO) => disturb(decision),
            Some(left) => decision.wake_in(left),
        }
    }
}
