//! The controller of ChronosDBRestores.

use std::collections::BTreeMap;

use futures::future::join_all;
use k8s_openapi::api::core::v1::{Pod, Service};
use operator_core::{Cache, Context, Controller, Failure, Key, Object, Operator, Summary, Time};
use serde::de::IgnoredAny;

use super::{
    jobs,
    plan::{self, Observed, Plan, Step},
    source::{Located, locate},
};
use crate::{
    api::restore::{ChronosDBRestore, RestoreStatus},
    backup::sources::{Sources, owners_of},
    names::Names,
    record::Slot,
    seed::Placing,
};

pub struct Restores(Sources);

impl Restores {
    pub fn add_to(operator: &mut Operator, sources: &Sources) {
        let services = operator.children::<Service>();
        let restores = sources.restores.clone();
        operator
            .add(Self(sources.clone()))
            .owns(&sources.jobs)
            .owns(&services)
            // A phase's steps wait for the status to have been written.
            .watches(&sources.restores, |restore| [restore.meta.key.clone()])
            .watches(&sources.pods, move |pod| owners_of(&restores, &pod.meta))
            .watches(&sources.databases, unfinished_beside(&sources.restores))
            .watches(&sources.records.0, unfinished_beside(&sources.restores))
            .watches(&sources.backups, unfinished_beside(&sources.restores))
            .watches(&sources.claims, unfinished_beside(&sources.restores));
    }

    /// The members' volumes, first those on a node that is known to be alive.
    async fn placings(&self, names: &Names, volumes: &BTreeMap<Slot, Time>) -> Result<Vec<Placing>, Failure> {
        let looks = join_all(volumes.keys().map(|slot| self.look(names, *slot))).await;
        let mut placings = looks.into_iter().collect::<Result<Vec<_>, _>>()?;
        placings.sort_by_key(|(placing, answers)| (!answers, placing.slot));
        Ok(placings.into_iter().map(|(placing, _)| placing).collect())
    }

    /// Where a member's pod is, and whether its agent answers: a pod on a dead node stays Running.
    async fn look(&self, names: &Names, slot: Slot) -> Result<(Placing, bool), Failure> {
        let pod: Pod = self.0.pods.get(&names.member(slot)).map(|pod| pod.decode()).transpose()?.unwrap_or_default();
        let answers = self.0.state_of::<IgnoredAny>(&pod).await.is_some();
        Ok((Placing { slot, node: pod.spec.and_then(|spec| spec.node_name) }, answers))
    }
}

/// Maps an object to the unfinished restores in its namespace.
fn unfinished_beside<S: Summary>(restores: &Cache) -> impl Fn(&Object<S>) -> Vec<Key> + use<S> {
    let restores = restores.clone();
    let is_unfinished = |it: &Object| it.decode::<ChronosDBRestore>().is_ok_and(|restore| !restore.phase().is_final());
    move |object| {
        let beside = restores.within(&object.meta.key.namespace).into_iter();
        beside.filter(|it| is_unfinished(it)).map(|it| it.meta.key.clone()).collect()
    }
}

impl Controller for Restores {
    type Resource = ChronosDBRestore;
    type Observed = Observed;
    type Step = Step;
    type Status = RestoreStatus;

    const NAME: &'static str = "chronosdbrestore";

    async fn observe(&self, restore: &ChronosDBRestore) -> Result<Observed, Failure> {
        if restore.phase().is_final() {
            return Ok(Observed::default());
        }
        let (sources, key, source) = (&self.0, Key::of(restore), &restore.spec.source);
        let database = key.sibling(&restore.spec.database);
        let jobs = [jobs::name(restore, "seed"), jobs::name(restore, "serve")];
        let names = Names(database.clone());
        let claim = |slot| sources.claims.get(&names.claim(slot)).filter(|claim| !claim.meta.deleting);
        let mut observed = Observed {
            volumes: Slot::all().filter_map(|slot| Some((slot, claim(slot)?.meta.created))).collect(),
            subject: sources.subject(&database)?,
            backup: source.backup_name.as_ref().and_then(|name| sources.backup(&key.sibling(name))),
            seed: sources.job(&key.sibling(&jobs[0]))?,
            pods: sources.pods(&database, |owner| jobs.iter().any(|job| job == owner))?,
            saved: sources.backup(&key.sibling(&plan::saved_name(restore))),
            ..Observed::default()
        };
        let has_begun = observed.seed.is_some() || restore.status.as_ref().is_some_and(|it| it.start_time.is_some());
        if let (Some(subject), false) = (&observed.subject, has_begun) {
            if let Ok(Located::Stored { destination, .. }) = locate(source, subject, observed.backup.as_ref()) {
                observed.claim = sources.claim(&database, &destination).await?;
            }
            observed.placings = self.placings(&names, &observed.volumes).await?;
        }
        Ok(observed)
    }

    fn plan(&self, restore: &ChronosDBRestore, observed: &Observed, now: Time) -> Plan {
        plan::plan(restore, observed, now)
    }

    async fn act(&self, restore: &ChronosDBRestore, step: Step, context: &Context<'_>) -> Result<(), Failure> {
        let names = Names(Key::of(restore).sibling(&restore.spec.database));
        match step {
            Step::Request(backup) => self.0.request(names.namespace(), &backup).await,
            Step::Record(record) => {
                // Deleting a restore calls it off, up to its commit.
                context.confirm_resource().await?;
                self.0.records.write(&names, &record).await
            }
        }
    }
}
