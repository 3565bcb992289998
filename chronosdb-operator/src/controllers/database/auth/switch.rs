//! Turns etcd's authentication on and off. While it is off, every trusted certificate has full control.

use std::time::Duration;

use chronosdb_api::ChronosDB;
use chronosdb_etcd::auth::accounts::AuthChange;
use operator_core::Event;

use super::{observed::ObservedAuth, steps::AuthStep};
use crate::lifecycle::{Pod, View};

const AWAIT_USERS_FOR: Duration = Duration::from_secs(30);

/// `are_users_converged` is whether etcd's users and the user list need no change.
pub fn plan(
    database: &ChronosDB,
    view: &View<'_>,
    observed: &ObservedAuth,
    are_users_converged: bool,
) -> Option<Vec<AuthStep>> {
    let quorate = view.quorate()?;
    let (changes, event) = if view.record.settings.auth {
        let accounts = observed.accounts().filter(|accounts| !accounts.enabled)?;
        let root = accounts.changes_for_root();
        if observed.list.as_ref().is_some_and(|stored| stored.list.cluster_id.is_some()) {
            let note = "etcd's authentication was off while users have credentials, and is on again. To turn it off, set \
                        spec.auth.enabled to false";
            ([root, vec![AuthChange::Enable]].concat(), Some(Event::warning("DriftCorrected", note)))
        } else if !root.is_empty() {
            (root, None)
        // Once it is on, each change to a user fails the requests that are under way. So those changes come first.
        } else if (are_users_converged || has_waited(view)) && have_members_restarted(view) {
            (vec![AuthChange::Enable], Some(Event::normal("AuthEnabled", "etcd's authentication is on")))
        } else {
            return None;
        }
    } else {
        let is_asked = database.spec.auth_enabled() == Some(false) && view.observed.has_auth == Some(true);
        let are_users_gone = observed.list.is_none() && !view.observed.has_users_ca && have_members_restarted(view);
        if !(is_asked && are_users_gone && quorate.all_healthy() && view.record.restore.is_none()) {
            return None;
        }
        (vec![AuthChange::Disable], Some(Event::normal("AuthDisabled", "etcd's authentication is off")))
    };
    let change = AuthStep::Change { member: quorate.quorum.responding_member, by_user: vec![changes] };
    Some([change].into_iter().chain(event.map(AuthStep::Publish)).collect())
}

/// A tenant that keeps changing its users must not keep the database open.
fn has_waited(view: &View<'_>) -> bool {
    view.observed.pods.values().all(|pod| view.age(pod.created) >= AWAIT_USERS_FOR)
}

/// Whether every member trusts users, or none does, as the record says.
fn have_members_restarted(view: &View<'_>) -> bool {
    let follows = |pod: &Pod| match &pod.agent {
        Some(agent) => agent.trusts_users == view.record.settings.auth,
        None => !view.is_outdated(pod),
    };
    view.is_stateful_set_current() && view.observed.pods.values().all(follows)
}
