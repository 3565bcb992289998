//! The conditions and gauges of a database's authentication, and what it adds to the database's health.

use chronosdb_api::{
    ChronosDB,
    conditions::{AUTH_ENABLED, TENANTS_UNWATCHED, WATCHES_LEAK},
};
use chronosdb_etcd::{Version, rules};
use operator_core::{Condition, Gauge, Health, Metric};

use super::{observed::ObservedAuth, settings::engine_refusal};
use crate::{controllers::shared::user_cache::Visibility, lifecycle::View};

/// The reason of `AuthEnabled` while authentication is on without the spec asking for it: by hand, or from a backup.
pub const RESTORES_LIMITED: &str = "RestoresLimited";
const ENABLING: &str = "EnablingAuth";
const DISABLING: &str = "DisablingAuth";
const REFUSED: &str = "AuthRefused";

static ENABLED: Metric = Metric::new("auth_enabled", "Whether etcd's authentication is on.");
static LEAK: Metric = Metric::new(
    "watches_leak",
    "Whether users can watch keys that they may not read. Absent while authentication is off.",
);
static UNWATCHED: Metric = Metric::new("unwatched_tenants", "Tenants whose namespace the operator does not watch.");

pub fn conditions(database: &ChronosDB, view: &View<'_>, observed: &ObservedAuth) -> Vec<Condition> {
    let leak = watch_leak(view).map(|(version, fixed)| {
        let message = format!(
            "in etcd {version} a user can watch keys that it may not read (GHSA-xg4h-6gfc-h4m8); set spec.version to \
             {fixed} or later"
        );
        Condition::new(WATCHES_LEAK, true, "EngineVulnerable", message)
    });
    let unwatched = Some(unwatched(observed).join(", ")).filter(|all| !all.is_empty()).map(|all| {
        let message = format!("the operator does not see the users of some tenants; add to its watchNamespaces: {all}");
        Condition::new(TENANTS_UNWATCHED, true, TENANTS_UNWATCHED, message)
    });
    [switch(database, view), leak, unwatched].into_iter().flatten().collect()
}

pub fn gauges(view: &View<'_>, observed: &ObservedAuth) -> impl Iterator<Item = Gauge> {
    let is_on = view.record.auth_since.is_some();
    let always = [ENABLED.at(is_on), UNWATCHED.at(unwatched(observed).len() as f64)];
    always.into_iter().chain(is_on.then(|| LEAK.at(watch_leak(view).is_some())))
}

/// Why a database that is otherwise ready is not. As for any other change, waiting for the window, or for
/// the end of hibernation, is no reason.
pub fn health(database: &ChronosDB, view: &View<'_>, observed: &ObservedAuth) -> Option<Health> {
    match (switch(database, view), &observed.accounts) {
        (Some(Condition { reason: REFUSED, message, .. }), _) => Some(Health::stalled(REFUSED, message)),
        (_, Some(Err(cause))) => {
            Some(Health::reconciling("UsersUnknown", format!("cannot read etcd's users: {cause}")))
        }
        (Some(Condition { reason: reason @ (ENABLING | DISABLING), message, .. }), _)
            if !view.is_outside_window() && !view.desired.hibernated =>
        {
            Some(Health::reconciling(reason, message))
        }
        _ => None,
    }
}

fn switch(database: &ChronosDB, view: &View<'_>) -> Option<Condition> {
    let (is_on, is_managed) = (view.record.auth_since.is_some(), view.record.settings.auth);
    let refusal = engine_refusal(view.record).filter(|_| !is_managed);
    let (reason, message) = match (database.spec.auth_enabled(), is_on) {
        (Some(false), true) => (DISABLING, "authentication goes off once no member trusts the users' CA".into()),
        (Some(true), _) if let Some(refusal) = refusal => {
            (REFUSED, format!("spec.auth.enabled is not applied: {refusal}"))
        }
        (Some(true), false) => (ENABLING, "authentication is still off, until all members have restarted".into()),
        (_, false) => return None,
        (_, true) if is_managed => ("Enabled", "etcd's authentication is on".into()),
        (_, true) => {
            let message = "etcd's authentication is on, but the operator does not manage it: set spec.auth.enabled. Until \
                           then, a restore in place needs a quorum, and a backup from after the last change to users, \
                           roles and passwords";
            (RESTORES_LIMITED, message.into())
        }
    };
    Some(Condition::new(AUTH_ENABLED, is_on, reason, message))
}

/// A running release whose watches leak, and the first in which they do not.
fn watch_leak(view: &View<'_>) -> Option<(Version, Version)> {
    let running = view.observed.pods.values().filter_map(|pod| pod.engine.as_ref()?.version);
    let mut versions =
        running.chain([view.record.settled_engine().version]).filter(|_| view.record.auth_since.is_some());
    versions.find_map(|version| Some((version, rules::watch_leak_fixed_in(version)?)))
}

fn unwatched(observed: &ObservedAuth) -> Vec<&str> {
    let tenants = observed.unseen_tenants.iter().filter(|(_, visibility)| **visibility == Visibility::Unwatched);
    tenants.map(|(namespace, _)| namespace.as_str()).collect()
}
