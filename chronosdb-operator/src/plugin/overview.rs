//! `status`: a database on one screen.

use std::{cmp::Reverse, process::ExitCode};

use anyhow::Result;
use chrono::{SecondsFormat, Utc};
use chronosdb_api::{
    ChronosDBBackup,
    backup::BackupStatus,
    conditions::{
        ARCHIVE_PROVEN, ARCHIVING, AUTH_ENABLED, BACKUP_FAILING, BACKUPS_AT_RISK, DATA_SET_ASIDE,
        ENCRYPTION_KEY_MISSING, ENGINE_OUTDATED, EXTERNAL_IGNORED, MAINTENANCE_PENDING, READY, RESTORE_FROM_IGNORED,
        TENANTS_UNWATCHED, UNWISE_SETTINGS, WATCHES_LEAK,
    },
    database_status::{MemberStatus, Phase, SetAsideCopy, SetAsideStatus, UpgradeStatus},
    policy::{DatabaseBackupStatus, Window},
};
use chronosdb_storage::archive::run::RestorableSpan;
use clap::Args;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use operator_core::Time;
use operator_core::plugin::{Output, table, titled};
use serde::Serialize;

use super::{
    ctl,
    session::{Session, Which},
};
use crate::state::backup_summary::BackupSummary;

const BACKUPS_SHOWN: usize = 5;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    which: Which,
    #[arg(short, long, value_enum, default_value = "text")]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Overview {
    name: String,
    namespace: String,
    phase: Option<Phase>,
    version: Option<String>,
    engine_version: Option<String>,
    size_bytes: Option<i64>,
    quota_bytes: Option<i64>,
    endpoint: Option<String>,
    conditions: Vec<Condition>,
    members: Vec<Member>,
    upgrade: Option<UpgradeStatus>,
    set_aside: Vec<SetAsideStatus>,
    backup: DatabaseBackupStatus,
    /// Newest first.
    backups: Vec<Backup>,
}

#[derive(Serialize)]
struct Member {
    #[serde(flatten)]
    status: MemberStatus,
    revision: Option<i64>,
    /// How many revisions it is behind the most advanced member.
    lag: Option<i64>,
}

#[derive(Serialize)]
struct Backup {
    name: String,
    #[serde(flatten)]
    status: BackupStatus,
}

pub async fn run(session: &Session, options: Options) -> Result<ExitCode> {
    let database = session.database(&options.which).await?;
    let (name, status) = (database.name_any(), database.status.clone().unwrap_or_default());
    let all = session.api::<ChronosDBBackup>().list(&Default::default()).await?;
    let mut backups: Vec<BackupSummary> =
        all.iter().map(BackupSummary::of).filter(|backup| backup.database == name).collect();
    backups.sort_by_key(|backup| Reverse(backup.created));
    // Revisions change all the time, so they are not in the status.
    let revisions = ctl::revisions(session, &database).await;
    let member = |status: MemberStatus| {
        let revision = status.id.parse().ok().and_then(|id| revisions.get(&id).copied());
        Member { lag: revisions.values().max().zip(revision).map(|(most, own)| most - own), revision, status }
    };
    let overview = Overview {
        name,
        namespace: session.namespace.clone(),
        phase: status.phase,
        version: status.current_version,
        engine_version: status.engine_version,
        size_bytes: status.size_bytes,
        quota_bytes: status.quota_bytes,
        endpoint: status.endpoint,
        conditions: status.conditions,
        members: status.members.into_iter().flatten().map(member).collect(),
        upgrade: status.upgrade,
        set_aside: status.set_aside.unwrap_or_default(),
        backup: status.backup.unwrap_or_default(),
        backups: backups.into_iter().map(|BackupSummary { name, status, .. }| Backup { name, status }).collect(),
    };
    let text = match options.output {
        Output::Json => serde_json::to_string_pretty(&overview)? + "\n",
        Output::Text => overview.text(Utc::now()),
    };
    // A reader such as `head` may have closed the pipe.
    std::io::Write::write_all(&mut std::io::stdout(), text.as_bytes()).ok();
    Ok(ExitCode::SUCCESS)
}

impl Overview {
    fn text(&self, now: Time) -> String {
        let members = self.members.iter().map(|Member { status, revision, lag }| {
            let health = match status.healthy {
                Some(true) => "yes".into(),
                Some(false) => format!("no: {}", shown(status.message.as_ref())),
                None => format!("unknown: {}", shown(status.message.as_ref())),
            };
            let (role, version, node) = (format!("{:?}", status.role), status.version.as_ref(), status.node.as_ref());
            [status.name.clone(), role, shown(version), shown(*revision), shown(*lag), shown(node), health]
        });
        let backups = self.backups.iter().take(BACKUPS_SHOWN).map(|Backup { name, status }| {
            let phase = format!("{:?}", status.phase.unwrap_or_default());
            let (size, ended) = (status.size_bytes.map(size), status.completion_time.map(|time| ago(time, now)));
            [name.clone(), phase, shown(status.revision), shown(status.key_count), shown(size), shown(ended)]
        });
        let set_aside = self.set_aside.iter().flat_map(|data| {
            let row = |it: &SetAsideCopy| {
                [data.name.clone(), it.claim.clone(), shown(it.directory.as_ref()), shown(it.size_bytes.map(size))]
            };
            data.copies.iter().map(row)
        });
        let parts = [
            table(self.facts(now)),
            titled(["MEMBER", "ROLE", "VERSION", "REVISION", "LAG", "NODE", "HEALTHY"], members.collect()),
            titled(["BACKUP", "PHASE", "REVISION", "KEYS", "SIZE", "ENDED"], backups.collect()),
            titled(["SET ASIDE", "CLAIM", "DIRECTORY", "SIZE"], set_aside.collect()),
        ];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
    }

