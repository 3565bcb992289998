//! Carries the real decisions out on the model, one write at a time, and checks each against the model's true state.

use super::world::{Flaw, Job, Route, World, flaw};
use crate::{
    api::CheckResult,
    release::{
        Decision, decide,
        facts::{CanaryFacts, Facts, JobFacts, Samples},
        layout::{self, Canary, DRAIN_TIME},
        policy::Pause,
        trial::{Entry, Main, Stage},
    },
};

/// A safeguard that a run goes without. The decisions are then made from facts that were made to look good.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Without {
    Nothing,
    WaitingForTheGateway,
    CountingReadyPods,
    AThirdResult,
    WaitingForTheJob,
    RememberingFailures,
    KeepingWhatServesAlone,
    NamingTheTrial,
}

pub(super) struct Operator {
    pub(super) without: Without,
    /// The spec, the annotations and the samples are here. Its history is the cached one.
    pub(super) facts: Facts,
    pub(super) stored: Vec<Entry>,
    /// The trials that the user has promoted.
    pub(super) promoted: Vec<String>,
    /// Whether the user has changed the spec or asked for a retry since the last trial began.
    pub(super) has_asked: bool,
}

/// The operator has died.
struct Dead;

impl Operator {
    /// Dies after this many writes. With `is_answered` false, its cache does not learn of a write of a revision.
    pub(super) fn reconcile(
        &mut self,
        world: &mut World,
        writes: usize,
        is_answered: bool,
    ) -> Result<Decision, String> {
        world.show(&mut self.facts);
        let decision = decide(&self.flattered(), world.now);
        let mut left = writes;
        let mut write = || left.checked_sub(1).map(|rest| left = rest).ok_or(Dead);
        let mut outcome = Ok(());
        let mut check = |holds: bool, promise: &str| {
            if !holds && outcome.is_ok() {
                outcome = Err(promise.to_owned());
            }
        };
        match self.apply(world, &decision, &mut write, &mut check) {
            Ok(()) if is_answered && decision.store.is_some() => self.facts.history = self.stored.clone(),
            Ok(()) => {}
            Err(Dead) => self.restart(),
        }
        outcome.map(|()| decision)
    }

    pub(super) fn restart(&mut self) {
        self.facts.history = self.stored.clone();
        self.facts.samples.fill(Samples::default());
    }

    fn flattered(&self) -> Facts {
        let mut facts = self.facts.clone();
        match self.without {
            Without::Nothing => {}
            Without::WaitingForTheGateway => facts.route.iter_mut().for_each(|route| route.is_accepted = true),
            Without::CountingReadyPods => {
                facts.pods.iter_mut().for_each(|pod| pod.is_ready |= pod.canary.is_some());
                facts.canary.iter_mut().for_each(|canary| canary.available = canary.size.replicas);
            }
            Without::AThirdResult => {
                let unknown = facts
                    .samples
                    .iter_mut()
                    .flat_map(|it| &mut it.recent)
                    .filter(|it| it.result == CheckResult::Unknown);
                unknown.for_each(|sample| sample.result = CheckResult::Pass);
            }
            Without::WaitingForTheJob => facts.job = JobFacts::Succeeded,
            Without::RememberingFailures => facts.requests.retry = facts.latest().map(Entry::id).unwrap_or_default(),
            Without::KeepingWhatServesAlone => {
                facts.pods.iter_mut().for_each(|pod| pod.is_ready |= pod.canary.is_none())
            }
            Without::NamingTheTrial => {
                let step = facts.requests.promote.rsplit('/').next().unwrap_or_default();
                facts.requests.promote = format!("{}/{step}", facts.latest().map(Entry::id).unwrap_or_default());
            }
        }
        facts
    }

