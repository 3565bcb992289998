//! Clients that read, write and watch throughout the run, and the record of all that they are told.

mod access;
mod clients;
mod members;
mod watchers;

use std::{collections::BTreeMap, ops::RangeInclusive, sync::Arc, time::Duration};

use e2e::eventually;
use etcd_client::{GetOptions, KeyValue};
use parking_lot::Mutex;
use tokio::{sync::RwLock, task::JoinSet, time::timeout};

use self::access::Access;
pub(crate) use self::members::Members;
use crate::{
    history::{ClusterId, PREFIX, Pair, Pairs, Replacement, Revision, Round, State, Value},
    site::{HEAL_WITHIN, Site},
};

const CLIENTS: u32 = 4;
const WATCHERS: u32 = 2;
/// A request that takes longer is given up, and the next goes over a new connection, perhaps to another member.
const TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Workload {
    shared: Arc<Shared>,
    tasks: JoinSet<()>,
}

struct Shared {
    access: Access,
    round: Mutex<Round>,
    /// Each request holds it for reading, so that a round can end with none in flight.
    gate: RwLock<()>,
    /// The revision that each watcher has reached.
    watched: Mutex<BTreeMap<u32, Revision>>,
    /// The revision at which each restored cluster began.
    bases: Mutex<BTreeMap<ClusterId, Revision>>,
    members: Mutex<Members>,
}

impl Workload {
    /// Also returns the cluster's ID.
    pub(crate) async fn start(site: &Site, seed: u64) -> (Self, ClusterId) {
        let shared = Arc::new(Shared {
            access: Access::new(site).await,
            round: Mutex::default(),
            gate: RwLock::default(),
            watched: Mutex::new((0..WATCHERS).map(|watcher| (watcher, 1)).collect()),
            bases: Mutex::default(),
            members: Mutex::default(),
        });
        let mut workload = Self { shared: shared.clone(), tasks: JoinSet::new() };
        let (cluster, _) = workload.read(0).await;
        workload.tasks.spawn(access::refresh(shared.clone()));
        workload.tasks.spawn(members::sample(shared.clone()));
        for watcher in 0..WATCHERS {
            workload.tasks.spawn(watchers::watch(shared.clone(), watcher));
        }
        for client in 0..CLIENTS {
            workload.tasks.spawn(clients::call(shared.clone(), client, seed));
        }
        (workload, cluster)
    }

    /// As they were a moment ago.
    pub(crate) fn members(&self) -> Members {
        self.shared.members.lock().clone()
    }

    /// Holds the clients back until the watchers have caught up and `check` has returned. `restored` are the revisions
    /// that the user has allowed the database to go back to in this round.
    pub(crate) async fn end_round<T>(
        &mut self,
        restored: Option<RangeInclusive<Revision>>,
        check: impl FnOnce(Round) -> T,
    ) -> T {
        assert!(self.tasks.try_join_next().is_none(), "a client has panicked");
        let _closed = self.shared.gate.write().await;
        // An unanswered write may still land, so the data is read again until the watchers are just there.
        let end = eventually("the watchers to catch up", 60, async || {
            let (cluster, state) = self.read(0).await;
            self.shared.watched.lock().values().all(|revision| *revision == state.revision).then_some((cluster, state))
        })
        .await;
        let mut round = Round { end, ..std::mem::take(&mut *self.shared.round.lock()) };
        let base = self.shared.bases.lock().get(&round.end.0).copied();
        if let Some((allowed, base)) = restored.zip(base) {
            round.replacement =
                Some(Replacement { allowed, base: State { revision: base, ..self.read(base).await.1 } });
        }
        check(round)
    }

    pub(crate) async fn compare_hashes(&self) {
        members::compare_hashes(&self.shared).await;
    }

    /// All data at a revision, or at the latest if that is 0.
    async fn read(&self, revision: Revision) -> (ClusterId, State) {
        let read = async || {
            let mut client = self.shared.access.as_user().await.kv_client().max_decoding_message_size(usize::MAX);
            let answer =
                client.get(PREFIX, Some(GetOptions::new().with_prefix().with_revision(revision))).await.ok()?;
            let header = answer.header()?;
            Some((header.cluster_id(), State { revision: header.revision(), pairs: pairs(answer.kvs()) }))
        };
        eventually("a read of all data", HEAL_WITHIN, async || timeout(TIMEOUT * 20, read()).await.ok()?).await
    }
}

pub(crate) fn pairs(found: &[KeyValue]) -> Pairs {
    found.iter().map(|it| (key(it), Pair { value: value(it), modified: it.mod_revision() })).collect()
}

fn key(pair: &KeyValue) -> String {
    String::from_utf8_lossy(pair.key()).into()
}

fn value(pair: &KeyValue) -> Value {
    let value = pair.value_str().ok().and_then(|text| text.parse().ok());
    value.unwrap_or_else(|| panic!("no client has written {pair:?}"))
}
