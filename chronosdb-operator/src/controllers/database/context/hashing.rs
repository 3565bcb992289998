//! Hashes the members' data in the background. Hashing reads all of the data, so a result is reused while the members'
//! pods stay the same.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use chronosdb_etcd::admin::KvHash;
use chronosdb_protocol::Ordinal;
use operator_core::Key;
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use crate::lifecycle::queries::HashKey;

/// A small database is hashed within the reconcile that asks for it.
const WAIT_FOR: Duration = Duration::from_secs(2);
const KEEP_RESULT_FOR: Duration = Duration::from_mins(10);

#[derive(Default)]
pub struct Hashing(Mutex<HashMap<Key, HashTask>>);

struct HashTask {
    key: HashKey,
    result: watch::Receiver<Option<HashResult>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Clone)]
struct HashResult {
    hashes: Option<Vec<KvHash>>,
    valid_until: Instant,
}

impl Hashing {
    /// `None` while hashing is under way, or if it failed. `hash` returns one hash for each member, in order.
    pub async fn of<F>(
        &self,
        database: &Key,
        key: HashKey,
        hash: impl Fn() -> F + Send + 'static,
    ) -> Option<BTreeMap<Ordinal, KvHash>>
    where
        F: Future<Output = Option<Vec<KvHash>>> + Send,
    {
        let ordinals: Vec<_> = key.members.iter().map(|(ordinal, _)| *ordinal).collect();
        let is_valid = |entry: &&HashTask| {
            entry.key == key && entry.result.borrow().as_ref().is_none_or(|result| Instant::now() < result.valid_until)
        };
        let known = self.0.lock().get(database).filter(is_valid).map(|entry| entry.result.clone());
        let result = match known {
            Some(result) => result.borrow().clone(),
            None => {
                let (sender, mut result) = watch::channel(None);
                let task = tokio::spawn(async move { drop(sender.send_replace(Some(hash_and_confirm(hash).await))) });
                let entry = HashTask { key, result: result.clone(), _task: AbortOnDropHandle::new(task) };
                self.0.lock().insert(database.clone(), entry);
                timeout(WAIT_FOR, result.wait_for(Option::is_some)).await.ok()?.ok()?.clone()
            }
        };
        Some(ordinals.into_iter().zip(result?.hashes?).collect())
    }

    pub fn forget(&self, database: &Key) {
        self.0.lock().remove(database);
    }
}

async fn hash_and_confirm<F: Future<Output = Option<Vec<KvHash>>>>(hash: impl Fn() -> F) -> HashResult {
    let started = Instant::now();
    let mut hashes = hash().await;
    // A difference gets a member replaced, so it must show twice.
    if hashes.as_ref().is_some_and(|hashes| hashes.array_windows().any(|[one, next]| one != next)) {
        hashes = hash().await;
    }
    // However large the data, the members spend no more than a tenth of their time on this.
    let pause = (started.elapsed() * 10).max(if hashes.is_some() { KEEP_RESULT_FOR } else { WAIT_FOR });
    HashResult { hashes, valid_until: Instant::now() + pause }
}

#[cfg(test)]
mod tests {
    use std::sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    };

    use super::*;

    #[tokio::test]
    async fn the_same_members_are_hashed_once_however_long_it_takes_and_twice_if_they_differ() {
        let (hashing, count) = (Hashing::default(), Arc::new(AtomicU32::new(0)));
        let (finish, may_finish) = watch::channel(false);
        let observe = async |pod: &str, sums: [u32; 2]| {
            let (count, may_finish) = (count.clone(), may_finish.clone());
            let hash = move || {
                count.fetch_add(1, Ordering::Relaxed);
                let mut may_finish = may_finish.clone();
                async move {
                    may_finish.wait_for(|may| *may).await.ok()?;
                    Some(sums.map(|sum| KvHash { revision: 1, compacted: 0, sum }).into())
                }
            };
            let key =
                HashKey { members: vec![(Ordinal(0), pod.into()), (Ordinal(1), pod.into())], verifying_since: None };
            let hashes = hashing.of(&Key::new("ns", "db"), key, hash).await;
            hashes.map(|hashes| hashes.values().map(|hash| hash.sum).collect::<Vec<_>>())
        };

        assert_eq!([observe("first", [1, 1]).await, observe("first", [1, 1]).await], [None, None]);
        finish.send_replace(true);
        tokio::task::yield_now().await;
        assert_eq!((observe("first", [1, 1]).await, count.load(Ordering::Relaxed)), (Some(vec![1, 1]), 1));
        for _ in 0..3 {
            assert_eq!((observe("second", [1, 2]).await, count.load(Ordering::Relaxed)), (Some(vec![1, 2]), 3));
        }
    }
}
