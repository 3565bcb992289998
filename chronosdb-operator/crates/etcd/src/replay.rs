//! Applies archived changes to a scratch etcd, so that each gets its original revision.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use etcd_client::{Client, KvClient, LeaseGrantOptions, PutOptions, Txn, TxnOp};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    change::{Change, Operation},
    connection::plain,
    scratch::{MAX_REQUEST_BYTES, ScratchEtcd},
};

/// The TTL for a lease that ended before the archiver could look up its real TTL.
const UNKNOWN_LEASE_TTL: i64 = 60;

/// A lease that must not expire during the replay: that would delete keys, and use up a revision.
struct Held {
    renew_at: Instant,
    /// How many keys are attached to it. Unknown for the snapshot's own leases, which are kept alive to the end.
    keys: Option<usize>,
}

type Leases = Arc<Mutex<HashMap<i64, Held>>>;

pub struct Replay {
    client: Client,
    transactions: KvClient,
    leases: Leases,
    lease_of: HashMap<Vec<u8>, i64>,
    _renewal: AbortOnDropHandle<()>,
}

impl Replay {
    pub async fn begin(scratch: &ScratchEtcd) -> Result<Self> {
        let mut client = scratch.connection.client.clone();
        let existing = client.leases().await.map_err(plain)?;
        let held = |id| (id, Held { renew_at: Instant::now(), keys: None });
        let leases = Arc::new(Mutex::new(existing.leases().iter().map(|lease| held(lease.id())).collect()));
        Ok(Self {
            transactions: client.kv_client().max_decoding_message_size(MAX_REQUEST_BYTES),
            _renewal: AbortOnDropHandle::new(tokio::spawn(renew(client.clone(), Arc::clone(&leases)))),
            client,
            leases,
            lease_of: HashMap::new(),
        })
    }

    pub async fn apply(&mut self, change: Change) -> Result<()> {
        let revision = change.revision;
        let mut operations = Vec::with_capacity(change.operations.len());
        let mut released = Vec::new();
        for (Operation { key, value, lease, lease_ttl }, was_put) in last_of_each_key(change.operations) {
            released.extend(self.lease_of.remove(&key));
            if lease != 0 {
                self.hold(lease, lease_ttl).await?;
                self.lease_of.insert(key.clone(), lease);
            }
            match value {
                Some(value) => operations.push(TxnOp::put(key, value, Some(PutOptions::new().with_lease(lease)))),
                // The key may not have existed before, and deleting a missing key creates no revision.
                None if was_put => {
                    let both = [TxnOp::put(key.clone(), "", None), TxnOp::delete(key, None)];
                    operations.extend(both.map(|operation| TxnOp::txn(Txn::new().and_then([operation]))));
                }
                None => operations.push(TxnOp::delete(key, None)),
            }
        }
        let answer = self.transactions.txn(Txn::new().and_then(operations)).await.map_err(plain);
        let answer = answer.with_context(|| format!("cannot replay revision {revision}"))?;
        let reached = answer.header().map_or(0, |header| header.revision());
        ensure!(reached == revision, "replaying revision {revision} led to revision {reached}");
        for lease in released {
            self.release(lease).await?;
        }
        Ok(())
    }

    async fn hold(&mut self, lease: i64, ttl: i64) -> Result<()> {
        if let Some(held) = self.leases.lock().get_mut(&lease) {
            held.keys = held.keys.map(|keys| keys + 1);
            return Ok(());
        }
        let ttl = if ttl > 0 { ttl } else { UNKNOWN_LEASE_TTL };
        self.client.lease_grant(ttl, Some(LeaseGrantOptions::new().with_id(lease))).await.map_err(plain)?;
        self.leases.lock().insert(lease, Held { renew_at: Instant::now(), keys: Some(1) });
        Ok(())
    }

    /// Revokes a lease once its last key is gone. Revoking a lease without keys creates no revision.
    async fn release(&mut self, lease: i64) -> Result<()> {
        let keys = self.leases.lock().get_mut(&lease).and_then(|held| {
            held.keys = held.keys.map(|keys| keys - 1);
            held.keys
        });
        if keys == Some(0) {
            self.leases.lock().remove(&lease);
            self.client.lease_revoke(lease).await.map_err(plain)?;
        }
        Ok(())
    }
}

/// Through a range or a nested transaction, one revision can touch a key twice, which a plain transaction may not.
/// Returns the last operation on each key, and whether a put came before it.
fn last_of_each_key(operations: Vec<Operation>) -> impl Iterator<Item = (Operation, bool)> {
    let mut last: BTreeMap<Vec<u8>, (Operation, bool)> = BTreeMap::new();
    for operation in operations {
        let was_put = last.get(&operation.key).is_some_and(|(earlier, was_put)| *was_put || earlier.value.is_some());
        last.insert(operation.key.clone(), (operation, was_put));
    }
    last.into_values()
}

/// A failed renewal is retried. If the lease expires meanwhile, the revision check in `apply` stops the replay.
async fn renew(client: Client, leases: Leases) {
    loop {
        let now = Instant::now();
        let due: Vec<i64> = leases.lock().iter().filter(|(_, held)| held.renew_at <= now).map(|(&id, _)| id).collect();
        stream::iter(due)
            .for_each_concurrent(64, |lease| {
                let (mut client, leases) = (client.clone(), &leases);
                async move {
                    let Ok((mut keeper, mut answers)) = client.lease_keep_alive(lease).await else { return };
                    let (Ok(()), Ok(Some(answer))) = (keeper.keep_alive().await, answers.message().await) else {
                        return;
                    };
                    if let Some(held) = leases.lock().get_mut(&lease) {
                        held.renew_at = now + Duration::from_secs(answer.ttl().unsigned_abs()) / 8;
                    }
                }
            })
            .await;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
