//! Random faults seldom meet a short phase, so the operator is also killed on purpose in each.

use std::{collections::BTreeSet, time::Duration};

use e2e::{Namespace, Object};

use crate::{faults, resources::KIND};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Kills the operator whenever a database, an upgrade or a backup shows a phase that is not yet in `covered`.
pub(crate) async fn kill_operator_in_each(ns: &Namespace, covered: &mut BTreeSet<String>) {
    loop {
        let mut shown = Vec::new();
        for database in ns.list(KIND, "").await {
            let status = &database["status"];
            shown.extend(status["phase"].as_str().map(str::to_owned));
            shown.extend(status["upgrade"]["phase"].as_str().map(|phase| format!("upgrade {phase}")));
            shown.extend(database.is("RotatingCA").then(|| "RotatingCA".into()));
        }
        for backup in ns.list("ChronosDBBackup", "").await {
            shown.extend(backup["status"]["phase"].as_str().map(|phase| format!("backup {phase}")));
        }
        if shown.iter().any(|phase| !covered.contains(phase)) && faults::kill_operator(ns).await {
            covered.extend(shown);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
