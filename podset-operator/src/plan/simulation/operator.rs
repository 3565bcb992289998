//! Plays the controller: plans from the cache, sends the plan's requests, and takes their answers.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use operator_core::{Key, Meta, Object, Plan};

use super::{Request, Simulation, history::Surge, invariants};
use crate::{
    api::{PodSet, PodSetStatus},
    plan::{
        Observed, Step, live, plan,
        tests::{at, owner},
    },
    pod::{Pod, PodSummary},
    template,
};

/// A safeguard that a run goes without.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Without {
    Nothing,
    /// Each create gets a new name, as with `generateName`.
    RepeatableNames,
    /// Names are picked past a pod that no longer counts before the serial number has been stored.
    StoringTheSerialFirst,
    /// The pods of an earlier set are replaced at once.
    AwaitingEarlierPods,
    /// A name is used again although a write of the status may have passed it.
    RememberingPassedNames,
    /// All outdated pods get their successors at once.
    LimitingTheSurge,
    /// `maxUnavailable` is at least one pod, as it is without a surge.
    KeepingCapacityInASurge,
    /// A pod whose delete got no answer is taken to be available.
    ConfirmingDeletes,
    /// A pod is replaced as soon as it is terminating.
    CountingTerminatingPods,
    /// Only the terminating pods that the set owns count.
    CountingTerminatingOrphans,
    /// A scale-down chooses its pods as if none were listed.
    DeletingListedPodsFirst,
    /// The cache is trusted on whether a listed pod is still the set's.
    ConfirmingListedPods,
    /// Entries that name no pod are ignored.
    SkippingListedNames,
    /// The cache is trusted on whether a pod has a listed name.
    LookingUpListedNames,
}

impl Simulation {
    /// Plans from the cache, and sends the requests.
    pub(super) fn reconcile(&mut self) -> Result<Plan<Step, PodSetStatus>, String> {
        let is_calm = self.requests.is_empty() && !self.cluster.is_watch_behind();
        self.invariants.begin_reconcile(&self.set, self.options, &self.cluster, is_calm);
        self.reconciles += 1;

        let (mut set, mut pods) = (self.set.clone(), self.cluster.cached().cloned().collect());
        self.mislead(&mut set, &mut pods);
        let (observed, now) = (Observed::new(&set, pods, &mut self.memory), at(self.cluster.version.cast_signed()));
        if self.without == Without::StoringTheSerialFirst {
            set.status = Some(plan(&set, &observed, now).status);
        }
        let plan = plan(&set, &observed, now);
        for step in &plan.steps {
            if !self.act(step)? {
                break;
            }
        }
        if self.set.stored_serial() != plan.status.next_serial {
            self.requests.push(Request::Status(plan.status.next_serial));
        }
        Ok(plan)
    }

    /// Takes a safeguard away, by hiding from the plan what it needs.
    fn mislead(&mut self, set: &mut PodSet, pods: &mut Vec<Pod>) {
        let ours = owner(set.metadata.uid.as_ref().unwrap());
        let (spec, surges) = (&mut set.spec, self.options.surge != Surge::Unset);
        let strategy = spec.update_strategy.get_or_insert_default();
        match self.without {
            Without::RepeatableNames => {
                set.status.as_mut().unwrap().next_serial = (self.cluster.version + self.requests.len() as u64) << 8;
            }
            Without::AwaitingEarlierPods => pods.retain(|pod| pod.meta.owner.is_none() || pod.meta.owner == ours),
            Without::RememberingPassedNames => self.memory.serial = 0,
            Without::LimitingTheSurge if surges && !self.options.awaits_termination => {
                strategy.max_surge = Some(IntOrString::String("100%".into()));
            }
            Without::KeepingCapacityInASurge if surges => strategy.max_unavailable = Some(IntOrString::Int(1)),
            Without::ConfirmingDeletes => self.memory.unanswered_deletes.clear(),
            Without::CountingTerminatingPods => spec.pod_replacement_policy = None,
            Without::CountingTerminatingOrphans => pods.retain(|pod| !pod.meta.deleting || pod.meta.owner == ours),
            Without::DeletingListedPodsFirst if pods.len() > spec.replicas as usize => {
                let is_gone = |name: &String| !pods.iter().any(|pod| *pod.meta.key.name == **name);
                let is_scale_down = pods.iter().all(|pod| !pod.meta.deleting && !pod.summary.has_ended());
                spec.pods_to_delete.iter_mut().for_each(|names| names.retain(|name| !is_scale_down || is_gone(name)));
            }
            Without::SkippingListedNames => {
                let is_cached = |name: &String| pods.iter().any(|pod| *pod.meta.key.name == **name);
                spec.pods_to_delete.iter_mut().for_each(|names| names.retain(is_cached));
            }
            _ => {}
        }
    }

