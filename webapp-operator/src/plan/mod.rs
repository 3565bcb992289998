//! Decides an app's children and its status.

mod exposure;
mod health;
mod scaling;
#[cfg(test)]
mod tests;
mod workload;

use kube::ResourceExt;
use operator_core::{Child, Event, Gauge, Kind, Plan, Time};
use serde_json::{Value, json};
pub(crate) use workload::CONTAINER;

use crate::{
    api::{Status, Texts, WebApp},
    observed::{APP_LABEL, Observed},
};

#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    /// Sets the WebApp's own `spec.replicas`.
    Scale(u32),
}

pub(crate) fn plan(app: &WebApp, observed: &Observed, now: Time) -> Plan<Step, Status> {
    let handover = scaling::handover(app, observed);
    let replicas = handover.unwrap_or_else(|| scaling::replicas(app));
    let template = workload::template(app, observed);
    let (health, wake) = health::of(app, observed, &template.hash, replicas, now);

    let live = observed.deployment.as_ref().map(|deployment| &deployment.status);
    let ready = live.map_or(0, |status| status.ready_replicas);
    let status = Status {
        replicas: Some(live.map_or(0, |status| status.replicas)),
        ready_replicas: Some(ready),
        selector: Some(format!("app={0},{APP_LABEL}={0}", app.name_any())),
        url: Some(exposure::url(app, observed)),
        conditions: Vec::new(),
    };
    let children = [
        Some(workload::deployment(app, observed, template.manifest, replicas)),
        Some(exposure::service(app, observed)),
        exposure::ingress(app),
        exposure::route(app).filter(|_| !observed.lacks_gateway_api),
        scaling::autoscaler(app).filter(|_| handover.is_none() || observed.has_autoscaler),
        scaling::budget(app),
    ];

    let mut plan = Plan::new(status, health);
    plan.children = Some(children.into_iter().flatten().collect());
    plan.steps.extend(handover.map(Step::Scale));
    plan.gauges = Gauge::replicas(replicas, ready).into();
    plan.wake = wake;
    if plan.health.is_ready() && !app.status.as_ref().is_some_and(Status::is_ready) {
        plan.events.push(Event::normal("Available", format!("{replicas} pods of {} are available", app.spec.image)));
    }
    plan
}

/// The labels that select an app's pods.
fn selector(app: &WebApp) -> Value {
    json!({"app": app.metadata.name, APP_LABEL: app.metadata.name})
}

/// The selector of the kubebuilder tutorial's operator, whose Deployments are taken over as they are.
fn inherited_selector(app: &WebApp) -> Value {
    json!({"app": app.metadata.name})
}

/// A child that has the app's name.
fn child(kind: Kind, app: &WebApp, annotations: Option<&Texts>, spec: Value) -> Child {
    let mut manifest =
        json!({"metadata": {"name": app.metadata.name, "labels": app.spec.labels, "annotations": annotations}});
    manifest["spec"] = spec;
    Child::from_json(kind, manifest)
}
