//! Mistakes in a spec that admission cannot see, each named with its field and its value.

use std::collections::HashSet;

use operator_core::{Child, quantity};
use serde_json::{Value, json};

use super::{children::Desired, probes};
use crate::{
    api::{Bound, WebApp},
    manifest::{self, items, plain, protocol, text},
    names,
    observed::Observed,
};

/// Less memory than this, in thousandths of a byte, is a slip of the unit.
const LEAST_MEMORY: i128 = 1000 << 20;

const RULE_FIELDS: [&str; 7] = ["name", "matches", "filters", "backendRefs", "timeouts", "retry", "sessionPersistence"];

#[derive(Default)]
pub(crate) struct Mistakes {
    /// With these, no pod could serve.
    pub(crate) fatal: Vec<String>,
    /// These run, as they do in a Deployment.
    pub(crate) unwise: Vec<String>,
    /// Whether one of the fatal ones is in a Service, the Ingress or the route.
    pub(crate) spoil_addresses: bool,
}

impl Mistakes {
    pub(super) fn of(app: &WebApp, observed: &Observed, desired: &Desired) -> Self {
        let (mut mistakes, pod) = (Self::default(), desired.template.pod());
        let others = |field: &'static str, list| {
            items(list).iter().enumerate().map(move |(at, it)| (format!("spec.{field}[{at}]"), it))
        };
        let extra = app.spec.extra_containers.as_deref().unwrap_or(&Value::Null);
        let containers = [("spec".to_owned(), &pod["containers"][0])].into_iter();
        for (path, container) in
            containers.chain(others("extraContainers", extra)).chain(others("initContainers", &pod["initContainers"]))
        {
            mistakes.check_resources(&format!("{path}.resources"), &container["resources"]);
            mistakes.check_container(&path, container, pod);
        }
        mistakes.check_resources("spec.podResources", &pod["resources"]);
        if let Some(name) = repeated(manifest::containers(pod).map(|container| text(&container["name"]))) {
            mistakes.fatal.push(format!("two containers are named {name}; see spec.containerName"));
        }
        mistakes.check_rollout(app, desired);
        mistakes.check_release(app, observed, pod);
        let elsewhere = mistakes.fatal.len();
        mistakes.check_services(app, desired);
        for (field, child) in [("spec.ingress", &desired.ingress), ("spec.route", &desired.route)] {
            child.as_ref().inspect(|child| mistakes.check_backends(app, field, child, desired));
        }
        mistakes.check_route_rules(app);
        mistakes.spoil_addresses = mistakes.fatal.len() > elsewhere;
        mistakes
    }

    fn check_resources(&mut self, path: &str, resources: &Value) {
        let amount = |value: &Value| quantity::thousandths(plain(value).trim());
        for part in ["requests", "limits"] {
            for (name, value) in resources[part].as_object().into_iter().flatten().filter(|it| !it.1.is_null()) {
                let field = || format!("{path}.{part}.{name}, {},", plain(value));
                let limit = &resources["limits"][name];
                match amount(value) {
                    None | Some(..=-1) => {
                        self.fatal.push(format!("{} is no amount: write such as 500m or 512Mi", field()))
                    }
                    Some(1..LEAST_MEMORY) if name == "memory" => {
                        let list = if part == "limits" { &mut self.fatal } else { &mut self.unwise };
                        list.push(format!("{} is less than 1Mi: write such as 512Mi, as m is a thousandth", field()));
                    }
                    Some(request)
                        if part == "requests" && !limit.is_null() && amount(limit).is_some_and(|it| it < request) =>
                    {
                        self.fatal.push(format!("{} is above its limit, {}", field(), plain(limit)));
                    }
                    Some(_) => {}
                }
            }
        }
    }

    fn check_container(&mut self, path: &str, container: &Value, pod: &Value) {
        for list in ["volumeMounts", "volumeDevices"] {
            let names = items(&container[list]).iter().map(|mount| text(&mount["name"]));
            let lonely = names.filter(|name| !items(&pod["volumes"]).iter().any(|volume| volume["name"] == *name));
            self.fatal.extend(lonely.map(|name| format!("{path}.{list}: spec.volumes has no volume named {name}")));
        }
        let ports = || items(&container["ports"]).iter().filter_map(|port| port["name"].as_str());
        if let Some(name) = repeated(ports()) {
            self.fatal.push(format!("{path}: two ports are named {name}"));
        }
        for probe in ["readinessProbe", "startupProbe", "livenessProbe"] {
            let port = ["httpGet", "tcpSocket"].iter().find_map(|handler| container[probe][handler]["port"].as_str());
            if let Some(port) = port.filter(|port| !ports().any(|name| name == *port)) {
                let known = ports().collect::<Vec<_>>().join(", ");
                let cure = if known.is_empty() { "a number".into() } else { format!("a number, or one of: {known}") };
                // The kubelet ignores a liveness probe that it cannot run.
                let list = if probe == "livenessProbe" { &mut self.unwise } else { &mut self.fatal };
                list.push(format!("{path}.{probe}: the container has no port named {port}; write {cure}"));
            }
        }
        if let Some(name) = repeated(items(&container["env"]).iter().map(|variable| text(&variable["name"]))) {
            self.unwise.push(format!("{path}.env names {name} twice, and only the last value counts"));
        }
    }

    fn check_rollout(&mut self, app: &WebApp, desired: &Desired) {
        let spec = &app.spec;
        if let Some((deadline, ready)) =
            spec.progress_deadline_seconds.zip(spec.min_ready_seconds).filter(|it| it.0 <= it.1)
        {
            self.fatal
                .push(format!("spec.progressDeadlineSeconds, {deadline}, must be above minReadySeconds, {ready}"));
        }
        let Some(selector) = spec.selector.as_deref() else { return };
        let labels = manifest::overlay(desired.template.labels().clone(), &selector["matchLabels"]);
        if selector["matchLabels"].as_object().is_none_or(|all| all.is_empty())
            && items(&selector["matchExpressions"]).is_empty()
        {
            self.fatal.push("spec.selector is empty; it needs matchLabels".into());
        } else if !manifest::matches(selector, &manifest::overlay(labels, &json!(spec.pod_labels))) {
            self.fatal.push(format!("spec.selector, {selector}, does not match spec.podLabels"));
        }
    }

    fn check_services(&mut self, app: &WebApp, desired: &Desired) {
        if let Some(name) = repeated(names::services(app).map(|(name, _)| name)) {
            self.fatal.push(format!("spec.extraServices: two Services are named {name}"));
        }
        for ((name, given), service) in names::services(app).zip(&desired.services.all) {
            let ports = items(&service.manifest()["spec"]["ports"]);
            let selector = given.selector.as_ref().map(|selector| json!(selector));
            if let Some(selector) = selector.filter(|selector| !manifest::selects(selector, desired.template.labels()))
            {
                self.fatal.push(format!("the selector of Service {name}, {selector}, does not match spec.podLabels"));
            }
            if let Some(port) = repeated(ports.iter().map(|port| format!("{}/{}", port["port"], protocol(port)))) {
                self.fatal.push(format!(
                    "Service {name} would have port {port} twice; see spec.service.port and spec.extraPorts"
                ));
            }
            let declared =
                || manifest::containers(desired.template.pod()).flat_map(|container| items(&container["ports"]));
            let mut targets = ports.iter().filter_map(|port| manifest::target(port, desired.template.pod()));
            if let Some(first) = targets.clone().next().filter(|_| app.spec.port > 0)
                && !targets.any(|target| declared().any(|port| port["containerPort"] == target))
            {
                self.unwise.push(format!(
                    "Service {name} leads to port {first} of the pods, and spec.port is {}",
                    app.spec.port
                ));
            }
            for port in ports.iter().filter(|port| manifest::target(port, desired.template.pod()).is_none()) {
                let (number, target) = (&port["port"], plain(&port["targetPort"]));
                self.unwise.push(format!(
                    "port {number} of Service {name} leads to {target}, and no container has such a port"
                ));
            }
        }
    }

    fn check_release(&mut self, app: &WebApp, observed: &Observed, pod: &Value) {
        for (index, check) in app.spec.release.iter().flat_map(|release| release.checks.iter().flatten()).enumerate() {
            let path = format!("spec.release.checks[{index}]");
            if let Some(http) = check.http_get.as_ref().filter(|http| probes::port(app, http, pod).is_none()) {
                let port = http.port.as_deref().map_or_else(|| app.spec.port.to_string(), plain);
                self.fatal.push(format!("{path}.httpGet: the pods have no TCP port {port}; add it to spec.extraPorts"));
            }
            let Some(prometheus) = &check.prometheus else { continue };
            let [min, max] = [&prometheus.min, &prometheus.max].map(|bound| bound.as_ref().and_then(Bound::number));
            let is_unreadable =
                [&prometheus.min, &prometheus.max].into_iter().flatten().any(|it| it.number().is_none());
            if is_unreadable || min.or(max).is_none() || min.zip(max).is_some_and(|(min, max)| min > max) {
                self.fatal
                    .push(format!("{path}.prometheus needs a number as min or max, and min may not be above max"));
            }
            if let Some(unknown) = probes::unknown_variable(&prometheus.query) {
                self.fatal.push(format!(
                    "{path}.prometheus.query: $({unknown}) is none of $(name), $(namespace), $(revision) and $(pods)"
                ));
            }
            if !observed.release.has_prometheus {
                self.unwise
                    .push(format!("{path}.prometheus cannot pass until prometheusUrl is set in the operator's chart"));
            }
        }
    }

    /// A later Gateway API may have more fields, so an unknown one is no reason to stop.
    fn check_route_rules(&mut self, app: &WebApp) {
        let rules = app.spec.route.iter().flat_map(|route| route.rules.iter().flatten());
        let unknown = rules.flat_map(|rule| rule.0.keys()).filter(|name| !RULE_FIELDS.contains(&name.as_str()));
        self.unwise.extend(unknown.map(|name| {
            format!("spec.route.rules has the field {name}, which the API server drops if HTTPRoute lacks it")
        }));
    }

    fn check_backends(&mut self, app: &WebApp, field: &str, child: &Child, desired: &Desired) {
        let namespace = app.metadata.namespace.as_deref().unwrap_or_default();
        for backend in manifest::backends(&child.manifest()["spec"], namespace) {
            let name = backend.name;
            let mistake = match desired.services.spec(name).filter(|_| backend.is_local_service) {
                None if desired.services.all.is_empty() && name.is_empty() => {
                    "needs a Service, and spec.service.enabled is false".into()
                }
                None if name.is_empty() => "has an entry in backendRefs that is not such as {name: shop}".into(),
                None => format!("leads to {name}, which is none of the app's Services"),
                Some(service) if backend.is_among(&service["ports"]) => continue,
                Some(_) => format!("leads to port {} of Service {name}, which has no such port", plain(backend.port)),
            };
            return self.fatal.push(format!("{field} {mistake}"));
        }
    }
}

fn repeated<T: Clone + Eq + std::hash::Hash>(mut all: impl Iterator<Item = T>) -> Option<T> {
    let mut seen = HashSet::new();
    all.find(|item| !seen.insert(item.clone()))
}
