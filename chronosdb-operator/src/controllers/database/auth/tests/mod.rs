//! The plans for users and for the switch, against a model of etcd and of the user list.

mod switch;
mod users;

use std::sync::Arc;

use chronosdb_api::ChronosDB;
use chronosdb_etcd::{
    admin::EndpointStatus,
    auth::accounts::{Accounts, AuthChange, Password, Right, new_name},
};
use chronosdb_protocol::{
    Ordinal,
    agent_state::{Activity, AgentState},
};
use chronosdb_storage::fixtures::{at, from};
use operator_core::{Key, Time};
use serde_json::{Value, json};

use super::{AuthStep, DeclaredUser, NewUser, ObservedAuth, plan};
use crate::{
    config::Config,
    controllers::{database::desired::desired_state, shared::fixtures},
    lifecycle::{ObservedState, Pod, Quorum, StatefulSetState, View},
    state::{
        record::Record,
        user_list::{StoredUserList, UserEntry},
    },
};

/// The healthy database `shop/orders`, of one member.
struct Model {
    database: ChronosDB,
    state: ObservedState,
    observed: ObservedAuth,
    accounts: Accounts,
    events: Vec<&'static str>,
    now: Time,
}

impl Model {
    fn without_auth() -> Self {
        let record = fixtures::database_info(json!({})).record;
        let cluster = record.cluster.clone().unwrap();
        let agent = AgentState { activity: Activity::Running, ..AgentState::new("", &record.engine.image) };
        let engine = EndpointStatus {
            cluster_id: cluster.cluster_id,
            id: cluster.member_id,
            version: None,
            leader: None,
            current: true,
            revision: 1,
            size: 0,
            size_in_use: 0,
            out_of_space: false,
            corrupt: false,
        };
        let (image, incarnation) = (record.engine.image.clone(), Some(cluster.incarnation));
        let pod = Pod { ready: true, image, incarnation, agent: Some(agent), engine: Some(engine), ..Pod::default() };
        let (members, unknown_members) = Default::default();
        let state = ObservedState {
            record: Some(record),
            pods: [(Ordinal::FIRST, pod)].into(),
            stateful_set: Some(StatefulSetState { follows_record: true, ..StatefulSetState::default() }),
            quorum: Some(Quorum { responding_member: Ordinal::FIRST, leader: None, members, unknown_members }),
            ..ObservedState::default()
        };
        let database = from(json!({"metadata": fixtures::metadata("orders", fixtures::UID), "spec": {}}));
        let (observed, accounts, events) = Default::default();
        Self { database, state, observed, accounts, events, now: at(60) }
    }

    /// With the tenant `team-a`, which may have `/a/`.
    fn with_auth() -> Self {
        let mut model = Self::without_auth();
        model.spec(json!({"auth": {"enabled": true, "tenants": [{"namespace": "team-a", "prefix": "/a/"}]}}));
        model.adopt_settings();
        model.restart();
        model.settle();
        model
    }

    fn spec(&mut self, spec: Value) {
        self.database.spec = from(spec);
    }

    fn record(&mut self) -> &mut Record {
        self.state.record.as_mut().unwrap()
    }

    fn adopt_settings(&mut self) {
        self.record().settings = desired_state(&Config::default(), &self.database, &self.state, self.now).settings;
    }

    fn restart(&mut self) {
        let trusts_users = self.record().settings.auth;
        self.state.pods.values_mut().flat_map(|pod| &mut pod.agent).for_each(|it| it.trusts_users = trusts_users);
    }

    /// Creates or replaces the user `namespace/name`.
    fn declare(&mut self, user: &str, uid: &str, mut spec: Value) -> &mut DeclaredUser {
        let (namespace, name) = user.split_once('/').unwrap();
        let key = Key::new(namespace, name);
        self.observed.users.retain(|other| other.key != key);
        spec["database"] = json!("orders");
        self.observed.users.push(DeclaredUser { key, uid: uid.into(), spec: from(spec), restored_username: None });
        self.observed.users.last_mut().unwrap()
    }

    /// Plans and acts until nothing is left to do, and returns the changes to etcd.
    fn settle(&mut self) -> Vec<AuthChange> {
        let mut changes = Vec::new();
        for _ in 0..30 {
            let Some(more) = self.pass() else { return changes };
            changes.extend(more);
        }
        panic!("the plan never settles");
    }

    /// `None` if the plan has no step.
    fn pass(&mut self) -> Option<Vec<AuthChange>> {
        self.observed.accounts = self.state.quorum.as_ref().map(|_| Ok(Arc::new(self.accounts.clone())));
        self.state.has_auth = Some(self.accounts.enabled);
        self.record().auth_since = self.accounts.enabled.then(|| at(0));
        let desired = desired_state(&Config::default(), &self.database, &self.state, self.now);
        let chains = plan(&self.database, &View::new(&desired, &self.state, self.now).unwrap(), &self.observed);
        (!chains.is_empty()).then(|| chains.into_iter().flatten().flat_map(|step| self.act(step)).collect())
    }

    fn act(&mut self, step: AuthStep) -> Vec<AuthChange> {
        match step {
            AuthStep::WriteList { mut list, new, .. } => {
                for NewUser { key, entry, has_password } in new {
                    let (username, password) = (new_name(&key.name), has_password.then(Password::random));
                    list.users.insert(key.to_string(), UserEntry { username, password, ..entry });
                }
                self.observed.list = Some(StoredUserList { list, ..StoredUserList::default() }.into());
            }
            AuthStep::DeleteList(_) => self.observed.list = None,
            AuthStep::Publish(event) => self.events.push(event.reason),
            AuthStep::Change { by_user, .. } => {
                by_user.iter().flatten().for_each(|change| self.accounts.apply(change));
                return by_user.concat();
            }
        }
        Vec::new()
    }

    fn entry(&self, user: &str) -> Option<UserEntry> {
        self.observed.list.as_ref()?.list.users.get(user).cloned()
    }

    fn username(&self, user: &str) -> String {
        self.entry(user).unwrap().username
    }

    /// What etcd lets this name do.
    fn rights(&self, username: &str) -> Vec<(&str, Right)> {
        let roles = self.accounts.users.get(username).into_iter().flatten();
        roles
            .flat_map(|role| &self.accounts.roles[role])
            .map(|(keys, right)| (keys.prefix().unwrap(), *right))
            .collect()
    }
}

fn reading(prefixes: &[&str]) -> Value {
    json!({"permissions": prefixes.iter().map(|prefix| json!({"prefix": prefix, "access": "Read"})).collect::<Vec<_>>()})
}
