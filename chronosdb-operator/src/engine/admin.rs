//! What the operator and the agent ask of a running member.

use std::time::Duration;

use etcd_client::{
    AlarmAction, AlarmOptions, AlarmType, Certificate, Client, CompactionOptions, ConnectOptions, GetOptions, Identity,
    MemberAddOptions, TlsOptions,
};
use tokio::time::timeout;

use super::{Version, scratch};
use crate::record::{ClusterId, MemberId};

const ANSWER_WITHIN: Duration = Duration::from_secs(2);
/// Long enough for an election.
const QUORUM_WITHIN: Duration = Duration::from_secs(3);
const CHANGE_WITHIN: Duration = Duration::from_secs(10);
/// For requests that read the whole database.
const SWEEP_WITHIN: Duration = Duration::from_secs(90);

/// What a client needs, in PEM.
#[derive(Clone, PartialEq)]
pub struct Credentials {
    pub ca: String,
    pub certificate: String,
    pub key: String,
}

/// A member, as it tells of itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub cluster_id: ClusterId,
    pub id: MemberId,
    pub version: Option<Version>,
    pub leader: Option<MemberId>,
    /// A quorum has just vouched that it has every acknowledged write. Never true of a learner.
    pub current: bool,
    pub revision: i64,
    pub size: u64,
    pub size_in_use: u64,
    pub out_of_space: bool,
    pub corrupt: bool,
}

/// An entry of the membership.
#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    pub id: MemberId,
    /// Empty until it has started once.
    pub name: String,
    pub peer_url: String,
    pub learner: bool,
}

/// Members that hold the same keys at a revision give the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hash {
    pub revision: i64,
    pub compacted: i64,
    pub sum: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    AddLearner {
        peer_url: String,
    },
    Promote(MemberId),
    Remove(MemberId),
    /// Only the leader takes this.
    MoveLeader(MemberId),
    Compact {
        revision: i64,
    },
    Defragment,
    DisarmSpaceAlarms,
}

impl std::fmt::Display for Request {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::AddLearner { .. } => "add a learner",
            Self::Promote(_) => "promote the learner",
            Self::Remove(_) => "remove a member",
            Self::MoveLeader(_) => "hand over leadership",
            Self::Compact { .. } => "compact",
            Self::Defragment => "defragment",
            Self::DisarmSpaceAlarms => "lift the alarm",
        })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct EngineError(String);

impl EngineError {
    /// Whether the engine only says "not yet": a learner is catching up, or peers connected less than 5 s ago.
    pub fn is_premature(&self) -> bool {
        ["in sync with leader", "unhealthy cluster", "not enough started members", "leader changed", "not leader"]
            .iter()
            .any(|words| self.0.contains(words))
    }
}

/// A connection that is made at first use and then stays open.
#[derive(Clone)]
pub struct Admin(Client);

impl Admin {
    /// `address` may be an IP address, as the certificate is checked against `server_name`.
    pub async fn connect(address: &str, server_name: &str, credentials: &Credentials) -> Result<Self, EngineError> {
        let tls = TlsOptions::new()
            .domain_name(server_name)
            .ca_certificate(Certificate::from_pem(&credentials.ca))
            .identity(Identity::from_pem(&credentials.certificate, &credentials.key));
        let options = ConnectOptions::new().with_tls(tls).with_connect_timeout(ANSWER_WITHIN);
        within(ANSWER_WITHIN, Client::connect([format!("https://{address}")], Some(options))).await.map(Self)
    }

