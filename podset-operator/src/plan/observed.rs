//! What the plan knows of a set's pods.

use std::{collections::BTreeSet, sync::Arc};

use operator_core::{Key, Meta};

use crate::{api::PodSet, names::Names, pod::Pod};

pub(crate) struct Observed {
    /// The pods whose label names the set, in the order of their names.
    pub(crate) pods: Vec<Pod>,
    pub(crate) memory: Memory,
}

/// What the pod cache cannot show. A restarted operator needs none of it, since it starts from a fresh list.
#[derive(Clone, Default)]
pub(crate) struct Memory {
    /// Names in the set's sequence that are taken by pods that are not the set's, or by entries of `podsToDelete`.
    pub(crate) taken: Vec<Arc<str>>,
    /// Pods that left the cache without being deleted, most likely because the set's label was taken off.
    pub(crate) departed: Vec<Key>,
    /// Names whose last create got no response. The cached pod of such a name may be from an earlier create.
    pub(crate) unanswered: BTreeSet<Arc<str>>,
    /// The UIDs of pods whose delete got no response. The cache may show them as available when they are not.
    pub(crate) unanswered_deletes: BTreeSet<Box<str>>,
    /// All names before this serial number were seen taken. The stored one may be behind it.
    pub(super) serial: u64,
    /// The UID of the set whose serial number that is.
    uid: Option<String>,
}

impl Memory {
    /// The API server has the pod as the cache does.
    pub(crate) fn confirm(&mut self, pod: &Meta) {
        self.unanswered.remove(&pod.key.name);
        self.unanswered_deletes.remove(&pod.uid);
    }

    /// No pod of the set has this name, and none will.
    pub(crate) fn skip(&mut self, name: Arc<str>) {
        self.unanswered.remove(&name);
        self.taken.push(name);
    }
}

impl Observed {
    /// Also updates `memory` with the names that these pods have taken.
    pub(crate) fn new(set: &PodSet, pods: Vec<Pod>, memory: &mut Memory) -> Self {
        if memory.uid != set.metadata.uid {
            (memory.uid, memory.serial) = (set.metadata.uid.clone(), 0);
            memory.unanswered.clear();
        }
        memory.unanswered_deletes.retain(|uid| pods.iter().any(|pod| pod.meta.uid == *uid && !pod.meta.deleting));
        let mut observed = Self { pods, memory: memory.clone() };
        let is_known_taken = |name: &str| observed.is_taken(name) && !observed.memory.unanswered.contains(name);
        memory.serial = Names::of(set).advance(memory.serial.max(set.stored_serial()), is_known_taken);
        observed.memory.serial = memory.serial;
        observed
    }

    /// The cached pods that we may since have deleted, or replaced by a new pod of the same name.
    pub(super) fn unconfirmed(&self) -> Vec<&Pod> {
        let Memory { unanswered, unanswered_deletes, .. } = &self.memory;
        let is_in_doubt =
            |pod: &&Pod| unanswered.contains(&pod.meta.key.name) || unanswered_deletes.contains(&pod.meta.uid);
        self.pods.iter().filter(is_in_doubt).collect()
    }

    pub(super) fn is_taken(&self, name: &str) -> bool {
        self.pods.binary_search_by_key(&name, |pod| &pod.meta.key.name).is_ok()
            || self.memory.taken.iter().any(|taken| **taken == *name)
    }
}
