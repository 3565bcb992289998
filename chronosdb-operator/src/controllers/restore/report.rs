//! The status and conditions of a ChronosDBRestore.

use chronosdb_api::restore::{RestorePhase, RestoreStatus};
use operator_core::Health;

use super::plan::Plan;

pub fn report(status: RestoreStatus) -> Plan {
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
