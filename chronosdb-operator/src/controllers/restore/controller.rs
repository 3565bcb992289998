//! The controller of ChronosDBRestores.

use chronosdb_api::{ChronosDB, ChronosDBRestore, restore::RestoreStatus};
use chronosdb_protocol::Ordinal;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Service};
use operator_core::{Context, Controller, Failure, Key, Object, Operator, Summary, Time};
use serde::de::IgnoredAny;

use super::{
    observe::{Observed, Volume},
    plan::{self, Plan, Step},
    source::{ResolvedSource, resolve},
};
use crate::{
    controllers::shared::caches::{Caches, owners_of},
    render::jobs::seed::SeedTarget,
    state::{job_names, names::Names, outcome::RestoreOutcome},
};

pub struct Restores(Caches);

impl Restores {
    pub fn add_to(operator: &mut Operator, caches: &Caches) {
        let services = operator.children::<Service>();
        let restores = caches.unsettled_restores.clone();
        operator
            .add(Self(caches.clone()))
            .owns(&caches.jobs)
            .owns(&services)
            // A phase's steps wait for the status to have been written.
            .watches(&caches.restores, |restore| [restore.meta.key.clone()])
            .watches(&caches.pods, move |pod| {
                owners_of(&restores, |it| it.metadata.uid.as_deref().unwrap_or_default(), &pod.meta)
            })
            .watches(&caches.databases, unfinished_beside(caches))
            .watches(&caches.records.0, unfinished_beside(caches))
            .watches(&caches.backups, unfinished_beside(caches))
            .watches(&caches.claims, unfinished_beside(caches));
    }

    async fn volume(&self, names: &Names, ordinal: Ordinal, asks: bool) -> Result<Option<(Ordinal, Volume)>, Failure> {
        let Some(claim) = self.0.claims.get(&names.claim(ordinal)).filter(|claim| !claim.meta.deleting) else {
            return Ok(None);
        };
        let pod: Pod = self.0.pods.get(&names.member(ordinal)).map(|pod| pod.decode()).transpose()?.unwrap_or_default();
        let volume = Volume {
            claim: claim.meta.uid.to_string(),
            is_bound: claim.decode::<PersistentVolumeClaim>()?.spec.is_some_and(|spec| spec.volume_name.is_some()),
            answers: asks && self.0.state_of::<IgnoredAny>(&pod).await.is_some(),
            seed_target: SeedTarget { ordinal, node: pod.spec.and_then(|spec| spec.node_name) },
        };
        Ok(Some((ordinal, volume)))
    }
}

/// Maps an object to the unfinished restores in its namespace.
fn unfinished_beside<S: Summary>(caches: &Caches) -> impl Fn(&Object<S>) -> Vec<Key> + use<S> {
    let restores = caches.unsettled_restores.clone();
    move |object| restores.within(&object.meta.key.namespace).into_iter().map(|(key, _)| key).collect()
}

impl Controller for Restores {
    type Resource = ChronosDBRestore;
    type Observed = Observed;
    type Step = Step;
    type Status = RestoreStatus;

    const NAME: &'static str = "chronosdbrestore";

    async fn observe(&self, restore: &ChronosDBRestore) -> Result<Observed, Failure> {
        if restore.is_settled() {
            return Ok(Observed::default());
        }
        let (caches, key, source) = (&self.0, Key::of(restore), &restore.spec.source);
        let database = key.sibling(&restore.spec.database);
        let (names, info) = (Names(database.clone()), caches.database_info(&database)?);
        if restore.has_ended() {
            return Ok(Observed { info, ..Observed::default() });
        }
        let seed_name = job_names::restore_job_name(restore, "seed");
        let (seed, backup) = (
            caches.runs.job(&key.sibling(&seed_name))?,
            source.backup_name.as_ref().and_then(|name| caches.backup(&key.sibling(name))),
        );
        // An agent that does not answer takes time, which the restores that only wait would take from all others.
        let lock = info.as_ref().and_then(|info| info.record.restore.as_ref());
        let asks = seed.is_none() && lock.is_some_and(|lock| Some(&lock.uid) == restore.metadata.uid.as_ref());
        let volumes = try_join_all(Ordinal::all().map(|ordinal| self.volume(&names, ordinal, asks))).await?;
        let server = caches
            .jobs
            .get(&key.sibling(&job_names::restore_job_name(restore, "serve")))
            .map(|job| job.decode())
            .transpose()?;
        let mut observed = Observed {
            server,
            backups_destination: backup.as_ref().and_then(|backup| {
                let database: ChronosDB = caches.databases.get(&key.sibling(&backup.database))?.decode().ok()?;
                database.spec.backup?.destination
            }),
            volumes: volumes.into_iter().flatten().collect(),
            has_member_pods: Ordinal::all().any(|ordinal| caches.pods.get(&names.member(ordinal)).is_some()),
            // See `child_name`.
            pods: caches.runs.pods(&database, |owner| owner.rsplit('-').next() == seed_name.rsplit('-').next())?,
            saved: caches.backup(&key.sibling(&plan::saved_name(restore))),
            ..Observed::default()
        };
        for ordinal in Ordinal::all() {
            let job = caches.runs.job(&key.sibling(&job_names::inspect_job_name(restore, ordinal)))?;
            observed.inspections.extend(job.map(|job| (ordinal, job)));
        }
        if let (Some(info), None) = (&info, &seed)
            && let Ok(ResolvedSource::Stored { destination, .. }) =
                resolve(source, info, backup.as_ref(), observed.backups_destination.as_ref())
        {
            observed.claim = caches.claim(&database, &destination).await?;
        }
        let jobs: Vec<_> = seed.iter().chain(&observed.server).chain(observed.inspections.values()).collect();
        observed.pod_rejections = caches.refusals(jobs, &observed.pods).await;
        Ok(Observed { info, backup, seed, ..observed })
    }

    fn plan(&self, restore: &ChronosDBRestore, observed: &Observed, now: Time) -> Plan {
        plan::plan(restore, observed, now)
    }

    async fn act(&self, restore: &ChronosDBRestore, step: Step, context: &Context<'_>) -> Result<(), Failure> {
        let names = Names(Key::of(restore).sibling(&restore.spec.database));
        match step {
            Step::Request(backup) => self.0.request(names.namespace(), &backup).await,
            Step::RunAgain(job) => Ok(self.0.runs.discard(&names.0.sibling(&job)).await?),
            Step::Remember(outcome) => outcome.write(&self.0.restores, restore).await,
            Step::Record(record) => {
                // Deleting a restore calls it off, up to its commit.
                context.confirm_resource().await?;
                self.0.records.write(&names, &record).await
            }
        }
    }
}
