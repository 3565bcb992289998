//! Whether the Ingress, the route and the load balancers serve, and the URL that follows from that.

use chrono::TimeDelta;
use operator_core::{Child, Health, Time};
use serde_json::Value;

use super::children::Desired;
use crate::{
    api::{ServiceType, WebApp, conditions::READY, reasons},
    manifest::{self, items, text},
    names,
    observed::{Metadata, Observed},
};

/// How long a Gateway may take to answer before the app is Stalled.
const ANSWER_TIME: TimeDelta = TimeDelta::seconds(60);
/// How long a cloud may take to provide an address.
const ADDRESS_TIME: TimeDelta = TimeDelta::minutes(5);

pub(super) struct Serving {
    /// The most public address that serves: ingress, route, load balancer or cluster DNS, in that order.
    pub(super) url: Option<String>,
    /// The gravest reason why one of them does not.
    pub(super) problem: Option<Health>,
}

/// A URL, if the object has one.
type Outcome = Result<Option<String>, Health>;

impl Serving {
    pub(super) fn of(app: &WebApp, observed: &Observed, desired: &Desired, now: Time) -> Self {
        let check = Check { app, observed, desired, now };
        let public =
            [desired.ingress.as_ref().map(|it| check.ingress(it)), desired.route.as_ref().map(|it| check.route(it))];
        let balanced = names::services(app).filter(|(_, service)| service.r#type == Some(ServiceType::LoadBalancer));
        let outcomes: Vec<_> =
            public.into_iter().flatten().chain(balanced.map(|(name, _)| check.load_balancer(name))).collect();
        let problems = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
        Self {
            url: outcomes.iter().find_map(|outcome| outcome.clone().ok()?).or_else(|| check.in_cluster()),
            problem: problems.min_by_key(|problem| !problem.is_stalled()).cloned(),
        }
    }
}

struct Check<'a> {
    app: &'a WebApp,
    observed: &'a Observed,
    desired: &'a Desired,
    now: Time,
}

impl Check<'_> {
    fn ingress(&self, desired: &Child) -> Outcome {
        let Some(live) = &self.observed.ingress else {
            return Err(Health::reconciling(reasons::INGRESS_PENDING, "waiting to create the Ingress"));
        };
        let (class, address) = (live.spec.ingress_class_name.as_deref(), live.status.address());
        if self.app.spec.ingress.as_ref().is_none_or(|ingress| ingress.assume_served != Some(true)) {
            if let Some(class) = class.filter(|_| self.observed.lacks_ingress_class) {
                let message = format!(
                    "spec.ingress.className: there is no IngressClass {class}; see `kubectl get ingressclasses`"
                );
                return Err(Health::stalled(reasons::INGRESS_CLASS_MISSING, message));
            }
            if address.is_none() {
                let cure = match class {
                    Some(class) => format!("check the controller of IngressClass {class}"),
                    None => "set spec.ingress.className, as the Ingress has no class".into(),
                };
                let message = format!(
                    "the Ingress has no address; {cure}, or set spec.ingress.assumeServed if it serves all the same"
                );
                return Err(self.pending(&live.metadata, reasons::INGRESS_PENDING, message));
            }
        }
        let spec = &desired.manifest()["spec"];
        let rule =
            items(&spec["rules"]).iter().find(|rule| !text(&rule["host"]).starts_with('*')).unwrap_or(&Value::Null);
        let covers = |name: &Value| match text(name).strip_prefix("*.") {
            Some(domain) => text(&rule["host"]).split_once('.').is_some_and(|(_, rest)| rest == domain),
            None => *name == rule["host"],
        };
        let https = items(&spec["tls"])
            .iter()
            .any(|tls| items(&tls["hosts"]).is_empty() || items(&tls["hosts"]).iter().any(covers));
        let takes_any_host = !rule.is_null() || spec["defaultBackend"].is_object();
        let host = rule["host"].as_str().or(address.filter(|_| takes_any_host));
        Ok(host.map(|host| url(https, host, None, text(&rule["http"]["paths"][0]["path"]))))
    }

    fn route(&self, desired: &Child) -> Outcome {
        route_answer(self.app, self.observed, self.now)?;
        let spec = &desired.manifest()["spec"];
        let host = items(&spec["hostnames"]).iter().map(text).find(|host| !host.starts_with('*'));
        let path = text(&spec["rules"][0]["matches"][0]["path"]["value"]);
        Ok(host
            .map(|host| url(self.app.spec.route.as_ref().is_some_and(|it| it.https == Some(true)), host, None, path)))
    }

    fn load_balancer(&self, name: &str) -> Outcome {
        let Some(live) = self.observed.service(name) else { return Ok(None) };
        let Some(address) = live.status.address() else {
            let message =
                format!("the load balancer of Service {name} has no address; see `kubectl describe service {name}`");
            return Err(self.pending(&live.metadata, reasons::LOAD_BALANCER_PENDING, message));
        };
        Ok(self.of_service(name, address))
    }

    fn in_cluster(&self) -> Option<String> {
        let (name, _) = self.desired.services.backend(None);
        self.observed.service(name)?;
        self.of_service(name, &format!("{name}.{}.svc", self.app.metadata.namespace.as_deref().unwrap_or_default()))
    }

    fn of_service(&self, name: &str, host: &str) -> Option<String> {
        let (_, port) = self.desired.services.backend(Some(name));
        // The name of a headless Service leads straight to the pods.
        let number = match self.desired.services.spec(name)?["clusterIP"] == "None" {
            true => manifest::target(port, self.desired.template.pod()),
            false => port["port"].as_u64(),
        };
        let https = port["appProtocol"] == "https" || port["name"] == "https";
        (port["protocol"] == "TCP").then_some(url(https, host, Some(number?), ""))
    }

    /// Reconciling at first, and Stalled once both the object and the app have waited too long for an address.
    fn pending(&self, object: &Metadata, reason: &'static str, message: String) -> Health {
        let conditions = self.app.status.iter().flat_map(|status| &status.conditions);
        let unready_since = conditions
            .filter(|it| it.r#type == READY && !it.is_true())
            .find_map(|it| it.last_transition_time.as_ref()?.parse::<Time>().ok());
        match unready_since.map(|since| since.max(object.creation_timestamp.unwrap_or_default())) {
            Some(since) if self.now - since >= ADDRESS_TIME => Health::stalled(reason, message),
            _ => Health::reconciling(reason, message),
        }
    }
}

