//! Drives the real plan through random histories. It checks the `invariants` on the way, and that the spec is met in
//! the end.
//!
//! Both watches lag, requests land late, out of order or never, answers are lost, and the operator is restarted while
//! its requests are still under way. Three things are assumed:
//! - A write of the status does not land after its sender's successor has started. Leader election sees to that.
//! - A create, whose deadline is 30 seconds at most, does not outlive a whole life of a pod of its name.
//! - Nor does it land after the user has listed its name in `podsToDelete`, and the operator has found no such pod.

mod cluster;
mod history;
mod invariants;
mod operator;

use std::sync::Arc;

use cluster::Cluster;
use history::{Action, Options};
use invariants::Invariants;
use operator::Without;
use operator_core::pod::Phase;
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};
use serde_json::json;

use super::{Memory, tests::set};
use crate::{
    api::{PodSet, PodSetStatus},
    pod::Pod,
};

/// Half of them are of sets with neither `maxSurge`, `podReplacementPolicy` nor `podsToDelete`.
const HISTORIES: u32 = 20_000;

#[derive(Clone)]
enum Request {
    Create(Pod),
    /// With the number of the reconcile that sent it.
    Delete(Pod, u32),
    Adopt(Pod),
    Release(Pod),
    Status(u64),
}

struct Simulation {
    without: Without,
    /// As the operator has cached it.
    set: PodSet,
    options: Options,
    stored_serial: u64,
    cluster: Cluster,
    memory: Memory,
    requests: Vec<Request>,
    /// How many reconciles and restarts there have been.
    reconciles: u32,
    /// The names that the user can know: those of all pods there ever were.
    known_names: Vec<Arc<str>>,
    invariants: Invariants,
}

impl Simulation {
    fn new(replicas: u32, options: Options, without: Without) -> Self {
        let mut set = PodSet { status: Some(PodSetStatus::default()), ..set(json!({"replicas": replicas})) };
        options.write(&mut set.spec);
        let (stored_serial, cluster, memory, requests, reconciles, known_names, invariants) = Default::default();
        Self { without, set, options, stored_serial, cluster, memory, requests, reconciles, known_names, invariants }
    }

    fn apply(&mut self, action: &Action) -> Result<(), String> {
        match *action {
            Action::Scale(replicas) => self.set.spec.replicas = replicas,
            Action::ChangeTemplate => {
                let template = json!({"metadata": {"labels": {"version": self.cluster.version.to_string()}}});
                self.set.spec.template = serde_json::from_value(template).unwrap();
            }
            Action::ChangeOptions(options) => {
                self.options = options;
                options.write(&mut self.set.spec);
            }
            Action::List { which, scale_down } => {
                if let Some(name) = pick(self.known_names.iter().rev(), which) {
                    self.set.spec.pods_to_delete.get_or_insert_default().push(name.to_string());
                    self.set.spec.replicas = self.set.spec.replicas.saturating_sub(scale_down.into());
                }
            }
            Action::ClearList => self.set.spec.pods_to_delete = None,
            Action::Recreate => {
                // What lands later has an owner that is gone, and is collected.
                self.requests.clear();
                self.cluster.change_all(|pod| pod.meta.owner.is_some(), |pod| pod.meta.owner = None);
                self.cluster.version += 1;
                (self.set.metadata.uid, self.stored_serial) = (Some(self.cluster.version.to_string()), 0);
                self.learn_status();
                self.invariants.recreated(&self.cluster);
            }
            Action::Start(which) => self.cluster.change_one(which, cluster::start),
            Action::Fail(which) => self.cluster.change_one(which, |pod| pod.summary.state.phase = Phase::Failed),
            Action::Evict(which) => self.cluster.change_one(which, |pod| pod.meta.deleting = true),
            Action::Relabel(which) => self.cluster.change_one(which, |pod| pod.summary.relabelled = true),
            Action::Vanish(which) => {
                if let Some(pod) = pick(self.cluster.pods().filter(|pod| pod.meta.deleting), which).cloned() {
                    self.drop_creates(&pod.meta.key.name);
                    self.cluster.remove(&pod);
                }
            }
            Action::Reconcile => drop(self.reconcile()?),
            Action::Land { request, answered } if !self.requests.is_empty() => {
                self.land(request % self.requests.len(), answered)?
            }
            Action::LandAll { answered } => (0..self.requests.len()).try_for_each(|_| self.land(0, answered))?,
            Action::Lose(request) if !self.requests.is_empty() => {
                drop(self.requests.remove(request % self.requests.len()))
            }
            Action::Land { .. } | Action::Lose(_) => {}
            Action::DeliverWatch => self.cluster.deliver(1),
            Action::DeliverStatus => self.learn_status(),
            Action::Restart => {
                self.requests.retain(|request| !matches!(request, Request::Status(_)));
                (self.memory, self.reconciles) = (Memory::default(), self.reconciles + 1);
                self.catch_up();
            }
            Action::Progress => {
                self.apply(&Action::LandAll { answered: true })?;
                self.cluster.change_all(|pod| !pod.summary.state.ready, cluster::start);
                self.catch_up();
            }
        }
        Ok(())
    }

