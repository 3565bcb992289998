//! Which backups retention must leave, since a restore needs them.

use chrono::TimeDelta;
use chronosdb_api::{ChronosDBRestore, destination::Destination, restore::RestorePhase};
use chronosdb_storage::layout::{self, Scope};
use kube::ResourceExt;
use operator_core::Time;

use crate::{
    controllers::shared::database_info::DatabaseInfo,
    state::{
        backup_summary::{BackupAddress, BackupSummary},
        outcome::RestoreOutcome,
    },
};

/// Anybody may name any bucket and any timeout. So a restore in another namespace delays retention for no longer than a
/// restore's default timeout.
const OTHER_NAMESPACE_HOLD: TimeDelta = TimeDelta::hours(2);

/// Whether `restore` needs `backup`. `all` are the database's backups. A pending restore holds back only its own
/// database's retention and, within its own namespace, the one backup that it names.
pub fn needs(
    restore: &ChronosDBRestore,
    backup: &BackupSummary,
    all: &[BackupSummary],
    database: &DatabaseInfo,
    now: Time,
) -> bool {
    let (source, pod_config) = (&restore.spec.source, &database.pod_config);
    let is_same_namespace = restore.namespace().as_ref() == Some(&pod_config.namespace);
    let is_own = is_same_namespace && restore.spec.database == pod_config.database;
    let since = restore.status.as_ref().and_then(|status| status.start_time);
    let is_reading = match restore.phase() {
        _ if restore.has_ended() => return false,
        RestorePhase::Pending => is_own,
        RestorePhase::Preparing => is_same_namespace || since.is_some_and(|since| now - since < OTHER_NAMESPACE_HOLD),
        RestorePhase::BackingUp | RestorePhase::Starting | RestorePhase::Completed | RestorePhase::Failed => {
            return false;
        }
    };
    // A point-in-time restore also replays the archive, which is deleted along with later backups.
    let has_point = source.time.is_some() || source.revision.is_some();
    match (&source.backup_name, source.destination.as_ref().zip(source.path.as_ref())) {
        (Some(name), _) => {
            is_same_namespace
                && (backup.name == *name || (has_point && is_reading && all.iter().any(|it| it.name == *name)))
        }
        (None, Some((from, path))) => {
            let (Ok(scope), Some(BackupAddress { destination: to, path })) =
                (path.parse::<Scope>(), BackupAddress::of(backup))
            else {
                return false;
            };
            let is_same = |named: String, ours: String| {
                (is_same_namespace || !from.is_volume())
                    && normalized_url(from, scope.database().name(), &named)
                        == normalized_url(&to, &pod_config.database, &ours)
            };
            match &scope {
                Scope::Backup(named) if is_same(named.to_string(), path.to_string()) => is_same_namespace || is_reading,
                Scope::Backup(_) if !has_point => false,
                _ => is_reading && is_same(scope.database().to_string(), path.database.to_string()),
            }
        }
        (None, None) => is_own && has_point,
    }
}

/// A normalized URL, which does not depend on where the prefix ends and the path begins.
fn normalized_url(destination: &Destination, database: &str, path: &str) -> Option<String> {
    layout::parse(&destination.url(database, path)).ok().map(String::from)
}
