//! All that a release's decisions depend on.

use std::collections::VecDeque;

use chrono::TimeDelta;
use operator_core::Time;

use super::{
    policy::Policy,
    trial::{Entry, Stage},
};
use crate::api::CheckResult;

#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    /// `None` if `spec.release` was removed, and something of it is left.
    pub(crate) policy: Option<Policy>,
    /// The spec's revision.
    pub(crate) hash: String,
    /// Whether the spec has a mistake. The newest trial can then still fail, but none begins or goes on.
    pub(crate) is_refused: bool,
    /// Whether no Service port could lead both to the newest revision and to the one before it.
    pub(crate) has_other_port: bool,
    /// The app's one count, which is 0 while it is suspended. The stable revision always runs that many.
    pub(crate) replicas: u32,
    pub(crate) requests: Requests,
    /// By number.
    pub(crate) history: Vec<Entry>,
    pub(crate) main: Option<MainFacts>,
    pub(crate) canary: Option<CanaryFacts>,
    /// `Some` if weights go into a route, and are not made of pod counts.
    pub(crate) route: Option<RouteFacts>,
    pub(crate) job: JobFacts,
    /// Without those that are being deleted, or have ended.
    pub(crate) pods: Vec<PodFacts>,
    /// One for each of the policy's checks.
    pub(crate) samples: Vec<Samples>,
}

/// The values of the user's annotations.
#[derive(Clone, Debug, Default)]
pub(crate) struct Requests {
    pub(crate) promote: String,
    pub(crate) abort: String,
    pub(crate) retry: String,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct MainFacts {
    pub(crate) hash: String,
    /// The revision whose pods serve. In a rollout, that is an earlier one than `hash`.
    pub(crate) serving: Option<String>,
    pub(crate) is_rolled_out: bool,
    /// Whether it says that it has missed its deadline.
    pub(crate) is_overdue: bool,
    /// Whether it still has pods from before an adoption.
    pub(crate) is_handing_over: bool,
    /// Why its pods are refused.
    pub(crate) rejection: Option<Problem>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct CanaryFacts {
    /// Of the trial that it was made for.
    pub(crate) number: i64,
    pub(crate) created: Time,
    pub(crate) size: CanarySize,
    pub(crate) available: u32,
    pub(crate) is_rolled_out: bool,
    /// It gets no requests any more, and may go at this time.
    pub(crate) drained: Option<Time>,
    pub(crate) rejection: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct CanarySize {
    pub(crate) replicas: u32,
    /// Whether the app's own Services leave its pods out.
    pub(crate) is_isolated: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RouteFacts {
    /// The canary's, as the route is now.
    pub(crate) weight: u8,
    pub(crate) is_accepted: bool,
    /// Whether there is no point in waiting for the Gateway: it has refused, or has long been silent.
    pub(crate) is_stalled: bool,
}

/// Of the Job of the newest trial.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum JobFacts {
    #[default]
    Absent,
    /// It does not exist, and a pod of an earlier one still runs.
    Blocked,
    Running(Option<Problem>),
    Succeeded,
    Failed(String),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct PodFacts {
    pub(crate) hash: String,
    /// The trial's number, for a pod of the canary.
    pub(crate) canary: Option<i64>,
    pub(crate) is_ready: bool,
    /// When a container last ended, and how.
    pub(crate) crash: Option<(Time, String)>,
    pub(crate) problem: Option<Problem>,
}

/// Why a pod is not ready.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Problem {
    pub(crate) since: Time,
    /// After this long it is the revision's fault. `None` if the cluster is to blame, and only the deadline counts.
    pub(crate) patience: Option<TimeDelta>,
    pub(crate) message: String,
}

/// What a check has found in this trial. It is kept in memory, so a new operator counts anew.
#[derive(Clone, Debug, Default)]
pub(crate) struct Samples {
    pub(crate) first: Option<Time>,
    /// Up to [`Samples::WINDOW`], the newest last.
    pub(crate) recent: VecDeque<Sample>,
    pub(crate) is_under_way: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Sample {
    /// When it was begun.
    pub(crate) at: Time,
    pub(crate) result: CheckResult,
    pub(crate) message: String,
}

impl Requests {
    /// The highest trial that they name. They outlast `spec.release`, and must not hit a trial after its return.
    pub(crate) fn last_number(&self) -> i64 {
        let number = |request: &&String| request.split('/').nth(1)?.parse::<u32>().ok();
        [&self.promote, &self.abort, &self.retry].iter().filter_map(number).max().map_or(0, Into::into)
    }
}

impl Samples {
    const WINDOW: usize = 10;

    pub(crate) fn add(&mut self, sample: Sample) {
        self.first.get_or_insert(sample.at);
        self.recent.push_back(sample);
        self.recent.drain(..self.recent.len().saturating_sub(Self::WINDOW));
        self.is_under_way = false;
    }
}

impl Facts {
    pub(crate) fn latest(&self) -> Option<&Entry> {
        self.history.last()
    }

    /// The last revision that passed its trial.
    pub(crate) fn stable(&self) -> Option<&Entry> {
        self.history.iter().rfind(|entry| entry.is_good())
    }

    /// The pods by which this trial is judged.
    pub(crate) fn pods_of<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a PodFacts> {
        self.pods.iter().filter(|pod| pod.is_judged_in(entry))
    }

    /// Whether the spec's rollout was under way before `spec.release` was set.
    pub(crate) fn is_ahead_of_trial(&self) -> bool {
        self.latest().is_some_and(|latest| latest.is_good() && latest.hash != self.hash)
            && self.main.as_ref().is_some_and(|main| main.hash == self.hash)
    }

    /// Whether a canary has the app's only ready pods.
    pub(crate) fn canary_serves_alone(&self) -> bool {
        let has_ready_pod = |live: &CanaryFacts| {
            live.drained.is_none() && self.pods.iter().any(|pod| pod.is_ready && pod.canary == Some(live.number))
        };
        self.replicas > 0 && self.ready_in_main() == 0 && self.canary.as_ref().is_some_and(has_ready_pod)
    }

    /// How many pods of the app's own Deployment are ready.
    fn ready_in_main(&self) -> usize {
        self.pods.iter().filter(|pod| pod.is_ready && pod.canary.is_none()).count()
    }
}

impl PodFacts {
    pub(crate) fn is_judged_in(&self, entry: &Entry) -> bool {
        let stage = entry.trial.stage;
        match self.canary {
            Some(number) => {
                number == entry.number && matches!(stage, Stage::Canary { .. } | Stage::Rolling { weight: 1.. })
            }
            None => self.hash == entry.hash && stage.is_in_main(),
        }
    }
}