    fn drop_creates(&mut self, name: &str) {
        self.requests.retain(|request| !matches!(request, Request::Create(new) if *new.meta.key.name == *name));
    }

    fn learn_status(&mut self) {
        self.set.status = Some(PodSetStatus { next_serial: self.stored_serial, ..PodSetStatus::default() });
    }

    fn catch_up(&mut self) {
        self.learn_status();
        self.cluster.deliver(usize::MAX);
    }

    /// Goes on without faults until the set is ready and nothing is left to do.
    fn converge(&mut self) -> Result<(), String> {
        for _ in 0..60 {
            self.apply(&Action::Progress)?;
            let plan = self.reconcile()?;
            if plan.steps.is_empty() && self.requests.is_empty() {
                if plan.health.is_ready() {
                    return invariants::check_converged(&self.set, &self.cluster, &plan.status);
                }
                // Pods stop only when the operator has done all that it dares to do beside them.
                self.apply(&Action::Vanish(0))?;
            }
            self.cluster.version += plan.wake.map_or(0, |wake| wake.as_secs());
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
    let result = TestRunner::new(config).run(&history::histories(), |(replicas, options, history)| {
        let mut simulation = Simulation::new(replicas, options, without);
        history
            .iter()
            .flatten()
            .try_for_each(|action| simulation.apply(action))
            .and_then(|()| simulation.converge())
            .map_err(TestCaseError::fail)
    });
    result.map_err(|error| match error {
        TestError::Fail(why, (replicas, options, history)) => {
            format!("seed {seed}: {why}; from {replicas} replicas and {options:?}: {:?}", history.concat())
        }
        TestError::Abort(why) => panic!("{why}"),
    })
}

#[test]
fn no_history_breaks_an_invariant_and_all_converge() {
    simulate(Without::Nothing).unwrap();
}

#[test]
fn each_removed_safeguard_is_caught() {
    use Without::*;
    use invariants::*;
    let cases = [
        (RepeatableNames, [TOO_MANY, TOO_MANY_RUNNING].as_slice()),
        (StoringTheSerialFirst, &[TOO_MANY, TOO_MANY_RUNNING]),
        (AwaitingEarlierPods, &[TOO_MANY, TOO_MANY_RUNNING]),
        (RememberingPassedNames, &[TOO_MANY, TOO_MANY_RUNNING]),
        (LimitingTheSurge, &[TOO_MANY]),
        (KeepingCapacityInASurge, &[TOO_FEW_AVAILABLE]),
        (ConfirmingDeletes, &[TOO_FEW_AVAILABLE]),
        (CountingTerminatingPods, &[TOO_MANY_RUNNING]),
        (CountingTerminatingOrphans, &[TOO_MANY_RUNNING]),
        (DeletingListedPodsFirst, &[UNLISTED_POD_DELETED]),
        (ConfirmingListedPods, &[FOREIGN_POD_DELETED]),
        (SkippingListedNames, &[LISTED_NAME_REUSED]),
        (LookingUpListedNames, &[TOO_MANY, TOO_MANY_RUNNING]),
    ];
    for (without, invariants) in cases {
        let failure = simulate(without).expect_err(&format!("going without {without:?} is not caught"));
        assert!(invariants.iter().any(|invariant| failure.contains(invariant)), "without {without:?}: {failure}");
        println!("without {without:?}: {failure}");
    }
}
