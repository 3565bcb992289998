//! The status and admin calls that the operator and the agent make to a running member.

use std::time::Duration;

use etcd_client::{AlarmAction, AlarmOptions, AlarmType, Client, CompactionOptions, GetOptions, MemberAddOptions};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::timeout;

use crate::{
    auth::{self, AuthSwitch, Reading, accounts::AuthChange},
    connection::{Connection, Credentials, plain},
    ids::{ClusterId, MemberId},
    rules::SNAPSHOT_COUNT,
    unary_channel::Tls,
    version::Version,
};

const ANSWER_WITHIN: Duration = Duration::from_secs(2);
/// Long enough for an election.
const QUORUM_WITHIN: Duration = Duration::from_secs(3);
const CHANGE_WITHIN: Duration = Duration::from_secs(10);
const ACCOUNTS_WITHIN: Duration = Duration::from_secs(20);
/// For requests that read the whole database.
const SWEEP_WITHIN: Duration = Duration::from_secs(90);
const PROPOSALS_AT_ONCE: usize = 128;
const HASH_WITHIN: Duration = Duration::from_mins(30);

/// The status that a member reports about itself.
#[derive(Clone, Debug, PartialEq)]
pub struct EndpointStatus {
    pub cluster_id: ClusterId,
    pub id: MemberId,
    pub version: Option<Version>,
    pub leader: Option<MemberId>,
    /// It has just answered a linearizable read, so it has every acknowledged write. Never true of a learner.
    pub current: bool,
    pub revision: i64,
    pub size: u64,
    pub size_in_use: u64,
    pub out_of_space: bool,
    pub corrupt: bool,
}

/// An entry of etcd's member list.
#[derive(Clone, Debug, PartialEq)]
pub struct MemberEntry {
    pub id: MemberId,
    /// Empty until it has started once.
    pub name: String,
    pub peer_url: String,
    pub learner: bool,
}

/// A hash of a member's keys. It is equal on members that hold the same keys at that revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KvHash {
    pub revision: i64,
    pub compacted: i64,
    pub sum: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AdminCall {
    AddLearner {
        peer_url: String,
    },
    Promote(MemberId),
    Remove(MemberId),
    /// Must be sent to the leader.
    MoveLeader(MemberId),
    Compact {
        revision: i64,
    },
    Defragment,
    DisarmSpaceAlarms,
    DisarmCorruptionAlarms,
    /// Makes every member take a Raft snapshot, so that a restart does not replay the existing log entries.
    SnapshotLog,
}

impl std::fmt::Display for AdminCall {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::AddLearner { .. } => "add a learner",
            Self::Promote(_) => "promote the learner",
            Self::Remove(_) => "remove a member",
            Self::MoveLeader(_) => "transfer leadership",
            Self::Compact { .. } => "compact",
            Self::Defragment => "defragment",
            Self::SnapshotLog => "make the members take a Raft snapshot",
            Self::DisarmSpaceAlarms | Self::DisarmCorruptionAlarms => "disarm the alarm",
        })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum AdminError {
    /// The call may succeed in a moment: a learner is catching up, the leader has changed, or the peers connected less
    /// than 5 s ago.
    #[error("{0}")]
    NotYet(String),
    /// The revision has been compacted already.
    #[error("{0}")]
    Compacted(String),
    #[error("{0}")]
    Failed(String),
}

/// etcd gives many errors the same gRPC code, so only its message tells them apart.
impl From<etcd_client::Error> for AdminError {
    fn from(error: etcd_client::Error) -> Self {
        const NOT_YET: [&str; 5] =
            ["in sync with leader", "unhealthy cluster", "not enough started members", "leader changed", "not leader"];
        let message = plain(error).to_string();
        if NOT_YET.iter().any(|words| message.contains(words)) {
            Self::NotYet(message)
        } else if message.contains("has been compacted") {
            Self::Compacted(message)
        } else {
            Self::Failed(message)
        }
    }
}

/// Connects to the members of one cluster.
#[derive(Clone)]
pub struct Connector(Tls);

impl Connector {
    /// The members' certificates are checked against `server_name`, so their addresses may be IP addresses.
    pub fn new(server_name: &str, credentials: &Credentials) -> Result<Self, AdminError> {
        let tls = Tls::new(server_name, credentials);
        tls.map(Self).map_err(|error| AdminError::Failed(format!("cannot use the client certificate: {error}")))
    }

    pub fn connect(&self, address: &str) -> Result<Admin, AdminError> {
        self.0.channel(address).map(Admin).map_err(|error| AdminError::Failed(format!("{address}: {error}")))
    }
}

