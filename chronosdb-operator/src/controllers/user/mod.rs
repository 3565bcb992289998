//! The controller of ChronosDBUser resources. It keeps each user's Secret and status. The database's controller decides
//! on the credential, and adds the user to etcd.

mod act;
mod context;
mod observe;
mod plan;
mod report;
#[cfg(test)]
mod tests;

use chronosdb_api::{ChronosDBUser, user::UserStatus};
use operator_core::{Context, Controller, Failure, Key, Object, Operator, Time};

use self::{
    context::Users,
    observe::Observed,
    plan::{Issue, Plan},
};
use super::shared::caches::Caches;
use crate::state::names::Names;

struct UserController(Users);

/// Adds the controller to the operator.
pub fn add(operator: &mut Operator, caches: &Caches) {
    let database_of = |object: &Object| Some(object.meta.key.sibling(object.meta.instance.as_ref()?));
    let database_of_secret = move |secret: &Object| {
        database_of(secret).filter(|database| Names(database.clone()).secrets().contains(&secret.meta.key))
    };
    operator
        .add(UserController(Users { caches: caches.clone(), fresh: Default::default() }))
        .owns(&caches.secrets)
        .watches(&caches.databases, users_of(caches, |database| Some(database.meta.key.clone())))
        .watches(&caches.records.0, users_of(caches, database_of))
        .watches(&caches.secrets, users_of(caches, database_of_secret));
}

/// Maps an object to the users of its database.
fn users_of<F: Fn(&Object) -> Option<Key>>(caches: &Caches, database: F) -> impl Fn(&Object) -> Vec<Key> + use<F> {
    let cache = caches.user_cache.clone();
    move |object| {
        database(object).iter().flat_map(|it| cache.naming(it, "")).map(|user| user.meta.key.clone()).collect()
    }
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
