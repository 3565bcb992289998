//! The Ingress and the HTTPRoute.

use operator_core::Child;
use serde_json::{Value, json};

use super::{metadata::child, services::Services};
use crate::{
    api::{Backend, Host, Ingress, IngressPath, Path, RouteRule, WebApp},
    manifest::{items, overlay},
    names::{self, INGRESS, ROUTE, WEIGHT},
};

pub(super) fn ingress(app: &WebApp, services: &Services) -> Option<Child> {
    let ingress = app.spec.ingress.as_ref()?;
    let rules = ingress_rules(ingress, services);
    let for_all_hosts = |secret| {
        let hosts: Vec<_> = rules.iter().map(|rule| &rule["host"]).collect();
        json!([{"hosts": hosts, "secretName": secret}])
    };
    let spec = json!({
        "ingressClassName": ingress.class_name,
        "tls": ingress.tls.as_deref().cloned().or_else(|| ingress.tls_secret_name.as_ref().map(for_all_hosts)),
        "defaultBackend": ingress.default_backend.as_ref().map(|given| backend(Some(given), services)),
        "rules": Some(&rules).filter(|rules| !rules.is_empty()),
    });
    Some(child(INGRESS, app, names::ingress(app)?, (&ingress.labels, &ingress.annotations), spec))
}

fn ingress_rules(ingress: &Ingress, services: &Services) -> Vec<Value> {
    let rule = |host: Option<&Host>, paths: Option<&[IngressPath]>| {
        let paths = paths.map(|paths| paths.iter().map(|given| path(given, services)).collect::<Value>());
        json!({"host": host, "http": paths.map(|paths| json!({"paths": paths}))})
    };
    if let Some(rules) = &ingress.rules {
        return rules.iter().map(|it| rule(it.host.as_ref(), it.http.as_ref().map(|http| &*http.paths))).collect();
    }
    let one =
        [IngressPath { path: Some(prefix(&ingress.path).into()), path_type: ingress.path_type.clone(), backend: None }];
    let hosts = std::iter::once(&ingress.host).chain(ingress.extra_hosts.iter().flatten());
    hosts
        .filter(|host| !host.is_unset())
        .map(|host| rule(Some(host), Some(ingress.paths.as_deref().unwrap_or(&one))))
        .collect()
}

fn path(given: &IngressPath, services: &Services) -> Value {
    let path_type = given.path_type.as_deref().unwrap_or("Prefix");
    let path = given.path.as_deref().or((path_type == "Prefix").then_some("/"));
    json!({"path": path, "pathType": path_type, "backend": backend(given.backend.as_ref(), services)})
}

fn backend(given: Option<&Backend>, services: &Services) -> Value {
    let given = given.and_then(|backend| backend.service.as_ref());
    let (name, main) = services.backend(given.and_then(|service| service.name.as_deref()));
    let main =
        || if main["name"].is_string() { json!({"name": main["name"]}) } else { json!({"number": main["port"]}) };
    let port = given.and_then(|service| service.port.as_deref()).cloned().unwrap_or_else(main);
    json!({"service": {"name": name, "port": port}})
}

/// `weight` is the percentage of the first Service's requests that go to the canary's instead.
pub(super) fn route(app: &WebApp, services: &Services, weight: u8) -> Option<Child> {
    let route = app.spec.route.as_ref()?;
    let mut rules = match &route.rules {
        Some(rules) => rules.iter().map(|RouteRule(rule)| rule.clone().into()).collect(),
        None => vec![json!({"matches": [{"path": {"type": "PathPrefix", "value": prefix(&route.path)}}]})],
    };
    for rule in &mut rules {
        let redirects = items(&rule["filters"]).iter().any(|filter| filter["type"] == "RequestRedirect");
        if rule["backendRefs"].is_null() && !redirects {
            rule["backendRefs"] = json!([{}]);
        }
        for backend in rule["backendRefs"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
            let given = backend.get("name").and_then(Value::as_str).map(String::from);
            let (name, main) = services.backend(given.as_deref());
            backend.insert("name".into(), name.into());
            backend.entry("port").or_insert(main["port"].clone());
        }
    }
    let mut annotations = route.annotations.clone();
    if weight > 0 {
        annotations.get_or_insert_default().insert(WEIGHT.into(), weight.to_string());
        rules.iter_mut().for_each(|rule| split(rule, services.backend(None).0, &names::canary(app), weight.into()));
    }
    let spec = json!({"parentRefs": route.parent_refs, "hostnames": route.hostnames, "rules": rules});
    Some(child(ROUTE, app, names::route(app)?, (&route.labels, &annotations), spec))
}

fn split(rule: &mut Value, service: &str, canary: &str, percentage: u64) {
    let Some(backends) = rule["backendRefs"].as_array_mut() else { return };
    let parts = |backend: &Value| {
        let part = |name: &Value, share: u64| {
            overlay(backend.clone(), &json!({"name": name, "weight": backend["weight"].as_u64().unwrap_or(1) * share}))
        };
        match backend["name"] == service {
            true => vec![part(&backend["name"], 100_u64.saturating_sub(percentage)), part(&canary.into(), percentage)],
            false => vec![part(&backend["name"], 100)],
        }
    };
    *backends = backends.iter().flat_map(parts).collect();
}

fn prefix(path: &Option<Path>) -> &str {
    path.as_ref().map_or("/", |Path(path)| path)
}
