//! The pods that the API server has, and the operator's cache of them, which lags.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use operator_core::Object;

use super::pick;
use crate::pod::{Pod, PodSummary};

type Draft = Object<PodSummary>;

#[derive(Default)]
pub(super) struct Cluster {
    pods: BTreeMap<Arc<str>, Pod>,
    /// Every change has a version, which is also the time in seconds.
    pub(super) version: u64,
    watch: VecDeque<(u64, Arc<str>, Option<Pod>)>,
    /// With the version of each entry, and those of deleted pods.
    cache: BTreeMap<Arc<str>, (u64, Option<Pod>)>,
}

pub(super) fn start(pod: &mut Draft) {
    pod.summary.state.ready = true;
}

impl Cluster {
    pub(super) fn pods(&self) -> impl Iterator<Item = &Pod> + Clone {
        self.pods.values()
    }

    pub(super) fn get(&self, name: &str) -> Option<&Pod> {
        self.pods.get(name)
    }

    pub(super) fn cached(&self) -> impl Iterator<Item = &Pod> {
        self.cache.values().filter_map(|(_, pod)| pod.as_ref())
    }

    pub(super) fn is_watch_behind(&self) -> bool {
        !self.watch.is_empty()
    }

    pub(super) fn change(&mut self, pod: &Pod, change: impl FnOnce(&mut Draft)) {
        let mut changed = Object::clone(pod);
        change(&mut changed);
        self.store(&pod.meta.key.name, Some(changed.into()));
    }

    pub(super) fn change_one(&mut self, which: usize, change: impl FnOnce(&mut Draft)) {
        if let Some(pod) = pick(self.pods(), which).cloned() {
            self.change(&pod, change);
        }
    }

    pub(super) fn change_all(&mut self, filter: impl Fn(&Pod) -> bool, change: impl Fn(&mut Draft)) {
        let pods: Vec<Pod> = self.pods().filter(|pod| filter(pod)).cloned().collect();
        pods.iter().for_each(|pod| self.change(pod, &change));
    }

    pub(super) fn remove(&mut self, pod: &Pod) {
        self.store(&pod.meta.key.name, None);
    }

    /// The watch delivers up to `count` events.
    pub(super) fn deliver(&mut self, count: usize) {
        let events: Vec<_> = self.watch.drain(..count.min(self.watch.len())).collect();
        events.into_iter().for_each(|event| self.learn(event));
    }

    /// The answer to the last write reaches the cache ahead of the watch.
    pub(super) fn answer(&mut self) {
        if let Some(event) = self.watch.back().cloned() {
            self.learn(event);
        }
    }

    fn store(&mut self, name: &Arc<str>, pod: Option<Pod>) {
        self.version += 1;
        match &pod {
            Some(pod) => self.pods.insert(name.clone(), pod.clone()),
            None => self.pods.remove(name),
        };
        // A released pod has lost the set's label, and so leaves the watch.
        let watched = pod.filter(|pod| !pod.summary.relabelled || pod.meta.owner.is_some());
        self.watch.push_back((self.version, name.clone(), watched));
    }

    fn learn(&mut self, (version, name, pod): (u64, Arc<str>, Option<Pod>)) {
        if self.cache.get(&name).is_none_or(|(known, _)| *known < version) {
            self.cache.insert(name, (version, pod));
        }
    }
}
