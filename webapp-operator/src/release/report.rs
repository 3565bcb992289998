//! What the user is told about a trial.

use operator_core::Event;

use super::{
    facts::Facts,
    layout::{self, Canary, Layout},
    policy::{Pause, Policy},
    trial::{Entry, Stage},
};
use crate::api::{CheckResult, CheckStatus, ReleasePhase, ReleaseStatus, reasons};

/// `waits_for` is what keeps the trial from its next stage.
pub(super) fn status(facts: &Facts, policy: &Policy, layout: &Layout, waits_for: &str) -> Option<ReleaseStatus> {
    let latest = facts.latest()?;
    let (hash, phase) = (&latest.hash, phase(latest, policy));
    let step = if let Stage::Canary { step, .. } = latest.trial.stage { Some(step + 1) } else { None };
    let message = match (phase, step) {
        (ReleasePhase::Completed, _) => format!("revision {hash} is the stable one"),
        (ReleasePhase::Failed | ReleasePhase::RolledBack, _) => {
            let serves_alone = latest.is_rolled_back() && layout.canary == Canary::Keep && facts.canary_serves_alone();
            let remark = if serves_alone { ". The canary stays, since no other pod is ready" } else { "" };
            format!("{}{remark}", outcome(facts, latest))
        }
        (_, Some(step)) => format!("revision {hash}, step {step} of {}: {waits_for}", policy.steps.len()),
        (_, None) => format!("revision {hash}: {waits_for}"),
    };
    // The value of a sample that passes changes all the time, and each change would be a write.
    let checks = policy.checks.iter().zip(&facts.samples).filter_map(|(check, samples)| {
        let last = samples.recent.back().filter(|_| !latest.is_good())?;
        let message = if last.result == CheckResult::Pass { String::new() } else { last.message.clone() };
        Some(CheckStatus { name: check.name.clone(), result: last.result, message })
    });
    Some(ReleaseStatus {
        phase,
        message,
        stable: facts.stable().map(|stable| stable.hash.clone()),
        candidate: (!latest.is_good()).then(|| hash.clone()),
        trial: latest.number,
        weight: share(facts, latest),
        step: step.and_then(|step| step.try_into().ok()),
        preview_url: None,
        checks: checks.collect(),
    })
}

fn phase(entry: &Entry, policy: &Policy) -> ReleasePhase {
    let is_manual = |step| policy.steps.get(step).is_some_and(|(_, pause): &(u8, Pause)| *pause == Pause::Manual);
    match entry.trial.stage {
        _ if entry.is_rolled_back() => ReleasePhase::RolledBack,
        _ if entry.trial.failure.is_some() => ReleasePhase::Failed,
        Stage::PreDeploy => ReleasePhase::PreDeploy,
        Stage::Canary { step, reached: Some(_) } if is_manual(step) => ReleasePhase::Paused,
        Stage::Canary { .. } => ReleasePhase::Canary,
        Stage::Rolling { .. } => ReleasePhase::Rolling,
        Stage::Watching => ReleasePhase::Watching,
        Stage::Completed => ReleasePhase::Completed,
    }
}

/// Of a trial that has failed: what was done about it, and the evidence.
fn outcome(facts: &Facts, entry: &Entry) -> String {
    let evidence = entry.trial.failure.as_ref().map_or("", |failure| &failure.evidence);
    let done = match layout::main_of(facts, entry).filter(|_| entry.is_rolled_back()) {
        Some(main) => format!("was rolled back to {}", main.hash),
        None if entry.trial.stage == Stage::PreDeploy => "was not rolled out".into(),
        None if entry.trial.stage.is_in_main() && facts.stable().is_none() => {
            "there is no good revision to go back to".into()
        }
        None => "its rollout has stopped".into(),
    };
    format!("revision {} failed, and {done}: {evidence}", entry.hash)
}

/// The percentage of the requests that reach this revision.
fn share(facts: &Facts, entry: &Entry) -> u8 {
    let shares_service = facts.canary.as_ref().is_some_and(|canary| !canary.size.is_isolated);
    let behind_service = || facts.pods.iter().filter(|pod| pod.is_ready && (pod.canary.is_none() || shares_service));
    let of_service =
        (100 * behind_service().filter(|pod| pod.hash == entry.hash).count()).checked_div(behind_service().count());
    let by_route = usize::from(facts.route.map_or(0, |route| route.weight));
    let is_its_canary = facts.pods.iter().any(|pod| pod.canary.is_some() && pod.hash == entry.hash);
    let share =
        usize::from(is_its_canary) * by_route + (100_usize.saturating_sub(by_route)) * of_service.unwrap_or(0) / 100;
    share.try_into().unwrap_or(100)
}

/// The Event for storing `entry`.
pub(super) fn event(facts: &Facts, policy: &Policy, entry: &Entry) -> Option<Event> {
    let hash = &entry.hash;
    let (reason, note) = match (phase(entry, policy), entry.trial.stage) {
        (ReleasePhase::RolledBack, _) => return Some(Event::warning(reasons::ROLLED_BACK, outcome(facts, entry))),
        (ReleasePhase::Failed, _) => return Some(Event::warning(reasons::RELEASE_FAILED, outcome(facts, entry))),
        (_, Stage::PreDeploy) => (reasons::PRE_DEPLOY, format!("running the preDeploy Job of revision {hash}")),
        (_, Stage::Canary { reached: None, .. }) => return None,
        (phase, Stage::Canary { step, .. }) => {
            let reason = if phase == ReleasePhase::Paused { reasons::AWAITING_PROMOTION } else { reasons::CANARY };
            (reason, format!("revision {hash} is at step {}, with {}% of the requests", step + 1, share(facts, entry)))
        }
        (_, Stage::Rolling { .. }) => (reasons::ROLLING_OUT, format!("rolling out revision {hash}")),
        (_, Stage::Watching) => (reasons::WATCHING, format!("revision {hash} is rolled out, and still on trial")),
        (_, Stage::Completed) => (reasons::RELEASED, format!("revision {hash} is the stable one")),
    };
    Some(Event::normal(reason, note))
}
