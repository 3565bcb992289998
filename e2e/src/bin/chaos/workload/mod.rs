//! Clients that read, write and watch throughout the run, and the record of all that they are told.

mod access;
mod clients;
mod decode;
mod members;
mod sampler;
mod shared;
mod watchers;

use std::{ops::RangeInclusive, sync::Arc};

use e2e::eventually;
use etcd_client::GetOptions;
use parking_lot::Mutex;
use tokio::{sync::RwLock, task::JoinSet, time::timeout};

use self::{
    access::Access,
    clients::CLIENTS,
    shared::{Shared, TIMEOUT},
};
pub(crate) use self::{decode::pairs, members::Members};
use crate::{
    history::{ClusterId, PREFIX, Replacement, Revision, Round, State},
    site::{HEAL_WITHIN, Site},
};

const WATCHERS: u32 = 2;

pub(crate) struct Workload {
    shared: Arc<Shared>,
    tasks: JoinSet<()>,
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
        let refreshed = shared.clone();
        workload.tasks.spawn(async move { refreshed.access.refresh().await });
        workload.tasks.spawn(sampler::sample(shared.clone()));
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
        sampler::compare_hashes(&self.shared).await;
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
