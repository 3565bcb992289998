//! Drives the real plan through random histories, and checks that the count is never exceeded and is reached in the end.
//!
//! Both watches lag, requests land late, out of order or never, answers are lost, and the operator is restarted while
//! its requests are still under way. Two things are assumed:
//! - A write of the status does not land after its sender's successor has started. Leader election sees to that.
//! - A create, whose deadline is 30 seconds at most, does not outlive a whole life of a pod of its name.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use operator_core::{Meta, Object, pod::Phase};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestError, TestRunner},
};
use serde_json::json;

use super::{
    tests::{at, owner, set},
    *,
};
use crate::pod::PodSummary;

const HISTORIES: u32 = 10_000;

/// Numbers pick a pod or a request, modulo how many there are.
#[derive(Clone, Debug)]
enum Action {
    Scale(u32),
    ChangeTemplate,
    /// The set is deleted, its pods are orphaned, and it is created again.
    Recreate,
    Fail(usize),
    Evict(usize),
    /// A pod that was being deleted is gone.
    Vanish(usize),
    Relabel(usize),
    Reconcile,
    Land {
        request: usize,
        answered: bool,
    },
    LandAll,
    Lose(usize),
    DeliverWatch,
    /// The watch of the set shows its present status.
    DeliverStatus,
    Restart,
}

fn action() -> impl Strategy<Value = Action> {
    use Action::*;
    (0..34u8, 0..6usize).prop_map(|(kind, which)| match kind {
        0..8 => Reconcile,
        8..13 => Land { request: which, answered: true },
        13..16 => Land { request: which, answered: false },
        16..18 => LandAll,
        18..21 => DeliverWatch,
        21..23 => Restart,
        23..25 => Vanish(which),
        25..27 => Evict(which),
        27 => Fail(which),
        28 => Relabel(which),
        29 => Lose(which),
        30 => Scale(which as u32),
        31..33 => DeliverStatus,
        _ if which < 3 => ChangeTemplate,
        _ => Recreate,
    })
}

#[derive(Clone)]
enum Request {
    Create(Pod),
    Delete(Pod),
    Adopt(Pod),
    Release(Pod),
    Status(u64),
}

/// A safeguard that a run goes without.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Without {
    Nothing,
    /// Each create gets a new name, as with `generateName`.
    RepeatableNames,
    /// Names are picked past a pod that no longer counts before the serial number has been stored.
    StoringTheSerialFirst,
    /// The pods of an earlier set are replaced at once.
    AwaitingEarlierPods,
    /// A name is used again although a write of the status may have passed it.
    RememberingPassedNames,
}

struct Simulation {
    without: Without,
    /// As the operator has cached it.
    set: PodSet,
    stored_serial: u64,
    pods: BTreeMap<Arc<str>, Pod>,
    /// Every change has a version, which is also the time in seconds.
    version: u64,
    watch: VecDeque<(u64, Arc<str>, Option<Pod>)>,
    /// With the version of each entry, and those of deleted pods.
    cache: BTreeMap<Arc<str>, (u64, Option<Pod>)>,
    memory: Memory,
    requests: Vec<Request>,
    /// The most pods that were asked for since the operator last knew the fate of all its requests. A create from
    /// before a scale-down may land after it.
    allowed: u32,
    /// The UIDs of pods that were orphaned before the operator saw them. They do not count until it has.
    unseen_orphans: Vec<Box<str>>,
}

impl Simulation {
    fn new(replicas: u32, without: Without) -> Self {
        let set = PodSet { status: Some(PodSetStatus::default()), ..set(json!({"replicas": replicas})) };
        let (pods, watch, cache, memory, requests, unseen_orphans) = Default::default();
        Self {
            without,
            set,
            stored_serial: 0,
            pods,
            version: 0,
            watch,
            cache,
            memory,
            requests,
            allowed: replicas,
            unseen_orphans,
        }
    }

