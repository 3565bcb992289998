//! Whether an app is rolled out, and if it is stuck, the real cause.

use std::time::Duration;

use chrono::TimeDelta;
use operator_core::{Health, Meta, Object, Time};
use serde_json::Value;

use super::workload::PORT_NAME;
use crate::{
    api::{WebApp, reasons},
    observed::{Deployment, Observed, Pod, TEMPLATE},
};

/// If a pod is still being set up after this long, its Events are read to find out why.
const SETUP_TIME: TimeDelta = TimeDelta::seconds(5);
/// A probe that has not passed after this long is reported in the status.
const PROBE_REPORT_AFTER: TimeDelta = TimeDelta::seconds(5);
/// After this long, plus the start-up time that the app's own probes allow, the app is Stalled.
const PROBE_STALL_AFTER: TimeDelta = TimeDelta::seconds(30);
/// Timeouts, a pod's Events and ReplicaSets trigger no reconcile, so they are polled.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// The app's health, and when to check it again even if no watched object changes.
pub(super) fn of(
    app: &WebApp,
    observed: &Observed,
    template: &str,
    replicas: u32,
    now: Time,
) -> (Health, Option<Duration>) {
    let is_current = |it: &&Deployment| it.pod_annotation(TEMPLATE) == Some(template) && it.spec.replicas == replicas;
    let Some(deployment) = observed.deployment.as_ref().filter(is_current) else {
        return (unsupported_feature(app, observed).unwrap_or_else(|| progress(None, replicas)), None);
    };
    if deployment.is_rolled_out() {
        let available = || Health::ready(reasons::AVAILABLE, format!("{replicas} of {replicas} pods are available"));
        return (unsupported_feature(app, observed).unwrap_or_else(available), None);
    }

    let unready: Vec<_> = active_pods(observed)
        .filter(|pod| pod.summary.template.as_deref() == Some(template) && pod.summary.is_unready())
        .collect();
    let causes = unready.iter().filter_map(|pod| cause(app, observed, pod, now));
    let (stalls, notices): (Vec<_>, Vec<_>) = causes.partition(Health::is_stalled);
    let health = (stalls.into_iter().next())
        .or_else(|| deployment_problem(deployment, observed, template))
        .or_else(|| unsupported_feature(app, observed))
        .or_else(|| notices.into_iter().next())
        .unwrap_or_else(|| progress(Some(deployment), replicas));
    let is_timed = |pod: &&Object<Pod>| pod.summary.is_being_set_up() || pod.summary.running_unready_since.is_some();
    (health, (unready.iter().any(is_timed) || observed.rejections.is_some()).then_some(POLL_INTERVAL))
}

/// Whether the status needs the reasons why the app's ReplicaSets cannot create pods. Reading them costs a request.
pub(crate) fn needs_rejections(observed: &Observed) -> bool {
    observed.deployment.as_ref().is_some_and(|deployment| deployment.rejection().is_some())
}

/// The pod whose Events the status needs: the newest one that is slow to be set up. Reading them costs a request, and
/// one pod is enough, since the pods of a template fail in the same way.
pub(crate) fn pod_to_explain(observed: &Observed, now: Time) -> Option<Meta> {
    let slow =
        active_pods(observed).filter(|pod| pod.summary.is_being_set_up() && pod.meta.created + SETUP_TIME <= now);
    slow.max_by_key(|pod| pod.meta.created).map(|pod| pod.meta.clone())
}

fn active_pods(observed: &Observed) -> impl Iterator<Item = &Object<Pod>> {
    observed.pods.iter().map(|pod| &**pod).filter(|pod| !pod.meta.deleting)
}

fn progress(deployment: Option<&Deployment>, replicas: u32) -> Health {
    let Some(status) = deployment.filter(|it| it.is_observed()).map(|it| &it.status) else {
        return Health::reconciling(reasons::ROLLING_OUT, "waiting for the Deployment to start the rollout");
    };
    let (updated, available) = (status.updated_replicas, status.available_replicas);
    Health::reconciling(
        reasons::ROLLING_OUT,
        format!("{updated} of {replicas} pods are up to date, and {available} available"),
    )
}

