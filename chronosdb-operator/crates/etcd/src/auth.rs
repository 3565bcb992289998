//! etcd's own authentication. Changing users or enabling it creates no revision, so watches and replays miss both.

use std::time::{Duration, Instant};

use anyhow::Result;
use etcd_client::Client;
use prost::Message;
use tonic::{Code, Request, client::Grpc};
use tonic_prost::ProstCodec;

use crate::connection::{Connection, plain};

/// While authentication is on, each check leaves a warning in etcd's log.
const ASK_WHILE_ON_EVERY: Duration = Duration::from_mins(1);

/// Tracks whether authentication is on.
#[derive(Clone, Copy, Default)]
pub struct AuthSwitch {
    seen_on: Option<Instant>,
}

impl AuthSwitch {
    /// Tries to log in with an empty user name. Every other way to check would write to the Raft log.
    pub async fn is_on(&mut self, client: &Client) -> Result<bool, etcd_client::Error> {
        if self.seen_on.is_some_and(|at| at.elapsed() < ASK_WHILE_ON_EVERY) {
            return Ok(true);
        }
        let is_on = match client.auth_client().authenticate(String::new(), String::new()).await {
            Err(etcd_client::Error::GRpcStatus(it)) if it.message().contains("authentication is not enabled") => false,
            Err(etcd_client::Error::GRpcStatus(it)) if it.code() == Code::InvalidArgument => true,
            other => other.map(|_| true)?,
        };
        self.seen_on = is_on.then(Instant::now);
        Ok(is_on)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct AuthState {
    pub enabled: bool,
    users: Vec<String>,
    /// Rises with each change to a user, a role or a password. etcd 3.4 does not report it.
    revision: Option<u64>,
}

#[derive(Message)]
struct StatusResponse {
    #[prost(uint64, tag = "3")]
    revision: u64,
}

impl AuthState {
    pub(crate) async fn read(connection: &Connection) -> Result<Self> {
        let client = &connection.client;
        let enabled = AuthSwitch::default().is_on(client).await.map_err(plain)?;
        let users = client.auth_client().user_list().await.map_err(plain)?.users().to_vec();
        Ok(Self { enabled, users, revision: if enabled { revision(connection).await? } else { None } })
    }

    /// Which users or protection would be lost if data with this state replaced a database whose state is `present`.
    pub fn loss_from(&self, present: &Self) -> Option<String> {
        let dropped: Vec<_> = present.users.iter().filter(|user| !self.users.contains(user)).cloned().collect();
        if present.enabled && !self.enabled {
            Some(SWITCHES_OFF.into())
        } else if !dropped.is_empty() {
            Some(format!("it would drop these users of etcd: {}", dropped.join(", ")))
        } else if present.enabled && present.revision.is_none() {
            Some("etcd 3.4 cannot tell whether its users, roles or passwords have changed since the backup".into())
        } else if present.enabled && self != present {
            Some("it would undo changes to etcd's users, roles or passwords".into())
        } else {
            None
        }
    }
}

pub const SWITCHES_OFF: &str = "it would switch etcd's authentication off";

/// etcd-client lacks this call.
async fn revision(connection: &Connection) -> Result<Option<u64>> {
    let mut grpc = Grpc::new(connection.channel().await?);
    grpc.ready().await?;
    let codec = ProstCodec::<(), StatusResponse>::default();
    match grpc.unary(Request::new(()), "/etcdserverpb.Auth/AuthStatus".parse()?, codec).await {
        Err(status) if status.code() == Code::Unimplemented => Ok(None),
        answer => Ok(Some(answer.map_err(|status| plain(status.into()))?.into_inner().revision)),
    }
}
