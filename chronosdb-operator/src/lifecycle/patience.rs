//! Tells a member that is on its way from one that has failed, so that a planned step raises no alarm.

use std::time::Duration;

use super::{Decision, View};
use crate::{api::database_status::Phase, record::Slot};

/// Pulling an image, attaching a volume and reading the data can take this long.
const RESTART_TIME: Duration = Duration::from_mins(5);
/// A new pod may be refused, unschedulable or crashing for this long, and still come up by itself.
const STUMBLE_TIME: Duration = Duration::from_secs(30);
/// From changing a pod to the look that shows it.
const LOOK_TIME: Duration = Duration::from_secs(3);
/// A member misses probes while leadership moves, or just after it was defragmented.
pub(super) const HICCUP_TIME: Duration = Duration::from_secs(15);

impl View<'_> {
    /// For how long the member has not been healthy, as far as anybody has seen.
    fn time_away(&self, slot: Slot) -> Duration {
        let without_quorum = self.world.unavailable_since.filter(|_| self.world.quorum.is_none());
        let clocks = [self.world.unwell_since.get(&slot), self.world.down_since.get(&slot), without_quorum.as_ref()];
        let longest = clocks.into_iter().flatten().map(|since| self.age(*since)).max().unwrap_or_default();
        // Time in hibernation does not count.
        self.record.starting.map_or(longest, |start| longest.min(self.age(start.since)))
    }

    /// Its pod is stopping or starting, and nothing says that it will not come up.
    pub(super) fn is_restarting(&self, slot: Slot) -> bool {
        let Some(pod) = self.pod(slot) else { return self.time_away(slot) < STUMBLE_TIME };
        let is_stopping = self.is_leaving(slot) && !self.is_overdue(pod);
        let limit = if self.cause(slot).is_some() { STUMBLE_TIME } else { RESTART_TIME };
        // Its readiness may flicker while it catches up, so it has started only once we have seen it well.
        let is_unproven = self.world.unwell_since.get(&slot).is_some_and(|since| *since <= pod.moved + LOOK_TIME);
        let is_starting = (is_unproven || !pod.has_been_ready) && !self.is_leaving(slot) && self.age(pod.moved) < limit;
        self.loss(slot).is_none() && (is_stopping || is_starting) && self.time_away(slot) < RESTART_TIME
    }

    /// It has only just missed a probe, for no known cause.
    pub(super) fn has_hiccup(&self, slot: Slot) -> bool {
        self.cause(slot).is_none() && self.world.unwell_since.contains_key(&slot) && self.time_away(slot) < HICCUP_TIME
    }

    /// Its pod is ready, and the operator has had no answer: so whether it is healthy is not known.
    pub fn is_unknown(&self, slot: Slot) -> bool {
        let is_unheard = self.pod(slot).is_some_and(|pod| {
            let knows_leader = pod.engine.as_ref().is_none_or(|report| report.leader.is_some());
            pod.ready && knows_leader && (pod.agent.is_none() || !self.is_current(slot))
        });
        is_unheard && self.cause(slot).is_none() && !self.is_leaving(slot)
    }

    /// The phase of a restart. The last member to join by scaling looks the same.
    pub(super) fn restart_phase(&self) -> Phase {
        self.phase_or(self.world.phase.filter(|phase| *phase == Phase::Scaling).unwrap_or(Phase::Updating))
    }

    /// Keeps the phase as it was, until more is known.
    pub(super) fn look_again(&self, reason: &'static str, message: impl Into<String>) -> Decision {
        let lasts =
            |phase: &Phase| matches!(phase, Phase::Scaling | Phase::Updating | Phase::Degraded | Phase::QuorumLost);
        let phase = self.world.phase.filter(lasts).unwrap_or(Phase::Running);
        let phase = if phase == Phase::QuorumLost && self.world.quorum.is_some() { Phase::Degraded } else { phase };
        Decision::busy(self.phase_or(phase), reason, message).watchful()
    }
}