    fn apply(&mut self, action: &Action) -> Result<(), String> {
        match *action {
            Action::Scale(replicas) => {
                self.set.spec.replicas = replicas;
                self.allowed = self.allowed.max(replicas);
            }
            Action::ChangeTemplate => {
                let template = json!({"metadata": {"labels": {"version": self.version.to_string()}}});
                self.set.spec.template = serde_json::from_value(template).unwrap();
            }
            Action::Recreate => {
                // What lands later has an owner that is gone, and is collected.
                self.requests.clear();
                let ours: Vec<Pod> = self.pods.values().filter(|pod| pod.meta.owner.is_some()).cloned().collect();
                ours.iter().for_each(|pod| self.change(pod, |pod| pod.meta.owner = None));
                self.version += 1;
                (self.set.metadata.uid, self.stored_serial) = (Some(self.version.to_string()), 0);
                self.learn_status();
                self.unseen_orphans = self.unseen_pods();
            }
            Action::Fail(which) => self.change_one(which, |pod| pod.summary.state.phase = Phase::Failed),
            Action::Evict(which) => self.change_one(which, |pod| pod.meta.deleting = true),
            Action::Relabel(which) => self.change_one(which, |pod| pod.summary.relabelled = true),
            Action::Vanish(which) => {
                if let Some(pod) = pick(self.pods.values().filter(|pod| pod.meta.deleting), which).cloned() {
                    self.requests.retain(|it| !matches!(it, Request::Create(new) if new.meta.key == pod.meta.key));
                    self.store(&pod.meta.key.name, None);
                }
            }
            Action::Reconcile => drop(self.reconcile()),
            Action::Land { request, answered } if !self.requests.is_empty() => {
                return self.land(request % self.requests.len(), answered);
            }
            Action::LandAll => (0..self.requests.len()).try_for_each(|_| self.land(0, true))?,
            Action::Lose(request) if !self.requests.is_empty() => {
                drop(self.requests.remove(request % self.requests.len()))
            }
            Action::Land { .. } | Action::Lose(_) => {}
            Action::DeliverWatch => {
                self.watch.pop_front().into_iter().for_each(|(at, name, pod)| self.learn(at, name, pod))
            }
            Action::DeliverStatus => self.learn_status(),
            Action::Restart => {
                self.requests.retain(|request| !matches!(request, Request::Status(_)));
                self.memory = Memory::default();
                self.catch_up();
            }
        }
        Ok(())
    }

    /// Plans from the cache, and sends the requests.
    fn reconcile(&mut self) -> Plan<Step, PodSetStatus> {
        if self.requests.is_empty() && self.watch.is_empty() {
            self.allowed = self.set.spec.replicas;
        }
        let mut pods: Vec<Pod> = self.cache.values().filter_map(|(_, pod)| pod.clone()).collect();
        let mut set = self.set.clone();
        let uid = set.metadata.uid.clone().unwrap();
        let now = at(self.version.cast_signed());
        if self.without == Without::AwaitingEarlierPods {
            pods.retain(|pod| pod.meta.owner.is_none() || pod.meta.owner == owner(&uid));
        }
        if self.without == Without::RememberingPassedNames {
            self.memory.serial = 0;
        }
        if self.without == Without::RepeatableNames {
            set.status.as_mut().unwrap().next_serial = (self.version + self.requests.len() as u64) << 8;
        }
        let observed = Observed::new(&set, pods, &mut self.memory);
        if self.without == Without::StoringTheSerialFirst {
            set.status = Some(plan(&set, &observed, now).status);
        }

        let plan = plan(&set, &observed, now);
        let mut send = |request| self.requests.push(request);
        for step in &plan.steps {
            match step {
                Step::ReleaseDeparted(_) => {}
                Step::Confirm(pods) => {
                    let is_live = |pod: &&Pod| {
                        self.pods.get(&pod.meta.key.name).is_some_and(|it| live::confirms(&it.meta, &pod.meta))
                    };
                    self.memory
                        .unanswered
                        .retain(|name| !pods.iter().filter(is_live).any(|pod| pod.meta.key.name == *name));
                    if !pods.iter().all(|pod| is_live(&pod)) {
                        break;
                    }
                }
                Step::Release(pods) => pods.iter().cloned().map(Request::Release).for_each(&mut send),
                Step::Adopt(pods) => pods.iter().cloned().map(Request::Adopt).for_each(&mut send),
                Step::Delete(pods) => pods.iter().cloned().map(Request::Delete).for_each(&mut send),
                Step::Create { names, attempt, .. } => {
                    let template = Some(template::hash(&set).into());
                    let summary = PodSummary { template, attempt: *attempt, ..PodSummary::default() };
                    let meta =
                        |name| Meta { key: Key::new("ns", name), owner: owner(&uid), created: now, ..Meta::default() };
                    self.memory.unanswered.extend(names.iter().map(|name| name.as_str().into()));
                    names.iter().for_each(|name| {
                        send(Request::Create(Object { meta: meta(name), summary: summary.clone() }.into()))
                    });
                }
            }
        }
        if self.set.stored_serial() != plan.status.next_serial {
            send(Request::Status(plan.status.next_serial));
        }
        plan
    }

