//! Upgrades the members to another etcd version.
//!
//! An evicted pod is recreated from the StatefulSet's template, so the template keeps the old image while pods are
//! upgraded in place. The template is switched just before the last member is upgraded. Once all members run a new
//! minor version, etcd commits to it, so for a minor upgrade that switch is the point of no return.

use chronosdb_api::database_status::{Phase, UpgradePhase};
use chronosdb_etcd::{Version, admin::AdminCall, rules};
use chronosdb_protocol::{Ordinal, agent_state::Activity};
use operator_core::Health;

use super::{
    observed::TaskProgress,
    quorate::Quorate,
    rollout,
    step::{Decision, Step},
    view::View,
};
use crate::{
    config::catalog::Engine,
    state::record::{Record, Upgrade},
};

/// Why the upgrade to `spec.version` is refused.
pub fn refusal(view: &View<'_>) -> Option<String> {
    view.record.cluster.as_ref().filter(|_| view.record.active_upgrade().is_none())?;
    let desired = view.desired.engine.as_ref().map_err(String::clone);
    desired.and_then(|to| check(view, view.record.engine.version, to.version)).err()
}

pub fn check(view: &View<'_>, from: Version, to: Version) -> Result<(), String> {
    rules::check_upgrade(from, to)?;
    if view.record.settings.auth {
        rules::check_auth(to)?;
    }
    rules::check_flags(from, to, &view.desired.settings.extra_flags)
}

/// The upgrade that was rolled back, and is not tried again until the spec changes.
fn rolled_back_upgrade<'a>(view: &View<'a>) -> Option<&'a Upgrade> {
    let upgrade = view.record.upgrade.as_ref().filter(|upgrade| upgrade.phase == UpgradePhase::RolledBack)?;
    let is_desired = view.desired.engine.as_ref().is_ok_and(|desired| *desired != view.record.engine);
    (is_desired && upgrade.failed_generation == Some(view.desired.generation)).then_some(upgrade)
}

/// A database that serves, but not in the version that is asked for, is not Ready.
pub fn overlay(view: &View<'_>, decision: Decision) -> Decision {
    let current = &view.record.engine.name;
    let health = match (refusal(view), rolled_back_upgrade(view)) {
        _ if !decision.health.is_ready() => decision.health,
        (Some(refusal), _) => Health::stalled("UpgradeRefused", format!("{refusal}. The database stays on {current}")),
        (_, Some(Upgrade { to, cause, .. })) => {
            let cause = cause.as_deref().unwrap_or_default();
            let message = format!("{} was rolled back to {current}: {cause}. Change the spec to try again", to.name);
            Health::stalled("UpgradeRolledBack", message)
        }
        (None, None) => decision.health,
    };
    Decision { health, ..decision }
}

pub fn upgrading(upgrade: &Upgrade, doing: impl AsRef<str>) -> Decision {
    let Upgrade { from, to, .. } = upgrade;
    match upgrade.phase {
        UpgradePhase::RollingBack => {
            Decision::busy(Phase::Upgrading, "RollingBack", format!("back to {}: {}", from.name, doing.as_ref()))
        }
        _ => Decision::busy(
            Phase::Upgrading,
            "Upgrading",
            format!("from {} to {}: {}", from.name, to.name, doing.as_ref()),
        ),
    }
}

pub fn enter(view: &View<'_>, upgrade: &Upgrade, phase: UpgradePhase) -> Record {
    view.record.with(|record| record.upgrade = Some(Upgrade { phase, since: view.now, ..upgrade.clone() }))
}

fn has_moved(view: &View<'_>, ordinal: Ordinal, upgrade: &Upgrade) -> bool {
    view.pod(ordinal).is_some_and(|pod| pod.image == upgrade.to.image)
}

fn runs_other_version(view: &View<'_>, ordinal: Ordinal, upgrade: &Upgrade) -> bool {
    !view.is_leaving(ordinal) && view.report(ordinal).is_some_and(|status| status.version != Some(upgrade.to.version))
}

pub fn failure_reason(view: &View<'_>, ordinal: Ordinal, upgrade: &Upgrade) -> String {
    if runs_other_version(view, ordinal, upgrade) {
        format!("image {} does not hold etcd {}", upgrade.to.image, upgrade.to.version)
    } else {
        view.unhealthy_reason(ordinal)
    }
}

