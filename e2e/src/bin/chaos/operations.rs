//! What a user asks of the database while the faults strike.

use std::collections::BTreeMap;

use e2e::{Namespace, Object, kind};
use serde_json::{Value, json};

use crate::resources::{KIND, NAME, resource};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Operation {
    Scale,
    Upgrade,
    Restart,
    RotateCas,
    /// A backup, and a second database that starts from it.
    Copy,
}

/// What is left to check once the database has healed.
pub(crate) enum Started {
    Change,
    Copy { name: String, before: BTreeMap<Vec<u8>, Vec<u8>> },
}

impl Operation {
    pub(crate) const ALL: [Self; 5] = [Self::Scale, Self::Upgrade, Self::Restart, Self::RotateCas, Self::Copy];

    pub(crate) async fn begin(self, ns: &Namespace, round: usize) -> Started {
        let (spec, versions) = (ns.get(KIND, NAME).await["spec"].take(), kind::etcd_versions());
        let change = match self {
            Self::Scale => json!({"replicas": if spec["replicas"] == 3 { 5 } else { 3 }}),
            // etcd cannot go back to an earlier minor version.
            Self::Upgrade if kind::minor(&versions[1]) < kind::minor(&versions[2]) => json!({"version": versions[2]}),
            Self::Upgrade => json!({"version": versions[if spec["version"] == versions[1] { 2 } else { 1 }]}),
            Self::Restart => json!({"restartedAt": round.to_string()}),
            Self::RotateCas => json!({"tls": {"rotatedAt": round.to_string()}}),
            Self::Copy => {
                let (name, before) = (format!("copy-{round}"), ns.database(NAME).await.dump("writer/").await);
                ns.create(resource("ChronosDBBackup", &name, json!({"database": NAME}))).await;
                let storage = json!({"whenDeleted": "Delete"});
                ns.create(resource(
                    KIND,
                    &name,
                    json!({"replicas": 1, "storage": storage, "restoreFrom": {"backupName": name}}),
                ))
                .await;
                return Started::Copy { name, before };
            }
        };
        ns.patch(KIND, NAME, json!({"spec": change})).await;
        Started::Change
    }
}

impl Started {
    /// A backup or restore may fail under faults, if it says so. One that succeeds has all that was written before.
    pub(crate) async fn check(self, ns: &Namespace) {
        let Self::Copy { name, before } = self else { return };
        let has_ended = |it: &Value| it.is("Ready") || it.is_stalled_by("RestoreFailed");
        let copy = ns.wait(KIND, &name, "the restore to end", has_ended).await;
        if copy.is("Ready") {
            let after = ns.database(&name).await.dump("writer/").await;
            assert!(
                before.iter().all(|(key, value)| after.get(key) == Some(value)),
                "{name} lacks acknowledged writes"
            );
            println!("         {name} has all {} earlier keys", before.len());
        } else {
            println!("         {name} failed: {}", copy["status"]["conditions"][0]["message"].text());
        }
        ns.delete(KIND, &name).await;
    }
}
