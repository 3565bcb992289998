//! A trial's next stage.

use chrono::{SecondsFormat, SubsecRound};
use operator_core::Time;

use super::{
    facts::{Facts, JobFacts},
    layout::{self, Canary, Layout},
    policy::{Pause, Policy},
    trial::{Entry, Failure, Main, Mode, Stage, Trial},
    verdict::{Gate, Judge},
};

pub(super) enum Next {
    Store(Entry),
    /// It stays for this reason, until this time if it waits for one.
    Wait(String, Option<Time>),
}

pub(super) fn next(facts: &Facts, policy: &Policy, layout: &Layout, now: Time) -> Next {
    let Some(latest) = facts.latest() else {
        // What serves when `release` is switched on is the first good revision.
        return Next::Store(match facts.main.as_ref().and_then(|main| main.serving.clone()) {
            Some(hash) => {
                let trial = Trial { stage: Stage::Completed, pre_deployed: true, ..new_trial(None, now) };
                Entry { hash, number: facts.requests.last_number() + 1, trial }
            }
            None => begin(facts, policy, now),
        });
    };
    let is_aborted = facts.requests.abort == latest.id();
    let judge = Judge { facts, policy, entry: latest, now };
    match &latest.trial.failure {
        _ if latest.hash != facts.hash => Next::Store(begin(facts, policy, now)),
        Some(failure)
            if !facts.is_refused && (failure.settings != policy.digest || facts.requests.retry == latest.id()) =>
        {
            Next::Store(begin(facts, policy, now))
        }
        Some(failure) if !failure.rolled_back && judge.rolls_back() => judge.fail(failure.evidence.clone()),
        Some(_) => Next::Wait(String::new(), None),
        None if latest.is_good() => Next::Wait(String::new(), None),
        None if is_aborted => judge.fail("it was aborted".into()),
        None if facts.replicas == 0 => judge.suspend(),
        None => match judge.evidence(layout) {
            Some(evidence) => judge.fail(evidence),
            None if facts.is_refused => Next::Wait("waiting for a valid spec".into(), None),
            None => judge.advance(layout),
        },
    }
}

/// Pods tell their times in whole seconds.
fn new_trial(base: Option<Main>, now: Time) -> Trial {
    let started = now.trunc_subsecs(0);
    Trial {
        stage: Stage::PreDeploy,
        started,
        since: started,
        base,
        pre_deployed: false,
        was_good: false,
        failure: None,
    }
}

/// A new trial of the spec's revision.
fn begin(facts: &Facts, policy: &Policy, now: Time) -> Entry {
    let (latest, stable) = (facts.latest(), facts.stable());
    // A rollout that nobody judges any more must not go on.
    let abandoned = latest.filter(|it| it.trial.failure.is_none() && matches!(it.trial.stage, Stage::Rolling { .. }));
    let base = match abandoned.zip(stable) {
        Some((_, stable)) if policy.rolls_back => Some(stable.main(Mode::Returning)),
        Some((abandoned, _)) => Some(abandoned.main(Mode::Paused)),
        None => latest.and_then(|latest| layout::main_of(facts, latest)),
    };
    let mut trial = new_trial(base, now);
    if let Some(earlier) = facts.history.iter().find(|entry| entry.hash == facts.hash) {
        trial.pre_deployed = earlier.trial.pre_deployed;
        trial.was_good = earlier.is_good() || (earlier.trial.was_good && earlier.trial.failure.is_none());
    }
    let mut entry = Entry {
        hash: facts.hash.clone(),
        number: latest.map_or(facts.requests.last_number(), |latest| latest.number) + 1,
        trial,
    };
    if stable.is_some_and(|stable| stable.hash == facts.hash) {
        entry.trial.stage = Stage::Completed;
    } else if facts.is_ahead_of_trial() {
        entry.trial.stage = Stage::Rolling { weight: 0 };
    } else if entry.trial.pre_deployed || policy.pre_deploy.is_none() {
        entry.trial.stage = after_pre_deploy(facts, &entry, policy);
    }
    entry
}

fn after_pre_deploy(facts: &Facts, entry: &Entry, policy: &Policy) -> Stage {
    let has_rival = entry.trial.base.as_ref().is_some_and(|base| base.hash != entry.hash)
        && facts.main.as_ref().is_none_or(|main| !main.is_handing_over);
    // A new canary would take the place of the last one, and that may be all that serves.
    match has_rival && !policy.steps.is_empty() && !entry.trial.was_good && !facts.canary_serves_alone() {
        true => Stage::Canary { step: 0, reached: None },
        false => Stage::Rolling { weight: 0 },
    }
}

