//! The ChronosDBUsers and the databases' user lists. A user and its database may be in different namespaces, and the
//! operator may watch only one of them.

use std::sync::Arc;

use chronosdb_api::{ChronosDBUser, user::UserSpec};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use operator_core::{Cache, Json, Key, Kind, Object, Operator, Summary, Watch};
use serde::Deserialize;

use super::index::Index;
use crate::state::{
    names::{Names, USER_LABEL},
    user_list::StoredUserList,
};

/// A user's spec, unless it cannot be read. Without the status, writing that does not reconcile the database.
#[derive(Clone, PartialEq, Deserialize)]
pub struct UserSummary {
    pub spec: Option<UserSpec>,
}

impl Summary for UserSummary {
    fn summarize(json: &str) -> serde_json::Result<Self> {
        Ok(serde_json::from_str(json).unwrap_or(Self { spec: None }))
    }
}

pub fn database_of(user: &Object<UserSummary>) -> Option<Key> {
    user.summary.spec.as_ref().map(|spec| spec.database_key(&user.meta.key.namespace))
}

/// The name of the ChronosDBUser that a Secret was made for.
pub fn user_of(secret: &Secret) -> Option<&str> {
    secret.labels().get(USER_LABEL).map(String::as_str)
}

/// Whether the caches can show that something in a namespace does not exist.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Visibility {
    Watched,
    /// The operator has just started.
    NotListedYet,
    Unwatched,
}

#[derive(Clone)]
pub struct UserCache {
    pub users: Cache<UserSummary>,
    lists: Arc<Index<Json, StoredUserList>>,
    watched_namespaces: Arc<[Arc<str>]>,
    /// The other caches that decisions about users rest on.
    others: Arc<[Cache]>,
}

impl UserCache {
    pub fn new(operator: &mut Operator, secrets: &Cache, databases: &Cache, records: &Cache) -> Self {
        Self {
            users: operator.summaries(Watch::all(Kind::of::<ChronosDBUser>())),
            lists: Index::new(secrets, StoredUserList::read),
            watched_namespaces: operator.namespaces().into(),
            others: [secrets, databases, records].map(Cache::clone).into(),
        }
    }

    /// The users in `namespace`, or in all if it is empty, that name this database.
    pub fn naming(&self, database: &Key, namespace: &str) -> Vec<Arc<Object<UserSummary>>> {
        let mut users = self.users.within(namespace);
        users.retain(|user| !user.meta.deleting && database_of(user).as_ref() == Some(database));
        users
    }

    pub fn list(&self, names: &Names) -> Option<Arc<StoredUserList>> {
        self.lists.get(&names.user_list())
    }

    pub fn visibility(&self, namespace: &str) -> Visibility {
        match self.watched_namespaces.iter().find(|scope| scope.is_empty() || ***scope == *namespace) {
            None => Visibility::Unwatched,
            Some(scope) if self.users.has_listed(scope) && self.others.iter().all(|it| it.has_listed(scope)) => {
                Visibility::Watched
            }
            Some(_) => Visibility::NotListedYet,
        }
    }
}