pub fn failed_member(view: &View<'_>, upgrade: &Upgrade) -> Option<Ordinal> {
    view.record.members.keys().copied().filter(|ordinal| has_moved(view, *ordinal, upgrade)).find(|ordinal| {
        let is_late = |since| view.age(since) >= view.desired.member_timeout;
        let is_off = view.is_down(*ordinal) || runs_other_version(view, *ordinal, upgrade);
        // A member that is briefly ready between crashes is never down for long, so crashes are timed separately.
        let crashes = matches!(view.activity(*ordinal), Some(Activity::Crashing { .. }));
        view.pod(*ordinal).is_some_and(|pod| (is_off && is_late(pod.changed)) || (crashes && is_late(pod.moved)))
    })
}

/// Removing the last member on the old minor version commits etcd to the new one, as upgrading it would. Returns the
/// record that switches the template first.
pub fn before_losing(view: &Quorate<'_>, ordinal: Ordinal) -> Option<Record> {
    let upgrade = view.record.active_upgrade().filter(|it| it.is_minor() && view.record.engine != it.to)?;
    let resumed = Upgrade { cause: None, failed_generation: None, ..upgrade.clone() };
    let is_last = view.members().all(|other| other == ordinal || has_moved(view, other, upgrade));
    is_last.then(|| Record { engine: upgrade.to.clone(), ..enter(view, &resumed, UpgradePhase::Rolling) })
}

pub fn advance(view: &Quorate<'_>) -> Option<Decision> {
    let Some(upgrade) = view.record.active_upgrade() else { return begin(view) };
    let next = |phase| upgrading(upgrade, "continuing").write(enter(view, upgrade, phase));
    if let Some(waiting) = await_health(view, upgrade) {
        return Some(waiting);
    }
    let is_rolled_out = view.members().filter_map(|ordinal| view.pod(ordinal)).all(|pod| !view.is_outdated(pod));
    let validated = |doing, record| {
        let needs_snapshot = rules::needs_snapshot(upgrade.from.version, upgrade.to.version);
        let snapshot = needs_snapshot.then_some(Step::EtcdCall(view.quorum.responding_member, AdminCall::SnapshotLog));
        snapshot.into_iter().fold(upgrading(upgrade, doing), Decision::then).write(record)
    };
    Some(match upgrade.phase {
        // Other changes go first, as the new image may need them: a pull secret, say.
        UpgradePhase::Validating | UpgradePhase::RollingBack if !is_rolled_out => {
            upgrading(upgrade, "restarting members")
        }
        UpgradePhase::Validating if view.desired.backup_first => {
            let name = view.desired.names.with_suffix(format_args!("upgrade-{}", view.now.timestamp())).name;
            let updated = Upgrade { backup: Some(name.to_string()), ..upgrade.clone() };
            validated("taking a backup", enter(view, &updated, UpgradePhase::BackingUp))
        }
        UpgradePhase::Validating => validated("continuing", enter(view, upgrade, UpgradePhase::Canary)),
        UpgradePhase::BackingUp => back_up(view, upgrade).unwrap_or_else(|| next(UpgradePhase::Canary)),
        UpgradePhase::Canary if view.members().any(|ordinal| has_moved(view, ordinal, upgrade)) => {
            next(UpgradePhase::Rolling)
        }
        UpgradePhase::Canary | UpgradePhase::Rolling => {
            move_next(view, upgrade).unwrap_or_else(|| next(UpgradePhase::Verifying))
        }
        UpgradePhase::Verifying => match view.hashes_agree() {
            Some(true) => next(UpgradePhase::Completed),
            Some(false) => {
                let message = "the members' data differs after the upgrade, and no majority agrees; compare `etcdctl \
                               endpoint hashkv --cluster` and delete the claim of a member whose data is wrong, or \
                               restore the backup";
                Decision::stalled(Phase::Upgrading, "HashesDiffer", message)
            }
            None => upgrading(upgrade, "comparing the members' data").poll_soon(),
        },
        UpgradePhase::RollingBack => next(UpgradePhase::RolledBack),
        UpgradePhase::Completed | UpgradePhase::RolledBack | UpgradePhase::Refused => return None,
    })
}

/// The etcd release to upgrade to next. The running version from another repository is a changed setting, not an
/// upgrade.
pub fn due<'a>(view: &View<'a>) -> Option<&'a Engine> {
    let to = view.desired.engine.as_ref().ok().filter(|to| *to != rollout::same_engine(view))?;
    (refusal(view).is_none() && rolled_back_upgrade(view).is_none()).then_some(to)
}