/// A connection that is made at first use and then stays open.
#[derive(Clone)]
pub struct Admin(etcd_client::Channel);

impl Admin {
    /// See [`Connector`].
    pub async fn connect(address: &str, server_name: &str, credentials: &Credentials) -> Result<Self, AdminError> {
        Connector::new(server_name, credentials)?.connect(address)
    }

    /// Made for each use, since it takes kilobytes, and no request.
    async fn connection(&self) -> Result<Connection, AdminError> {
        Ok(Connection::over(self.0.clone(), None).await?)
    }

    async fn client(&self) -> Result<Client, AdminError> {
        Ok(self.connection().await?.client)
    }

    pub async fn report(&mut self) -> Result<EndpointStatus, AdminError> {
        let mut status = within(ANSWER_WITHIN, self.client().await?.status()).await?;
        let cluster_id = ClusterId(status.header().map_or(0, |header| header.cluster_id()));
        let current = !status.is_learner() && self.confirm_quorum(cluster_id).await.is_ok();
        if current && status.leader() == 0 {
            status = within(ANSWER_WITHIN, self.client().await?.status()).await?;
        }
        let header = status.header().ok_or_else(|| AdminError::Failed("it answered without a header".into()))?;
        let alarm = |name| status.errors().iter().any(|error| error.contains(name));
        Ok(EndpointStatus {
            cluster_id,
            id: MemberId(header.member_id()),
            version: Version::of_build(status.version()),
            leader: (status.leader() != 0).then_some(MemberId(status.leader())),
            current,
            revision: header.revision(),
            size: status.db_size().unsigned_abs(),
            size_in_use: status.raft_used_db_size().unsigned_abs(),
            out_of_space: alarm("NOSPACE"),
            corrupt: alarm("CORRUPT"),
        })
    }

    /// A linearizable read, which only a voter that has a leader and has caught up can answer.
    pub async fn confirm_quorum(&mut self, cluster_id: ClusterId) -> Result<(), AdminError> {
        let answer =
            within(QUORUM_WITHIN, self.client().await?.get([0], Some(GetOptions::new().with_count_only()))).await?;
        let is_ours = answer.header().is_some_and(|header| header.cluster_id() == cluster_id.0);
        if is_ours { Ok(()) } else { Err(AdminError::Failed("another cluster answered".into())) }
    }

    /// The up-to-date member list. The linearizable read comes first, since a member that lags would return a stale
    /// list.
    pub async fn members(&mut self, cluster_id: ClusterId) -> Result<Vec<MemberEntry>, AdminError> {
        self.confirm_quorum(cluster_id).await?;
        let list = within(ANSWER_WITHIN, self.client().await?.member_list()).await?;
        let listed = |member: &etcd_client::Member| MemberEntry {
            id: MemberId(member.id()),
            name: member.name().into(),
            peer_url: member.peer_urls().first().cloned().unwrap_or_default(),
            learner: member.is_learner(),
        };
        Ok(list.members().iter().map(listed).collect())
    }

    /// Whether etcd's own authentication is on.
    pub async fn has_auth(&self, switch: &mut AuthSwitch) -> Result<bool, AdminError> {
        within(QUORUM_WITHIN, switch.is_on(&self.client().await?)).await
    }

    /// Root and the managed users. `known` is the last reading of this cluster, which saves most of the work.
    pub async fn accounts(&self, known: Option<Reading>) -> Result<Reading, AdminError> {
        within(ACCOUNTS_WITHIN, auth::read(&self.connection().await?, known)).await
    }

    pub async fn change_auth(&self, change: AuthChange) -> Result<(), AdminError> {
        within(CHANGE_WITHIN, auth::perform(&self.connection().await?, change)).await
    }

    /// The hash at `revision`, or at the newest revision if that is 0.
    pub async fn hash(&mut self, revision: i64) -> Result<KvHash, AdminError> {
        let answer = within(HASH_WITHIN, self.client().await?.hash_kv(revision)).await?;
        let revision = if revision == 0 { answer.header().map_or(0, |header| header.revision()) } else { revision };
        Ok(KvHash { revision, compacted: answer.compact_version(), sum: answer.hash() })
    }

