//! Random faults seldom meet a short phase, so the operator is also killed on purpose in each.

use std::{collections::BTreeSet, time::Duration};

use e2e::{Object, Operator};
use parking_lot::Mutex;
use serde_json::Value;

use crate::{faults, site::Site};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// What has phases, the resource that shows them, and the field of its status.
const PHASED: [(&str, &str, &[&str]); 4] = [
    ("database", "chronosdbs", &["phase"]),
    ("upgrade", "chronosdbs", &["upgrade", "phase"]),
    ("backup", "chronosdbbackups", &["phase"]),
    ("restore", "chronosdbrestores", &["phase"]),
];

/// All that the CRDs allow.
pub(crate) async fn all() -> BTreeSet<String> {
    let (crds, mut phases) = (Operator::ChronosDb.crds().await, BTreeSet::from(["RotatingCA".into()]));
    for (what, plural, path) in PHASED {
        let crd = crds.iter().find(|crd| crd["spec"]["names"]["plural"] == plural).expect("a CRD of that name");
        let status = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"];
        let field = path.iter().fold(status, |schema, name| &schema["properties"][name]);
        phases.extend(field["enum"].items().iter().filter_map(Value::as_str).map(|phase| format!("{what} {phase}")));
    }
    phases
}

/// Kills the operator whenever a resource shows a phase that is still in `left`.
pub(crate) async fn kill_operator_in_each(site: &Site, left: &Mutex<BTreeSet<String>>) {
    loop {
        let mut shown = BTreeSet::new();
        for (what, plural, path) in PHASED {
            if !left
                .lock()
                .iter()
                .any(|phase| phase.starts_with(what) || (what, &**phase) == ("database", "RotatingCA"))
            {
                continue;
            }
            let list = site.fetch_json("apis/db.novacraft.com/v1alpha1", plural).await.unwrap_or_default();
            for object in list["items"].items() {
                let phase = path.iter().fold(&object["status"], |value, name| &value[name]);
                shown.extend(phase.as_str().map(|phase| format!("{what} {phase}")));
                shown.extend(object.is("RotatingCA").then(|| "RotatingCA".into()));
            }
        }
        if !left.lock().is_disjoint(&shown) && faults::kill_operator(site).await {
            left.lock().retain(|phase| !shown.contains(phase));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
