//! What runs, and where requests go. This follows from the stored trial alone, never from its next stage, so an
//! operator that dies between two writes has not acted on anything that its successor does not know.

use chrono::TimeDelta;
use operator_core::Time;

use super::{
    facts::{CanaryFacts, CanarySize, Facts, JobFacts},
    trial::{Entry, Main, Mode, Stage},
};

/// How long a canary's pods outlast the Gateway's word that it sends them nothing.
pub(super) const DRAIN_TIME: TimeDelta = TimeDelta::seconds(5);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Layout {
    /// `None` leaves the app's Deployment as it is.
    pub(crate) main: Option<Main>,
    pub(crate) canary: Canary,
    /// The canary's weight in the route.
    pub(crate) weight: u8,
    pub(crate) job: Job,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Canary {
    None,
    /// For the newest trial.
    Run(CanarySize),
    /// One that is no longer wanted stays as it is.
    Keep,
    /// It stays, and is marked to go at this time.
    Drain(Time),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Job {
    None,
    Run,
    /// It has ended, and stays for its log.
    Keep,
}

impl Layout {
    pub(super) fn of(facts: &Facts, now: Time) -> Self {
        let latest = facts.latest().filter(|_| facts.policy.is_some());
        let wanted = latest.and_then(|latest| Some((latest, wanted_weight(facts, latest)?)));
        let is_wanted = |live: &CanaryFacts| {
            live.drained.is_none() && wanted.is_some_and(|(latest, _)| latest.number == live.number)
        };
        let (canary, weight) = match (&facts.canary, wanted) {
            (Some(live), _) if !is_wanted(live) => retire(facts, live, wanted.is_some(), now),
            (live, Some((latest, weight))) => run(facts, latest, live.as_ref(), weight),
            (_, None) => (Canary::None, 0),
        };
        let main = match facts.policy {
            Some(_) => latest.filter(|_| !facts.is_ahead_of_trial()).and_then(|latest| main_of(facts, latest)),
            None => Some(Main { hash: facts.hash.clone(), mode: Mode::Normal }),
        };
        Self { main, canary, weight, job: latest.map_or(Job::None, |latest| job(facts, latest)) }
    }
}

pub(super) fn main_of(facts: &Facts, latest: &Entry) -> Option<Main> {
    let stable = facts.stable();
    let before = latest.trial.base.clone().filter(|_| !latest.trial.stage.is_in_main());
    if latest.is_rolled_back()
        && let Some(stable) = stable
        && before.as_ref().is_none_or(|base| base.hash != stable.hash)
    {
        return Some(stable.main(Mode::Returning));
    }
    // Without a good revision, there is nothing that a stop would protect.
    let is_stopped = latest.trial.failure.is_some() && stable.is_some() && facts.main.is_some();
    let own = || latest.main(if is_stopped { Mode::Paused } else { Mode::Normal });
    latest.trial.stage.is_in_main().then(own).or(before)
}

/// `None` if the trial needs no canary.
pub(super) fn wanted_weight(facts: &Facts, latest: &Entry) -> Option<u8> {
    let steps = &facts.policy.as_ref()?.steps;
    let weight = match latest.trial.stage {
        Stage::Canary { step, .. } => steps.get(step).or(steps.last())?.0,
        Stage::Rolling { weight: weight @ 1.. } => weight,
        _ => return None,
    };
    (facts.replicas > 0 && !latest.is_rolled_back()).then_some(weight)
}

fn run(facts: &Facts, latest: &Entry, live: Option<&CanaryFacts>, weight: u8) -> (Canary, u8) {
    let (total, share) = (facts.replicas, u32::from(weight));
    let replicas = match facts.route {
        Some(_) => (total * share).div_ceil(100),
        // Beside the stable revision's full count. More pods than that are not worth a closer weight.
        None => (2 * total * share).checked_div(100 - share).map_or(total, |double| double.div_ceil(2)).min(total),
    };
    let size = CanarySize {
        replicas: replicas.max(1),
        is_isolated: facts.route.is_some() || weight == 0 || facts.has_other_port,
    };
    let weight = live.map_or(0, |live| weight.min(capacity(facts, live)));
    match (&latest.trial.failure, live) {
        (None, _) => (Canary::Run(size), weight),
        // It stops where it is.
        (Some(_), Some(_)) => (Canary::Keep, weight.min(facts.route.map_or(0, |route| route.weight))),
        (Some(_), None) => (Canary::None, 0),
    }
}

fn retire(facts: &Facts, live: &CanaryFacts, has_successor: bool, now: Time) -> (Canary, u8) {
    let route = facts.route.unwrap_or_default();
    let canary = match live.drained {
        Some(drained) if now >= drained => Canary::None,
        Some(_) => Canary::Keep,
        // No pod that serves is stopped for ones that do not.
        None if facts.canary_serves_alone() && !has_successor => {
            return (Canary::Keep, route.weight.min(capacity(facts, live)));
        }
        None if facts.route.is_none() => Canary::Drain(now),
        None if route.weight == 0 && (route.is_accepted || route.is_stalled) => Canary::Drain(now + DRAIN_TIME),
        None => Canary::Keep,
    };
    (canary, 0)
}

/// The percentage of the app's requests that the canary's ready pods can take.
fn capacity(facts: &Facts, live: &CanaryFacts) -> u8 {
    let ready = facts.pods.iter().filter(|pod| pod.is_ready && pod.canary == Some(live.number)).count();
    let pods = live.available.min(ready.try_into().unwrap_or(u32::MAX));
    (100 * pods / facts.replicas.max(1)).min(100).try_into().unwrap_or(0)
}

fn job(facts: &Facts, latest: &Entry) -> Job {
    let is_due = latest.trial.stage == Stage::PreDeploy && latest.trial.failure.is_none() && latest.hash == facts.hash;
    match facts.job {
        JobFacts::Absent
            if is_due
                && !facts.is_refused
                && facts.replicas > 0
                && facts.policy.as_ref().is_some_and(|it| it.pre_deploy.is_some()) =>
        {
            Job::Run
        }
        JobFacts::Running(_) if is_due => Job::Run,
        JobFacts::Succeeded | JobFacts::Failed(_) => Job::Keep,
        // One that could not start must not do so later.
        JobFacts::Absent | JobFacts::Blocked | JobFacts::Running(_) => Job::None,
    }
}
