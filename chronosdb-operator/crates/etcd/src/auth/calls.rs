//! Reads and changes etcd's users and roles. Even a read goes through the Raft log, so reads are kept rare.

use std::sync::Arc;

use etcd_client::{Error, Permission, PermissionType, RoleRevokePermissionOptions, UserAddOptions};
use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;
use tonic::{Request, Status, client::Grpc, codegen::http::uri::PathAndQuery};
use tonic_prost::ProstCodec;

use super::accounts::{Accounts, AuthChange, Grants, KeyRange, ROOT, Right, is_managed};
use crate::connection::Connection;

const READS_AT_ONCE: usize = 64;

/// The accounts, and what shows whether they are still current.
#[derive(Clone, Debug)]
pub struct Reading {
    pub accounts: Arc<Accounts>,
    /// The last entry of the Raft log when they were last confirmed.
    log_index: Option<u64>,
}

impl Reading {
    /// Follows a change that etcd has made. The next read checks that nothing else has changed meanwhile.
    pub fn apply(&mut self, change: &AuthChange) {
        Arc::make_mut(&mut self.accounts).apply(change);
        self.log_index = None;
    }
}

#[derive(Message)]
pub(super) struct StatusResponse {
    #[prost(bool, tag = "2")]
    enabled: bool,
    #[prost(uint64, tag = "3")]
    pub(super) revision: u64,
}

/// etcd-client lacks this call, and so does etcd 3.4.
pub(super) async fn status(connection: &Connection) -> Result<StatusResponse, Error> {
    let mut grpc = Grpc::new(connection.channel.clone());
    let request = Request::from_parts(connection.metadata().await?, Default::default(), ());
    grpc.ready().await.map_err(Status::from_error)?;
    let (path, codec) = (PathAndQuery::from_static("/etcdserverpb.Auth/AuthStatus"), ProstCodec::default());
    Ok(grpc.unary(request, path, codec).await?.into_inner())
}

/// Costs no log entry if the log has not grown since `known`, and one if the auth revision has not changed.
pub(crate) async fn read(connection: &Connection, known: Option<Reading>) -> Result<Reading, Error> {
    let last_entry = async || connection.client.maintenance_client().status().await.map(|status| status.raft_index());
    let mut before = last_entry().await?;
    let known = match known {
        Some(known) if known.log_index == Some(before) => return Ok(known),
        known => known.map(|known| known.accounts),
    };
    let StatusResponse { enabled, revision } = status(connection).await?;
    let accounts = match known.filter(|known| (known.enabled, known.revision) == (enabled, revision)) {
        Some(unchanged) => unchanged,
        None => {
            let accounts = Accounts { enabled, revision, ..read_all(connection).await? };
            before = last_entry().await?;
            if status(connection).await?.revision != revision {
                return Err(Status::aborted("its users changed while they were read").into());
            }
            accounts.into()
        }
    };
    Ok(Reading { accounts, log_index: Some(before + 1) })
}

async fn read_all(connection: &Connection) -> Result<Accounts, Error> {
    let mut client = connection.client.auth_client();
    let (users, other_users): (Vec<_>, _) =
        client.user_list().await?.users().iter().cloned().partition(|name| name == ROOT || is_managed(name));
    let mut roles = client.role_list().await?.roles().to_vec();
    roles.retain(|name| is_managed(name));

    let user = |name: String| {
        let mut client = client.clone();
        async move { client.user_get(&name).await.map(|user| (name, user.roles().iter().cloned().collect())) }
    };
    let role = |name: String| {
        let mut client = client.clone();
        async move { client.role_get(&name).await.map(|role| (name, grants(&role.permissions()))) }
    };
    let users = stream::iter(users).map(user).buffer_unordered(READS_AT_ONCE).try_collect().await?;
    let roles = stream::iter(roles).map(role).buffer_unordered(READS_AT_ONCE).try_collect().await?;
    Ok(Accounts { users, roles, other_users, ..Accounts::default() })
}

fn grants(permissions: &[Permission]) -> Grants {
    let grant = |it: &Permission| {
        (KeyRange { start: it.key().into(), end: it.range_end().into() }, Right::of_type(it.get_type()))
    };
    permissions.iter().map(grant).collect()
}

impl Right {
    /// From the number that stands for it in etcd's API.
    pub(crate) fn of_type(number: i32) -> Self {
        [Self::Read, Self::Write].into_iter().find(|it| i32::from(it.as_type()) == number).unwrap_or(Self::ReadWrite)
    }

    fn as_type(self) -> PermissionType {
        match self {
            Self::Read => PermissionType::Read,
            Self::Write => PermissionType::Write,
            Self::ReadWrite => PermissionType::Readwrite,
        }
    }
}

pub(crate) async fn perform(connection: &Connection, change: AuthChange) -> Result<(), Error> {
    let mut client = connection.client.auth_client();
    match change {
        AuthChange::AddUser { user, password: Some(password) } => {
            client.user_add(user, password.0, None).await.map(drop)
        }
        AuthChange::AddUser { user, password: None } => {
            client.user_add(user, "", Some(UserAddOptions::new().with_no_pwd())).await.map(drop)
        }
        AuthChange::DeleteUser(user) => client.user_delete(user).await.map(drop),
        AuthChange::GrantRole { user, role } => client.user_grant_role(user, role).await.map(drop),
        AuthChange::RevokeRole { user, role } => client.user_revoke_role(user, role).await.map(drop),
        AuthChange::AddRole(role) => client.role_add(role).await.map(drop),
        AuthChange::DeleteRole(role) => client.role_delete(role).await.map(drop),
        AuthChange::Grant { role, keys, right } => {
            let permission = Permission::new(right.as_type(), keys.start).with_range_end(keys.end);
            client.role_grant_permission(role, permission).await.map(drop)
        }
        AuthChange::Revoke { role, keys } => {
            let end = RoleRevokePermissionOptions::new().with_range_end(keys.end);
            client.role_revoke_permission(role, keys.start, Some(end)).await.map(drop)
        }
        AuthChange::Enable => client.auth_enable().await.map(drop),
        AuthChange::Disable => client.auth_disable().await.map(drop),
    }
}