    pub async fn report(&mut self) -> Result<Report, EngineError> {
        let mut status = within(ANSWER_WITHIN, self.0.status()).await?;
        let current = !status.is_learner() && self.confirm_quorum().await.is_ok();
        if current && status.leader() == 0 {
            status = within(ANSWER_WITHIN, self.0.status()).await?;
        }
        let header = status.header().ok_or_else(|| EngineError("it answered without a header".into()))?;
        let alarm = |name| status.errors().iter().any(|error| error.contains(name));
        Ok(Report {
            cluster_id: ClusterId(header.cluster_id()),
            id: MemberId(header.member_id()),
            version: scratch::release(status.version()),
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
    pub async fn confirm_quorum(&mut self) -> Result<ClusterId, EngineError> {
        let answer = within(QUORUM_WITHIN, self.0.get([0], Some(GetOptions::new().with_count_only()))).await?;
        Ok(ClusterId(answer.header().map_or(0, |header| header.cluster_id())))
    }

    /// The membership, no older than this call. Before 3.5 the engine would answer from whatever it has applied.
    pub async fn members(&mut self, cluster_id: ClusterId) -> Result<Vec<Listed>, EngineError> {
        if self.confirm_quorum().await? != cluster_id {
            return Err(EngineError("another cluster answered".into()));
        }
        let list = within(ANSWER_WITHIN, self.0.member_list()).await?;
        let listed = |member: &etcd_client::Member| Listed {
            id: MemberId(member.id()),
            name: member.name().into(),
            peer_url: member.peer_urls().first().cloned().unwrap_or_default(),
            learner: member.is_learner(),
        };
        Ok(list.members().iter().map(listed).collect())
    }

    /// The hash at `revision`, or at the newest if that has been compacted.
    pub async fn hash(&mut self, revision: i64) -> Result<Hash, EngineError> {
        let (revision, answer) = match within(SWEEP_WITHIN / 2, self.0.hash_kv(revision)).await {
            Err(error) if error.0.contains("compacted") => {
                let answer = within(SWEEP_WITHIN / 2, self.0.hash_kv(0)).await?;
                (answer.header().map_or(0, |header| header.revision()), answer)
            }
            answer => (revision, answer?),
        };
        Ok(Hash { revision, compacted: answer.compact_version(), sum: answer.hash() })
    }

    pub async fn perform(&mut self, request: Request) -> Result<(), EngineError> {
        let client = &mut self.0;
        match request {
            Request::AddLearner { peer_url } => {
                let learner = Some(MemberAddOptions::new().with_is_learner());
                within(CHANGE_WITHIN, client.member_add([peer_url], learner)).await.map(drop)
            }
            Request::Promote(id) => within(CHANGE_WITHIN, client.member_promote(id.0)).await.map(drop),
            Request::Remove(id) => within(CHANGE_WITHIN, client.member_remove(id.0)).await.map(drop),
            Request::MoveLeader(id) => within(CHANGE_WITHIN, client.move_leader(id.0)).await.map(drop),
            Request::Compact { revision } => {
                let physical = Some(CompactionOptions::new().with_physical());
                match within(SWEEP_WITHIN, client.compact(revision, physical)).await {
                    Err(error) if !error.0.contains("has been compacted") => Err(error),
                    _ => Ok(()),
                }
            }
            Request::Defragment => within(SWEEP_WITHIN, client.defragment()).await.map(drop),
            Request::DisarmSpaceAlarms => {
                let raised = within(CHANGE_WITHIN, client.alarm(AlarmAction::Get, AlarmType::Nospace, None)).await?;
                for alarm in raised.alarms() {
                    let mut options = AlarmOptions::new();
                    options.with_member(alarm.member_id());
                    within(CHANGE_WITHIN, client.alarm(AlarmAction::Deactivate, AlarmType::Nospace, Some(options)))
                        .await?;
                }
                Ok(())
            }
        }
    }
}

async fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, etcd_client::Error>>,
) -> Result<T, EngineError> {
    match timeout(limit, call).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(etcd_client::Error::GRpcStatus(status))) => {
            let causes = std::iter::successors(std::error::Error::source(&status), |cause| cause.source());
            Err(EngineError(causes.last().map_or_else(|| status.message().into(), ToString::to_string)))
        }
        Ok(Err(error)) => Err(EngineError(error.to_string())),
        Err(_) => Err(EngineError(format!("no answer within {} s", limit.as_secs()))),
    }
}