    fn land(&mut self, index: usize, answered: bool) -> Result<(), String> {
        let (request, allowed) = (self.requests.remove(index), self.allowed);
        let ours = owner(self.set.metadata.uid.as_ref().unwrap());
        let pod = match &request {
            Request::Status(serial) => {
                self.stored_serial = *serial;
                if answered {
                    self.learn_status();
                }
                return Ok(());
            }
            Request::Create(pod) | Request::Delete(pod) | Request::Adopt(pod) | Request::Release(pod) => pod,
        };
        let name = &pod.meta.key.name;
        match (&request, self.pods.get(name).cloned()) {
            (Request::Create(_), None) => {
                let uid = format!("pod-{}", self.version).into();
                self.change(pod, |pod| (pod.meta.uid, pod.summary.state.ready) = (uid, true));
                self.memory.unanswered.retain(|other| !answered || other != name);
                let count = self.replicas().filter(|pod| !self.unseen_orphans.contains(&pod.meta.uid)).count();
                if count > allowed as usize {
                    return Err(format!("{count} pods, and at most {allowed} were asked for"));
                }
            }
            (Request::Create(_), Some(existing)) => {
                if answered && live::must_skip_name(&self.set, &existing) {
                    self.memory.unanswered.remove(name);
                    self.memory.taken.push(name.clone());
                }
                return Ok(());
            }
            (_, Some(live)) if live.meta.uid == pod.meta.uid => self.change(&live, |pod| match request {
                Request::Delete(_) => pod.meta.deleting = true,
                Request::Adopt(_) => pod.meta.owner = ours,
                _ => pod.meta.owner = None,
            }),
            _ => return Ok(()),
        }
        if let Some((at, name, pod)) = self.watch.back().filter(|_| answered).cloned() {
            self.learn(at, name, pod);
        }
        Ok(())
    }

    /// The pods that count, or will once they are adopted.
    fn replicas(&self) -> impl Iterator<Item = &Pod> {
        self.pods.values().filter(|pod| !pod.meta.deleting && !pod.summary.has_ended() && !pod.summary.relabelled)
    }

    fn unseen_pods(&self) -> Vec<Box<str>> {
        let seen = |name| self.cache.get(name).and_then(|(_, pod)| pod.as_ref()).map(|pod| &pod.meta.uid);
        self.pods
            .iter()
            .filter(|(name, pod)| seen(*name) != Some(&pod.meta.uid))
            .map(|(_, pod)| pod.meta.uid.clone())
            .collect()
    }