    /// In the order in which a plan's children are applied and pruned, and its steps are taken.
    fn apply(
        &mut self,
        world: &mut World,
        decision: &Decision,
        write: &mut impl FnMut() -> Result<(), Dead>,
        check: &mut impl FnMut(bool, &str),
    ) -> Result<(), Dead> {
        let (layout, replicas, now) = (&decision.layout, self.facts.replicas, world.now);
        let latest = self.facts.latest().cloned();
        let needs_job = self.facts.policy.as_ref().is_some_and(|policy| policy.pre_deploy.is_some());
        let may_run = |world: &World, hash: &String| {
            !needs_job || world.migrated.contains(hash) || world.unguarded.contains(hash)
        };

        if let Some(main) = layout.main.clone().filter(|main| world.main != Some((main.clone(), replicas))) {
            write()?;
            check(may_run(world, &main.hash), "a revision ran before its Job had succeeded");
            if world.main.as_ref().is_none_or(|(live, _): &(Main, _)| live.hash != main.hash) {
                world.progressed = now;
            }
            world.main = Some((main, replicas));
        }
        let canary_ready = world.canary.as_ref().map_or(0, |(hash, live)| world.ready(hash, Some(live.number)));
        if let Some(route) = world.route.as_mut().filter(|route| route.weight != layout.weight) {
            write()?;
            check(u32::from(layout.weight) * replicas <= 100 * canary_ready, "a weight exceeded the ready capacity");
            (route.weight, route.written) = (layout.weight, now);
        }
        if let (Canary::Run(size), Some(latest)) = (layout.canary, &latest) {
            let created = CanaryFacts { number: latest.number, created: now, ..CanaryFacts::default() };
            if world.canary.as_ref().is_none_or(|(_, live)| live.size != size) {
                write()?;
                check(may_run(world, &latest.hash), "a revision ran before its Job had succeeded");
                world.canary.get_or_insert((latest.hash.clone(), created)).1.size = size;
            }
        }
        if let (layout::Job::Run, Some(latest)) = (layout.job, &latest)
            && world.job.as_ref().is_none_or(|job| job.number != latest.number)
        {
            write()?;
            check(!latest.trial.pre_deployed, "a Job ran for a revision that has had its own");
            check(world.job.as_ref().is_none_or(|job| job.state != JobFacts::Running(None)), "two Jobs ran at once");
            world.job = Some(Job { number: latest.number, hash: latest.hash.clone(), state: JobFacts::Running(None) });
        }
        if layout.canary == Canary::None && world.canary.is_some() {
            write()?;
            let is_drained =
                |route: &Route| route.served == 0 && route.served_since.is_none_or(|since| now >= since + DRAIN_TIME);
            check(
                world.route.as_ref().is_none_or(is_drained) || world.has_given_up,
                "a canary stopped while it got requests",
            );
            (world.canary, world.has_given_up) = (None, false);
        }
        if layout.job == layout::Job::None && world.job.is_some() {
            write()?;
            world.job = None;
        }
        if let Some((entry, _)) = &decision.store {
            write()?;
            // The write names the version that it read.
            let find = |all: &[Entry]| all.iter().find(|it| it.hash == entry.hash).cloned();
            if find(&self.stored) != find(&self.facts.history) {
                return Ok(());
            }
            self.check_transition(entry, check);
            self.store(entry);
        } else if !decision.forget.is_empty() {
            write()?;
            [&mut self.stored, &mut self.facts.history]
                .into_iter()
                .for_each(|all| all.retain(|it| !decision.forget.contains(&it.hash)));
        }
        if let Canary::Drain(at) = layout.canary {
            write()?;
            let serves_alone = replicas > 0
                && canary_ready >= replicas.div_ceil(100)
                && !world.pods.iter().any(|it| it.facts.is_ready && it.facts.canary.is_none());
            let has_successor =
                latest.as_ref().is_some_and(|latest| layout::wanted_weight(&self.facts, latest).is_some());
            check(!serves_alone || has_successor, "the only pods that served were stopped");
            world.has_given_up = world.is_gateway_stalled();
            world.canary.iter_mut().for_each(|(_, live)| live.drained = Some(at));
        }
        for (index, latest) in decision.sample.iter().zip(latest.iter().cycle()) {
            self.facts.samples[*index].add(world.answer(&latest.hash));
        }
        Ok(())
    }

    fn check_transition(&self, entry: &Entry, check: &mut impl FnMut(bool, &str)) {
        let (Some(before), Some(policy)) = (self.stored.last(), &self.facts.policy) else { return };
        if before.number != entry.number {
            return check(self.has_asked || before.hash != entry.hash, "a revision was tried again unasked");
        }
        let is_promoted = self.promoted.contains(&entry.id());
        if let Stage::Canary { step, reached: Some(_) } = before.trial.stage
            && policy.steps.get(step).is_some_and(|(_, pause)| *pause == Pause::Manual)
        {
            let stays = matches!(entry.trial.stage, Stage::Canary { step: same, .. } if same == step);
            check(stays || is_promoted, "a manual pause ended by itself");
        }
        let flaw = flaw(&entry.hash);
        let goes_unseen = policy.checks.is_empty() && [Flaw::FailsCheck, Flaw::HasNoData].contains(&flaw);
        let is_harmless = [Flaw::None, Flaw::FailsJob].contains(&flaw) || goes_unseen;
        check(!entry.is_good() || is_harmless || is_promoted, "a bad revision passed its trial");
    }

    fn store(&mut self, entry: &Entry) {
        if self.stored.last().is_none_or(|latest| latest.number != entry.number || latest.hash != entry.hash) {
            self.has_asked = false;
            self.facts.samples.fill(Samples::default());
        }
        self.stored.retain(|it| it.hash != entry.hash);
        self.stored.push(entry.clone());
        self.stored.sort_by_key(|it| it.number);
    }
}
