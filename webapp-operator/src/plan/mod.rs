//! Decides an app's children and its status.

mod exposure;
mod health;
mod metadata;
mod scaling;
#[cfg(test)]
mod tests;
mod workload;

pub(crate) use health::{needs_rejections, pod_to_explain};
use kube::ResourceExt;
use operator_core::{Event, Gauge, Plan, Time};

use crate::{
    api::{WebApp, WebAppStatus, conditions::READY, reasons},
    observed::{APP_LABEL, Observed},
};

#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    /// Sets the WebApp's own `spec.replicas`.
    Scale(u32),
}

pub(crate) fn plan(app: &WebApp, observed: &Observed, now: Time) -> Plan<Step, WebAppStatus> {
    let replicas_to_restore = scaling::replicas_to_restore(app, observed);
    let replicas = replicas_to_restore.unwrap_or_else(|| scaling::replicas(app));
    let template = workload::template(app, observed);
    let (health, wake) = health::of(app, observed, &template.hash, replicas, now);

    let live = observed.deployment.as_ref().map(|deployment| &deployment.status);
    let ready = live.map_or(0, |status| status.ready_replicas);
    let status = WebAppStatus {
        replicas: Some(live.map_or(0, |status| status.replicas)),
        ready_replicas: Some(ready),
        selector: Some(format!("app={0},{APP_LABEL}={0}", app.name_any())),
        url: Some(exposure::url(app, observed)),
        ..WebAppStatus::default()
    };
    let children = [
        Some(workload::deployment(app, observed, template.manifest, replicas)),
        Some(exposure::service(app, observed)),
        exposure::ingress(app),
        exposure::route(app).filter(|_| !observed.lacks_gateway_api),
        scaling::autoscaler(app).filter(|_| replicas_to_restore.is_none() || observed.has_autoscaler),
        scaling::budget(app),
    ];

    let mut plan = Plan::new(status, health);
    plan.children = Some(children.into_iter().flatten().collect());
    plan.steps.extend(replicas_to_restore.map(Step::Scale));
    plan.gauges = Gauge::replicas(replicas, ready).into();
    plan.wake = wake;
    let was_ready =
        app.status.iter().flat_map(|status| &status.conditions).any(|it| it.r#type == READY && it.is_true());
    if plan.health.is_ready() && !was_ready {
        plan.events
            .push(Event::normal(reasons::AVAILABLE, format!("{replicas} pods of {} are available", app.spec.image)));
    }
    plan
}
