//! The list of a database's users and their credentials, in the Secret `<name>-users`.
//!
//! It is in the database's namespace, because anything in a tenant's namespace is the tenant's to change. The database's
//! controller writes it, and the users' controller copies from it.

use std::collections::BTreeMap;

use chronosdb_api::user::{Login, UserSpec};
use chronosdb_etcd::{ClusterId, auth::accounts::Password};
use k8s_openapi::api::core::v1::Secret;
use operator_core::{Key, Meta, Object, digest};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::names::{USER_LABEL, USER_LIST_SUFFIX};

/// The Secret's one key.
pub const ENTRY: &str = "users.json";
/// So many entries of the largest size fit into a Secret.
pub const MAX_USERS: usize = 2000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UserList {
    /// The etcd cluster that last had all the users, with authentication on. A restore makes a new one, without them.
    pub cluster_id: Option<ClusterId>,
    /// By `namespace/name`.
    pub users: BTreeMap<String, UserEntry>,
    /// The fields of a later release.
    #[serde(flatten)]
    pub unknown: Map<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UserEntry {
    /// The UIDs that the ChronosDBUser and the ChronosDB had when both were last seen.
    pub uid: String,
    pub database_uid: String,
    /// The name in etcd. It is never used again once the entry is gone.
    pub username: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password: Option<Password>,
    /// The digest of the `rotatedAt` that the credential was made for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rotation: Option<String>,
    /// The digest of the permissions that etcd was last seen to enforce. Absent while etcd lacks the user.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied: Option<String>,
    #[serde(flatten)]
    pub unknown: Map<String, Value>,
}

impl UserList {
    pub fn get(&self, user: &Key) -> Option<&UserEntry> {
        self.users.get(&user.to_string())
    }

    pub fn is_full(&self) -> bool {
        self.users.len() >= MAX_USERS
    }
}

impl UserEntry {
    /// Whether `spec` still asks for this credential. Removing `rotatedAt` asks for no new one.
    pub fn fits(&self, spec: &UserSpec) -> bool {
        let rotation = spec.rotated_at.as_ref().map(digest);
        self.password.is_some() == (spec.login == Login::Password) && (rotation.is_none() || rotation == self.rotation)
    }

    pub fn has_permissions_of(&self, spec: &UserSpec) -> bool {
        self.applied == Some(digest(&spec.permissions))
    }
}

#[derive(Debug, Default)]
pub struct StoredUserList {
    pub meta: Meta,
    pub list: UserList,
}

impl StoredUserList {
    /// `None` for any other Secret. A list that cannot be read counts as empty, so all users get new credentials.
    pub fn read(object: &Object) -> Option<Self> {
        let secret: Secret = object.meta.key.name.ends_with(USER_LIST_SUFFIX).then(|| object.decode().ok())??;
        let text = secret.data.unwrap_or_default().remove(ENTRY).unwrap_or_default();
        let list = serde_json::from_slice(&text.0).unwrap_or_default();
        let is_a_users = secret.metadata.labels.is_some_and(|labels| labels.contains_key(USER_LABEL));
        (!is_a_users).then(|| Self { meta: object.meta.clone(), list })
    }
}

#[cfg(test)]
mod tests {
    use chronosdb_etcd::auth::accounts::new_name;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_largest_list_fits_into_a_secret() {
        let (uid, name) = ("u".repeat(36), "n".repeat(63));
        let entry = UserEntry {
            uid: uid.clone(),
            database_uid: uid,
            username: new_name(&name),
            password: Some(Password::random()),
            rotation: Some(digest(&1)),
            applied: Some(digest(&1)),
            unknown: Map::new(),
        };
        let users = (0..MAX_USERS).map(|nth| (format!("{name}/{nth:063}"), entry.clone())).collect();
        assert!(serde_json::to_vec(&UserList { users, ..UserList::default() }).unwrap().len() < 1_000_000);
    }

    #[test]
    fn fields_of_a_later_release_survive_a_write() {
        let entry = json!({"uid": "u", "databaseUid": "d", "username": "n", "later": 1});
        let stored = json!({"clusterId": "c1", "users": {"team/app": entry}, "later": 2});
        assert_eq!(json!(UserList::deserialize(&stored).unwrap()), stored);
    }
}