    /// Calls `gate` just before each call that changes something, and stops if it fails.
    pub async fn perform<E: ToString>(
        &mut self,
        request: AdminCall,
        gate: impl Fn() -> Result<(), E>,
    ) -> Result<(), AdminError> {
        let mut client = self.client().await?;
        let pass = || gate().map_err(|refusal| AdminError::Failed(refusal.to_string()));
        pass()?;
        match request {
            AdminCall::AddLearner { peer_url } => {
                let learner = Some(MemberAddOptions::new().with_is_learner());
                within(CHANGE_WITHIN, client.member_add([peer_url], learner)).await.map(drop)
            }
            AdminCall::Promote(id) => within(CHANGE_WITHIN, client.member_promote(id.0)).await.map(drop),
            AdminCall::Remove(id) => within(CHANGE_WITHIN, client.member_remove(id.0)).await.map(drop),
            AdminCall::MoveLeader(id) => within(CHANGE_WITHIN, client.move_leader(id.0)).await.map(drop),
            AdminCall::Compact { revision } => {
                let physical = Some(CompactionOptions::new().with_physical());
                match within(SWEEP_WITHIN, client.compact(revision, physical)).await {
                    Ok(_) | Err(AdminError::Compacted(_)) => Ok(()),
                    Err(error) => Err(error),
                }
            }
            AdminCall::Defragment => within(SWEEP_WITHIN, client.defragment()).await.map(drop),
            // etcd has no call to take a Raft snapshot, but takes one after a number of log entries. Listing the alarms
            // adds an entry without changing any data or the revision.
            AdminCall::SnapshotLog => {
                let propose = |_| {
                    let mut client = client.maintenance_client();
                    async move { client.alarm(AlarmAction::Get, AlarmType::None, None).await }
                };
                let answers = stream::iter(0..=SNAPSHOT_COUNT).map(propose).buffer_unordered(PROPOSALS_AT_ONCE);
                within(SWEEP_WITHIN, answers.try_for_each(async |_| Ok(()))).await
            }
            AdminCall::DisarmSpaceAlarms | AdminCall::DisarmCorruptionAlarms => {
                let kind =
                    if request == AdminCall::DisarmSpaceAlarms { AlarmType::Nospace } else { AlarmType::Corrupt };
                let raised = within(CHANGE_WITHIN, client.alarm(AlarmAction::Get, kind, None)).await?;
                for alarm in raised.alarms() {
                    pass()?;
                    let mut options = AlarmOptions::new();
                    options.with_member(alarm.member_id());
                    within(CHANGE_WITHIN, client.alarm(AlarmAction::Deactivate, kind, Some(options))).await?;
                }
                Ok(())
            }
        }
    }
}

async fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, etcd_client::Error>>,
) -> Result<T, AdminError> {
    match timeout(limit, call).await {
        Ok(answer) => Ok(answer?),
        Err(_) => Err(AdminError::Failed(format!("no answer within {} s", limit.as_secs()))),
    }
}

#[cfg(test)]
mod tests {
    use tonic::{Code, Status};

    use super::*;
    use crate::connection::Endpoint;

    #[tokio::test]
    async fn no_change_is_sent_through_a_closed_gate() {
        let member = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        member.set_nonblocking(true).unwrap();
        let url = &format!("http://{}", member.local_addr().unwrap());
        let mut admin = Admin(Connection::open(Endpoint { url, ..Endpoint::default() }).await.unwrap().channel);
        let requests = [
            AdminCall::AddLearner { peer_url: String::new() },
            AdminCall::Promote(MemberId(1)),
            AdminCall::Remove(MemberId(1)),
            AdminCall::MoveLeader(MemberId(1)),
            AdminCall::Compact { revision: 1 },
            AdminCall::Defragment,
            AdminCall::DisarmSpaceAlarms,
            AdminCall::DisarmCorruptionAlarms,
        ];
        for request in requests {
            assert_eq!(admin.perform(request, || Err("not leading")).await.unwrap_err().to_string(), "not leading");
        }
        assert!(member.accept().is_err());
    }

    #[tokio::test]
    async fn only_a_refusal_that_passes_by_itself_is_premature() {
        let refusals = [
            ("can only promote a learner member which is in sync with leader", true),
            ("re-configuration failed due to not enough started members", true),
            ("unhealthy cluster", true),
            ("leader changed", true),
            ("not leader", true),
            ("can only promote a learner member", false),
            ("too many learner members in cluster", false),
            ("permission denied", false),
        ];
        for (words, is_not_yet) in refusals {
            let status = Status::new(Code::FailedPrecondition, format!("etcdserver: {words}"));
            let error = within::<()>(ANSWER_WITHIN, async { Err(status.into()) }).await.unwrap_err();
            assert_eq!(
                (error.to_string(), matches!(error, AdminError::NotYet(_))),
                (format!("etcdserver: {words}"), is_not_yet)
            );
        }
    }
}
