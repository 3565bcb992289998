//! Distinguishes a member that is restarting from one that has failed, so that a planned step raises no alarm.

use std::time::Duration;

use chronosdb_api::database_status::Phase;
use chronosdb_protocol::Ordinal;

use super::View;
use crate::lifecycle::step::Decision;

/// Pulling an image, attaching a volume and reading the data can take this long.
const RESTART_TIME: Duration = Duration::from_mins(5);
/// A new pod may be refused, unschedulable or crashing for this long, and still come up by itself.
const START_ERROR_GRACE: Duration = Duration::from_secs(30);
/// The time from changing a pod until an observation shows the change.
const OBSERVE_DELAY: Duration = Duration::from_secs(3);
/// A member misses probes while leadership moves, or just after it was defragmented.
pub const MISSED_PROBE_GRACE: Duration = Duration::from_secs(15);

impl View<'_> {
    /// For how long the member has not been healthy, as far as anybody has seen.
    fn unhealthy_for(&self, ordinal: Ordinal) -> Duration {
        let without_quorum = self.observed.unavailable_since.filter(|_| self.observed.quorum.is_none());
        let clocks = [
            self.observed.unhealthy_since.get(&ordinal),
            self.observed.down_since.get(&ordinal),
            without_quorum.as_ref(),
        ];
        let longest = clocks.into_iter().flatten().map(|since| self.age(*since)).max().unwrap_or_default();
        // Time in hibernation does not count.
        self.record.starting.map_or(longest, |start| longest.min(self.age(start.since)))
    }

    /// Whether the member's pod is stopping or starting, with no sign that it will fail to come up.
    pub fn is_restarting(&self, ordinal: Ordinal) -> bool {
        let Some(pod) = self.pod(ordinal) else { return self.unhealthy_for(ordinal) < START_ERROR_GRACE };
        let is_stopping = self.is_leaving(ordinal) && !self.is_overdue(pod);
        let limit = if self.cause(ordinal).is_some() { START_ERROR_GRACE } else { RESTART_TIME };
        // Readiness may flicker while a member catches up, so it counts as started only once we have seen it healthy.
        let is_unproven =
            self.observed.unhealthy_since.get(&ordinal).is_some_and(|since| *since <= pod.moved + OBSERVE_DELAY);
        let is_starting =
            (is_unproven || !pod.has_been_ready) && !self.is_leaving(ordinal) && self.age(pod.moved) < limit;
        self.data_loss(ordinal).is_none() && (is_stopping || is_starting) && self.unhealthy_for(ordinal) < RESTART_TIME
    }

    /// Whether the member has only just missed a probe, for no known cause.
    pub fn has_just_missed_probe(&self, ordinal: Ordinal) -> bool {
        self.cause(ordinal).is_none()
            && self.observed.unhealthy_since.contains_key(&ordinal)
            && self.unhealthy_for(ordinal) < MISSED_PROBE_GRACE
    }

    /// Whether the member's health is unknown: its pod is ready, but the operator has had no answer.
    pub fn is_unknown(&self, ordinal: Ordinal) -> bool {
        let is_silent = self.pod(ordinal).is_some_and(|pod| {
            let knows_leader = pod.engine.as_ref().is_none_or(|status| status.leader.is_some());
            pod.ready && knows_leader && (pod.agent.is_none() || !self.is_current(ordinal))
        });
        is_silent && self.cause(ordinal).is_none() && !self.is_leaving(ordinal)
    }

    /// The phase to report during a restart. The last member to join in a scale-up looks like a restart, so `Scaling`
    /// is kept.
    pub fn restart_phase(&self) -> Phase {
        self.phase_or(self.observed.phase.filter(|phase| *phase == Phase::Scaling).unwrap_or(Phase::Updating))
    }

    /// Keeps the phase as it was and reconciles again soon, until more is known.
    pub fn recheck(&self, reason: &'static str, message: impl Into<String>) -> Decision {
        let lasts =
            |phase: &Phase| matches!(phase, Phase::Scaling | Phase::Updating | Phase::Degraded | Phase::QuorumLost);
        let phase = self.observed.phase.filter(lasts).unwrap_or(Phase::Running);
        let phase = if phase == Phase::QuorumLost && self.observed.quorum.is_some() { Phase::Degraded } else { phase };
        Decision::busy(self.phase_or(phase), reason, message).poll_soon()
    }
}

impl View<'_> {
    /// No quorum has answered, and yet a majority of the members may well be healthy.
    pub fn is_quorum_unknown(&self) -> bool {
        let voters = || self.record.members.iter().filter(|(_, member)| !member.learner).map(|(ordinal, _)| *ordinal);
        let may_be_healthy = voters().filter(|ordinal| self.is_unknown(*ordinal) || self.is_healthy(*ordinal));
        let denies =
            |ordinal: Ordinal| self.report(ordinal).is_some_and(|status| status.leader.is_none() && !status.current);
        self.observed.quorum.is_none() && may_be_healthy.count() > voters().count() / 2 && !voters().any(denies)
    }
}
