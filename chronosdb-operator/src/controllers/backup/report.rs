//! The status and conditions of a ChronosDBBackup.

use chronosdb_api::backup::{BackupPhase, BackupStatus};
use operator_core::Health;

use super::plan::Plan;

pub fn report(status: BackupStatus) -> Plan {
    let message = status.message.clone().unwrap_or_default();
    let health = match status.phase.unwrap_or_default() {
        BackupPhase::Pending => Health::reconciling("Pending", message),
        BackupPhase::Running => Health::reconciling("Running", message),
        BackupPhase::Verifying => Health::reconciling("Verifying", message),
        BackupPhase::Completed => Health::ready("Completed", message),
        BackupPhase::Failed => Health::stalled("Failed", message),
    };
    Plan::new(status, health)
}