impl Judge<'_> {
    fn rolls_back(&self) -> bool {
        let trial = &self.entry.trial;
        let has_way_back = match trial.stage {
            // Nothing has rolled, unless it came in the middle of another trial.
            Stage::PreDeploy => {
                self.facts.stable().zip(trial.base.as_ref()).is_some_and(|(stable, base)| stable.hash != base.hash)
            }
            Stage::Canary { .. } => true,
            _ => self.facts.stable().is_some(),
        };
        // A suspended app has no pods that could stay where they are, and must not resume with the bad ones.
        has_way_back
            && (self.policy.rolls_back || self.facts.replicas == 0 || self.facts.requests.abort == self.entry.id())
    }

    fn fail(&self, evidence: String) -> Next {
        let mut entry = self.entry.clone();
        entry.trial.failure =
            Some(Failure { evidence, settings: self.policy.digest.clone(), rolled_back: self.rolls_back() });
        Next::Store(entry)
    }

    fn enter(&self, stage: Stage) -> Next {
        let pre_deployed =
            self.entry.trial.pre_deployed || self.facts.job == JobFacts::Succeeded || stage == Stage::Completed;
        let trial = Trial { stage, since: self.now, pre_deployed, ..self.entry.trial.clone() };
        Next::Store(Entry { trial, ..self.entry.clone() })
    }

    /// Time without pods proves nothing, so it does not count.
    fn suspend(&self) -> Next {
        if let Some(stable) =
            self.facts.stable().filter(|_| self.entry.trial.base.as_ref().is_some_and(|it| it.mode == Mode::Paused))
        {
            let trial = Trial { base: Some(stable.main(Mode::Normal)), ..self.entry.trial.clone() };
            return Next::Store(Entry { trial, ..self.entry.clone() });
        }
        match self.entry.trial.stage {
            Stage::PreDeploy if self.facts.job == JobFacts::Succeeded => {
                self.enter(after_pre_deploy(self.facts, self.entry, self.policy))
            }
            Stage::Canary { step, reached: Some(_) } => self.enter(Stage::Canary { step, reached: None }),
            Stage::Watching => self.enter(Stage::Rolling { weight: 0 }),
            _ => Next::Wait("waiting for the app to be resumed".into(), None),
        }
    }

    fn advance(&self, layout: &Layout) -> Next {
        let (facts, since) = (self.facts, self.entry.trial.since);
        let wait = |what: &str| {
            Next::Wait(self.obstacle().map_or(what.into(), |obstacle| format!("{what}; {obstacle}")), None)
        };
        match self.entry.trial.stage {
            Stage::PreDeploy => match &facts.job {
                job if *job == JobFacts::Succeeded || self.policy.pre_deploy.is_none() => {
                    self.enter(after_pre_deploy(self.facts, self.entry, self.policy))
                }
                JobFacts::Blocked => Next::Wait("waiting for an earlier preDeploy Job to stop".into(), None),
                JobFacts::Running(Some(problem)) => Next::Wait(problem.message.clone(), None),
                _ => Next::Wait("running the preDeploy Job".into(), None),
            },
            // The user has taken this step away. Promotions of the earlier steps were not meant for these.
            Stage::Canary { step, .. } if (1..=step).contains(&self.policy.steps.len()) => {
                Next::Store(begin(facts, self.policy, self.now))
            }
            Stage::Canary { step, reached } => {
                let Some(&(weight, pause)) = self.policy.steps.get(step).filter(|_| !self.is_promoted("all")) else {
                    let weight = layout::wanted_weight(facts, self.entry).filter(|_| reached.is_some());
                    return self.enter(Stage::Rolling { weight: weight.unwrap_or(0) });
                };
                let following = match step + 1 < self.policy.steps.len() {
                    true => Stage::Canary { step: step + 1, reached: None },
                    false => Stage::Rolling { weight },
                };
                match (reached, pause) {
                    (None, _) if self.has_weight(layout, weight) => {
                        self.enter(Stage::Canary { step, reached: Some(self.now) })
                    }
                    (None, _) => wait(&format!("going to a weight of {weight}%")),
                    (Some(_), _) if self.is_promoted(&(step + 1).to_string()) => self.enter(following),
                    (Some(_), Pause::Manual) => wait("waiting for `kubectl webapp promote`"),
                    (Some(reached), Pause::For(pause)) => self.pass((reached, reached + pause), weight > 0, following),
                }
            }
            Stage::Rolling { .. } => {
                match facts.main.as_ref().is_some_and(|main| main.hash == self.entry.hash && main.is_rolled_out) {
                    true => self.enter(Stage::Watching),
                    false => wait("rolling out"),
                }
            }
            Stage::Watching if self.is_promoted("watch") => self.enter(Stage::Completed),
            Stage::Watching | Stage::Completed => {
                self.pass((since, since + self.policy.watch_for), true, Stage::Completed)
            }
        }
    }

    fn is_promoted(&self, past: &str) -> bool {
        self.facts.requests.promote == format!("{}/{past}", self.entry.id())
    }

    fn has_weight(&self, layout: &Layout, weight: u8) -> bool {
        self.facts.canary.as_ref().is_some_and(|live| layout.canary == Canary::Run(live.size) && live.is_rolled_out)
            && self.facts.route.is_none_or(|route| route.weight == weight && route.is_accepted)
    }

    /// Goes on to `following` when the time is up and the checks have passed.
    fn pass(&self, (entered, due): (Time, Time), has_traffic: bool, following: Stage) -> Next {
        if self.now < due {
            return Next::Wait(format!("on trial until {}", due.to_rfc3339_opts(SecondsFormat::Secs, true)), Some(due));
        }
        match self.gate(entered, due, has_traffic) {
            Gate::Open => self.enter(following),
            Gate::Held(what) => Next::Wait(what, None),
            Gate::Expired(evidence) => self.fail(evidence),
        }
    }
}
