//! The controller of ChronosDBUser resources. It keeps each user's Secret and status. The database's controller decides
//! on the credential, and adds the user to etcd.

mod act;
mod context;
mod observe;
mod plan;
mod report;
#[cfg(test)]
mod tests;
mod triggers;

use chronosdb_api::{ChronosDBUser, user::UserStatus};
use operator_core::{Context, Controller, Failure, Key, Operator, Time};

use self::{
    context::Users,
    observe::Observed,
    plan::{Issue, Plan},
};
use super::shared::caches::Caches;

struct UserController(Users);

/// Adds the controller to the operator.
pub fn add(operator: &mut Operator, caches: &Caches) {
    let [for_databases, for_records, for_secrets] = [(); 3].map(|()| caches.user_cache.clone());
    operator
        .add(UserController(Users { caches: caches.clone(), fresh: Default::default() }))
        .owns(&caches.secrets)
        .watches_changes(&caches.databases, move |old, new| triggers::by_database(&for_databases, old, new))
        .watches(&caches.records.0, move |record| triggers::by_record(&for_records, record))
        .watches_changes(&caches.secrets, move |old, new| triggers::by_secret(&for_secrets, old, new));
}

impl Controller for UserController {
    type Resource = ChronosDBUser;
    type Observed = Observed;
    type Step = Issue;
    type Status = UserStatus;

    const NAME: &'static str = "chronosdbuser";
    const PLANS_FROM_STATUS: bool = false;

    async fn observe(&self, user: &ChronosDBUser) -> Result<Observed, Failure> {
        self.0.observe(user)
    }

    fn plan(&self, user: &ChronosDBUser, observed: &Observed, now: Time) -> Plan {
        plan::plan(&self.0.caches.config, user, observed, now)
    }

    async fn act(&self, user: &ChronosDBUser, step: Issue, _: &Context<'_>) -> Result<(), Failure> {
        self.0.issue(user, step)
    }

    fn forget(&self, user: &Key) {
        self.0.fresh.lock().remove(user);
    }
}
