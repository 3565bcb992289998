//! The controller of ChronosDBBackups.

use std::sync::Arc;

use chrono::Utc;
use chronosdb_api::{ChronosDBBackup, backup::BackupStatus};
use operator_core::{Cache, Context, Controller, Failure, Key, Operator, Time};

use super::{
    observe::Observed,
    plan::{self, Plan, Step},
    slots::{JobSlots, queue::Entry},
};
use crate::{
    controllers::shared::{
        caches::{Caches, owners_of, refusal},
        index::Index,
    },
    state::{backup_summary::BackupSummary, job_names, names::Names},
};

pub struct Backups {
    caches: Caches,
    resources: Cache,
    job_slots: Arc<JobSlots>,
}

impl Backups {
    pub fn add_to(operator: &mut Operator, caches: &Caches) {
        let resources = operator.resources::<ChronosDBBackup>();
        let [by_pod, by_database, by_record] = [(); 3].map(|()| caches.unsettled_backups.clone());
        let limit = caches.config.max_backup_jobs.get();
        let job_slots =
            Arc::new(JobSlots::new(limit, operator.namespaces(), caches.jobs.clone(), caches.backups.clone()));
        operator
            .add(Self { caches: caches.clone(), resources: resources.clone(), job_slots: job_slots.clone() })
            .owns(&caches.jobs)
            .watches(&caches.jobs, move |job| job_slots.next_after(job))
            // Some steps wait for the status to have been written.
            .watches(&resources, |backup| [backup.meta.key.clone()])
            .watches(&caches.pods, move |pod| owners_of(&by_pod, |backup| &backup.uid, &pod.meta))
            .watches(&caches.databases, move |database| unsettled(&by_database, &database.meta.key))
            .watches(&caches.records.0, move |record| {
                let database = record.meta.instance.as_ref().map(|name| record.meta.key.sibling(name));
                database.map(|database| unsettled(&by_record, &database)).unwrap_or_default()
            });
    }
}

fn unsettled(backups: &Index<BackupSummary, BackupSummary>, database: &Key) -> Vec<Key> {
    let all = backups.within(&database.namespace).into_iter();
    all.filter(|(_, backup)| *backup.database == *database.name).map(|(key, _)| key).collect()
}

fn entry(backup: &ChronosDBBackup) -> Entry {
    let (key, since) = (Key::of(backup), backup.status.as_ref().and_then(|status| status.queued_since));
    Entry { database: key.sibling(&backup.spec.database), backup: key, since: since.unwrap_or_else(Utc::now) }
}

/// A Job's name without the UID, which is the same for an earlier object of the backup's name.
fn stem(job: &str) -> Option<&str> {
    Some(job.rsplit_once('-')?.0)
}

impl Controller for Backups {
    type Resource = ChronosDBBackup;
    type Observed = Observed;
    type Step = Step;
    type Status = BackupStatus;

    const NAME: &'static str = "chronosdbbackup";

    async fn observe(&self, backup: &ChronosDBBackup) -> Result<Observed, Failure> {
        let (caches, summary) = (&self.caches, BackupSummary::of(backup));
        if summary.is_remembered {
            self.job_slots.release(&Key::of(backup));
            return Ok(Observed::default());
        }
        let database = Key::of(backup).sibling(&summary.database);
        let names = [job_names::backup_job_name(backup), job_names::cleanup_job_name(backup)];
        let job = caches.runs.job(&database.sibling(&names[0]))?;
        let claim = match &summary.status.destination {
            // The operator's own may be replaced under a Job that is waiting for it.
            Some(it) if job.is_none() || it.is_default_volume() => caches.claim(&database, it).await?,
            _ => None,
        };
        let cleanup = caches.runs.job(&database.sibling(&names[1]))?;
        let pods = caches.runs.pods(&database, |owner| names.iter().any(|name| stem(name) == stem(owner)))?;
        Ok(Observed {
            pod_rejections: caches.refusals([&job, &cleanup].into_iter().flatten().collect::<Vec<_>>(), &pods).await,
            info: caches.database_info(&database)?,
            job_slot: self.job_slots.look(&entry(backup)),
            refusal: self.resources.get(&Key::of(backup)).and_then(|it| refusal(&it)),
            claim,
            job,
            cleanup,
            pods,
        })
    }

    fn plan(&self, backup: &ChronosDBBackup, observed: &Observed, now: Time) -> Plan {
        plan::plan(backup, observed, now)
    }

    async fn act(&self, backup: &ChronosDBBackup, step: Step, _: &Context<'_>) -> Result<(), Failure> {
        let names = Names(Key::of(backup).sibling(&backup.spec.database));
        match step {
            Step::TakeSlot => self.job_slots.take(&entry(backup)),
            Step::ReleaseSlot => self.job_slots.release(&Key::of(backup)),
            Step::CreateClaim(claim) => self.caches.create_claim(names.namespace(), &claim).await?,
            Step::Record(record) => self.caches.records.write(&names, &record).await?,
            Step::Remember(outcome) => outcome.write(&self.caches.backups, backup).await?,
        }
        Ok(())
    }

    fn forget(&self, backup: &Key) {
        self.job_slots.release(backup);
    }
}
