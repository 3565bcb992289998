//! A model of the cluster around one app: its two Deployments, their pods, a Gateway, a Job and the checks' answers.

use chrono::TimeDelta;
use operator_core::Time;

use crate::{
    api::CheckResult,
    release::{
        facts::{CanaryFacts, Facts, JobFacts, MainFacts, PodFacts, Problem, RouteFacts, Sample},
        trial::{Main, Mode},
    },
};

/// What is wrong with a revision. It is the first letter of its hash.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Flaw {
    None,
    CrashesLate,
    CannotStart,
    Unschedulable,
    FailsCheck,
    HasNoData,
    FailsJob,
}

pub(super) const FLAWS: [Flaw; 7] = [
    Flaw::None,
    Flaw::CrashesLate,
    Flaw::CannotStart,
    Flaw::Unschedulable,
    Flaw::FailsCheck,
    Flaw::HasNoData,
    Flaw::FailsJob,
];
const CRASHES_AFTER: TimeDelta = TimeDelta::seconds(15);

pub(super) fn flaw(hash: &str) -> Flaw {
    FLAWS[usize::from(hash.as_bytes()[0] - b'0')]
}

pub(super) struct Pod {
    pub(super) facts: PodFacts,
    pub(super) born: Time,
}

#[derive(Default)]
pub(super) struct Route {
    /// As it is written.
    pub(super) weight: u8,
    pub(super) written: Time,
    /// As the Gateway serves it, and since when.
    pub(super) served: u8,
    pub(super) served_since: Option<Time>,
}

pub(super) struct Job {
    pub(super) number: i64,
    pub(super) hash: String,
    pub(super) state: JobFacts,
}

#[derive(Default)]
pub(super) struct World {
    pub(super) now: Time,
    pub(super) main: Option<(Main, u32)>,
    /// When the Deployment last made progress.
    pub(super) progressed: Time,
    pub(super) canary: Option<(String, CanaryFacts)>,
    pub(super) pods: Vec<Pod>,
    pub(super) route: Option<Route>,
    pub(super) job: Option<Job>,
    /// The revisions whose Job has succeeded.
    pub(super) migrated: Vec<String>,
    /// The revisions that the spec named while it had no `release`.
    pub(super) unguarded: Vec<String>,
    /// Whether the canary was drained without the word of a Gateway that had long been silent.
    pub(super) has_given_up: bool,
    /// A revision whose pods are all unready, for no fault of a trial's.
    pub(super) broken: Option<String>,
}

impl World {
    /// One move of the Deployment controller, for both Deployments.
    pub(super) fn run_deployments(&mut self) {
        let canary = self.canary.as_ref().map(|(hash, live)| (hash.clone(), live.number, live.size.replicas));
        self.pods.retain(|pod| pod.facts.canary.is_none() || pod.facts.canary == canary.as_ref().map(|it| it.1));
        if let Some((hash, number, replicas)) = canary {
            self.scale(&hash, Some(number), replicas);
        }
        let Some((main, replicas)) = self.main.clone() else { return };
        let is_old = |pod: &Pod| pod.facts.canary.is_none() && pod.facts.hash != main.hash;
        if replicas == 0 {
            return self.pods.retain(|pod| pod.facts.canary.is_some());
        } else if main.mode == Mode::Paused && self.pods.iter().any(is_old) {
            return;
        }
        let (old, ready) = (self.pods.iter().filter(|pod| is_old(pod)).count() as u32, self.ready(&main.hash, None));
        let surge = if main.mode == Mode::Returning { replicas } else { 1 };
        self.scale(&main.hash, None, (replicas + surge).saturating_sub(old).max(ready + 1).min(replicas));
        let may_stop = |pod: &Pod| is_old(pod) && (!pod.facts.is_ready || old + ready > replicas);
        if let Some(at) = self.pods.iter().position(may_stop) {
            self.pods.remove(at);
            self.progressed = self.now;
        }
    }

