//! Compares the declared users with the user list and with etcd.
//!
//! A credential is in the list before etcd gets its user, and the list says that etcd has it before the users'
//! controller writes its Secret.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;
use chronosdb_api::{
    ChronosDB, time_of,
    user::{Access, Login, UserSpec},
};
use chronosdb_etcd::auth::accounts::{Account, Accounts, AuthChange, Grants, KeyRange, Right};
use operator_core::{Event, digest};

use super::{
    observed::{DeclaredUser, ObservedAuth},
    settings::engine_refusal,
    steps::{AuthStep, NewUser},
};
use crate::{
    controllers::shared::tenancy::Allowance,
    lifecycle::View,
    state::user_list::{MAX_USERS, UserEntry, UserList},
};

/// For how long after a database's namespace was restored its tenants' namespaces may follow, and keep their credentials.
const AWAIT_TENANTS_FOR: TimeDelta = TimeDelta::days(7);

pub fn plan(database: &ChronosDB, view: &View<'_>, observed: &ObservedAuth) -> Vec<Vec<AuthStep>> {
    let (stored, has_auth) = (observed.list.as_deref(), view.record.settings.auth);
    let deletion = || stored.map(|stored| vec![AuthStep::DeleteList(stored.meta.clone())]);
    // Without a quorum nothing is retired: right after a restore of the namespace, the users may not be back yet.
    let Some((accounts, quorum)) = observed.accounts().zip(view.observed.quorum.as_ref()) else {
        return deletion().filter(|_| !has_auth && engine_refusal(view.record).is_some()).into_iter().collect();
    };
    let none = UserList::default();
    let before = stored.map_or(&none, |stored| &stored.list);
    let mut planner = Planner::new(database, view, accounts, before);
    if has_auth {
        planner.add_declared(&observed.users);
        planner.add_absent(observed);
    }
    let Planner { mut list, mut new, desired, changes, additions, drifted, .. } = planner;
    // A replaced credential keeps its place in a full list.
    new.sort_by_key(|user| before.get(&user.key).is_none());
    new.truncate(MAX_USERS.saturating_sub(list.users.len()));

    // A pass may not get through all of them, and users that lose their access or have had it go before new ones.
    let removals = accounts.managed().into_iter().filter(|name| !desired.contains(*name));
    let by_user: Vec<_> = removals.map(|name| accounts.removal_of(name)).chain(changes).chain(additions).collect();
    let is_in_etcd =
        |it: &UserEntry| accounts.users.get(&it.username).is_some_and(|roles| roles.contains(&it.username));
    if accounts.enabled && stored.is_some() && list.users.values().all(|it| it.applied.is_none() || is_in_etcd(it)) {
        list.cluster_id = view.record.cluster.as_ref().map(|cluster| cluster.cluster_id);
    }

    let mut chains = Vec::new();
    if !has_auth && by_user.is_empty() {
        chains.extend(deletion());
    } else if list != *before || !new.is_empty() {
        chains.push(vec![AuthStep::WriteList { list, new, over: stored.map(|stored| stored.meta.clone()) }]);
    }
    if !by_user.is_empty() {
        let drift = drifted.first().map(|user| {
            let note = format!("The etcd user of ChronosDBUser {user} had been changed, and was set back");
            Event::warning("DriftCorrected", note)
        });
        let loss = stored.is_none().then(|| {
            let name = view.desired.names.user_list().name;
            let note = format!("Secret {name} is gone, so all users get new credentials; restart their clients");
            Event::warning("UserListLost", note)
        });
        let change = AuthStep::Change { member: quorum.responding_member, by_user };
        chains.push([change].into_iter().chain(drift.into_iter().chain(loss).map(AuthStep::Publish)).collect());
    }
    chains
}

struct Planner<'a> {
    database: &'a ChronosDB,
    view: &'a View<'a>,
    accounts: &'a Accounts,
    before: &'a UserList,
    /// The entries that stay.
    list: UserList,
    new: Vec<NewUser>,
    /// The names that etcd should have.
    desired: BTreeSet<String>,
    /// For the users that have had access, and for the others.
    changes: Vec<Vec<AuthChange>>,
    additions: Vec<Vec<AuthChange>>,
    drifted: Vec<String>,
}

impl<'a> Planner<'a> {
    fn new(database: &'a ChronosDB, view: &'a View<'a>, accounts: &'a Accounts, before: &'a UserList) -> Self {
        let list = UserList { users: BTreeMap::new(), cluster_id: before.cluster_id, unknown: before.unknown.clone() };
        let (new, desired, changes, additions, drifted) = Default::default();
        Self { database, view, accounts, before, list, new, desired, changes, additions, drifted }
    }

