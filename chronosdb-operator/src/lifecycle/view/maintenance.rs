//! Which changes must wait for the maintenance window.

use std::time::Duration;

use chronosdb_api::database_status::UpgradePhase;
use chronosdb_protocol::{Ordinal, agent_state::Activity};
use operator_core::{digest, pod::reasons};

use super::View;
use crate::{
    lifecycle::{desired::WindowState, observed::Pod},
    state::record::Upgrade,
};

/// An upgrade continues outside the window if its backup began less than this long ago.
const BACKUP_OVERRUN: Duration = Duration::from_hours(1);

impl View<'_> {
    pub fn is_outside_window(&self) -> bool {
        self.desired.window != WindowState::Open
    }

    /// Whether the member is failing in a way that its current settings may cause.
    fn is_failing(&self, ordinal: Ordinal) -> bool {
        // A pod is also unschedulable when its node has died, and replacing that member needs proven settings. So an
        // unschedulable pod counts only if the change may help to schedule it.
        let (desired, present) = (&self.desired.settings, &self.record.settings);
        let may_become_schedulable = desired.placement != present.placement
            || (desired.resources != present.resources && !self.record.members.contains_key(&ordinal));
        let has_pod_error = |pod: &Pod| {
            pod.trouble.as_ref().is_some_and(|it| it.reason != reasons::UNSCHEDULABLE || may_become_schedulable)
        };
        matches!(self.activity(ordinal), Some(Activity::Crashing { .. }))
            || self.oom_kill(ordinal).is_some()
            || self.pod(ordinal).map_or(self.observed.pod_refusal.is_some(), has_pod_error)
    }

    fn is_out_of_space(&self) -> bool {
        Ordinal::all().filter_map(|ordinal| self.report(ordinal)).any(|status| status.out_of_space)
    }

    /// Whether changed settings wait for the window. They stay out of the record, so that a member that is replaced
    /// meanwhile gets the proven settings. A change made while a member was unhealthy may be the remedy, and does not
    /// wait.
    pub fn holds_settings(&self) -> bool {
        let (record, ordinals) = (self.record, || Ordinal::first(self.record.replicas));
        let is_healthy = ordinals().all(|ordinal| self.is_healthy(ordinal) || self.has_just_missed_probe(ordinal));
        let was_made_when_healthy =
            record.held_change.as_ref().map_or(is_healthy, |held| is_healthy || *held == self.change_digest());
        let is_down =
            self.observed.quorum.is_none() && self.observed.unavailable_since.is_some_and(|it| self.has_lasted(it));
        self.is_outside_window()
            && was_made_when_healthy
            && !(record.stopped || record.active_upgrade().is_some() || record.restore.is_some())
            && !(is_down || self.is_out_of_space() || ordinals().any(|ordinal| self.is_failing(ordinal)))
    }

    /// The digest by which the record identifies a held change.
    pub fn change_digest(&self) -> String {
        digest(&(&self.desired.settings, self.desired.engine.as_ref().ok()))
    }

    /// Whether the member's restart waits for the window. An upgrade in progress is finished, as mixed versions should
    /// not last.
    pub fn holds_restart(&self, ordinal: Ordinal) -> bool {
        self.is_outside_window()
            && self.record.active_upgrade().is_none()
            && !(self.desired.certificate_is_ending || self.is_out_of_space() || self.is_failing(ordinal))
    }

    /// Whether the window closed before any member was upgraded.
    pub fn has_missed_window(&self, upgrade: &Upgrade) -> bool {
        self.is_outside_window()
            && match upgrade.phase {
                UpgradePhase::Validating => true,
                UpgradePhase::BackingUp => self.age(upgrade.since) >= BACKUP_OVERRUN,
                _ => false,
            }
    }
}
