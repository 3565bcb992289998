//! What must hold in every history. The limits are worked out here again, so that a mistake in the plan's shows.

use super::{
    cluster::Cluster,
    history::{Options, Surge},
};
use crate::{
    api::{PodSet, PodSetStatus},
    pod::Pod,
    template,
};

pub(super) const TOO_MANY: &str = "more pods than were asked for";
pub(super) const TOO_MANY_RUNNING: &str = "too many pods run, terminating ones included";
pub(super) const TOO_FEW_AVAILABLE: &str = "a delete leaves too few pods available";
pub(super) const UNLISTED_POD_DELETED: &str = "a pod is deleted in place of a listed one";
pub(super) const FOREIGN_POD_DELETED: &str = "a listed pod is deleted that is not the set's";
pub(super) const LISTED_NAME_REUSED: &str = "a new pod gets a listed name";

#[derive(Default)]
pub(super) struct Invariants {
    /// The most pods that were asked for since the operator last knew the fate of all its requests. A create from
    /// before a scale-down may land after it.
    allowed: usize,
    /// Likewise with terminating pods.
    allowed_running: usize,
    /// The UIDs of pods that were orphaned before the operator saw them. They do not count until it has.
    unseen_orphans: Vec<Box<str>>,
    /// The UIDs of pods that the operator deleted before its next reconcile began, whether or not it learned so.
    pub(super) deleted: Vec<Box<str>>,
}

impl Invariants {
    pub(super) fn recreated(&mut self, cluster: &Cluster) {
        let is_unseen = |pod: &&Pod| !cluster.cached().any(|cached| cached.meta.uid == pod.meta.uid);
        self.unseen_orphans = cluster.pods().filter(is_unseen).map(|pod| pod.meta.uid.clone()).collect();
    }

    pub(super) fn begin_reconcile(&mut self, set: &PodSet, options: Options, cluster: &Cluster, is_calm: bool) {
        if is_calm {
            (self.allowed, self.allowed_running) = (0, 0);
        }
        let (replicas, surge, hash) = (set.spec.replicas as usize, max_surge(set, options), template::hash(set));
        let is_rolling = cluster.cached().any(|pod| counts(pod) && !is_of(pod, &hash));
        self.allowed = self.allowed.max(if is_rolling { replicas + surge } else { replicas });
        self.allowed_running =
            self.allowed_running.max(if options.awaits_termination { replicas + surge } else { usize::MAX });
    }

    /// After a create has landed.
    pub(super) fn check_count(&self, cluster: &Cluster) -> Result<(), String> {
        let pods = cluster.pods().filter(|pod| !self.unseen_orphans.contains(&pod.meta.uid));
        let (count, running) = (pods.clone().filter(|pod| counts(pod)).count(), pods.filter(|pod| runs(pod)).count());
        check(count <= self.allowed, TOO_MANY, || format!("{count}, not {}", self.allowed))?;
        check(running <= self.allowed_running, TOO_MANY_RUNNING, || format!("{running}, not {}", self.allowed_running))
    }

    /// Before deletes are sent. What others did to pods counts only once the cache shows it, except to a listed pod.
    pub(super) fn check_deletes(
        &self,
        set: &PodSet,
        options: Options,
        cluster: &Cluster,
        pods: &[Pod],
    ) -> Result<(), String> {
        let replicas = set.spec.replicas as usize;
        let (listed, chosen): (Vec<&Pod>, Vec<&Pod>) = pods.iter().partition(|pod| is_listed(set, &pod.meta.key.name));
        for pod in listed {
            let live = cluster.get(&pod.meta.key.name).filter(|live| live.meta.uid == pod.meta.uid);
            let is_ours = live.is_none_or(|live| !live.summary.relabelled && live.meta.owner.is_some());
            check(is_ours, FOREIGN_POD_DELETED, || pod.meta.key.to_string())?;
        }

        let hash = template::hash(set);
        let is_wanted = |pod: &Pod| counts(pod) && !is_listed(set, &pod.meta.key.name);
        let is_left = |pod: &Pod| !pods.iter().any(|deleted| deleted.meta.uid == pod.meta.uid);
        if chosen.iter().any(|pod| counts(pod) && is_of(pod, &hash)) {
            let left = cluster.cached().filter(|pod| is_wanted(pod) && is_left(pod)).count();
            check(left >= replicas, UNLISTED_POD_DELETED, || format!("{left} of {replicas} are left"))?;
        }

        let is_available = |pod: &Pod| counts(pod) && pod.summary.state.ready && !self.deleted.contains(&pod.meta.uid);
        if chosen.iter().any(|pod| is_available(pod)) {
            let left = cluster.cached().filter(|pod| is_available(pod) && is_left(pod)).count();
            let default = if max_surge(set, options) > 0 { 0 } else { (replicas / 4).max(1) };
            let needed = replicas.saturating_sub(options.max_unavailable.unwrap_or(default));
            check(left >= needed, TOO_FEW_AVAILABLE, || format!("{left}, not {needed}"))?;
        }
        Ok(())
    }
}

/// Before a create is sent.
pub(super) fn check_name(set: &PodSet, name: &str) -> Result<(), String> {
    check(!is_listed(set, name), LISTED_NAME_REUSED, || name.into())
}

pub(super) fn check_converged(set: &PodSet, cluster: &Cluster, status: &PodSetStatus) -> Result<(), String> {
    let (pods, hash) = (cluster.pods().filter(|pod| counts(pod)), template::hash(set));
    let count = pods.clone().count();
    check(count == set.spec.replicas as usize && status.replicas == set.spec.replicas, "ready", || {
        format!("{count} pods")
    })?;
    let unwanted = pods.clone().find(|pod| !is_of(pod, &hash) || is_listed(set, &pod.meta.key.name));
    check(unwanted.is_none(), "ready with an outdated or listed pod", || format!("{unwanted:?}"))
}

fn check(holds: bool, invariant: &str, details: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(format!("{invariant}: {}", details())) }
}

fn max_surge(set: &PodSet, options: Options) -> usize {
    match options.surge {
        Surge::Unset => 0,
        Surge::One => 1,
        Surge::Half => set.spec.replicas.div_ceil(2) as usize,
    }
}

fn runs(pod: &Pod) -> bool {
    !pod.summary.has_ended() && !pod.summary.relabelled
}

/// Whether the pod counts as a replica, or will once it is adopted.
fn counts(pod: &Pod) -> bool {
    runs(pod) && !pod.meta.deleting
}

fn is_of(pod: &Pod, template: &str) -> bool {
    pod.summary.template.as_deref() == Some(template)
}

fn is_listed(set: &PodSet, name: &str) -> bool {
    set.spec.pods_to_delete.iter().flatten().any(|listed| listed == name)
}
