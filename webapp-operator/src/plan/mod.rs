//! Decides an app's children and its status.

mod adoption;
mod children;
mod deployment;
mod handover;
mod health;
mod metadata;
mod mistakes;
mod pods;
mod probes;
mod pull_policy;
mod release;
mod routing;
mod scaling;
mod services;
mod serving;
mod step;
mod template;
#[cfg(test)]
mod tests;

use std::time::Duration;

use children::Desired;
pub(crate) use health::needs_rejections;
use mistakes::Mistakes;
use operator_core::{Child, Condition, Event, Gauge, Health, Plan, Time};
pub(crate) use pods::pod_to_explain;
use release::Release;
pub(crate) use release::check_ids;
use serving::Serving;
pub(crate) use step::Step;

use crate::{
    api::{
        WebApp, WebAppStatus,
        conditions::{READY, SCALING_ACTIVE, StatusCondition, UNWISE_SETTINGS},
        reasons,
    },
    names::{self, APP_LABEL},
    observed::Observed,
};

/// Classes, Gateways and the objects of others are not watched, so an app that waits for one is polled.
const POLL_INTERVAL: Duration = Duration::from_secs(10);

type AppPlan = Plan<Step, WebAppStatus>;

pub(crate) fn plan(app: &WebApp, observed: &Observed, now: Time) -> AppPlan {
    let renamed = adoption::with_adopted_names(app, observed);
    let (given, app) = (app, renamed.as_ref().unwrap_or(app));
    let mut desired = Desired::of(app, observed, now);
    let mistakes = Mistakes::of(app, observed, &desired);
    let of_others = adoption::blocker(app, observed, &desired);
    // Stored revisions run whatever is wrong with the spec's, so a mistake does not end their supervision.
    let has_revisions = app.spec.release.is_some() && !observed.release.revisions.is_empty();
    let is_supervised = has_revisions && !mistakes.fatal.is_empty() && !mistakes.spoil_addresses && of_others.is_none();
    let blocker = match mistakes.fatal.as_slice() {
        [] => of_others,
        fatal => Some(Health::stalled(reasons::INVALID_SPEC, fatal.join("; "))),
    };
    let release = Release::of(app, observed, &desired, is_supervised, now);
    release.as_ref().inspect(|release| release.shape(&mut desired));
    let serving = Serving::of(app, observed, &desired, now);
    let (health, wake) = health::of(app, observed, &desired, &serving, now);

    let mut plan = Plan::new(status(app, observed, serving.url), health);
    plan.gauges = Gauge::replicas(desired.replicas, plan.status.ready_replicas.unwrap_or(0)).into();
    plan.wake = wake;
    if let Some(release) = release {
        release.report(&mut plan, now);
        plan.steps = release.into_steps(&given.spec);
    }
    if blocker.is_none() || is_supervised {
        plan.steps.extend(desired.replicas_to_restore.map(Step::Scale));
        plan.children = Some(desired.into_children(app, observed));
    } else {
        (plan.steps, plan.wake) = (Vec::new(), mistakes.fatal.is_empty().then_some(POLL_INTERVAL));
    }
    plan.health = blocker.unwrap_or(plan.health);
    if serving.problem.is_some() {
        plan.wake_within(POLL_INTERVAL);
    }
    report_autoscaler(app, observed, &mut plan);
    report_unwise(app, &mistakes, &mut plan);
    if plan.health.reason == reasons::AVAILABLE && !holds(app, READY, |it| it.reason == reasons::AVAILABLE) {
        let note = format!("{} pods of {} are available", plan.status.replicas.unwrap_or(0), app.spec.image);
        plan.events.push(Event::normal(reasons::AVAILABLE, note));
    }
    plan
}

/// What a spec gives in a cluster where nothing stands in its way.
pub(crate) struct Rendered {
    /// The Deployment comes first.
    pub(crate) children: Vec<Child>,
    /// The port of the first Service to which an Ingress or a route leads by default.
    pub(crate) main_port: serde_json::Value,
    pub(crate) mistakes: Mistakes,
}

pub(crate) fn render(app: &WebApp) -> Rendered {
    let observed = Observed::default();
    let desired = Desired { replicas_to_restore: None, ..Desired::of(app, &observed, Time::default()) };
    let (main_port, mistakes) = (desired.services.backend(None).1.clone(), Mistakes::of(app, &observed, &desired));
    Rendered { children: desired.into_all(app, &observed), main_port, mistakes }
}

fn status(app: &WebApp, observed: &Observed, url: Option<String>) -> WebAppStatus {
    let (name, live) = (names::app(app), observed.deployment.as_ref().map(|deployment| &deployment.status));
    let selector = match metadata::has_own_selector(app, observed) {
        true => format!("{APP_LABEL}={name}"),
        false => format!("app={name},{APP_LABEL}={name}"),
    };
    WebAppStatus {
        replicas: Some(live.map_or(0, |status| status.replicas)),
        ready_replicas: Some(live.map_or(0, |status| status.ready_replicas)),
        selector: Some(selector),
        url,
        ..WebAppStatus::default()
    }
}

/// An app whose autoscaler fails still serves, so it stays Ready, and says so there too.
fn report_autoscaler(app: &WebApp, observed: &Observed, plan: &mut AppPlan) {
    if app.spec.autoscaling.is_none() || app.spec.suspended == Some(true) {
        return;
    }
    let conditions = || observed.autoscaler.iter().flat_map(|autoscaler| &autoscaler.status.conditions);
    let failure =
        conditions().find(|it| ["AbleToScale", SCALING_ACTIVE].contains(&&*it.r#type) && it.status == "False");
    let condition = if let Some(failure) = failure {
        let message = format!("the autoscaler cannot scale: {}", failure.message);
        if plan.health.is_ready() {
            plan.health.message += &format!(", but {message}");
        }
        Condition::new(SCALING_ACTIVE, false, reasons::AUTOSCALER_FAILING, message)
    } else if conditions().any(|it| it.r#type == SCALING_ACTIVE && it.status == "True") {
        Condition::new(SCALING_ACTIVE, true, reasons::AUTOSCALER_ACTIVE, "")
    } else {
        plan.unknown.push(SCALING_ACTIVE);
        Condition::new(SCALING_ACTIVE, false, reasons::PENDING, "the autoscaler has not read its metrics yet")
    };
    plan.conditions.push(condition);
}

fn report_unwise(app: &WebApp, mistakes: &Mistakes, plan: &mut AppPlan) {
    if mistakes.unwise.is_empty() {
        return;
    }
    // More would not fit into an Event.
    let mut message = mistakes.unwise.join("; ");
    message.truncate(message.floor_char_boundary(1000));
    if !holds(app, UNWISE_SETTINGS, |it| it.message == message) {
        plan.events.push(Event::warning(reasons::LIKELY_MISTAKE, &message));
    }
    if plan.health.is_ready() {
        plan.health.message += &format!(", but {message}");
    }
    plan.conditions.push(Condition::new(UNWISE_SETTINGS, true, reasons::LIKELY_MISTAKE, message));
}

/// Whether the stored status, of any generation, has such a condition, and it is true.
fn holds(app: &WebApp, r#type: &str, test: impl Fn(&StatusCondition) -> bool) -> bool {
    app.status.iter().flat_map(|status| &status.conditions).any(|it| it.r#type == r#type && it.is_true() && test(it))
}
