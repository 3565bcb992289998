//! The controller of ChronosDBBackup resources: runs the Job that takes one backup, and reports its result.

mod act;
mod context;
mod observe;
mod plan;
mod report;
mod slots;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use chronosdb_api::{ChronosDBBackup, backup::BackupStatus};
use operator_core::{Context, Controller, Failure, Key, Operator, Time};

use self::{
    context::Backups,
    observe::Observed,
    plan::{Plan, Step},
    slots::JobSlots,
};
use super::shared::{
    caches::{Caches, owners_of},
    index::Index,
};
use crate::state::backup_summary::BackupSummary;

struct BackupController(Backups);

/// Adds the controller to the operator.
pub fn add(operator: &mut Operator, caches: &Caches) {
    let resources = operator.resources::<ChronosDBBackup>();
    let [by_pod, by_database, by_record] = [(); 3].map(|()| caches.unsettled_backups.clone());
    let limit = caches.config.max_backup_jobs.get();
    let job_slots = Arc::new(JobSlots::new(limit, operator.namespaces(), caches.jobs.clone(), caches.backups.clone()));
    operator
        .add(BackupController(Backups { caches: caches.clone(), resources, job_slots: job_slots.clone() }))
        .owns(&caches.jobs)
        .watches(&caches.jobs, move |job| job_slots.next_after(job))
        .watches(&caches.pods, move |pod| owners_of(&by_pod, |backup| &backup.uid, &pod.meta))
        .watches(&caches.databases, move |database| unsettled(&by_database, &database.meta.key))
        .watches(&caches.records.0, move |record| {
            let database = record.meta.instance.as_ref().map(|name| record.meta.key.sibling(name));
            database.map(|database| unsettled(&by_record, &database)).unwrap_or_default()
        });
}

fn unsettled(backups: &Index<BackupSummary, BackupSummary>, database: &Key) -> Vec<Key> {
    let all = backups.within(&database.namespace).into_iter();
    all.filter(|(_, backup)| *backup.database == *database.name).map(|(key, _)| key).collect()
}

impl Controller for BackupController {
    type Resource = ChronosDBBackup;
    type Observed = Observed;
    type Step = Step;
    type Status = BackupStatus;

    const NAME: &'static str = "chronosdbbackup";

    async fn observe(&self, backup: &ChronosDBBackup) -> Result<Observed, Failure> {
        self.0.observe(backup).await
    }

    fn plan(&self, backup: &ChronosDBBackup, observed: &Observed, now: Time) -> Plan {
        plan::plan(backup, observed, now)
    }

    async fn act(&self, backup: &ChronosDBBackup, step: Step, _: &Context<'_>) -> Result<(), Failure> {
        self.0.act(backup, step).await
    }

    fn forget(&self, backup: &Key) {
        self.0.job_slots.release(backup);
    }
}
