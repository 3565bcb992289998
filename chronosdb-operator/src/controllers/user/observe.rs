//! Observes one ChronosDBUser: its Secret, and its database's spec, record, certificates and user list.

use std::{sync::Arc, time::Duration};

use chronosdb_api::{ChronosDB, ChronosDBUser, user::keys};
use chronosdb_protocol::tls_files::TlsFiles;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use operator_core::{Failure, Key, Owner};

use super::context::{Identity, Users};
use crate::{
    controllers::shared::user_cache::{Visibility, user_of},
    pki::{Issued, secret},
    state::{
        names::{Names, USERNAME_ANNOTATION},
        record::Record,
        user_list::StoredUserList,
    },
};

#[derive(Default)]
pub struct Observed {
    /// The operator does not watch the database's namespace.
    pub is_database_unwatched: bool,
    pub database: Option<ChronosDB>,
    pub record: Option<Record>,
    pub list: Option<Arc<StoredUserList>>,
    /// The database's CA Secret, and its members' Secret.
    pub authorities: TlsFiles,
    pub leaves: TlsFiles,
    /// What the user's Secret holds.
    pub stored: Option<Identity>,
    pub fresh: Option<Identity>,
    /// The names of all Secrets that the user owns.
    pub owned_secrets: Vec<String>,
    /// The database that has, or may get, a Secret of the name that the user asks for.
    pub secret_reserved_by: Option<Key>,
}

impl Users {
    pub fn observe(&self, user: &ChronosDBUser) -> Result<Observed, Failure> {
        let (caches, key, names) = (&self.caches, Key::of(user), Names(user.database()));
        let visibility = caches.user_cache.visibility(names.namespace());
        if visibility == Visibility::NotListedYet {
            return Err(Failure::wait(Duration::from_secs(1), "the operator is reading the database's namespace"));
        }
        let (secret_key, database) = (key.sibling(&user.secret_name()), caches.databases.get(&names.0));
        let own = self.secret(&secret_key)?.filter(|secret| user_of(secret) == Some(&key.name));
        let stored = own.map(|secret| identity(user, &secret));
        let files = |key| self.secret(&key).map(|secret| secret.as_ref().map(secret::files_of).unwrap_or_default());
        let is_owner = |owner: &Owner| Some(&*owner.uid) == user.metadata.uid.as_deref();
        let owned = caches
            .secrets
            .of(&key)
            .into_iter()
            .filter(|it| !it.meta.deleting && it.meta.owner.as_ref().is_some_and(is_owner));
        Ok(Observed {
            is_database_unwatched: visibility == Visibility::Unwatched,
            database: database.filter(|it| !it.meta.deleting).and_then(|it| it.decode().ok()),
            record: caches.records.get(&names),
            list: caches.user_cache.list(&names),
            authorities: files(names.ca_secret())?,
            leaves: files(names.member_secret())?,
            fresh: self.fresh_identity(&key, stored.as_ref()),
            stored,
            owned_secrets: owned.map(|secret| secret.meta.key.name.to_string()).collect(),
            secret_reserved_by: self.reserving_database(&secret_key),
        })
    }

    fn secret(&self, key: &Key) -> Result<Option<Secret>, Failure> {
        Ok(self.caches.secrets.get(key).map(|found| found.decode()).transpose()?)
    }

    fn fresh_identity(&self, user: &Key, stored: Option<&Identity>) -> Option<Identity> {
        let mut fresh = self.fresh.lock();
        if fresh.get(user) == stored {
            fresh.remove(user);
        }
        fresh.get(user).cloned()
    }

    /// A database's CA and user list have no owner, and outlive it. A user of the database's name would adopt them.
    fn reserving_database(&self, secret: &Key) -> Option<Key> {
        let is_kept = self.secret(secret).is_ok_and(|found| found.is_some_and(|it| user_of(&it).is_none()));
        let mut candidates = secret.name.match_indices('-').map(|(end, _)| secret.sibling(&secret.name[..end]));
        candidates.find(|database| {
            Names(database.clone()).secrets().contains(secret)
                && (is_kept || self.caches.databases.get(database).is_some())
        })
    }
}

fn identity(user: &ChronosDBUser, secret: &Secret) -> Identity {
    let files = secret::files_of(secret);
    let [certificate, key] = [keys::CERTIFICATE, keys::KEY].map(|key| files.get(user.spec.secret.key(key)).into());
    let username = secret.annotations().get(USERNAME_ANNOTATION).cloned().unwrap_or_default();
    Identity { username, issued: Issued { certificate, key } }
}
