//! Drives the real decisions through random histories. Revisions of every flaw arrive at any moment, the app is scaled,
//! suspended and steered, pods are lost, the Gateway lags, answers are lost, and the operator dies between any two
//! writes. Each write is checked, and once the faults stop, the app must end where its spec says.

mod operator;
mod world;

use chrono::TimeDelta;
use operator::{Operator, Without};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestError, TestRunner},
};
use serde_json::json;
use world::{FLAWS, Flaw, Route, World, flaw};

use super::{
    facts::{Facts, Samples},
    policy::Policy,
};
use crate::api::{ReleasePhase, ReleaseStatus};

const HISTORIES: u32 = 10_000;

#[derive(Clone, Debug)]
enum Action {
    /// A revision with this flaw. There are two of each, so that earlier ones come back.
    Deploy(usize, bool),
    Scale(u32),
    SwitchRelease,
    Promote,
    Abort,
    Retry,
    Reconcile {
        writes: usize,
        is_answered: bool,
    },
    /// Everything makes one move, after this many seconds.
    Run(i64),
    RunDeployments,
    RunKubelets,
    RunGateway,
    LosePod(usize),
    BreakOrMendStable,
    CatchUp,
}

fn action() -> impl Strategy<Value = Action> {
    use Action::*;
    (0..40u8, 0..28usize).prop_map(|(kind, which)| match kind {
        0..13 => Run([1, 3, 7, 20][which % 4]),
        13..19 => Reconcile { writes: usize::MAX, is_answered: which % 4 > 0 },
        19..22 => Reconcile { writes: which % 3, is_answered: true },
        22..26 => Deploy(if which >= 14 { 0 } else { which % 7 }, which % 2 == 0),
        26 => Scale(which as u32 % 6),
        27..29 => Promote,
        29 => Abort,
        30 => Retry,
        31..33 => RunDeployments,
        33..35 => RunKubelets,
        35 => RunGateway,
        36 => LosePod(which),
        37 => BreakOrMendStable,
        38 if which < 10 => SwitchRelease,
        _ => CatchUp,
    })
}

/// Each bit of `options` picks a feature.
fn policy(options: u8) -> Policy {
    let has = |bit: u8| options >> bit & 1 == 1;
    let steps = match options >> 4 & 3 {
        0 => json!([{"weight": 10, "pause": "5s"}, {"weight": 50}]),
        1 => json!([{"weight": 0, "pause": "Manual"}, {"weight": 100}]),
        2 => json!([{"weight": 30, "pause": "Manual"}]),
        _ => json!(null),
    };
    let release = json!({
        "preDeploy": has(1).then(|| json!({"command": ["a"]})),
        "checks": has(2).then(|| json!([{"httpGet": {}, "interval": "1s", "unknownTimeout": "1m"}])),
        "canary": steps.is_array().then(|| json!({"steps": steps})),
        "rollback": if has(3) { "Automatic" } else { "Never" },
        "watchFor": "30s",
    });
    Policy::of(
        &serde_json::from_value(json!({"image": "a", "progressDeadlineSeconds": 120, "release": release})).unwrap(),
    )
    .unwrap()
}

struct Simulation {
    world: World,
    operator: Operator,
    policy: Policy,
    status: Option<ReleaseStatus>,
}

impl Simulation {
    /// An app that has run without `release`, and has just got it.
    fn new(options: u8, without: Without) -> Result<Self, String> {
        let policy = policy(options);
        let facts = Facts {
            hash: "0first".into(),
            replicas: 3,
            samples: vec![Samples::default(); policy.checks.len()],
            ..Facts::default()
        };
        let operator = Operator { without, facts, stored: Vec::new(), promoted: Vec::new(), has_asked: false };
        let world = World {
            route: (options & 1 == 1).then(Route::default),
            unguarded: vec!["0first".into()],
            ..World::default()
        };
        let mut simulation = Self { world, operator, policy, status: None };
        // One in four is new instead.
        let runs = if options >> 6 == 0 { 0 } else { 2 };
        (0..runs).try_for_each(|_| simulation.apply(&Action::Run(1)))?;
        simulation.apply(&Action::SwitchRelease)?;
        Ok(simulation)
    }

    fn apply(&mut self, action: &Action) -> Result<(), String> {
        let (world, operator) = (&mut self.world, &mut self.operator);
        let trial = self.status.as_ref().and_then(|it| Some(format!("{}/{}", it.candidate.as_ref()?, it.trial)));
        match (action, trial) {
            (&Action::Deploy(flaw, second), _) => {
                operator.facts.hash = format!("{}{second}", flaw % FLAWS.len());
                operator.has_asked = true;
            }
            (&Action::Scale(replicas), _) => operator.facts.replicas = replicas,
            (Action::SwitchRelease, _) => {
                operator.facts.policy = operator.facts.policy.take().xor(Some(self.policy.clone()))
            }
            (Action::Promote, Some(trial)) => {
                let step = self.status.as_ref().and_then(|status| status.step);
                operator.facts.requests.promote =
                    format!("{trial}/{}", step.map_or("watch".into(), |step| step.to_string()));
                operator.promoted.push(trial);
            }
            (Action::Abort, Some(trial)) => operator.facts.requests.abort = trial,
            (Action::Retry, Some(trial)) => (operator.facts.requests.retry, operator.has_asked) = (trial, true),
            (Action::Promote | Action::Abort | Action::Retry, None) => {}
            (&Action::Reconcile { writes, is_answered }, _) => {
                world.unguarded.extend(operator.facts.policy.is_none().then(|| operator.facts.hash.clone()));
                self.status = operator.reconcile(world, writes, is_answered)?.status;
            }
            (&Action::Run(seconds), _) => {
                world.now += TimeDelta::seconds(seconds);
                let reconcile = Action::Reconcile { writes: usize::MAX, is_answered: true };
                let moves = [
                    Action::CatchUp,
                    Action::RunKubelets,
                    Action::RunGateway,
                    reconcile.clone(),
                    reconcile,
                    Action::RunDeployments,
                ];
                moves.iter().try_for_each(|action| self.apply(action))?;
            }
            (Action::RunDeployments, _) => world.run_deployments(),
            (Action::RunKubelets, _) => world.run_kubelets(),
            (Action::RunGateway, _) => world.run_gateway(),
            (&Action::LosePod(which), _) => {
                which.checked_rem(world.pods.len()).into_iter().for_each(|at| drop(world.pods.remove(at)))
            }
            (Action::BreakOrMendStable, _) => {
                world.broken = world.broken.take().xor(operator.facts.stable().map(|stable| stable.hash.clone()));
            }
            (Action::CatchUp, _) => operator.facts.history = operator.stored.clone(),
        }
        Ok(())
    }

