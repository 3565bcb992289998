//! Decides whether a ChronosDBUser has a Secret, and what is in it. Pure.

use chronosdb_api::{ChronosDB, ChronosDBUser, user::UserStatus};
use chronosdb_etcd::tls::{self, Chain};
use k8s_openapi::api::core::v1::Secret;
use operator_core::{Child, Health, Key, Kind, Time, reasons};
use serde_json::json;

use super::{context::Identity, observe::Observed, report::report};
use crate::{
    config::Config,
    controllers::shared::tenancy::Allowance,
    pki::{Authority, Subject, renewal_time, users_ca},
    render::user_secret::{self, Server},
    state::{
        names::Names,
        record::Record,
        user_list::{MAX_USERS, UserEntry},
    },
};

/// The one step: issue a certificate for this name in etcd.
#[derive(Debug)]
pub struct Issue {
    pub username: String,
    pub subject: Subject,
    pub authority: Authority,
}

pub type Plan = operator_core::Plan<Issue, UserStatus>;

pub fn plan(config: &Config, user: &ChronosDBUser, observed: &Observed, now: Time) -> Plan {
    let planner = Planner { config, user, key: Key::of(user), names: Names(user.database()), observed, now };
    let database = match planner.database() {
        Ok(database) => database,
        Err(plan) => return *plan,
    };
    let is_current = |entry: &&UserEntry| Some(&entry.uid) == user.metadata.uid.as_ref() && entry.fits(&user.spec);
    let is_full = observed.list.as_ref().is_some_and(|stored| stored.list.is_full());
    match (&observed.record, planner.entry()) {
        _ if let Some(owner) = &observed.secret_reserved_by => {
            let message =
                format!("Secret {} belongs to ChronosDB {}; use another name", user.secret_name(), owner.name);
            planner.keep(Health::stalled(reasons::NAME_TAKEN, message))
        }
        (Some(record), _) if !record.settings.auth => planner.withdraw(planner.without_auth(database, record)),
        (Some(record), Some(entry)) if record.auth_since.is_some() && is_current(&entry) && entry.applied.is_some() => {
            planner.provide(database, record, entry)
        }
        (_, None) if is_full => {
            planner.keep(Health::stalled("TooManyUsers", format!("a database has {MAX_USERS} users at most")))
        }
        _ => planner.keep(planner.awaiting_database("add this user")),
    }
}

struct Planner<'a> {
    config: &'a Config,
    user: &'a ChronosDBUser,
    key: Key,
    names: Names,
    observed: &'a Observed,
    now: Time,
}

impl<'a> Planner<'a> {
    /// Leaves the Secret as it is.
    fn keep(&self, health: Health) -> Plan {
        report(self.user, self.observed.stored.as_ref(), health)
    }

    fn withdraw(&self, health: Health) -> Plan {
        report(self.user, None, health).with_children(Vec::new())
    }

    fn entry(&self) -> Option<&'a UserEntry> {
        self.observed.list.as_ref()?.list.get(&self.key)
    }

    /// The database, if it honours this user. Another namespace cannot tell why it does not, nor whether it exists.
    fn database(&self) -> Result<&'a ChronosDB, Box<Plan>> {
        let (database, namespace) = (&self.names.0, &self.key.namespace);
        let health = match &self.observed.database {
            _ if self.observed.is_database_unwatched => {
                let message =
                    format!("the operator does not watch namespace {}; add it to watchNamespaces", database.namespace);
                return Err(self.keep(Health::stalled("NamespaceUnwatched", message)).into());
            }
            Some(found) if Allowance::of(found, namespace).admits(&self.user.spec) => return Ok(found),
            Some(_) if self.entry().is_some_and(|entry| entry.applied.is_some()) => {
                return Err(self.keep(self.awaiting_database("end this user's access")).into());
            }
            _ if database.namespace == *namespace => Health::reconciling(
                "DatabaseMissing",
                format!("waiting for a ChronosDB {} in this namespace", database.name),
            ),
            _ => Health::stalled(
                "NotAllowed",
                format!(
                    "no ChronosDB {database} allows namespace {namespace} all of these prefixes; check the names, and ask \
                     the database's owner about its spec.auth.tenants"
                ),
            ),
        };
        // A database that is created again on its volumes still has its users.
        let may_return = self.observed.database.is_none() && self.entry().is_some();
        Err(if may_return { self.keep(health) } else { self.withdraw(health) }.into())
    }

    fn without_auth(&self, database: &ChronosDB, record: &Record) -> Health {
        if database.spec.auth_enabled().unwrap_or(record.auth_since.is_some()) {
            return self.awaiting_database("be ready for users");
        }
        let message = format!(
            "authentication is off, or being turned off, in ChronosDB {}; set its spec.auth.enabled to true",
            self.names.0
        );
        Health::stalled("AuthOff", message)
    }

    fn awaiting_database(&self, task: &str) -> Health {
        let obstacle = match &self.observed.database {
            Some(database) if database.spec.paused => ", which is paused,",
            Some(database) if database.spec.hibernated => ", which is hibernated,",
            _ => "",
        };
        Health::reconciling("AwaitingDatabase", format!("waiting for ChronosDB {}{obstacle} to {task}", self.names.0))
    }

    /// The certificate is renewed also while the database cannot take a change of permissions.
    fn provide(&self, database: &ChronosDB, record: &Record, entry: &UserEntry) -> Plan {
        let Observed { authorities, leaves, stored, fresh, list, .. } = self.observed;
        let cluster_id = record.cluster.as_ref().map(|cluster| cluster.cluster_id);
        let health = if list.as_ref().is_some_and(|stored| stored.list.cluster_id != cluster_id) {
            self.awaiting_database("add this user")
        } else if !entry.has_permissions_of(&self.user.spec) {
            self.awaiting_database("apply the changed permissions")
        } else {
            Health::ready("Ready", format!("Secret {} has the credential", self.user.secret_name()))
        };

        // etcd's gateway refuses a certificate that names a user.
        let subject = Subject::client(if entry.password.is_some() { "" } else { &entry.username }, &database.spec.tls);
        let issuer = users_ca::issuer(leaves);
        let usable = |identity: &'a Identity| {
            let leaf = identity.issued.leaf().filter(|_| identity.username == entry.username)?;
            (subject.is_met_by(&leaf, self.now) && leaf.is_signed_by(issuer.as_ref()?)).then_some((identity, leaf))
        };
        let Some((identity, leaf)) = stored.iter().chain(fresh).find_map(usable) else {
            let Some(authority) = users_ca::authority(authorities, leaves) else {
                return self.keep(self.awaiting_database("replace its users' CA"));
            };
            let mut plan = self.keep(health);
            plan.steps.push(Issue { username: entry.username.clone(), subject, authority });
            return plan;
        };
        let server = Server {
            names: &self.names,
            cluster_domain: &self.config.cluster_domain,
            replicas: record.replicas,
            ca: leaves.get(tls::bundle(Chain::Server)),
        };
        let secret = user_secret::render(self.user, entry, &identity.issued, &server);
        // After a change of its name, the earlier Secret stays until the new one exists.
        let earlier = self.observed.owned_secrets.iter().filter(|name| stored.is_none() && *name != secret.name());
        let earlier: Vec<_> = earlier
            .map(|name| Child::from_json(Kind::of::<Secret>(), json!({"metadata": {"name": name}})).once())
            .collect();
        let mut plan = self.keep(health).with_children([vec![secret], earlier].concat());
        plan.wake_within((renewal_time(&leaf) - self.now).to_std().unwrap_or_default());
        plan
    }
}
