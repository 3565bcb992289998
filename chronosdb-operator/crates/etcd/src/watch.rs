//! Reads every change from a member's watch stream, one whole transaction for each revision.

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, Result, bail};
use chrono::{DateTime, SubsecRound, Utc};
use etcd_client::{Client, Event, EventType, WatchOptions, WatchStream};
use tokio::time::{sleep, timeout};

use crate::{
    auth::AuthSwitch,
    change::{Change, Operation},
    cluster::{SourceMember, current_revision, revision_of},
    connection::plain,
    ids::ClusterId,
};

const REMEMBERED_LEASES: usize = 10_000;
/// How long to wait before concluding that a revision has no events left. A watch sends nothing for such a revision.
const SILENCE: Duration = Duration::from_secs(5);
/// Long enough for an election, since only the leader can report a lease's TTL.
const LEASE_WITHIN: Duration = Duration::from_secs(60);
const BATCH_WITHIN: Duration = Duration::from_secs(60);

pub enum Batch {
    /// Consecutive revisions, with `not_before` still unset. The first may repeat the position that the stream began
    /// after.
    Changes(Vec<Change>),
    /// Compaction has removed changes that were not yet read.
    Compacted,
}

pub struct ChangeStream {
    client: Client,
    cluster_id: ClusterId,
    stream: WatchStream,
    position: i64,
    lease_ttls: HashMap<i64, i64>,
}

/// Asks a member for its current revision while a watch is running.
pub struct Prober {
    client: Client,
    auth: AuthSwitch,
    cluster_id: ClusterId,
}

impl Prober {
    /// Every revision above the one returned is committed after the time returned.
    pub async fn mark(&mut self) -> Result<(DateTime<Utc>, i64)> {
        let before = Utc::now().trunc_subsecs(6);
        Ok((before, current_revision(&mut self.client, self.cluster_id).await?))
    }

    /// Whether etcd's own authentication is on.
    pub async fn has_auth(&mut self) -> Result<bool> {
        timeout(SILENCE, self.auth.is_on(&self.client)).await.context("it has no quorum")?.map_err(plain)
    }
}

impl ChangeStream {
    /// Follows the changes after `position`.
    pub async fn after(source_member: &SourceMember, cluster_id: ClusterId, position: i64) -> Result<(Self, Prober)> {
        let client = source_member.connection.client.clone();
        // A watch that starts exactly at the compacted revision can miss that revision's deletes. Starting one
        // earlier turns that case into a plain "compacted".
        let stream = watch(&client, position).await?;
        let prober = Prober { client: client.clone(), auth: AuthSwitch::default(), cluster_id };
        Ok((Self { client, cluster_id, stream, position, lease_ttls: HashMap::new() }, prober))
    }

    pub async fn next(&mut self) -> Result<Batch> {
        let response = self.stream.message().await.map_err(plain)?.context("the member closed the watch")?;
        let seen = Utc::now().timestamp_micros();
        revision_of(response.header(), self.cluster_id)?;
        if response.compact_revision() > 0 {
            return Ok(Batch::Compacted);
        }
        if response.canceled() {
            bail!("the member cancelled the watch: {}", response.cancel_reason());
        }
        let mut changes = transactions(response.events(), seen)?;
        for change in &mut changes {
            // Every revision has at least one event, so a skipped one is a loss.
            if change.revision > self.position + 1 {
                return Ok(Batch::Compacted);
            }
            self.position = self.position.max(change.revision);
            for operation in &mut change.operations {
                operation.lease_ttl = self.lease_ttl(operation.lease).await?;
            }
        }
        Ok(Batch::Changes(changes))
    }

    /// Looks up the TTL that a lease was granted with, which events do not carry. Zero if the lease has ended since.
    async fn lease_ttl(&mut self, lease: i64) -> Result<i64> {
        if lease == 0 {
            return Ok(0);
        }
        if let Some(&ttl) = self.lease_ttls.get(&lease) {
            return Ok(ttl);
        }
        if self.lease_ttls.len() >= REMEMBERED_LEASES {
            self.lease_ttls.clear();
        }
        let ask = async {
            loop {
                match self.client.lease_time_to_live(lease, None).await {
                    Ok(answer) => return answer.granted_ttl(),
                    Err(_) => sleep(Duration::from_millis(100)).await,
                }
            }
        };
        let ttl = timeout(LEASE_WITHIN, ask).await.context("timed out asking the member for a lease's TTL")?;
        self.lease_ttls.insert(lease, ttl);
        Ok(ttl)
    }
}

pub enum Past {
    /// The history was read from this revision on. Compaction has removed anything earlier, and perhaps this revision's
    /// deletes.
    ReadFrom(i64),
    /// Compaction has removed the whole range.
    Compacted,
}

/// Reads the revisions from `first` to `last` once more, as far as the member still has them. It must have reached `last`.
pub async fn read_past(
    source_member: &SourceMember,
    mut first: i64,
    last: i64,
    mut take: impl FnMut(Change),
) -> Result<Past> {
    let mut stream = watch(&source_member.connection.client, first).await?;
    loop {
        let may_be_silent = first == last && source_member.revision == last;
        let response = match timeout(if may_be_silent { SILENCE } else { BATCH_WITHIN }, stream.message()).await {
            Err(_) if may_be_silent => return Ok(Past::ReadFrom(first)),
            answer => answer
                .context("timed out waiting for changes from the member")?
                .map_err(plain)?
                .context("the member closed the watch")?,
        };
        match response.compact_revision() {
            0 if response.canceled() => bail!("the member cancelled the watch: {}", response.cancel_reason()),
            0 => {}
            compacted if compacted > last => return Ok(Past::Compacted),
            compacted => (first, stream) = (compacted, watch(&source_member.connection.client, compacted).await?),
        }
        let changes = transactions(response.events(), 0)?;
        let is_through = changes.last().is_some_and(|change| change.revision >= last);
        changes.into_iter().filter(|change| change.revision <= last).for_each(&mut take);
        if is_through {
            return Ok(Past::ReadFrom(first));
        }
    }
}

async fn watch(client: &Client, from: i64) -> Result<WatchStream> {
    let options = WatchOptions::new().with_all_keys().with_start_revision(from);
    client.watch_client().max_decoding_message_size(usize::MAX).watch("", Some(options)).await.map_err(plain)
}

fn transactions(events: &[Event], seen: i64) -> Result<Vec<Change>> {
    let mut changes: Vec<Change> = Vec::new();
    for event in events {
        let pair = event.kv().context("an event has no key")?;
        let value = (event.event_type() == EventType::Put).then(|| pair.value().to_vec());
        let operation = Operation { key: pair.key().to_vec(), value, lease: pair.lease(), lease_ttl: 0 };
        match changes.last_mut().filter(|change| change.revision == pair.mod_revision()) {
            Some(change) => change.operations.push(operation),
            None => {
                changes.push(Change { revision: pair.mod_revision(), not_before: 0, seen, operations: vec![operation] })
            }
        }
    }
    Ok(changes)
}
