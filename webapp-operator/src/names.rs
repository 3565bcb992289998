//! The kinds and names of an app's children, and the labels and annotations that the operator puts on them.

use operator_core::{Kind, digest};

use crate::api::{Service, WebApp};

pub(crate) const OPERATOR: &str = "webapp-operator";

pub(crate) const DEPLOYMENT: Kind = Kind::new("apps/v1", "Deployment", "deployments");
pub(crate) const SERVICE: Kind = Kind::new("v1", "Service", "services");
pub(crate) const INGRESS: Kind = Kind::new("networking.k8s.io/v1", "Ingress", "ingresses");
pub(crate) const ROUTE: Kind = Kind::new("gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes");
pub(crate) const AUTOSCALER: Kind = Kind::new("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers");
pub(crate) const BUDGET: Kind = Kind::new("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");
pub(crate) const JOB: Kind = Kind::new("batch/v1", "Job", "jobs");
pub(crate) const REVISION: Kind = Kind::new("apps/v1", "ControllerRevision", "controllerrevisions");

/// The default name of the app's container.
pub(crate) const CONTAINER: &str = "webapp";
/// The default name of its port.
pub(crate) const PORT: &str = "http";

/// The label that names a pod's WebApp. Other workloads use `app` too.
pub(crate) const APP_LABEL: &str = "web.novacraft.com/webapp";
/// The pod annotation that holds the hash of the rest of its template, and so tells new pods from old.
pub(crate) const TEMPLATE: &str = "web.novacraft.com/template";
/// The pod annotation that holds the hash of the ConfigMaps and Secrets that it references.
pub(crate) const CONFIGURATION: &str = "web.novacraft.com/configuration";
/// The Deployment's annotation that says how far the replacement of adopted pods has come.
pub(crate) const HANDOVER: &str = "web.novacraft.com/handover";
/// The annotation that a user sets to `false` on an object that should stay as it is beside an adopted app.
pub(crate) const ADOPT: &str = "web.novacraft.com/adopt";
/// The label that names the WebApp of a canary's pods.
pub(crate) const CANARY_LABEL: &str = "web.novacraft.com/canary";
/// The annotation that names the WebApp of a pod of a canary or a Job, whose [`APP_LABEL`] may not.
pub(crate) const GUEST_OF: &str = "web.novacraft.com/guest-of";
/// The annotation that holds a trial's number, on its canary and that one's pods.
pub(crate) const TRIAL_NUMBER: &str = "web.novacraft.com/trial-number";
/// The annotation of a ControllerRevision that holds its trial.
pub(crate) const TRIAL: &str = "web.novacraft.com/trial";
/// The annotation of a canary's Deployment that says when it may be deleted.
pub(crate) const DRAINED: &str = "web.novacraft.com/drained";
/// The annotation of a route that repeats the canary's weight.
pub(crate) const WEIGHT: &str = "web.novacraft.com/weight";

pub(crate) fn app(app: &WebApp) -> &str {
    app.metadata.name.as_deref().unwrap_or_default()
}

pub(crate) fn container(app: &WebApp) -> &str {
    app.spec.container_name.as_deref().unwrap_or(CONTAINER)
}

/// Empty if the port has none.
pub(crate) fn port(app: &WebApp) -> &str {
    app.spec.port_name.as_deref().unwrap_or(PORT)
}

/// Each Service with its name, `spec.service` first.
pub(crate) fn services(app: &WebApp) -> impl Iterator<Item = (&str, &Service)> {
    static DEFAULT: std::sync::LazyLock<Service> = std::sync::LazyLock::new(Service::default);
    let first = app.spec.service.as_ref().unwrap_or(&DEFAULT);
    let all = std::iter::once(first).chain(app.spec.extra_services.iter().flatten());
    all.filter(|service| service.enabled != Some(false)).map(|service| (or_app(&service.name, app), service))
}

pub(crate) fn ingress(app: &WebApp) -> Option<&str> {
    Some(or_app(&app.spec.ingress.as_ref()?.name, app))
}

pub(crate) fn route(app: &WebApp) -> Option<&str> {
    Some(or_app(&app.spec.route.as_ref()?.name, app))
}

pub(crate) fn autoscaler(app: &WebApp) -> Option<&str> {
    Some(or_app(&app.spec.autoscaling.as_ref()?.name, app))
}

/// The suffix avoids a clash with the budget of another workload of this name.
pub(crate) fn budget(app: &WebApp) -> Option<String> {
    Some(app.spec.disruption_budget.as_ref()?.name.clone().unwrap_or_else(|| format!("{}-webapp", self::app(app))))
}

/// Of the canary's Deployment and Service.
pub(crate) fn canary(app: &WebApp) -> String {
    suffixed(app, "-canary")
}

/// The value of [`APP_LABEL`] on pods that the app's own Services must leave out. No WebApp has a dot in its name.
pub(crate) fn isolated(app: &WebApp) -> String {
    suffixed(app, ".isolated")
}

/// Another command is another Job.
pub(crate) fn job(app: &WebApp, trial: i64) -> String {
    let command =
        digest(&app.spec.release.as_ref().and_then(|it| it.pre_deploy.as_ref()).map(|it| (&it.command, &it.args)));
    suffixed(app, &format!("-pre-deploy-{trial}-{command:.5}"))
}

pub(crate) fn revision(app: &WebApp, hash: &str) -> String {
    format!("{}-{hash}", self::app(app))
}

/// At most 63 characters, which a Service's name and a label's value may have.
fn suffixed(app: &WebApp, suffix: &str) -> String {
    let (name, room) = (self::app(app), 63 - suffix.len());
    match name.len() <= room {
        true => format!("{name}{suffix}"),
        false => format!("{name:.kept$}-{:.8}{suffix}", digest(&name), kept = room - 9),
    }
}

fn or_app<'a>(name: &'a Option<String>, app: &'a WebApp) -> &'a str {
    name.as_deref().unwrap_or(self::app(app))
}
