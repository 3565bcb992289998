//! Generates credentials, writes the user list, and changes etcd's users.

use std::time::{Duration, Instant};

use chronosdb_etcd::{
    admin::AdminError,
    auth::accounts::{AuthChange, Password, new_name},
};
use chronosdb_protocol::Ordinal;
use futures::{StreamExt, stream};
use k8s_openapi::ByteString;
use operator_core::{Failure, Meta, Patch, reasons};
use serde_json::{Value, json};

use super::{Actor, RETRY_AFTER};
use crate::{
    controllers::database::auth::{AuthStep, NewUser},
    state::{
        labels,
        record::store::create_or_reclaim,
        user_list::{ENTRY, UserEntry, UserList},
    },
};

/// Each change holds up the members' other writes for a moment, so few are queued at once.
const USERS_AT_ONCE: usize = 8;
/// After this long, the remaining users are left to the next pass, so that they do not hold up healing or a deletion.
const PASS_TIME: Duration = Duration::from_secs(3);

impl Actor<'_> {
    pub async fn auth_step(&self, step: AuthStep) -> Result<(), Failure> {
        match step {
            AuthStep::WriteList { list, new, over } => self.write_user_list(list, new, over).await,
            AuthStep::DeleteList(meta) => Ok(self.databases.caches.secrets.delete(&meta).await?),
            AuthStep::Change { member, by_user } => self.change_users(member, by_user).await,
            AuthStep::Publish(event) => {
                self.context.publish(event).await;
                Ok(())
            }
        }
    }

    async fn write_user_list(&self, mut list: UserList, new: Vec<NewUser>, over: Option<Meta>) -> Result<(), Failure> {
        for NewUser { key, entry, has_password } in new {
            let (username, password) =
                (new_name(&format!("{}.{}", key.namespace, key.name)), has_password.then(Password::random));
            list.users.insert(key.to_string(), UserEntry { username, password, ..entry });
        }
        let (secrets, key) = (&self.databases.caches.secrets, self.names.user_list());
        let data = json!({ENTRY: ByteString(serde_json::to_vec(&list)?)});
        if let Some(meta) = over {
            let patch = json!({"metadata": {"resourceVersion": meta.resource_version.to_string()}, "data": data});
            let written = secrets.patch(&key, &Patch::Merge(patch)).await;
            return written.map(drop).map_err(|error| Failure::from(error).during("write the user list"));
        }
        if secrets.get(&key).is_some_and(|it| !it.meta.deleting)
            && self.databases.caches.user_cache.list(&self.names).is_none()
        {
            let message = format!("Secret {} belongs to a ChronosDBUser; change that user's secret.name", key.name);
            return Err(Failure::stalled(reasons::NAME_TAKEN, message));
        }
        let secret = json!({"metadata": {"name": &*key.name, "labels": self.names.labels()}, "data": data});
        let is_ours = |found: &Value| found["data"][ENTRY].is_string();
        create_or_reclaim(secrets, &self.names, &labels::added(&self.database.spec.labels, secret), is_ours).await
    }

    /// One user's changes stop at their first failure, while those of the others go on.
    async fn change_users(&self, member: Ordinal, by_user: Vec<Vec<AuthChange>>) -> Result<(), Failure> {
        let (probes, database) = (&self.databases.probes, &self.names.0);
        let admin =
            probes.admin(database, member).ok_or_else(|| Failure::wait(RETRY_AFTER, "the member no longer answers"))?;
        let admin = &admin;
        let change_user = |changes: Vec<AuthChange>| async move {
            for change in changes {
                self.context.confirm_leadership()?;
                match probes.change_auth(database, admin, &change).await {
                    Ok(()) => tracing::debug!(?change, "done"),
                    Err(AdminError::NotYet(cause)) => return Err(Failure::wait(RETRY_AFTER, cause)),
                    Err(error) => {
                        return Err(Failure::transient("EngineError", format!("cannot change etcd's users: {error}")));
                    }
                }
            }
            Ok(())
        };
        let started = Instant::now();
        let in_time = by_user.into_iter().take_while(|_| started.elapsed() < PASS_TIME);
        let outcomes: Vec<_> = stream::iter(in_time).map(change_user).buffered(USERS_AT_ONCE).collect().await;
        outcomes.into_iter().collect()
    }
}
