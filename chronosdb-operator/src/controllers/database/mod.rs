//! The controller of ChronosDB resources. It turns Kubernetes' and etcd's state into the lifecycle's plain values,
//! and the lifecycle's decision into children, calls and status.

mod act;
mod auth;
mod context;
mod desired;
mod external;
#[cfg(test)]
mod fuzz;
mod jobs;
mod observe;
mod plan;
mod relabel;
mod report;
mod schedule;
#[cfg(test)]
mod tests;

use chronosdb_api::{ChronosDB, database_status::DatabaseStatus};
use k8s_openapi::api::{
    apps::v1::{Deployment, StatefulSet},
    core::v1::Service,
    networking::v1::NetworkPolicy,
    policy::v1::PodDisruptionBudget,
};
use operator_core::{Context, Controller, Failure, Key, Operator, Plan, Time};

use self::{
    context::{Databases, probe::Probes},
    observe::Observed,
    plan::Chains,
};
use super::shared::{caches::Caches, index::Index, user_cache};
use crate::state::record::store;

struct DatabaseController(Databases);

/// Adds the controller to the operator.
pub fn add(operator: &mut Operator, caches: &Caches) {
    let sets = operator.children::<StatefulSet>();
    let databases = Databases {
        caches: caches.clone(),
        sets: sets.clone(),
        probes: Probes::new(caches.states.clone()),
        hashing: Default::default(),
        recent_failures: Default::default(),
        refusals: Default::default(),
        marked_as_replacing: Index::until_gone(&caches.records.0, |it| {
            store::valid(it).filter(|record| record.replacing_since.is_some())
        }),
        replacing: Default::default(),
    };
    let triggers = operator.add(DatabaseController(databases));
    caches.watch_backups(&triggers);
    triggers
        .owns(&sets)
        .owns(&operator.children::<Deployment>())
        .owns(&caches.secrets)
        .owns(&caches.jobs)
        .owns(&operator.children::<Service>())
        .owns(&operator.children::<PodDisruptionBudget>())
        .owns(&operator.children::<NetworkPolicy>())
        .follows(&caches.claims)
        .follows(&caches.pods)
        .watches(&caches.user_cache.users, user_cache::database_of)
        // A restore writes the record too.
        .watches(&caches.records.0, |record| record.meta.instance.as_ref().map(|name| record.meta.key.sibling(name)));
}

impl Controller for DatabaseController {
    type Resource = ChronosDB;
    type Observed = Observed;
    type Step = Chains;
    type Status = DatabaseStatus;

    const NAME: &'static str = "chronosdb";
    /// Most of a reconcile is waiting for members, and those that do not answer must not hold up the others.
    const CONCURRENCY: usize = 64;
    const CONDITIONS: &'static [&'static str] = report::CONDITIONS;

    async fn observe(&self, database: &ChronosDB) -> Result<Observed, Failure> {
        self.0.observe(database).await
    }

    fn plan(&self, database: &ChronosDB, observed: &Observed, now: Time) -> Plan<Chains, DatabaseStatus> {
        plan::plan(&self.0.caches.config, database, observed, now)
    }

    async fn act(&self, database: &ChronosDB, chains: Chains, context: &Context<'_>) -> Result<(), Failure> {
        self.0.act(database, chains, context).await
    }

    fn forget(&self, database: &Key) {
        self.0.probes.forget(database);
        self.0.hashing.forget(database);
        self.0.recent_failures.forget(database);
        self.0.refusals.forget(database);
    }
}
