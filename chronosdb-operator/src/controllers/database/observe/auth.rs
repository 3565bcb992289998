//! Observes a database's users: those that are declared, its user list, and those that etcd has.

use std::collections::BTreeSet;

use chronosdb_api::ChronosDB;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use operator_core::Key;

use crate::{
    controllers::{
        database::{
            auth::{DeclaredUser, ObservedAuth, settings::engine_refusal},
            context::Databases,
        },
        shared::user_cache::{Visibility, user_of},
    },
    lifecycle::ObservedState,
    state::{
        names::{Names, USERNAME_ANNOTATION},
        record::Record,
    },
};

impl Databases {
    pub fn declared_users(&self, database: &ChronosDB, names: &Names) -> ObservedAuth {
        let cache = &self.caches.user_cache;
        let mut observed = ObservedAuth { list: cache.list(names), ..ObservedAuth::default() };
        let tenants = database.spec.tenants().iter().map(|tenant| tenant.namespace.as_str());
        for namespace in tenants.chain([names.namespace()]).collect::<BTreeSet<_>>() {
            let visibility = cache.visibility(namespace);
            if visibility != Visibility::Watched {
                observed.unseen_tenants.insert(namespace.into(), visibility);
                continue;
            }
            observed.users.extend(cache.naming(&names.0, namespace).iter().filter_map(|user| {
                let (key, spec) = (user.meta.key.clone(), user.summary.spec.clone()?);
                let restored_username = self.restored_username(&key, &spec.secret_name(&key.name));
                Some(DeclaredUser { key, uid: user.meta.uid.to_string(), spec, restored_username })
            }));
        }
        observed
    }

    fn restored_username(&self, user: &Key, secret: &str) -> Option<String> {
        let found = self.caches.secrets.get(&user.sibling(secret)).filter(|it| it.meta.owner.is_none())?;
        let secret = found.decode::<Secret>().ok().filter(|secret| user_of(secret) == Some(&user.name))?;
        secret.annotations().get(USERNAME_ANNOTATION).cloned()
    }

    /// Asks whether authentication is on, and for the users if the operator has any there.
    pub async fn ask_about_auth(
        &self,
        names: &Names,
        record: &Record,
        state: &mut ObservedState,
        auth: &mut ObservedAuth,
    ) {
        let Some((quorum, cluster)) = state.quorum.as_ref().zip(record.cluster.as_ref()) else { return };
        let has_accounts = record.settings.auth || (auth.list.is_some() && engine_refusal(record).is_none());
        if !has_accounts {
            state.has_auth = self.probes.has_auth(&names.0, quorum.responding_member).await;
        } else if let Some(admin) = self.probes.admin(&names.0, quorum.responding_member) {
            let accounts = self.probes.accounts(&names.0, cluster.cluster_id, &admin).await;
            state.has_auth = accounts.as_ref().ok().map(|accounts| accounts.enabled);
            auth.accounts = Some(accounts.map_err(|error| error.to_string()));
        }
    }
}
