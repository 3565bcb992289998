//! The parts of a ChronosDBBackup that the other controllers read, and how they request a backup.

use chronosdb_api::{
    ChronosDBBackup,
    backup::{BackupPhase, BackupSpec, BackupStatus},
    destination::Destination,
    time_of,
};
use chronosdb_storage::{layout::BackupPath, manifest::Trigger};
use kube::ResourceExt;
use operator_core::{Summary, Time};
use strum::VariantArray;

use super::{labels::StringMap, names::DATABASE_LABEL, outcome::Outcome};

const TRIGGER_LABEL: &str = "db.novacraft.com/trigger";
/// The record's lineage. It distinguishes a database's own backups from those of an earlier database of the same name.
const DATABASE_UID_LABEL: &str = "db.novacraft.com/database-uid";

/// Set before a backup's data is deleted. From then on the backup cannot be restored, and the deletion is always
/// finished.
pub const EXPIRED_LABEL: &str = "db.novacraft.com/expired";
/// When retention will next try to delete a backup that Object Lock has protected.
pub const LOCKED_ANNOTATION: &str = "db.novacraft.com/locked-until";
/// Retention did not find the backup at the database's new endpoint, so the backup keeps the endpoint in its status.
pub const NOT_COPIED_ANNOTATION: &str = "db.novacraft.com/not-copied";

/// On the backup before a restore: it failed because no member could provide data. The restore then sets that data
/// aside.
pub const NO_HEALTHY_MEMBER_ANNOTATION: &str = "db.novacraft.com/no-healthy-member";

#[derive(Clone, Debug, PartialEq)]
pub struct BackupSummary {
    pub name: String,
    pub uid: String,
    pub created: Time,
    pub database: String,
    pub database_uid: Option<String>,
    pub trigger: Trigger,
    pub expired: bool,
    pub locked_until: Option<Time>,
    pub not_copied: bool,
    pub found_no_healthy_member: bool,
    /// The destination in the backup's own spec.
    pub own_destination: Option<Box<Destination>>,
    pub status: BackupStatus,
    /// The backup has ended, and its outcome annotation would give it the same status if it were created again.
    pub is_remembered: bool,
}

impl BackupSummary {
    pub fn of(backup: &ChronosDBBackup) -> Self {
        let label = backup.labels().get(TRIGGER_LABEL).map(String::as_str);
        let outcome = Outcome::<BackupStatus>::read(backup, &backup.spec).map(|outcome| outcome.status);
        let status = backup.status.clone().unwrap_or_default();
        Self {
            is_remembered: outcome.as_ref().is_some_and(|ended| status.phase.is_none() || *ended == status),
            name: backup.name_any(),
            uid: backup.uid().unwrap_or_default(),
            created: backup.metadata.creation_timestamp.as_ref().map(time_of).unwrap_or_default(),
            database: backup.spec.database.clone(),
            database_uid: backup.labels().get(DATABASE_UID_LABEL).cloned(),
            trigger: *Trigger::VARIANTS.iter().find(|it| label == Some((**it).into())).unwrap_or(&Trigger::Manual),
            expired: backup.labels().contains_key(EXPIRED_LABEL),
            locked_until: backup.annotations().get(LOCKED_ANNOTATION).and_then(|time| time.parse().ok()),
            not_copied: backup.annotations().contains_key(NOT_COPIED_ANNOTATION),
            found_no_healthy_member: backup.annotations().contains_key(NO_HEALTHY_MEMBER_ANNOTATION),
            own_destination: backup.spec.destination.clone().map(Box::new),
            status: outcome.filter(|_| status.phase.is_none()).unwrap_or(status),
        }
    }

    pub fn phase(&self) -> BackupPhase {
        self.status.phase.unwrap_or_default()
    }

    pub fn message(&self) -> &str {
        self.status.message.as_deref().unwrap_or("it has not begun")
    }

    /// Where the backup is stored. The connection settings come from the first of the `present` destinations (each a
    /// `spec.backup.destination`) that names the same location, or else from the backup's status.
    pub fn destination<'a>(&self, present: impl IntoIterator<Item = &'a Destination>) -> Option<Destination> {
        let stored = self.status.destination.as_ref()?;
        let reached = |present| stored.reached_as(present, &self.database, self.own_destination.is_some());
        let mut present = present.into_iter().filter(|it| !self.not_copied || stored.has_server_of(it));
        present.find_map(reached).or_else(|| Some(stored.clone()))
    }

    /// When it ended, or else when it was created.
    pub fn time(&self) -> Time {
        self.status.completion_time.unwrap_or(self.created)
    }

    /// Whether the schedule or the archive of the database with this UID requested the backup.
    pub fn recurs_for(&self, database_uid: &str) -> bool {
        self.trigger.recurs() && self.database_uid.as_deref() == Some(database_uid)
    }
}

impl Summary for BackupSummary {
    fn summarize(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json).map(|backup| Self::of(&backup))
    }
}

/// A backup that the operator asks for. It has no owner, so that it outlives the database.
pub fn request(
    name: &str,
    database: &str,
    labels: &StringMap,
    database_uid: &str,
    trigger: Trigger,
) -> ChronosDBBackup {
    let mut backup = ChronosDBBackup::new(name, BackupSpec { database: database.into(), ..BackupSpec::default() });
    let own = [(DATABASE_LABEL, database), (DATABASE_UID_LABEL, database_uid), (TRIGGER_LABEL, trigger.into())];
    backup.labels_mut().extend(labels.clone());
    backup.labels_mut().extend(own.map(|(key, value)| (key.into(), value.into())));
    backup
}

/// Where one backup is stored.
pub struct BackupAddress {
    pub destination: Destination,
    pub path: BackupPath,
}

impl BackupAddress {
    pub fn of(backup: &BackupSummary) -> Option<Self> {
        Some(Self { destination: backup.status.destination.clone()?, path: backup.status.path.as_ref()?.parse().ok()? })
    }

    /// Like [`Self::of`], but with the Secrets and endpoint that the database's `present` destination has for that
    /// location.
    pub fn present(backup: &BackupSummary, present: &Destination) -> Option<Self> {
        Some(Self { destination: backup.destination([present])?, ..Self::of(backup)? })
    }
}