fn begin(view: &Quorate<'_>) -> Option<Decision> {
    let to = due(view).filter(|_| !view.is_outside_window())?;
    let upgrade = Upgrade {
        from: view.record.engine.clone(),
        to: to.clone(),
        phase: UpgradePhase::Validating,
        since: view.now,
        backup: None,
        cause: None,
        failed_generation: None,
    };
    let mut record = enter(view, &upgrade, upgrade.phase);
    record.move_agent(&view.desired.agent_image);
    Some(upgrading(&upgrade, "checking the members").write(record))
}

/// No phase continues until all members are healthy, and the upgraded ones report the new version.
fn await_health(view: &Quorate<'_>, upgrade: &Upgrade) -> Option<Decision> {
    let goes_forward = upgrade.phase != UpgradePhase::RollingBack;
    if let Some(ordinal) = failed_member(view, upgrade).filter(|_| goes_forward) {
        let (name, (major, minor)) = (view.name(ordinal), upgrade.to.version.series());
        let message = format!(
            "{name}: {}. It is too late to roll back; fix that, or set spec.version to another {major}.{minor} \
             release",
            failure_reason(view, ordinal, upgrade),
        );
        return Some(Decision::stalled(Phase::Upgrading, "UpgradeStuck", message));
    }
    let is_off = |ordinal: Ordinal| {
        goes_forward && has_moved(view, ordinal, upgrade) && runs_other_version(view, ordinal, upgrade)
    };
    match view.members().find(|ordinal| !view.is_healthy(*ordinal) || is_off(*ordinal)) {
        // A member that is being upgraded gets memberTimeout to become healthy, and is not reported as stalled before
        // that.
        Some(ordinal) if has_moved(view, ordinal, upgrade) => Some(
            upgrading(
                upgrade,
                format!("waiting for {}: {}", view.name(ordinal), failure_reason(view, ordinal, upgrade)),
            )
            .poll_soon(),
        ),
        Some(ordinal) => {
            let Health { reason, message, .. } = upgrading(upgrade, "waiting for all members to be healthy").health;
            Some(view.wait_for(Phase::Upgrading, ordinal, reason, &message))
        }
        None if !view.all_healthy() => Some(upgrading(upgrade, "waiting for the StatefulSet").poll_soon()),
        None if upgrade.phase == UpgradePhase::Validating
            && view.voters().count() != usize::from(view.desired.replicas) =>
        {
            Some(upgrading(upgrade, "waiting for the size that spec.replicas asks for"))
        }
        None => None,
    }
}

/// `None` once the upgrade may go on.
fn back_up(view: &Quorate<'_>, upgrade: &Upgrade) -> Option<Decision> {
    let name = upgrade.backup.clone().filter(|_| view.desired.backup_first)?;
    let waiting = upgrading(upgrade, format!("waiting for ChronosDBBackup {name}"));
    match &view.observed.upgrade_backup {
        None | Some(TaskProgress::Lost) => {
            Some(waiting.then(Step::TakeBackup { name, lineage: view.record.lineage().into() }))
        }
        Some(TaskProgress::Underway { .. }) => Some(waiting),
        Some(TaskProgress::Failed { cause, .. }) => {
            let message = format!(
                "the upgrade has stopped, since its backup failed: {cause}. Delete ChronosDBBackup {name} to try \
                 again, or set upgrade.backupFirst to false"
            );
            Some(Decision::stalled(Phase::Upgrading, "UpgradeBackupFailed", message))
        }
        Some(TaskProgress::Done(())) => None,
    }
}

/// Upgrades the next member. `None` once all have been upgraded.
fn move_next(view: &Quorate<'_>, upgrade: &Upgrade) -> Option<Decision> {
    let left = || view.members().filter(|ordinal| !has_moved(view, *ordinal, upgrade));
    let switch_template = || view.record.with(|record| record.engine = upgrade.to.clone());
    let is_template_switched = view.record.engine == upgrade.to;
    let Some(ordinal) = view.leader_last(left()) else {
        return (!is_template_switched)
            .then(|| upgrading(upgrade, "all members are upgraded").write(switch_template()));
    };
    let moving = upgrading(upgrade, format!("upgrading {}", view.name(ordinal)));
    if is_template_switched {
        // The pod is outdated now, and the rollout replaces it.
        Some(moving)
    } else if left().count() == 1 {
        Some(moving.write(switch_template()))
    } else {
        let step = Step::SetImage { ordinal, uid: view.pod(ordinal)?.uid.clone(), to: upgrade.to.clone() };
        Some(view.drain_then(ordinal, moving, |decision| decision.then(step)))
    }
}
