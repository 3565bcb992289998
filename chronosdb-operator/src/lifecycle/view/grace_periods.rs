//! Tells a member that is on its way from one that has failed, so that a planned step raises no alarm.

use std::time::Duration;

use chronosdb_api::database_status::Phase;
use chronosdb_protocol::Ordinal;

use super::View;
use crate::lifecycle::step::Decision;

/// Pulling an image, attaching a volume and reading the data can take this long.
const RESTART_TIME: Duration = Duration::from_mins(5);
/// A new pod may be refused, unschedulable or crashing for this long, and still come up by itself.
const START_ERROR_GRACE: Duration = Duration::from_secs(30);
/// From changing a pod to the look that shows it.
const OBSERVE_DELAY: Duration = Duration::from_secs(3);
/// A member misses probes while leadership moves, or just after it was defragmented.
pub const MISSED_PROBE_GRACE: Duration = Duration::from_secs(15);

impl View<'_> {
    /// For how long the member has not been healthy, as far as anybody has seen.
    fn time_away(&self, ordinal: Ordinal) -> Duration {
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

    /// Its pod is stopping or starting, and nothing says that it will not come up.
    pub fn is_restarting(&self, ordinal: Ordinal) -> bool {
        let Some(pod) = self.pod(ordinal) else { return self.time_away(ordinal) < START_ERROR_GRACE };
        let is_stopping = self.is_leaving(ordinal) && !self.is_overdue(pod);
        let limit = if self.cause(ordinal).is_some() { START_ERROR_GRACE } else { RESTART_TIME };
        // Its readiness may flicker while it catches up, so it has started only once we have seen it well.
        let is_unproven =
            self.observed.unhealthy_since.get(&ordinal).is_some_and(|since| *since <= pod.moved + OBSERVE_DELAY);
        let is_starting =
            (is_unproven || !pod.has_been_ready) && !self.is_leaving(ordinal) && self.age(pod.moved) < limit;
        self.loss(ordinal).is_none() && (is_stopping || is_starting) && self.time_away(ordinal) < RESTART_TIME
    }

    /// It has only just missed a probe, for no known cause.
    pub fn has_just_missed_probe(&self, ordinal: Ordinal) -> bool {
        self.cause(ordinal).is_none()
            && self.observed.unhealthy_since.contains_key(&ordinal)
            && self.time_away(ordinal) < MISSED_PROBE_GRACE
    }

    /// Its pod is ready, and the operator has had no answer: so whether it is healthy is not known.
    pub fn is_unknown(&self, ordinal: Ordinal) -> bool {
        let is_silent = self.pod(ordinal).is_some_and(|pod| {
            let knows_leader = pod.engine.as_ref().is_none_or(|report| report.leader.is_some());
            pod.ready && knows_leader && (pod.agent.is_none() || !self.is_current(ordinal))
        });
        is_silent && self.cause(ordinal).is_none() && !self.is_leaving(ordinal)
    }

    /// The phase of a restart. The last member to join by scaling looks the same.
    pub fn restart_phase(&self) -> Phase {
        self.phase_or(self.observed.phase.filter(|phase| *phase == Phase::Scaling).unwrap_or(Phase::Updating))
    }

    /// Keeps the phase as it was, until more is known.
    pub fn look_again(&self, reason: &'static str, message: impl Into<String>) -> Decision {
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
        let voters =
            || self.record.members.iter().filter(|(_, recorded)| !recorded.learner).map(|(ordinal, _)| *ordinal);
        let may_be_well = voters().filter(|ordinal| self.is_unknown(*ordinal) || self.is_healthy(*ordinal));
        let denies =
            |ordinal: Ordinal| self.report(ordinal).is_some_and(|report| report.leader.is_none() && !report.current);
        self.observed.quorum.is_none() && may_be_well.count() > voters().count() / 2 && !voters().any(denies)
    }
}
