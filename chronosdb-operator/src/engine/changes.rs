//! Reads every change from a member's watch stream, one whole transaction for each revision.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use chrono::{DateTime, SubsecRound, Utc};
use etcd_client::{Client, EventType, WatchOptions, WatchStream};

use super::{
    client::plain,
    remote::{Donor, current_revision, revision_of},
};
use crate::{
    archive::segment::{Change, Operation},
    record::ClusterId,
};

const REMEMBERED_LEASES: usize = 10_000;

pub enum Batch {
    /// Consecutive revisions, with `not_before` still unset.
    Changes(Vec<Change>),
    /// Compaction has removed changes that were not yet read.
    Compacted,
}

pub struct Changes {
    client: Client,
    cluster_id: ClusterId,
    stream: WatchStream,
    position: i64,
    lease_ttls: HashMap<i64, i64>,
}

/// Asks for the present revision, beside a running watch.
pub struct Prober {
    client: Client,
    cluster_id: ClusterId,
}

impl Prober {
    /// Every revision above the one returned is committed after the time returned.
    pub async fn mark(&mut self) -> Result<(DateTime<Utc>, i64)> {
        let before = Utc::now().trunc_subsecs(6);
        Ok((before, current_revision(&mut self.client, self.cluster_id).await?))
    }
}

impl Changes {
    /// Follows the changes after `position`.
    pub async fn after(donor: Donor, cluster_id: ClusterId, position: i64) -> Result<(Self, Prober)> {
        let client = donor.client;
        // A watch that starts exactly at the compacted revision can miss that revision's deletes. Starting one
        // earlier turns that case into a plain "compacted".
        let options = WatchOptions::new().with_all_keys().with_start_revision(position);
        let mut watches = client.watch_client().max_decoding_message_size(usize::MAX);
        let stream = watches.watch("", Some(options)).await.map_err(plain)?;
        let prober = Prober { client: client.clone(), cluster_id };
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
        let mut changes: Vec<Change> = Vec::new();
        for event in response.events() {
            let pair = event.kv().context("an event has no key")?;
            let revision = pair.mod_revision();
            if revision == self.position + 1 {
                self.position = revision;
                changes.push(Change { revision, not_before: 0, seen, operations: Vec::new() });
            } else if revision > self.position {
                // Every revision has at least one event, so a skipped one is a loss.
                return Ok(Batch::Compacted);
            }
            let Some(change) = changes.last_mut() else { continue };
            change.operations.push(Operation {
                key: pair.key().to_vec(),
                value: (event.event_type() == EventType::Put).then(|| pair.value().to_vec()),
                lease: pair.lease(),
                lease_ttl: self.lease_ttl(pair.lease()).await?,
            });
        }
        Ok(Batch::Changes(changes))
    }

    /// Events do not carry grants. Zero for a lease that has ended since.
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
        let ttl = self.client.lease_time_to_live(lease, None).await.map_err(plain)?.granted_ttl();
        self.lease_ttls.insert(lease, ttl);
        Ok(ttl)
    }
}