    fn scale(&mut self, hash: &str, canary: Option<i64>, replicas: u32) {
        let mut count = 0;
        self.pods.retain(|pod| {
            let is_it = pod.facts.hash == hash && pod.facts.canary == canary;
            count += u32::from(is_it);
            !is_it || count <= replicas
        });
        for _ in count..replicas {
            self.pods
                .push(Pod { facts: PodFacts { hash: hash.into(), canary, ..PodFacts::default() }, born: self.now });
        }
    }

    pub(super) fn run_kubelets(&mut self) {
        for Pod { facts, born } in &mut self.pods {
            let problem = |seconds: Option<i64>| Problem {
                since: *born,
                patience: seconds.map(TimeDelta::seconds),
                message: "no".into(),
            };
            facts.problem = match flaw(&facts.hash) {
                Flaw::CannotStart => Some(problem(Some(30))),
                Flaw::Unschedulable => Some(problem(None)),
                _ => None,
            };
            facts.is_ready = facts.problem.is_none() && self.broken.as_ref() != Some(&facts.hash);
            if flaw(&facts.hash) == Flaw::CrashesLate && self.now >= *born + CRASHES_AFTER {
                facts.crash = Some((self.now, "crashed".into()));
            }
        }
        if let Some(job) = self.job.as_mut().filter(|job| job.state == JobFacts::Running(None)) {
            job.state =
                if flaw(&job.hash) == Flaw::FailsJob { JobFacts::Failed("no".into()) } else { JobFacts::Succeeded };
            self.migrated.extend((job.state == JobFacts::Succeeded).then(|| job.hash.clone()));
        }
    }

    pub(super) fn run_gateway(&mut self) {
        if let Some(route) = self.route.as_mut().filter(|route| route.served != route.weight) {
            (route.served, route.served_since) = (route.weight, Some(self.now));
        }
    }

    pub(super) fn answer(&self, hash: &str) -> Sample {
        let result = match flaw(hash) {
            Flaw::FailsCheck => CheckResult::Fail,
            Flaw::HasNoData => CheckResult::Unknown,
            _ => CheckResult::Pass,
        };
        Sample { at: self.now, result, message: String::new() }
    }

    pub(super) fn ready(&self, hash: &str, canary: Option<i64>) -> u32 {
        self.pods
            .iter()
            .filter(|pod| pod.facts.is_ready && pod.facts.hash == hash && pod.facts.canary == canary)
            .count() as u32
    }

    pub(super) fn is_gateway_stalled(&self) -> bool {
        self.route
            .as_ref()
            .is_some_and(|route| route.served != route.weight && self.now >= route.written + TimeDelta::minutes(1))
    }

    /// Brings what the operator sees of the cluster up to date.
    pub(super) fn show(&self, facts: &mut Facts) {
        facts.pods = self.pods.iter().map(|pod| pod.facts.clone()).collect();
        facts.main = self.main.as_ref().map(|(main, replicas)| {
            let is_uniform = facts.pods.iter().all(|pod| pod.canary.is_some() || pod.hash == main.hash);
            let ready = self.ready(&main.hash, None);
            let is_rolled_out = is_uniform && ready == *replicas && ready > 0;
            MainFacts {
                hash: main.hash.clone(),
                serving: facts.pods.iter().find(|pod| pod.is_ready && pod.canary.is_none()).map(|pod| pod.hash.clone()),
                is_rolled_out,
                is_overdue: !is_rolled_out && self.now >= self.progressed + TimeDelta::minutes(2),
                is_handing_over: false,
                rejection: None,
            }
        });
        facts.canary = self.canary.as_ref().map(|(hash, live)| {
            let available = self.ready(hash, Some(live.number));
            CanaryFacts { available, is_rolled_out: available == live.size.replicas, ..live.clone() }
        });
        facts.route = self.route.as_ref().map(|route| RouteFacts {
            weight: route.weight,
            is_accepted: route.served == route.weight,
            is_stalled: self.is_gateway_stalled(),
        });
        facts.job = match &self.job {
            Some(job) if facts.latest().is_some_and(|latest| latest.number == job.number) => job.state.clone(),
            Some(Job { state: JobFacts::Running(_), .. }) => JobFacts::Blocked,
            _ => JobFacts::Absent,
        };
    }
}
