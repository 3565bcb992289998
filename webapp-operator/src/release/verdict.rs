//! Whether a revision on trial has failed, and whether it may go on.

use operator_core::Time;

use super::{
    facts::{Facts, JobFacts, Problem, Samples},
    layout::{Canary, Layout},
    policy::{CheckPolicy, Policy},
    trial::{Entry, Stage},
};
use crate::api::CheckResult;

pub(super) struct Judge<'a> {
    pub(super) facts: &'a Facts,
    pub(super) policy: &'a Policy,
    pub(super) entry: &'a Entry,
    pub(super) now: Time,
}

pub(super) enum Gate {
    Open,
    /// It waits for this.
    Held(String),
    /// It has waited too long, and this is the evidence.
    Expired(String),
}

impl Judge<'_> {
    /// Why the revision has failed.
    pub(super) fn evidence(&self, layout: &Layout) -> Option<String> {
        if self.entry.trial.stage == Stage::PreDeploy {
            return match &self.facts.job {
                JobFacts::Failed(how) => Some(how.clone()),
                JobFacts::Running(Some(problem)) if self.is_fatal(problem) => Some(problem.message.clone()),
                _ => None,
            };
        }
        let pods = || self.facts.pods_of(self.entry);
        // A retry judges pods that the last trial started.
        let crash = pods()
            .find_map(|pod| pod.crash.as_ref().filter(|it| pod.canary.is_some() || it.0 >= self.entry.trial.started));
        let cannot_start = || pods().find_map(|pod| pod.problem.as_ref().filter(|problem| self.is_fatal(problem)));
        (crash.map(|(_, how)| how.clone()))
            .or_else(|| Some(cannot_start()?.message.clone()))
            .or_else(|| self.checks().find_map(|(check, samples)| failed_check(check, samples)))
            .or_else(|| self.missed_deadline(layout))
    }

    /// What stands in the way of the revision's pods, though it may yet pass.
    pub(super) fn obstacle(&self) -> Option<&str> {
        let rejection = match self.entry.trial.stage {
            Stage::Canary { .. } => self.facts.canary.as_ref().and_then(|canary| canary.rejection.as_deref()),
            _ => self.facts.main.as_ref().and_then(|main| Some(main.rejection.as_ref()?.message.as_str())),
        };
        self.facts
            .pods_of(self.entry)
            .find_map(|pod| pod.problem.as_ref())
            .map(|problem| &*problem.message)
            .or(rejection)
    }

    /// Whether the revision may leave a stage that it entered at `entered`, and whose time was up at `due`.
    pub(super) fn gate(&self, entered: Time, due: Time, has_traffic: bool) -> Gate {
        let pods = || self.facts.pods_of(self.entry);
        if let Some(problem) = pods().find_map(|pod| pod.problem.as_ref().filter(|problem| problem.patience.is_some()))
        {
            return Gate::Held(problem.message.clone());
        }
        if !pods().any(|pod| pod.is_ready) {
            let message =
                format!("none of its pods is ready{}", self.obstacle().map(|it| format!(": {it}")).unwrap_or_default());
            return if self.now >= due + self.policy.deadline { Gate::Expired(message) } else { Gate::Held(message) };
        }
        let mut held = None;
        for (check, samples) in self.checks() {
            let last = samples.recent.back().filter(|sample| sample.at >= entered);
            match last.map(|sample| sample.result) {
                Some(CheckResult::Pass) => continue,
                Some(CheckResult::Unknown) if check.needs_traffic && !has_traffic => continue,
                _ => {}
            }
            let (name, seen) = (&check.name, last.map_or("it has no sample yet", |sample| &sample.message));
            let is_overdue = samples.first.is_some_and(|first| self.now >= first.max(due) + check.unknown_timeout);
            if is_overdue && last.is_some() {
                return Gate::Expired(format!("check {name} has not passed within its unknownTimeout: {seen}"));
            }
            held.get_or_insert(format!("check {name} has not passed: {seen}"));
        }
        held.map_or(Gate::Open, Gate::Held)
    }

    pub(super) fn checks(&self) -> impl Iterator<Item = (&CheckPolicy, &Samples)> {
        self.policy.checks.iter().zip(&self.facts.samples)
    }

    fn is_fatal(&self, problem: &Problem) -> bool {
        problem.patience.is_some_and(|patience| self.now >= problem.since.max(self.entry.trial.started) + patience)
    }

    /// The time counts only once the cluster has been asked, which an operator that was down has not done.
    fn missed_deadline(&self, layout: &Layout) -> Option<String> {
        let since = self.entry.trial.since;
        let (began, what) = match self.entry.trial.stage {
            Stage::Canary { reached: None, step } => {
                let live = self.facts.canary.as_ref().filter(|live| layout.canary == Canary::Run(live.size))?;
                (since.max(live.created), format!("step {} did not get its weight", step + 1))
            }
            Stage::Rolling { .. } => {
                let main = self.facts.main.as_ref().filter(|main| main.hash == self.entry.hash)?;
                // A Deployment that was once complete, as at a count of 0, keeps no deadline any more.
                let problems =
                    self.facts.pods_of(self.entry).filter_map(|pod| pod.problem.as_ref()).chain(&main.rejection);
                let stuck_since =
                    problems.map(|problem| problem.since).chain(main.is_overdue.then_some(since)).min()?;
                (since.max(stuck_since), "its rollout made no progress".into())
            }
            _ => return None,
        };
        let cause = self.obstacle().map(|obstacle| format!(": {obstacle}")).unwrap_or_default();
        let deadline = self.policy.deadline;
        (self.now >= began + deadline).then(|| format!("{what} within {} seconds{cause}", deadline.num_seconds()))
    }
}

fn failed_check(check: &CheckPolicy, samples: &Samples) -> Option<String> {
    let bad: Vec<_> = samples.recent.iter().filter(|sample| sample.result == CheckResult::Fail).collect();
    let last = bad.last().filter(|_| bad.len() > check.failure_limit)?;
    Some(format!("check {} failed {} times: {}", check.name, bad.len(), last.message))
}