    /// Goes on without faults. The user promotes what waits, and then sends a fix, while the stable revision is broken.
    fn converge(&mut self) -> Result<(), String> {
        self.operator.facts.policy = Some(self.policy.clone());
        (self.operator.facts.replicas, self.world.broken) = (self.operator.facts.replicas.max(1), None);
        let status = self.settle()?;
        if self.policy.rolls_back && status.phase == ReleasePhase::RolledBack {
            let (main, replicas) = self.world.main.clone().ok_or("no Deployment")?;
            if main.hash == self.operator.facts.hash
                || status.stable.as_ref().is_some_and(|stable| *stable != main.hash)
            {
                return Err("a rollback did not lead to the last good revision".into());
            } else if flaw(&main.hash) == Flaw::None && !(self.runs_only(&main.hash, replicas) && status.weight == 0) {
                return Err("the earlier revision does not serve at full size".into());
            }
        } else if self.policy.rolls_back
            && status.phase == ReleasePhase::Failed
            && status.stable.is_some()
            && !status.message.contains("not rolled out")
        {
            return Err("a revision that failed was not rolled back".into());
        }

        (self.world.broken, self.operator.facts.hash) = (status.stable, "0fix".into());
        let status = self.settle()?;
        let is_released = status.phase == ReleasePhase::Completed && status.weight == 100;
        if is_released && self.runs_only("0fix", self.operator.facts.replicas) {
            Ok(())
        } else {
            Err(format!("the fix did not go out: {status:?}"))
        }
    }

    fn settle(&mut self) -> Result<ReleaseStatus, String> {
        let mut calm = 0;
        for _ in 0..100 {
            self.apply(&Action::Run(10))?;
            match self.status.as_ref().map(|status| status.phase) {
                Some(ReleasePhase::Paused) => self.apply(&Action::Promote)?,
                Some(ReleasePhase::Completed | ReleasePhase::Failed | ReleasePhase::RolledBack) => calm += 1,
                _ => calm = 0,
            }
            // A rollout takes two moves for each pod.
            if calm > 2 * self.operator.facts.replicas + 4 {
                return self.status.clone().ok_or("no status".into());
            }
        }
        Err(format!("the trial does not end: {:?}", self.status))
    }

    fn runs_only(&self, hash: &str, replicas: u32) -> bool {
        self.world.canary.is_none()
            && self.world.pods.len() == replicas as usize
            && self.world.ready(hash, None) == replicas
    }
}

/// The first failure, with its seed and its history shrunk. `SIMULATION_SEED` picks other histories.
fn simulate(without: Without) -> Result<(), String> {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().expect("a number"));
    let (seed, cases) = (number("SIMULATION_SEED", 1), number("SIMULATION_HISTORIES", HISTORIES));
    let config =
        Config { cases, rng_seed: RngSeed::Fixed(seed.into()), failure_persistence: None, ..Config::default() };
    let histories = (any::<u8>(), prop::collection::vec(action(), 0..80));
    let result = TestRunner::new(config).run(&histories, |(options, history)| {
        let mut simulation = Simulation::new(options, without).map_err(TestCaseError::fail)?;
        history
            .iter()
            .try_for_each(|action| simulation.apply(action))
            .and_then(|()| simulation.converge())
            .map_err(TestCaseError::fail)
    });
    result.map_err(|error| match error {
        TestError::Fail(why, (options, history)) => {
            format!("seed {seed}: {why}; with options {options:#010b}: {history:?}")
        }
        TestError::Abort(why) => panic!("{why}"),
    })
}

#[test]
fn no_history_breaks_a_promise_and_every_fix_goes_out() {
    simulate(Without::Nothing).unwrap();
}

#[test]
fn each_removed_safeguard_is_caught() {
    for (without, promise) in [
        (Without::WaitingForTheGateway, "stopped while it got requests"),
        (Without::CountingReadyPods, "exceeded the ready capacity"),
        (Without::AThirdResult, "a bad revision passed"),
        (Without::WaitingForTheJob, "before its Job"),
        (Without::RememberingFailures, "tried again unasked"),
        (Without::KeepingWhatServesAlone, "the only pods that served"),
        (Without::NamingTheTrial, "a manual pause ended"),
    ] {
        let failure = simulate(without).expect_err(&format!("going without {without:?} is not caught"));
        assert!(failure.contains(promise), "{without:?}: {failure}");
    }
}