    /// Reads are answered at once. Returns whether the next step may follow.
    fn act(&mut self, step: &Step) -> Result<bool, String> {
        match step {
            Step::ReleaseDeparted(_) | Step::AcceptLabels(_) => {}
            Step::Confirm(pods) => return Ok(pods.iter().filter(|pod| self.confirm(pod)).count() == pods.len()),
            Step::Release(pods) => self.requests.extend(pods.iter().cloned().map(Request::Release)),
            Step::Adopt(pods) => self.requests.extend(pods.iter().cloned().map(Request::Adopt)),
            Step::Delete(pods) => {
                self.invariants.check_deletes(&self.set, self.options, &self.cluster, pods)?;
                self.memory.unanswered_deletes.extend(pods.iter().map(|pod| pod.meta.uid.clone()));
                self.requests.extend(pods.iter().map(|pod| Request::Delete(pod.clone(), self.reconciles)));
            }
            Step::SkipNames(names) => return Ok(names.iter().filter(|name| self.skip(name)).count() > 0),
            Step::Create { names, attempt, .. } => {
                let template = Some(template::hash(&self.set).into());
                let summary = PodSummary { template, attempt: *attempt, ..PodSummary::default() };
                for name in names {
                    invariants::check_name(&self.set, name)?;
                    let meta = Meta {
                        key: Key::new("ns", name),
                        owner: owner(self.set.metadata.uid.as_ref().unwrap()),
                        created: at(self.cluster.version.cast_signed()),
                        ..Meta::default()
                    };
                    self.memory.unanswered.insert(meta.key.name.clone());
                    self.requests.push(Request::Create(Object { meta, summary: summary.clone() }.into()));
                }
            }
        }
        Ok(true)
    }

    fn confirm(&mut self, pod: &Pod) -> bool {
        let is_trusted = self.without == Without::ConfirmingListedPods
            && !self.memory.unanswered.contains(&pod.meta.key.name)
            && !self.memory.unanswered_deletes.contains(&pod.meta.uid);
        let confirmed = is_trusted || self.cluster.get(&pod.meta.key.name).is_some_and(|it| live::confirms(it, pod));
        if confirmed {
            self.memory.confirm(&pod.meta);
        }
        confirmed
    }

    fn skip(&mut self, name: &str) -> bool {
        let existing = self.cluster.get(name).filter(|_| self.without != Without::LookingUpListedNames);
        let may_skip = live::may_skip_listed_name(&self.set, existing.map(|pod| &**pod));
        if may_skip {
            self.drop_creates(name);
            self.memory.skip(name.into());
        }
        may_skip
    }

    pub(super) fn land(&mut self, index: usize, answered: bool) -> Result<(), String> {
        let request = self.requests.remove(index);
        let ours = owner(self.set.metadata.uid.as_ref().unwrap());
        let pod = match &request {
            Request::Status(serial) => {
                self.stored_serial = *serial;
                if answered {
                    self.learn_status();
                }
                return Ok(());
            }
            Request::Create(pod) | Request::Delete(pod, _) | Request::Adopt(pod) | Request::Release(pod) => pod,
        };
        let name = &pod.meta.key.name;
        match (&request, self.cluster.get(name).cloned()) {
            (Request::Create(_), None) => {
                let uid = format!("pod-{}", self.cluster.version).into();
                self.cluster.change(pod, |pod| pod.meta.uid = uid);
                self.known_names.push(name.clone());
                self.memory.unanswered.retain(|other| !answered || other != name);
                self.invariants.check_count(&self.cluster)?;
            }
            (Request::Create(_), Some(existing)) => {
                if answered && live::must_skip_name(&self.set, &existing) {
                    self.memory.skip(name.clone());
                }
                return Ok(());
            }
            (_, Some(live)) if live.meta.uid == pod.meta.uid => {
                if matches!(request, Request::Delete(_, sent) if sent == self.reconciles) {
                    self.invariants.deleted.push(live.meta.uid.clone());
                }
                self.cluster.change(&live, |pod| match request {
                    Request::Delete(..) => pod.meta.deleting = true,
                    Request::Adopt(_) => pod.meta.owner = ours,
                    _ => pod.meta.owner = None,
                });
            }
            _ => return Ok(()),
        }
        if answered {
            self.cluster.answer();
        }
        Ok(())
    }
}
