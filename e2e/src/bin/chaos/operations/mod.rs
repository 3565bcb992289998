//! What a user asks of the database while the faults strike.

pub(crate) mod copies;
mod mistakes;
mod restores;

use std::ops::RangeInclusive;

use clap::ValueEnum;
use e2e::{Object, kind};
use serde_json::{Value, json};

use crate::{
    history::Revision,
    run::Run,
    site::{BACKUP, KIND, MOST_MEMBERS, NAME, releases, resource},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Operation {
    Scale,
    Upgrade,
    FailedUpgrade,
    Restart,
    RotateCas,
    Wake,
    Backup,
    Restore,
    Rescue,
    Mistakes,
}

/// What is left to do once the faults have stopped.
pub(crate) enum Started {
    Change,
    FailedUpgrade { version: Value },
    Backup { name: String },
    Restore(restores::Pending),
    Mistakes(mistakes::Pending),
}

/// What the round's checks must know.
#[derive(Default)]
pub(crate) struct Ended {
    /// The database has been replaced by its own state at one of these revisions.
    pub(crate) restored: Option<RangeInclusive<Revision>>,
    /// The status of a new backup.
    pub(crate) backup: Option<Value>,
}

impl Operation {
    /// A restore's data is on one volume until the other members have joined, and no user is promised its survival.
    pub(crate) fn survives_a_lost_volume(self) -> bool {
        !matches!(self, Self::Restore | Self::Rescue)
    }

    pub(crate) async fn begin(self, run: &mut Run<'_>, pick: usize) -> Started {
        let (site, round, releases) = (run.site, run.round, releases());
        let (spec, versions) = (site.get(KIND, NAME).await["spec"].take(), kind::etcd_versions());
        let change = match self {
            Self::Scale => json!({"replicas": if spec["replicas"] == 3 { MOST_MEMBERS } else { 3 }}),
            // etcd cannot go back to an earlier minor version.
            Self::Upgrade if kind::minor(&versions[1]) < kind::minor(&versions[2]) => json!({"version": releases[1]}),
            Self::Upgrade => json!({"version": releases[usize::from(spec["version"] == releases[0])]}),
            Self::FailedUpgrade => {
                let version = ["missing", "crashing"][pick % 2];
                site.change(json!({"version": version, "upgrade": {"memberTimeout": "25s"}})).await;
                return Started::FailedUpgrade { version: spec["version"].clone() };
            }
            Self::Restart => json!({"restartedAt": round.to_string()}),
            Self::RotateCas => json!({"tls": {"rotatedAt": round.to_string()}}),
            Self::Wake => {
                site.change(json!({"hibernated": true})).await;
                site.tend_until("to hibernate", |it| it.is("Ready") && it["status"]["phase"] == "Hibernated").await;
                json!({"hibernated": false})
            }
            Self::Backup => {
                let name = format!("backup-{round}");
                site.create(resource(BACKUP, &name, json!({"database": NAME}))).await;
                return Started::Backup { name };
            }
            Self::Restore => return Started::Restore(restores::restore(run, pick).await),
            Self::Rescue => return Started::Restore(restores::rescue(run, pick).await),
            Self::Mistakes => return Started::Mistakes(mistakes::make(site, round).await),
        };
        site.change(change).await;
        Started::Change
    }
}

impl Started {
    pub(crate) async fn finish(self, run: &Run<'_>) -> Ended {
        let (site, mut ended) = (run.site, Ended::default());
        match self {
            Self::Change => {}
            Self::FailedUpgrade { version } => {
                let has_failed =
                    |it: &Value| ["UpgradeRolledBack", "UpgradeRefused"].iter().any(|why| it.is_stalled_by(why));
                site.tend_until("to give the upgrade up", has_failed).await;
                site.change(json!({"version": version, "upgrade": null})).await;
            }
            // It may fail under faults, if it says so.
            Self::Backup { name } => {
                ended.backup = Some(site.end_of(BACKUP, &name).await).filter(|it| it["phase"] == "Completed")
            }
            Self::Restore(pending) => ended.restored = Some(pending.finish(site).await),
            Self::Mistakes(pending) => pending.correct(site).await,
        }
        ended
    }
}