/// Whether each parent has accepted the route as it is now.
pub(super) fn route_answer(app: &WebApp, observed: &Observed, now: Time) -> Result<(), Health> {
    if observed.lacks_gateway_api {
        let message =
            "cannot create the HTTPRoute: the Gateway API is not installed; install its CRDs, or remove spec.route";
        return Err(Health::stalled(reasons::GATEWAY_API_MISSING, message));
    }
    let (Some(route), Some(live)) = (&app.spec.route, &observed.route) else {
        return Err(Health::reconciling(reasons::ROUTE_PENDING, "waiting to create the HTTPRoute"));
    };
    if let Some(gateway) = &observed.missing_gateway {
        let message = format!(
            "spec.route.parentRefs: there is no Gateway {gateway}; see `kubectl get gateways --all-namespaces`"
        );
        return Err(Health::stalled(reasons::GATEWAY_MISSING, message));
    }
    let pending = |reason, message: String| match observed.route_changed.is_some_and(|since| now - since >= ANSWER_TIME)
    {
        true => Health::stalled(reason, message),
        false => Health::reconciling(reason, message),
    };
    let namespace = app.metadata.namespace.as_deref().unwrap_or_default();
    for parent in &route.parent_refs {
        let name = format!("{} {}", parent.kind.as_deref().unwrap_or("Gateway"), parent.name);
        let [accepted, resolved] = ["Accepted", "ResolvedRefs"].map(|it| live.answer(parent, namespace, it));
        if let Some(no) = accepted.into_iter().chain(resolved).find(|it| it.status == "False") {
            let message = format!("{name} does not accept the HTTPRoute: {} {}", no.reason, no.message);
            // A Gateway can see the route before its Service.
            return Err(match no.r#type.as_str() {
                "Accepted" => Health::stalled(reasons::ROUTE_REFUSED, message.trim_end()),
                _ => pending(reasons::ROUTE_REFUSED, message.trim_end().into()),
            });
        }
        if accepted.is_none_or(|accepted| accepted.status != "True") {
            let message = format!(
                "{name} has not answered for the HTTPRoute; check spec.route.parentRefs, and the Gateway's controller"
            );
            return Err(pending(reasons::ROUTE_PENDING, message));
        }
    }
    Ok(())
}

/// A path that is a pattern is left out.
fn url(https: bool, host: &str, port: Option<u64>, path: &str) -> String {
    let scheme = if https { "https" } else { "http" };
    let host = if host.contains(':') { format!("[{host}]") } else { host.into() };
    let port =
        port.filter(|port| *port != if https { 443 } else { 80 }).map(|port| format!(":{port}")).unwrap_or_default();
    let path = if path.contains(['(', '[', '*', '$', '^']) { "" } else { path.trim_end_matches('/') };
    format!("{scheme}://{host}{port}{path}")
}
