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

/// An upgrade whose backup ends just after the window still goes on.
const BACKUP_OVERRUN: Duration = Duration::from_hours(1);

impl View<'_> {
    pub fn is_outside_window(&self) -> bool {
        self.desired.window != WindowState::Open
    }

    /// Its present settings may be what is wrong with it.
    fn is_failing(&self, ordinal: Ordinal) -> bool {
        // A member whose node has died looks the same, and healing needs settings that are proven.
        let (desired, present) = (&self.desired.settings, &self.record.settings);
        let may_fit_then = desired.placement != present.placement
            || (desired.resources != present.resources && !self.record.members.contains_key(&ordinal));
        let has_trouble =
            |pod: &Pod| pod.trouble.as_ref().is_some_and(|it| it.reason != reasons::UNSCHEDULABLE || may_fit_then);
        matches!(self.activity(ordinal), Some(Activity::Crashing { .. }))
            || self.oom_kill(ordinal).is_some()
            || self.pod(ordinal).map_or(self.observed.pod_refusal.is_some(), has_trouble)
    }

    fn is_out_of_space(&self) -> bool {
        Ordinal::all().filter_map(|ordinal| self.report(ordinal)).any(|report| report.out_of_space)
    }

    /// Changed settings stay out of the record, so that a member that is replaced meanwhile gets those that are proven.
    /// A change that was made while a member was unwell may be its cure, and does not wait.
    pub fn holds_settings(&self) -> bool {
        let (record, ordinals) = (self.record, || Ordinal::first(self.record.replicas));
        let is_well = ordinals().all(|ordinal| self.is_healthy(ordinal) || self.has_just_missed_probe(ordinal));
        let was_made_when_well = record.held_change.as_ref().map_or(is_well, |held| is_well || *held == self.change());
        let is_down =
            self.observed.quorum.is_none() && self.observed.unavailable_since.is_some_and(|it| self.has_lasted(it));
        self.is_outside_window()
            && was_made_when_well
            && !(record.stopped || record.active_upgrade().is_some() || record.restore.is_some())
            && !(is_down || self.is_out_of_space() || ordinals().any(|ordinal| self.is_failing(ordinal)))
    }

    /// What the record knows a held change by.
    pub fn change(&self) -> String {
        digest(&(&self.desired.settings, self.desired.engine.as_ref().ok()))
    }

    /// An upgrade that has moved a member is seen through, as mixed versions should not last.
    pub fn holds_restart(&self, ordinal: Ordinal) -> bool {
        self.is_outside_window()
            && self.record.active_upgrade().is_none()
            && !(self.desired.certificate_is_ending || self.is_out_of_space() || self.is_failing(ordinal))
    }

    /// It has moved no member, and the window has closed.
    pub fn has_missed_window(&self, upgrade: &Upgrade) -> bool {
        self.is_outside_window()
            && match upgrade.phase {
                UpgradePhase::Validating => true,
                UpgradePhase::BackingUp => self.age(upgrade.since) >= BACKUP_OVERRUN,
                _ => false,
            }
    }
}
