//! The kinds and names of an app's children, and the labels and annotations that the operator puts on them.

use operator_core::Kind;

use crate::api::{Service, WebApp};

pub(crate) const DEPLOYMENT: Kind = Kind::new("apps/v1", "Deployment", "deployments");
pub(crate) const SERVICE: Kind = Kind::new("v1", "Service", "services");
pub(crate) const INGRESS: Kind = Kind::new("networking.k8s.io/v1", "Ingress", "ingresses");
pub(crate) const ROUTE: Kind = Kind::new("gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes");
pub(crate) const AUTOSCALER: Kind = Kind::new("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers");
pub(crate) const BUDGET: Kind = Kind::new("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");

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

fn or_app<'a>(name: &'a Option<String>, app: &'a WebApp) -> &'a str {
    name.as_deref().unwrap_or(self::app(app))
}