    fn change_one(&mut self, which: usize, change: impl FnOnce(&mut Object<PodSummary>)) {
        pick(self.pods.values(), which)
            .cloned()
            .into_iter()
            .zip([change])
            .for_each(|(pod, change)| self.change(&pod, change));
    }

    fn change(&mut self, pod: &Pod, change: impl FnOnce(&mut Object<PodSummary>)) {
        let mut changed = Object::clone(pod);
        change(&mut changed);
        self.store(&pod.meta.key.name, Some(changed.into()));
    }

    fn store(&mut self, name: &Arc<str>, pod: Option<Pod>) {
        self.version += 1;
        match &pod {
            Some(pod) => self.pods.insert(name.clone(), pod.clone()),
            None => self.pods.remove(name),
        };
        // A released pod has lost the set's label, and so leaves the watch.
        self.watch.push_back((
            self.version,
            name.clone(),
            pod.filter(|pod| !pod.summary.relabelled || pod.meta.owner.is_some()),
        ));
    }

    fn learn(&mut self, version: u64, name: Arc<str>, pod: Option<Pod>) {
        if self.cache.get(&name).is_none_or(|(known, _)| *known < version) {
            self.cache.insert(name, (version, pod));
        }
    }

    fn learn_status(&mut self) {
        self.set.status = Some(PodSetStatus { next_serial: self.stored_serial, ..PodSetStatus::default() });
    }

    fn catch_up(&mut self) {
        self.learn_status();
        std::mem::take(&mut self.watch).into_iter().for_each(|(at, name, pod)| self.learn(at, name, pod));
    }

    /// Goes on without faults until the set is ready and nothing is left to do.
    fn converge(&mut self) -> Result<(), String> {
        for _ in 0..40 {
            self.apply(&Action::LandAll)?;
            self.catch_up();
            let plan = self.reconcile();
            if self.requests.is_empty() && plan.health.is_ready() {
                let (count, desired) = (self.replicas().count(), self.set.spec.replicas);
                let is_right = count == desired as usize && plan.status.replicas == desired;
                return if is_right { Ok(()) } else { Err(format!("ready with {count} pods")) };
            }
            self.version += plan.wake.map_or(0, |wake| wake.as_secs());
        }
        Err("it does not converge".into())
    }
}

fn pick<T>(items: impl Iterator<Item = T> + Clone, which: usize) -> Option<T> {
    items.clone().nth(which.checked_rem(items.count())?)
}

/// The first failure, with its seed and its history shrunk. `SIMULATION_SEED` picks other histories.
fn simulate(without: Without) -> Result<(), String> {
    let seed = std::env::var("SIMULATION_SEED").map_or(1, |seed| seed.parse().expect("SIMULATION_SEED is a number"));
    let config =
        Config { cases: HISTORIES, rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() };
    let histories = (1..4u32, prop::collection::vec(action(), 0..48));
    let result = TestRunner::new(config).run(&histories, |(replicas, history)| {
        let mut simulation = Simulation::new(replicas, without);
        history
            .iter()
            .try_for_each(|action| simulation.apply(action))
            .and_then(|()| simulation.converge())
            .map_err(TestCaseError::fail)
    });
    result.map_err(|error| match error {
        TestError::Fail(why, (replicas, history)) => {
            format!("seed {seed}: {why}; from {replicas} replicas: {history:?}")
        }
        TestError::Abort(why) => panic!("{why}"),
    })
}

#[test]
fn no_history_makes_a_pod_too_many_and_all_converge() {
    simulate(Without::Nothing).unwrap();
}

#[test]
fn each_removed_safeguard_is_caught() {
    use Without::*;
    for without in [RepeatableNames, StoringTheSerialFirst, AwaitingEarlierPods, RememberingPassedNames] {
        let failure = simulate(without).expect_err(&format!("going without {without:?} is not caught"));
        assert!(failure.contains("were asked for"), "{failure}");
        println!("without {without:?}: {failure}");
    }
}
