//! Counts the slots of `--max-backup-jobs`. Each existing Job holds a slot, so the count survives a restart.
//! Reservations in memory cover only the time between deciding to create a Job and seeing it in the cache.

pub mod queue;

use std::{collections::BTreeMap, sync::Arc};

use chrono::{TimeDelta, Utc};
use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use operator_core::{Cache, Key, Object, Time};
use parking_lot::Mutex;

use self::queue::{Entry, Queue, Wait, Waiters};
use crate::{
    controllers::shared::job_progress::has_ended,
    state::{backup_summary::BackupSummary, names::DATABASE_LABEL},
};

/// Marks the Job of a backup that a restore or an upgrade is waiting for. Such a Job needs no slot.
pub const URGENT: &str = "db.novacraft.com/urgent";
/// A namespace that cannot be listed holds up the others no longer than this.
const LISTED_WITHIN: TimeDelta = TimeDelta::seconds(30);

/// One backup's position in the queue.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct JobSlot {
    /// When the backup reserved a slot. Set only until its Job exists.
    pub reserved: Option<Time>,
    /// Why the backup cannot take a slot now. If it holds one already: another backup is waiting for that slot.
    pub wait: Option<Wait>,
    /// No other backup of its database has waited longer.
    pub is_first: bool,
}

pub struct JobSlots {
    limit: usize,
    /// The namespaces that the operator watches.
    namespaces: Vec<Arc<str>>,
    jobs: Cache,
    backups: Cache<BackupSummary>,
    waiters: Arc<Mutex<Waiters>>,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// By backup.
    reserved: BTreeMap<Key, Entry>,
    served: BTreeMap<Key, Time>,
    counting_since: Option<Time>,
}

impl JobSlots {
    pub fn new(limit: usize, namespaces: Vec<Arc<str>>, jobs: Cache, backups: Cache<BackupSummary>) -> Self {
        let waiters = Arc::<Mutex<Waiters>>::default();
        let listener = waiters.clone();
        backups.on_change(move |backup| {
            if let Some(entry) = waiter(backup) {
                listener.lock().insert(entry);
            }
        });
        Self { limit, namespaces, jobs, backups, waiters, memory: Mutex::default() }
    }

    pub fn observe(&self, entry: &Entry) -> JobSlot {
        let mut memory = self.memory.lock();
        let (reserved, queue) = (memory.reserved.get(&entry.backup).map(|it| it.since), self.queue(&memory));
        let is_counting =
            reserved.is_none() && !queue.holders.contains_key(&entry.backup) && self.is_counting(&mut memory);
        drop(memory);
        let is_first = queue.is_first(entry);
        JobSlot { reserved, wait: if is_counting { Some(Wait::Counting) } else { queue.turn(entry).err() }, is_first }
    }

    /// Reserves a slot. Does nothing if another backup has taken the slot since it was observed.
    pub fn take(&self, entry: &Entry) {
        let (mut memory, now) = (self.memory.lock(), Utc::now());
        let queue = self.queue(&memory);
        let busy: Vec<Key> =
            queue.waiters.iter().map(|it| &it.database).chain(queue.holders.values()).cloned().collect();
        if queue.turn(entry).is_ok() {
            let is_busy = |key: &Key, it: &Key| it == key || (key.name.is_empty() && it.namespace == key.namespace);
            memory.served.retain(|key, _| busy.iter().any(|it| is_busy(key, it)));
            memory.served.extend([(entry.database.sibling(""), now), (entry.database.clone(), now)]);
            memory.reserved.insert(entry.backup.clone(), Entry { since: now, ..entry.clone() });
        }
    }

    pub fn release(&self, backup: &Key) {
        self.memory.lock().reserved.remove(backup);
    }

    /// The backups that may take a slot after this Job has changed.
    pub fn next_after(&self, job: &Object) -> Vec<Key> {
        if owner(job).is_none() {
            return Vec::new();
        }
        let queue = self.queue(&self.memory.lock());
        queue.admitted().into_iter().map(|entry| entry.backup.clone()).collect()
    }

    fn is_counting(&self, memory: &mut Memory) -> bool {
        let (now, is_listed) = (Utc::now(), self.namespaces.iter().all(|it| self.jobs.has_listed(it)));
        memory.counting_since = memory.counting_since.or(Some(now)).filter(|_| !is_listed);
        memory.counting_since.is_some_and(|since| now - since < LISTED_WITHIN)
    }

    fn queue(&self, memory: &Memory) -> Queue {
        let holder = |object: &Arc<Object>| {
            let backup = owner(object).filter(|_| !object.meta.deleting)?;
            let job =
                object.decode::<Job>().ok().filter(|it| !has_ended(it) && !it.annotations().contains_key(URGENT))?;
            Some((backup, object.meta.key.sibling(job.labels().get(DATABASE_LABEL)?)))
        };
        // The cache does not report deletions to listeners, so each entry is checked.
        let is_waiting =
            |entry: &Entry| self.backups.get(&entry.backup).and_then(|it| waiter(&it)).as_ref() == Some(entry);
        let reserved = memory.reserved.values().map(|it| (it.backup.clone(), it.database.clone()));
        Queue {
            limit: self.limit,
            holders: self.jobs.within("").iter().filter_map(holder).chain(reserved).collect(),
            waiters: self.waiters.lock().first(self.limit, is_waiting),
            served: memory.served.clone(),
        }
    }
}

fn waiter(backup: &Object<BackupSummary>) -> Option<Entry> {
    let (key, summary) = (&backup.meta.key, &backup.summary);
    let since = summary.status.queued_since.filter(|_| !backup.meta.deleting && !summary.is_remembered)?;
    Some(Entry { backup: key.clone(), database: key.sibling(&summary.database), since })
}

fn owner(job: &Object) -> Option<Key> {
    let owner = job.meta.owner.as_ref().filter(|owner| &*owner.kind == "ChronosDBBackup")?;
    Some(job.meta.key.sibling(&owner.name))
}
