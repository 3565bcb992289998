//! What is observed of a database's users, in Kubernetes and in etcd.

use std::{collections::BTreeMap, sync::Arc};

use chronosdb_api::user::UserSpec;
use chronosdb_etcd::auth::accounts::Accounts;
use operator_core::Key;

use crate::{controllers::shared::user_cache::Visibility, state::user_list::StoredUserList};

#[derive(Debug, Default)]
pub struct ObservedAuth {
    /// Those in the database's namespace and in its tenants' that name it.
    pub users: Vec<DeclaredUser>,
    /// The tenants whose users cannot be seen.
    pub unseen_tenants: BTreeMap<String, Visibility>,
    pub list: Option<Arc<StoredUserList>>,
    /// What etcd has, or why it did not say. Absent without a quorum, and if the operator manages no users.
    pub accounts: Option<Result<Arc<Accounts>, String>>,
}

#[derive(Debug)]
pub struct DeclaredUser {
    pub key: Key,
    pub uid: String,
    pub spec: UserSpec,
    /// The name in etcd that its Secret is for, if that Secret has no owner, as after a restore of the namespace.
    pub restored_username: Option<String>,
}

impl ObservedAuth {
    pub fn accounts(&self) -> Option<&Accounts> {
        self.accounts.as_ref()?.as_deref().ok()
    }
}
