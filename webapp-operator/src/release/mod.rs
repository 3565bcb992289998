//! Puts new revisions on trial. This is a pure state machine that knows no Kubernetes object: `plan::release` gives it
//! the [`Facts`], and renders its [`Decision`].

pub(crate) mod facts;
pub(crate) mod layout;
pub(crate) mod policy;
mod progress;
mod report;
#[cfg(test)]
mod simulation;
pub(crate) mod trial;
mod verdict;

use chrono::TimeDelta;
use facts::Facts;
use layout::{Canary, Layout};
use operator_core::{Event, Time};
use policy::Policy;
use progress::Next;
use trial::{Entry, Stage};

use crate::api::ReleaseStatus;

/// How many revisions are kept, beside those in use.
const HISTORY: usize = 10;
/// Patience and deadlines run out without any watched object changing.
const POLL_INTERVAL: TimeDelta = TimeDelta::seconds(5);

#[derive(Debug)]
pub(crate) struct Decision {
    pub(crate) layout: Layout,
    /// The trial's next state, and the Event for it.
    pub(crate) store: Option<(Entry, Option<Event>)>,
    /// The hashes of the revisions to delete.
    pub(crate) forget: Vec<String>,
    /// The indexes of the checks of which a sample is due.
    pub(crate) sample: Vec<usize>,
    pub(crate) status: Option<ReleaseStatus>,
    pub(crate) wake: Option<Time>,
}

pub(crate) fn decide(facts: &Facts, now: Time) -> Decision {
    let layout = Layout::of(facts, now);
    let drained = facts.canary.as_ref().and_then(|canary| canary.drained).filter(|drained| *drained > now);
    let wake = drained.or((layout.canary == Canary::Keep).then(|| now + POLL_INTERVAL));
    let mut decision =
        Decision { layout, store: None, forget: obsolete(facts), sample: Vec::new(), status: None, wake };
    let Some(policy) = &facts.policy else { return decision };

    let waits_for = match progress::next(facts, policy, &decision.layout, now) {
        Next::Store(entry) => {
            let event = report::event(facts, policy, &entry);
            decision.store = Some((entry, event));
            "going on".into()
        }
        Next::Wait(what, until) => {
            let on_trial =
                facts.latest().filter(|it| !it.is_good() && it.trial.failure.is_none() && facts.replicas > 0);
            let times = on_trial.map(|latest| sample_times(facts, policy, latest, now)).unwrap_or_default();
            decision.sample = times.iter().filter(|(_, due)| *due <= now).map(|(index, _)| *index).collect();
            let later = times.into_iter().map(|(_, due)| due).filter(|due| *due > now);
            decision.wake = later.chain(until).chain(on_trial.map(|_| now + POLL_INTERVAL)).chain(wake).min();
            what
        }
    };
    decision.status = report::status(facts, policy, &decision.layout, &waits_for);
    decision
}

/// When each check is next due. One whose sample is under way has no time.
fn sample_times(facts: &Facts, policy: &Policy, latest: &Entry, now: Time) -> Vec<(usize, Time)> {
    let can_be_asked = latest.trial.stage != Stage::PreDeploy && facts.pods_of(latest).any(|pod| pod.is_ready);
    let idle =
        policy.checks.iter().zip(&facts.samples).enumerate().filter(|(_, (_, it))| can_be_asked && !it.is_under_way);
    idle.map(|(index, (check, samples))| (index, samples.recent.back().map_or(now, |last| last.at + check.interval)))
        .collect()
}

fn obsolete(facts: &Facts) -> Vec<String> {
    let kept = if facts.policy.is_some() { HISTORY } else { 0 };
    let base = facts.latest().and_then(|latest| latest.trial.base.as_ref()).map(|base| &base.hash);
    let is_in_use =
        |hash| kept > 0 && (base == Some(hash) || facts.stable().is_some_and(|stable| stable.hash == *hash));
    // The oldest first, so that no other ever looks like the newest.
    let old = facts.history.iter().take(facts.history.len().saturating_sub(kept));
    old.map(|entry| &entry.hash).filter(|hash| !is_in_use(hash)).cloned().collect()
}
