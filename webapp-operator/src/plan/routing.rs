//! The Ingress and the HTTPRoute.

use operator_core::Child;
use serde_json::{Value, json};

use super::{metadata::child, services::Services};
use crate::{
    api::{Backend, Host, Ingress, IngressPath, Path, RouteRule, WebApp},
    manifest::items,
    names::{self, INGRESS, ROUTE},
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

pub(super) fn route(app: &WebApp, services: &Services) -> Option<Child> {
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
            backend.entry("name").or_insert(name.into());
            backend.entry("port").or_insert(main["port"].clone());
        }
    }
    let spec = json!({"parentRefs": route.parent_refs, "hostnames": route.hostnames, "rules": rules});
    Some(child(ROUTE, app, names::route(app)?, (&route.labels, &route.annotations), spec))
}

fn prefix(path: &Option<Path>) -> &str {
    path.as_ref().map_or("/", |Path(path)| path)
}