    fn facts(&self, now: Time) -> Vec<[String; 2]> {
        let condition = |name: &str| self.conditions.iter().find(|condition| condition.type_ == name);
        let warning = |name, bad: &str| condition(name).filter(|it| it.status == bad).map(|it| it.message.clone());
        let phase = self.phase.map_or("not seen by the operator yet".into(), |phase| format!("{phase:?}"));
        let upgrade = self.upgrade.as_ref().map(|UpgradeStatus { from, to, phase, message, .. }| {
            format!("{from} to {to}: {phase:?}{}", message.as_ref().map(|it| format!(" ({it})")).unwrap_or_default())
        });
        let last = self.backup.last_success.as_ref().zip(self.backup.last_success_time);
        // The operator reports no backups for a database whose record it lacks.
        let no_backup = if self.phase == Some(Phase::Failed) { "unknown" } else { "never" };
        let version = match (&self.engine_version, &self.version) {
            (Some(engine), Some(name)) if engine != name => Some(format!("etcd {engine} (named {name})")),
            (Some(engine), _) => Some(format!("etcd {engine}")),
            (None, name) => name.clone(),
        };
        let usage = self.quota_bytes.filter(|quota| *quota > 0).map(|quota| match self.size_bytes {
            Some(used) => format!("{} of {} ({:.0}%)", size(used), size(quota), used as f64 * 100.0 / quota as f64),
            None => format!("unknown, of {}", size(quota)),
        });
        let facts = [
            ("Database:", Some(format!("{}/{}", self.namespace, self.name))),
            ("Phase:", Some(condition(READY).map_or(phase.clone(), |ready| format!("{phase} ({})", ready.message)))),
            ("Version:", version),
            ("Size:", usage),
            ("Endpoint:", self.endpoint.clone()),
            ("Auth:", condition(AUTH_ENABLED).map(|it| it.message.clone())),
            ("Upgrade:", upgrade),
            ("Last backup:", Some(last.map_or(no_backup.into(), |(name, time)| format!("{name}, {}", ago(time, now))))),
            ("Next backup:", self.backup.next_schedule_time.map(|it| it.to_rfc3339_opts(SecondsFormat::Secs, true))),
            ("Restorable:", self.backup.window.map(restorable)),
            ("Proven:", self.backup.proven_to_revision.map(|revision| format!("up to revision {revision}"))),
            ("A restore:", self.backup.restore_estimate_seconds.map(|seconds| format!("about {seconds} s"))),
            ("Warning:", warning(ENCRYPTION_KEY_MISSING, "True")),
            ("Warning:", warning(ARCHIVE_PROVEN, "False")),
            ("Warning:", warning(EXTERNAL_IGNORED, "True")),
            ("Waiting:", warning(MAINTENANCE_PENDING, "True")),
            ("Warning:", warning(BACKUP_FAILING, "True")),
            ("Warning:", warning(ARCHIVING, "False")),
            ("Warning:", warning(BACKUPS_AT_RISK, "True")),
            ("Warning:", warning(DATA_SET_ASIDE, "True")),
            ("Warning:", warning(WATCHES_LEAK, "True")),
            ("Warning:", warning(TENANTS_UNWATCHED, "True")),
            ("Warning:", warning(RESTORE_FROM_IGNORED, "True")),
            ("Advice:", warning(UNWISE_SETTINGS, "True")),
            ("Advice:", warning(ENGINE_OUTDATED, "True")),
        ];
        facts.into_iter().filter_map(|(label, value)| Some([label.into(), value?])).collect()
    }
}

fn shown(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

fn ago(time: Time, now: Time) -> String {
    match (now - time).num_seconds().max(0) {
        seconds @ ..120 => format!("{seconds}s ago"),
        seconds @ ..7200 => format!("{}m ago", seconds / 60),
        seconds @ ..172_800 => format!("{}h ago", seconds / 3600),
        seconds => format!("{}d ago", seconds / 86_400),
    }
}

fn size(bytes: i64) -> String {
    let unit = [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(|(shift, _)| bytes >> shift > 0);
    unit.map_or(format!("{bytes} B"), |(shift, unit)| format!("{:.1} {unit}", bytes as f64 / f64::from(1 << shift)))
}

fn restorable(Window { from_time, to_time, from_revision, to_revision }: Window) -> String {
    RestorableSpan { from_time, to_time, from_revision, to_revision }.to_string()
}
