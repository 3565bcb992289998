//! The status and conditions of a ChronosDBRestore.

use chronosdb_api::restore::{RestorePhase, RestoreStatus};
use operator_core::{Event, Health, Plan};

/// A plan that only reports this status.
pub fn report<Step>(status: RestoreStatus) -> Plan<Step, RestoreStatus> {
    let message = status.message.clone().unwrap_or_default();
    let health = match status.phase.unwrap_or_default() {
        RestorePhase::Pending => Health::reconciling("Pending", message),
        RestorePhase::Preparing => Health::reconciling("Preparing", message),
        RestorePhase::BackingUp => Health::reconciling("BackingUp", message),
        RestorePhase::Starting => Health::reconciling("Starting", message),
        RestorePhase::Completed => Health::ready("Completed", message),
        RestorePhase::Failed => Health::stalled("Failed", message),
    };
    Plan::new(status, health)
}

/// Reports a new phase, with an Event. A failure's Event comes from the `Stalled` condition instead.
pub fn entered<Step>(phase: RestorePhase, message: &str, status: RestoreStatus) -> Plan<Step, RestoreStatus> {
    let mut plan = report(RestoreStatus { phase: Some(phase), message: Some(message.into()), ..status });
    if phase != RestorePhase::Failed {
        plan.events.push(Event::normal(plan.health.reason, message));
    }
    plan
}

/// The message of a completed restore.
pub fn restored(status: &RestoreStatus, keys: i64, revision: i64) -> String {
    let missing = status.may_be_missing.iter().map(|missing| format!(". It may lack {missing}"));
    let kept = status.set_aside.iter().map(|name| format!(". The previous data is set aside as {name}"));
    let users = status.other_users.iter().map(|users| {
        let names = if users.is_empty() { "none".into() } else { users.join(", ") };
        format!(". Users that were made by hand are those of the source: {names}")
    });
    [format!("restored {keys} keys as of revision {revision}")]
        .into_iter()
        .chain(missing)
        .chain(kept)
        .chain(users)
        .collect()
}
