//! Whether an app is rolled out and serves, and if it is stuck, the real cause.

use std::time::Duration;

use operator_core::{Health, Object, Time};

use super::{children::Desired, handover::Handover, pods, serving::Serving};
use crate::{
    api::{WebApp, reasons},
    names::TEMPLATE,
    observed::{Deployment, Observed, Pod},
    release::trial::Mode,
};

/// Timeouts, a pod's Events and ReplicaSets trigger no reconcile, so they are polled.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// The app's health, and when to check it again even if no watched object changes.
pub(super) fn of(
    app: &WebApp,
    observed: &Observed,
    desired: &Desired,
    serving: &Serving,
    now: Time,
) -> (Health, Option<Duration>) {
    let (template, replicas) = (desired.template.hash.as_str(), desired.replicas);
    let unsupported =
        || serving.problem.clone().filter(Health::is_stalled).or_else(|| config_not_watched(app, observed));
    let is_current = |it: &&Deployment| it.pod_annotation(TEMPLATE) == Some(template) && it.spec.replicas == replicas;
    let Some(deployment) = observed.deployment.as_ref().filter(is_current) else {
        return (unsupported().unwrap_or_else(|| progress(None, desired)), None);
    };
    let current = || observed.active_pods().filter(|pod| pod.summary.template.as_deref() == Some(template));
    // The Deployment counts a pod in a crash loop as available whenever it runs, and for a moment longer.
    let is_crashing = |pod: &Object<Pod>| {
        !pod.summary.state.phase.has_ended()
            && pod.summary.trouble(now).is_some_and(|(trouble, _)| trouble.reason == reasons::CRASHING)
    };
    if deployment.is_rolled_out() && desired.handover.is_none() && !current().any(is_crashing) {
        let ready = || match replicas {
            0 => Health::ready(reasons::SUSPENDED, "no pod runs, as spec.suspended is set"),
            _ => Health::ready(reasons::AVAILABLE, format!("{replicas} of {replicas} pods are available")),
        };
        return (unsupported().or_else(|| serving.problem.clone()).unwrap_or_else(ready), None);
    }

    let mut unready: Vec<_> = current().filter(|pod| pod.summary.is_unready() || is_crashing(pod)).collect();
    // The pod whose Events were read has the best explanation.
    unready.sort_by_key(|pod| observed.events_of(pod).is_none());
    let causes =
        unready.iter().filter_map(|pod| pods::cause(app, &desired.template, pod, observed.events_of(pod), now));
    let (stalls, notices): (Vec<_>, Vec<_>) = causes.partition(Health::is_stalled);
    let mut health = (stalls.into_iter().next())
        .or_else(|| deployment_problem(deployment, observed, template).filter(|_| desired.mode != Some(Mode::Paused)))
        .or_else(unsupported)
        .or_else(|| notices.into_iter().next())
        .unwrap_or_else(|| progress(Some(deployment), desired));
    if desired.handover.is_some() && [reasons::UNSCHEDULABLE, reasons::PODS_REFUSED].contains(&health.reason) {
        health.message +=
            "; adopted pods stop only when all new ones run, so make room, or remove spec.adopt for a plain rollout";
    }
    let is_running = |pod: &Pod| {
        pod.crash_loop(now).is_some() || pod.unready.iter().any(|container| container.running_since.is_some())
    };
    let is_timed = unready.iter().any(|pod| pod.summary.is_being_set_up() || is_running(&pod.summary));
    let wake = match desired.handover {
        Some(Handover::Draining { until }) => (until - now).to_std().ok(),
        _ => (is_timed || observed.rejections.is_some()).then_some(POLL_INTERVAL),
    };
    (health, wake)
}

/// Whether the status needs the reasons why the app's ReplicaSets cannot create pods. Reading them costs a request.
pub(crate) fn needs_rejections(observed: &Observed) -> bool {
    observed.deployment.as_ref().is_some_and(|deployment| deployment.rejection().is_some())
}

fn progress(deployment: Option<&Deployment>, desired: &Desired) -> Health {
    if let Some(handover) = desired.handover {
        return Health::reconciling(reasons::HANDING_OVER, handover.to_string());
    }
    let Some(status) = deployment.filter(|it| it.is_observed()).map(|it| &it.status) else {
        return Health::reconciling(reasons::ROLLING_OUT, "waiting for the Deployment to start the rollout");
    };
    let (updated, available) = (status.updated_replicas, status.available_replicas);
    let message = match desired.replicas {
        0 => format!("stopping {} pods", status.replicas),
        replicas => format!("{updated} of {replicas} pods are up to date, and {available} available"),
    };
    Health::reconciling(reasons::ROLLING_OUT, message)
}

/// A problem that the Deployment itself reports.
fn deployment_problem(deployment: &Deployment, observed: &Observed, template: &str) -> Option<Health> {
    if deployment.spec.paused {
        return Some(Health::stalled(
            reasons::PAUSED,
            "the Deployment is paused; resume it with `kubectl rollout resume`",
        ));
    }
    // The Deployment controller sets this without updating `observedGeneration`, and clears it once it has a
    // ReplicaSet.
    if let Some(rejection) = deployment.status.conditions.iter().find(|it| it.reason == "ReplicaSetCreateError") {
        return Some(Health::stalled(reasons::PODS_REFUSED, &rejection.message));
    }
    let rejection = match &observed.rejections {
        Some(rejections) => rejections.get(template).map(String::as_str),
        None => deployment.rejection().filter(|_| deployment.is_observed()),
    };
    (rejection.map(|message| Health::stalled(reasons::PODS_REFUSED, message)))
        .or_else(|| deployment.overdue().map(|message| Health::stalled(reasons::PROGRESS_DEADLINE_EXCEEDED, message)))
}

fn config_not_watched(app: &WebApp, observed: &Observed) -> Option<Health> {
    (app.spec.restart_on_config_change == Some(true) && observed.configuration.is_none()).then(|| {
        let message = "the operator does not watch ConfigMaps and Secrets; set restartOnConfigChange in its chart, or \
                       remove spec.restartOnConfigChange";
        Health::stalled(reasons::CONFIG_NOT_WATCHED, message)
    })
}
