//! Classifies the pods that have a set's label: replicas, ended, terminating, orphaned or relabelled.

use std::collections::HashSet;

use chrono::TimeDelta;
use operator_core::Time;

use super::{limits::Limits, observed::Observed};
use crate::{
    api::{PodSet, PodSetStatus},
    names::NameOwner,
    pod::Pod,
    template,
};

pub(super) struct ClassifiedPods<'a> {
    name: &'a str,
    uid: &'a str,
    pub(super) desired: usize,
    pub(super) limits: Limits,
    /// How many pods there may be above `desired` now: one for each outdated pod, up to `maxSurge`.
    pub(super) surge: usize,
    pub(super) now: Time,
    /// The pods that count, in the order of their names. Those that are about to be adopted are among them.
    pub(super) replicas: Vec<&'a Pod>,
    pub(super) ended: Vec<&'a Pod>,
    /// Pods that are being deleted and may still run, also those of a deleted set of this name.
    pub(super) terminating: Vec<&'a Pod>,
    pub(super) orphans: Vec<&'a Pod>,
    pub(super) relabelled: Vec<&'a Pod>,
    /// How many live pods belong to a deleted set of this name. They will be either deleted or orphaned. If we had
    /// replaced them by then, adopting the orphans would give too many pods.
    pub(super) from_previous_set: usize,
    observed: &'a Observed,
    pods_to_delete: HashSet<&'a str>,
    template: String,
    min_ready: TimeDelta,
}

/// What ties a pod to the set.
enum Claim {
    Owned,
    Relabelled,
    PreviousSet,
    Orphan,
}

impl<'a> ClassifiedPods<'a> {
    pub(super) fn classify(set: &'a PodSet, observed: &'a Observed, now: Time) -> Self {
        let mut classified = Self {
            name: set.metadata.name.as_deref().unwrap_or_default(),
            uid: set.metadata.uid.as_deref().unwrap_or_default(),
            desired: set.spec.replicas as usize,
            limits: Limits::of(set),
            surge: 0,
            now,
            replicas: Vec::with_capacity(observed.pods.len()),
            ended: Vec::new(),
            terminating: Vec::new(),
            orphans: Vec::new(),
            relabelled: Vec::new(),
            from_previous_set: 0,
            observed,
            pods_to_delete: set.spec.pods_to_delete.iter().flatten().map(String::as_str).collect(),
            template: template::hash(set),
            min_ready: TimeDelta::seconds(set.spec.min_ready_seconds.unwrap_or(0).into()),
        };
        observed.pods.iter().for_each(|pod| classified.add(pod));
        classified.surge = classified.limits.max_surge.min(classified.count(|pod| !classified.is_updated(pod)));
        classified
    }

    fn add(&mut self, pod: &'a Pod) {
        let is_adoptable = pod.summary.template.is_some() && !pod.summary.relabelled;
        let claim = match &pod.meta.owner {
            Some(owner) if *owner.uid == *self.uid && pod.summary.relabelled => Claim::Relabelled,
            Some(owner) if *owner.uid == *self.uid => Claim::Owned,
            Some(owner) if is_adoptable && &*owner.kind == "PodSet" && *owner.name == *self.name => Claim::PreviousSet,
            None if is_adoptable => Claim::Orphan,
            _ => return,
        };
        match claim {
            Claim::Relabelled => self.relabelled.extend((!pod.meta.deleting).then_some(pod)),
            _ if pod.meta.deleting => self.terminating.extend((!pod.summary.has_ended()).then_some(pod)),
            Claim::Owned => self.add_owned(pod),
            Claim::PreviousSet => self.from_previous_set += usize::from(!pod.summary.has_ended()),
            Claim::Orphan => {
                self.orphans.push(pod);
                self.add_owned(pod);
            }
        }
    }

    fn add_owned(&mut self, pod: &'a Pod) {
        if pod.summary.has_ended() { self.ended.push(pod) } else { self.replicas.push(pod) }
    }

    /// How many replicas there should be now.
    pub(super) fn target(&self) -> usize {
        self.desired + self.surge
    }

    pub(super) fn shortfall(&self) -> usize {
        self.target().saturating_sub(self.replicas.len() + self.from_previous_set)
    }

    /// The part of the shortfall that need not wait for terminating pods.
    pub(super) fn room(&self) -> usize {
        let running = self.replicas.len() + self.from_previous_set + self.terminating.len();
        self.shortfall().min(self.limits.max_running.map_or(usize::MAX, |limit| limit.saturating_sub(running)))
    }

    pub(super) fn is_listed(&self, name: &str) -> bool {
        self.pods_to_delete.contains(name)
    }

    /// The set's own pods that `podsToDelete` names. They count until they are deleted, since a delete can fail.
    pub(super) fn listed(&self) -> impl Iterator<Item = &'a Pod> {
        self.replicas.iter().chain(&self.ended).copied().filter(|pod| self.is_listed(&pod.meta.key.name))
    }

    pub(super) fn name_owner(&self, name: &str) -> Option<NameOwner> {
        let counts = || self.replicas.binary_search_by_key(&name, |pod| &pod.meta.key.name).is_ok();
        let is_unusable = self.observed.is_taken(name) || self.is_listed(name);
        is_unusable.then(|| if counts() { NameOwner::Replica } else { NameOwner::Other })
    }

    pub(super) fn is_updated(&self, pod: &Pod) -> bool {
        pod.summary.template.as_deref() == Some(&self.template)
    }

    pub(super) fn is_available(&self, pod: &Pod) -> bool {
        pod.summary.state.ready && self.available_from(pod).is_none_or(|from| from <= self.now)
    }

    /// Whether deleting the pod costs capacity. A surge is there to keep the available pods, so during one a pod that
    /// is only ready does not count yet.
    pub(super) fn serves(&self, pod: &Pod) -> bool {
        if self.surge > 0 { self.is_available(pod) } else { pod.summary.state.ready }
    }

    /// Without `minReadySeconds` no time is compared, since the node's clock may be ahead of ours.
    fn available_from(&self, pod: &Pod) -> Option<Time> {
        let state = &pod.summary.state;
        state.ready_changed.filter(|_| state.ready && !self.min_ready.is_zero()).map(|since| since + self.min_ready)
    }

    /// When the next ready pod becomes available.
    pub(super) fn next_available(&self) -> Option<Time> {
        self.replicas.iter().filter_map(|pod| self.available_from(pod)).filter(|from| *from > self.now).min()
    }

    pub(super) fn count(&self, test: impl Fn(&Pod) -> bool) -> usize {
        self.replicas.iter().filter(|pod| test(pod)).count()
    }

    pub(super) fn status(&self, selector: String, next_serial: u64) -> PodSetStatus {
        PodSetStatus {
            replicas: self.replicas.len() as u32,
            pod_names: self.replicas.iter().map(|pod| pod.meta.key.name.to_string()).collect(),
            ready_replicas: self.count(|pod| pod.summary.state.ready) as u32,
            available_replicas: self.count(|pod| self.is_available(pod)) as u32,
            updated_replicas: self.count(|pod| self.is_updated(pod)) as u32,
            selector,
            next_serial,
            ..PodSetStatus::default()
        }
    }
}
