//! The controller of ChronosDBRestore resources. A restore builds and checks the new data beside the present data, and
//! then commits it with one write of the record.

mod act;
mod context;
mod observe;
pub mod plan;
mod report;
pub mod source;
#[cfg(test)]
mod tests;

use chronosdb_api::{ChronosDBRestore, restore::RestoreStatus};
use k8s_openapi::api::core::v1::Service;
use operator_core::{Context, Controller, Failure, Key, Object, Operator, Summary, Time};

use self::{
    context::Restores,
    observe::Observed,
    plan::{Plan, Step},
};
use super::shared::caches::{Caches, owners_of};

struct RestoreController(Restores);

/// Adds the controller to the operator.
pub fn add(operator: &mut Operator, caches: &Caches) {
    let services = operator.children::<Service>();
    let restores = caches.unsettled_restores.clone();
    operator
        .add(RestoreController(Restores { caches: caches.clone() }))
        .owns(&caches.jobs)
        .owns(&services)
        .watches(&caches.pods, move |pod| {
            owners_of(&restores, |it| it.metadata.uid.as_deref().unwrap_or_default(), &pod.meta)
        })
        .watches(&caches.databases, unfinished_beside(caches))
        .watches(&caches.records.0, unfinished_beside(caches))
        .watches(&caches.secrets, unfinished_beside(caches))
        .watches(&caches.backups, unfinished_beside(caches))
        .watches(&caches.claims, unfinished_beside(caches));
}

/// Maps an object to the unfinished restores in its namespace.
fn unfinished_beside<S: Summary>(caches: &Caches) -> impl Fn(&Object<S>) -> Vec<Key> + use<S> {
    let restores = caches.unsettled_restores.clone();
    move |object| restores.within(&object.meta.key.namespace).into_iter().map(|(key, _)| key).collect()
}

impl Controller for RestoreController {
    type Resource = ChronosDBRestore;
    type Observed = Observed;
    type Step = Step;
    type Status = RestoreStatus;

    const NAME: &'static str = "chronosdbrestore";

    async fn observe(&self, restore: &ChronosDBRestore) -> Result<Observed, Failure> {
        self.0.observe(restore).await
    }

    fn plan(&self, restore: &ChronosDBRestore, observed: &Observed, now: Time) -> Plan {
        plan::plan(restore, observed, now)
    }

    async fn act(&self, restore: &ChronosDBRestore, step: Step, context: &Context<'_>) -> Result<(), Failure> {
        self.0.act(restore, step, context).await
    }
}
