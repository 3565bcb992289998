//! Lists the changes that wait for `spec.maintenanceWindow`: those that disrupt a healthy member and are not urgent.

use super::{quorate::Quorate, rollout, space, upgrade, view::View};

/// Describes each waiting change, for the status.
pub fn waiting(view: &View<'_>) -> Vec<String> {
    let Some(quorate) = view.quorate().filter(|view| view.is_outside_window()) else { return Vec::new() };
    let upgrade = upgrade::due(view).filter(|_| view.record.active_upgrade().is_none());
    let waiting = [
        (rollout::has_changed_settings(view) && view.holds_settings()).then(|| "a restart for the changed spec".into()),
        held_restarts(&quorate),
        upgrade.map(|engine| format!("the upgrade to {}", engine.name)),
        space::next_to_defragment(&quorate).map(|_| "defragmenting".into()),
    ];
    waiting.into_iter().flatten().collect()
}

fn held_restarts(view: &Quorate<'_>) -> Option<String> {
    let held = view.members().filter(|ordinal| view.needs_restart(*ordinal) && view.holds_restart(*ordinal));
    let names: Vec<_> = held.map(|ordinal| view.name(ordinal)).collect();
    (!names.is_empty()).then(|| format!("the restart of {}", names.join(", ")))
}
