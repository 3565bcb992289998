//! Classifies the pods that have a set's label: replicas, ended, orphaned or relabelled.

use chrono::TimeDelta;
use operator_core::Time;

use super::observed::Observed;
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
    pub(super) now: Time,
    /// The pods that count, in the order of their names. Those that are about to be adopted are among them.
    pub(super) replicas: Vec<&'a Pod>,
    pub(super) ended: Vec<&'a Pod>,
    pub(super) orphans: Vec<&'a Pod>,
    pub(super) relabelled: Vec<&'a Pod>,
    /// How many live pods belong to a deleted set of this name. They will be either deleted or orphaned. If we had
    /// replaced them by then, adopting the orphans would give too many pods.
    pub(super) from_previous_set: usize,
    observed: &'a Observed,
    template: String,
    min_ready: TimeDelta,
}

impl<'a> ClassifiedPods<'a> {
    pub(super) fn classify(set: &'a PodSet, observed: &'a Observed, now: Time) -> Self {
        let mut classified = Self {
            name: set.metadata.name.as_deref().unwrap_or_default(),
            uid: set.metadata.uid.as_deref().unwrap_or_default(),
            desired: set.spec.replicas as usize,
            now,
            replicas: Vec::with_capacity(observed.pods.len()),
            ended: Vec::new(),
            orphans: Vec::new(),
            relabelled: Vec::new(),
            from_previous_set: 0,
            observed,
            template: template::hash(set),
            min_ready: TimeDelta::seconds(set.spec.min_ready_seconds.unwrap_or(0).into()),
        };
        observed.pods.iter().filter(|pod| !pod.meta.deleting).for_each(|pod| classified.add(pod));
        classified
    }

    fn add(&mut self, pod: &'a Pod) {
        let is_adoptable = pod.summary.template.is_some() && !pod.summary.relabelled;
        match &pod.meta.owner {
            Some(owner) if *owner.uid == *self.uid && pod.summary.relabelled => self.relabelled.push(pod),
            Some(owner) if *owner.uid == *self.uid => self.add_owned(pod),
            Some(owner) if is_adoptable && &*owner.kind == "PodSet" && *owner.name == *self.name => {
                self.from_previous_set += usize::from(!pod.summary.has_ended());
            }
            None if is_adoptable => {
                self.orphans.push(pod);
                self.add_owned(pod);
            }
            _ => {}
        }
    }

    fn add_owned(&mut self, pod: &'a Pod) {
        if pod.summary.has_ended() { self.ended.push(pod) } else { self.replicas.push(pod) }
    }

    pub(super) fn name_owner(&self, name: &str) -> Option<NameOwner> {
        let counts = || self.replicas.binary_search_by_key(&name, |pod| &pod.meta.key.name).is_ok();
        self.observed.is_taken(name).then(|| if counts() { NameOwner::Replica } else { NameOwner::Other })
    }

    pub(super) fn is_updated(&self, pod: &Pod) -> bool {
        pod.summary.template.as_deref() == Some(&self.template)
    }

    pub(super) fn is_available(&self, pod: &Pod) -> bool {
        pod.summary.state.ready && self.available_from(pod).is_none_or(|from| from <= self.now)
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