    fn add_declared(&mut self, users: &[DeclaredUser]) {
        let cluster_id = self.view.record.cluster.as_ref().map(|cluster| cluster.cluster_id);
        // Authentication that was turned on by hand is on before the members restart.
        let is_trusted = self.view.observed.pods.values().flat_map(|pod| &pod.agent).all(|agent| agent.trusts_users);
        for DeclaredUser { key, uid, spec, restored_username } in users {
            // With a new UID it was deleted and created again, unless its Secret has come back with it.
            let is_same = |it: &&UserEntry| it.uid == *uid || restored_username.as_ref() == Some(&it.username);
            let kept = self.before.get(key).filter(is_same).filter(|entry| entry.fits(spec));
            let is_admitted = Allowance::of(self.database, &key.namespace).admits(spec);
            let (uid, database_uid) = (uid.clone(), self.view.desired.uid.clone());
            let Some(kept) = kept else {
                let entry = UserEntry {
                    uid,
                    database_uid,
                    rotation: spec.rotated_at.as_ref().map(digest),
                    ..UserEntry::default()
                };
                self.new.extend(is_admitted.then(|| NewUser {
                    key: key.clone(),
                    entry,
                    has_password: spec.login == Login::Password,
                }));
                continue;
            };
            let mut entry = UserEntry { uid, database_uid, ..kept.clone() };
            // A user that asks for too much keeps its entry, so that a corrected spec brings its clients back.
            if !is_admitted {
                entry.applied = None;
            } else if self.converge(&entry, grants(spec)) {
                let works = self.accounts.enabled && (is_trusted || entry.applied.is_some());
                entry.applied = works.then(|| digest(&spec.permissions)).or(entry.applied);
            } else if entry.has_permissions_of(spec) && self.before.cluster_id == cluster_id {
                self.drifted.push(key.to_string());
            }
            self.list.users.insert(key.to_string(), entry);
        }
    }

    /// Retires the entries whose ChronosDBUser is gone, but for those where that is not proven.
    fn add_absent(&mut self, observed: &ObservedAuth) {
        let declared: BTreeSet<_> = observed.users.iter().map(|user| user.key.to_string()).collect();
        let created = self.database.metadata.creation_timestamp.as_ref().map(time_of).unwrap_or_default();
        for (key, entry) in self.before.users.iter().filter(|(key, _)| !declared.contains(*key)) {
            let namespace = key.split('/').next().unwrap_or_default();
            let (allowance, is_unseen) =
                (Allowance::of(self.database, namespace), observed.unseen_tenants.contains_key(namespace));
            let may_return = entry.database_uid != self.view.desired.uid && self.view.now - created < AWAIT_TENANTS_FOR;
            let mut entry = entry.clone();
            match self.accounts.roles.get(&entry.username) {
                // It keeps what it has, as far as its tenant still may.
                Some(present) if is_unseen => {
                    let mut grants = present.clone();
                    grants.retain(|keys, _| keys.prefix().is_some_and(|prefix| allowance.covers(prefix)));
                    self.converge(&entry, grants);
                }
                // It is shut out until it is seen again.
                _ if is_unseen || (may_return && !allowance.is_empty()) => entry.applied = None,
                _ => continue,
            }
            self.list.users.insert(key.clone(), entry);
        }
    }

    /// Plans the changes that give this user these grants. Returns whether it needs none.
    fn converge(&mut self, entry: &UserEntry, grants: Grants) -> bool {
        let changes = self.accounts.changes_for(&entry.username, &Account { password: entry.password.clone(), grants });
        let is_converged = changes.is_empty();
        self.desired.insert(entry.username.clone());
        let queue = if entry.applied.is_some() { &mut self.changes } else { &mut self.additions };
        queue.extend((!is_converged).then_some(changes));
        is_converged
    }
}

/// If a prefix is listed twice, the wider access counts.
fn grants(spec: &UserSpec) -> Grants {
    let mut permissions: Vec<_> = spec.permissions.iter().collect();
    permissions.sort_by_key(|permission| permission.access);
    let right = |access| match access {
        Access::Read => Right::Read,
        Access::ReadWrite => Right::ReadWrite,
    };
    permissions.into_iter().map(|it| (KeyRange::of_prefix(&it.prefix), right(it.access))).collect()
}
