//! The controller of ChronosDBBackups.

use operator_core::{Cache, Context, Controller, Failure, Key, Operator, Time};

use super::{
    brief::Brief,
    plan::{self, Observed, Plan, Step},
    sources::{Sources, owners_of},
};
use crate::{
    api::backup::{BackupStatus, ChronosDBBackup},
    names::Names,
};

pub struct Backups(Sources);

impl Backups {
    pub fn add_to(operator: &mut Operator, sources: &Sources) {
        let resources = operator.resources::<ChronosDBBackup>();
        let (by_database, by_record) = (sources.backups.clone(), sources.backups.clone());
        operator
            .add(Self(sources.clone()))
            .owns(&sources.jobs)
            // Some steps wait for the status to have been written.
            .watches(&resources.clone(), |backup| [backup.meta.key.clone()])
            .watches(&sources.pods, move |pod| owners_of(&resources, &pod.meta))
            .watches(&sources.databases, move |database| unsettled(&by_database, &database.meta.key))
            .watches(&sources.records.0, move |record| {
                let database = record.meta.instance.as_ref().map(|name| record.meta.key.sibling(name));
                database.map(|database| unsettled(&by_record, &database)).unwrap_or_default()
            });
    }
}

fn unsettled(backups: &Cache<Brief>, database: &Key) -> Vec<Key> {
    let all = backups.within(&database.namespace).into_iter();
    let ours = all.filter(|it| *it.summary.database == *database.name && !it.summary.is_remembered);
    ours.map(|it| it.meta.key.clone()).collect()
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
        let (sources, brief) = (&self.0, Brief::of(backup));
        if brief.is_remembered {
            return Ok(Observed::default());
        }
        let database = Key::of(backup).sibling(&brief.database);
        let names = [plan::job_name(backup), plan::cleanup_name(backup)];
        let job = sources.job(&database.sibling(&names[0]))?;
        let claim = match &brief.status.destination {
            Some(destination) if job.is_none() => sources.claim(&database, destination).await?,
            _ => None,
        };
        Ok(Observed {
            subject: sources.subject(&database)?,
            claim,
            job,
            cleanup: sources.job(&database.sibling(&names[1]))?,
            pods: sources.pods(&database, |owner| names.iter().any(|name| stem(name) == stem(owner)))?,
        })
    }

    fn plan(&self, backup: &ChronosDBBackup, observed: &Observed, now: Time) -> Plan {
        plan::plan(backup, observed, now)
    }

    async fn act(&self, backup: &ChronosDBBackup, step: Step, _: &Context<'_>) -> Result<(), Failure> {
        let names = Names(Key::of(backup).sibling(&backup.spec.database));
        match step {
            Step::CreateClaim(claim) => self.0.create_claim(names.namespace(), &claim).await,
            Step::Record(record) => self.0.records.write(&names, &record).await,
            Step::Remember(outcome) => outcome.write(&self.0.backups, backup).await,
        }
    }
}