/// Why a pod of the present template is not ready.
fn cause(app: &WebApp, observed: &Observed, pod: &Object<Pod>, now: Time) -> Option<Health> {
    let name = &pod.meta.key.name;
    if let Some(cause) = &pod.summary.state.trouble {
        return Some(Health::stalled(cause.reason, format!("pod {name}: {}", cause.message)));
    }
    if let Some(warning) = observed.warnings.get(name).filter(|_| now - pod.meta.created >= SETUP_TIME) {
        return Some(Health::stalled(reasons::SETUP_FAILED, format!("pod {name}: {warning}")));
    }
    let unready_for = now - pod.summary.running_unready_since?;
    let message = format!("pod {name}: the probe {} is failing; check that the app answers there", probe_target(app));
    if unready_for >= PROBE_STALL_AFTER + time_to_start(app) {
        Some(Health::stalled(reasons::PROBE_FAILING, message))
    } else {
        (unready_for >= PROBE_REPORT_AFTER).then(|| Health::reconciling(reasons::PROBE_FAILING, message))
    }
}

fn probe_target(app: &WebApp) -> String {
    let probe = app.spec.readiness_probe.as_deref().or(app.spec.startup_probe.as_deref()).unwrap_or(&Value::Null);
    let handler = ["httpGet", "tcpSocket", "grpc"].into_iter().find_map(|handler| probe.get(handler));
    let port = match handler.map(|handler| &handler["port"]) {
        Some(Value::String(name)) if name != PORT_NAME => name.clone(),
        Some(Value::Number(number)) => number.to_string(),
        None if !probe.is_null() => return "command".into(),
        _ => app.spec.port.to_string(),
    };
    match probe["httpGet"]["path"].as_str() {
        Some(path) => format!("of {path} on port {port}"),
        None => format!("on port {port}"),
    }
}

fn time_to_start(app: &WebApp) -> TimeDelta {
    let field = |probe: &Value, name: &str, default: i64| probe[name].as_i64().unwrap_or(default).clamp(0, 86_400);
    let delay = |probe: &Value| field(probe, "initialDelaySeconds", 0);
    let startup =
        |probe: &Value| delay(probe) + field(probe, "periodSeconds", 10) * field(probe, "failureThreshold", 3);
    let readiness =
        |probe: &Value| delay(probe) + field(probe, "periodSeconds", 10) * field(probe, "successThreshold", 1);
    let spec = &app.spec;
    TimeDelta::seconds(
        spec.startup_probe.as_deref().map_or(0, startup) + spec.readiness_probe.as_deref().map_or(0, readiness),
    )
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
    let conditions = || deployment.status.conditions.iter().filter(|_| deployment.is_observed());
    let rejection = match &observed.rejections {
        Some(rejections) => rejections.get(template).map(String::as_str),
        None => deployment.rejection().filter(|_| deployment.is_observed()),
    };
    let timeout = || conditions().find(|it| it.reason == "ProgressDeadlineExceeded");
    (rejection.map(|message| Health::stalled(reasons::PODS_REFUSED, message)))
        .or_else(|| timeout().map(|it| Health::stalled(reasons::PROGRESS_DEADLINE_EXCEEDED, &it.message)))
}

/// A part of the spec that this cluster does not support. The app still runs.
fn unsupported_feature(app: &WebApp, observed: &Observed) -> Option<Health> {
    if app.spec.route.is_some() && observed.lacks_gateway_api {
        let message =
            "cannot create the HTTPRoute: the Gateway API is not installed; install its CRDs, or remove spec.route";
        return Some(Health::stalled(reasons::GATEWAY_API_MISSING, message));
    }
    if let Some(rejection) = app.spec.route.as_ref().and(observed.route.as_ref()).and_then(|route| route.rejection()) {
        let message = format!("the Gateway does not accept the HTTPRoute: {}: {}", rejection.reason, rejection.message);
        return Some(Health::stalled(reasons::ROUTE_REFUSED, message));
    }
    (app.spec.restart_on_config_change == Some(true) && observed.configuration.is_none()).then(|| {
        let message = "the operator does not watch ConfigMaps and Secrets; set restartOnConfigChange in its chart, or \
                       remove spec.restartOnConfigChange";
        Health::stalled(reasons::CONFIG_NOT_WATCHED, message)
    })
}
