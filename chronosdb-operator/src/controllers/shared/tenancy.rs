//! Which ChronosDBUsers a database honours. Pure.

use chronosdb_api::{ChronosDB, user::UserSpec};
use kube::ResourceExt;

/// The prefixes within which the users of one namespace must stay. Empty if it may have no users.
pub struct Allowance<'a>(Vec<&'a str>);

impl<'a> Allowance<'a> {
    pub fn of(database: &'a ChronosDB, namespace: &str) -> Self {
        let own = (database.namespace().as_deref() == Some(namespace)).then_some("");
        let listed = database.spec.tenants().iter().filter(|tenant| tenant.namespace == namespace);
        Self(own.into_iter().chain(listed.map(|tenant| tenant.prefix.as_str())).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn covers(&self, prefix: &str) -> bool {
        self.0.iter().any(|allowed| prefix.starts_with(allowed))
    }

    /// A user gets all that it asks for, or nothing.
    pub fn admits(&self, user: &UserSpec) -> bool {
        !self.is_empty() && user.permissions.iter().all(|permission| self.covers(&permission.prefix))
    }
}
