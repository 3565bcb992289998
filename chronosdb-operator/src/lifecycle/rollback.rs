//! Ends an upgrade early: back to the old version while that is possible, or else forward to another release.

use chronosdb_api::database_status::UpgradePhase;
use operator_core::pod::reasons;

use super::{
    observed::Pod,
    step::Decision,
    upgrade::{check, enter, failed_member, failure_reason, upgrading},
    view::View,
};
use crate::{
    config::catalog::Engine,
    state::record::{Record, Upgrade},
};

/// Cancels or rolls back an upgrade, when the spec no longer asks for it or a member fails on the new version.
pub fn roll_back(view: &View<'_>) -> Option<Decision> {
    let upgrade = view.record.active_upgrade()?;
    let is_desired = view.desired.engine.as_ref() == Ok(&upgrade.to);
    let is_refused = || check(view, upgrade.from.version, upgrade.to.version).is_err();
    match upgrade.phase {
        UpgradePhase::Validating | UpgradePhase::BackingUp
            if !is_desired || is_refused() || view.has_missed_window(upgrade) =>
        {
            return Some(upgrading(upgrade, "cancelled").write(view.record.with(|record| record.upgrade = None)));
        }
        UpgradePhase::Canary | UpgradePhase::Rolling | UpgradePhase::Verifying => {}
        UpgradePhase::RollingBack => return redirect_rollback(view, upgrade),
        _ => return None,
    }

    let failed = failed_member(view, upgrade);
    let (cause, failed_generation) = match failed {
        _ if !is_desired => ("spec.version was changed".into(), None),
        Some(ordinal) => {
            let cause = format!(
                "{} was not healthy within memberTimeout: {}",
                view.name(ordinal),
                failure_reason(view, ordinal, upgrade)
            );
            (cause, Some(view.desired.generation))
        }
        None => return None,
    };
    if can_roll_back(view, upgrade) {
        let turned = Upgrade { cause: Some(cause), failed_generation, ..upgrade.clone() };
        let record = Record { engine: upgrade.from.clone(), ..enter(view, &turned, UpgradePhase::RollingBack) };
        return Some(upgrading(upgrade, "rolling back").write(record));
    }
    let same_series = |engine: &&Engine| engine.version.series() == upgrade.to.version.series();
    let other_release = view.desired.engine.as_ref().ok().filter(same_series).filter(|_| !is_desired)?;
    let retargeted = enter(view, &Upgrade { to: other_release.clone(), ..upgrade.clone() }, UpgradePhase::Rolling);
    Some(
        upgrading(upgrade, "switching to the release in spec.version")
            .write(Record { engine: other_release.clone(), ..retargeted }),
    )
}

/// A rollback can get stuck too, so a change to the spec can give it another target.
fn redirect_rollback(view: &View<'_>, upgrade: &Upgrade) -> Option<Decision> {
    let desired = view.desired.engine.as_ref().ok()?;
    let is_stuck_alone = view.record.members.len() == 1 && view.observed.quorum.is_none();
    let redirected = if desired.version == upgrade.from.version && *desired != upgrade.from {
        // The spec names another image for the old version.
        Upgrade { from: desired.clone(), ..upgrade.clone() }
    } else if is_stuck_alone
        && upgrade.is_minor()
        && desired.version.series() == upgrade.to.version.series()
        && upgrade.failed_generation != Some(view.desired.generation)
    {
        // The new version had converted the data after all.
        Upgrade {
            to: desired.clone(),
            phase: UpgradePhase::Rolling,
            cause: None,
            failed_generation: None,
            ..upgrade.clone()
        }
    } else {
        return None;
    };
    let record = Record { engine: desired.clone(), ..enter(view, &redirected, redirected.phase) };
    Some(upgrading(upgrade, "switching to the release in spec.version").write(record))
}

fn can_roll_back(view: &View<'_>, upgrade: &Upgrade) -> bool {
    // If a single member cannot pull the new image, the new version has not touched its data.
    let never_ran =
        |pod: &Pod| pod.trouble.as_ref().is_some_and(|it| it.reason == reasons::IMAGE_UNAVAILABLE) && !pod.running;
    let is_alone = view.record.members.len() == 1;
    let is_untouched = is_alone && view.record.members.keys().filter_map(|ordinal| view.pod(*ordinal)).any(never_ran);
    !upgrade.is_minor() || view.record.engine != upgrade.to || is_untouched
}
