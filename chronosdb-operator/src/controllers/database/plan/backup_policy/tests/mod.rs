//! Tests of the backup policy's plan.

mod archiver;
mod encryption;
mod fuzz;
mod proving;
mod pruning;
mod restores;
mod schedule;
mod volume;

use std::sync::Arc;

use chronosdb_api::{
    ChronosDBRestore,
    backup::BackupPhase::{Completed, Failed, Running},
    conditions::{
        ARCHIVING, BACKUP_FAILING, BACKUP_VOLUME_DIFFERS, BACKUPS_AT_RISK, RESTORE_FROM_IGNORED, RETENTION_DELAYED,
    },
    policy::{DatabaseBackupStatus, Window},
};
use chronosdb_storage::{
    fixtures::{INCARNATION, at, from},
    manifest::Trigger,
};
use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    archiving, plan,
    steps::{PolicyPlan, PolicyStep},
};
use crate::{
    controllers::{
        database::observe::backups::ObservedBackups,
        shared::{
            database_info::{ClaimState, DatabaseInfo},
            fixtures::{backup_summary, database_info, ended, metadata, pod},
        },
    },
    state::{backup_summary::BackupSummary, record::RestoreLock},
};

const HOUR: i64 = 3600;

fn with(backups: Vec<BackupSummary>) -> ObservedBackups {
    ObservedBackups { backups, has_archiver: true, ..ObservedBackups::default() }
}

fn requested(planned: &PolicyPlan) -> Vec<String> {
    planned
        .steps
        .iter()
        .filter_map(|step| if let PolicyStep::Request(it) = step { Some(it.name_any()) } else { None })
        .collect()
}

fn condition<'a>(planned: &'a PolicyPlan, name: &str) -> (bool, &'a str) {
    planned.conditions.iter().find(|it| it.name == name).map(|it| (it.holds, it.reason)).unwrap()
}

fn restore(namespace: &str, database: &str, source: Value, phase: &str) -> Arc<ChronosDBRestore> {
    Arc::new(from(json!({
        "metadata": {"namespace": namespace, "name": "r"},
        "spec": {"database": database, "source": source},
        "status": {"phase": phase, "startTime": at(0)},
    })))
}

fn first(database: &DatabaseInfo, observed: &ObservedBackups, second: i64) -> PolicyPlan {
    plan(database, &DatabaseBackupStatus::default(), observed, at(second))
}
