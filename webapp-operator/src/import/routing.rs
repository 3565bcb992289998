//! An Ingress and an HTTPRoute, in the shortest form that means the same.

use operator_core::Child;
use serde_json::{Value, json};

use super::{
    fields::{Fields, all_carried},
    input::Document,
    server::Part,
};
use crate::manifest::{self, items, text};

/// The app's Services as the operator would write them, the first being `spec.service`.
pub(super) struct Backends<'a> {
    pub(super) services: &'a [Child],
    /// The first one's port that a backend leads to by default.
    pub(super) main_port: &'a Value,
}

impl Backends<'_> {
    /// `None` if the object has nothing to do with the app, and an error if it is not the app's alone.
    pub(super) fn own(&self, document: &Document) -> Option<Result<(), String>> {
        let backends = manifest::backends(&document.object["spec"], document.namespace());
        let service = |it: &manifest::Backend<'_>| {
            self.services.iter().find(|ours| it.is_local_service && ours.name() == it.name)
        };
        backends.iter().find_map(service)?;
        Some(backends.iter().try_for_each(|backend| match service(backend) {
            Some(service) if backend.is_among(&service.manifest()["spec"]["ports"]) => Ok(()),
            Some(_) => Err(format!("Service {} has no port {}", backend.name, backend.port)),
            None => Err("it leads to more than this app".to_owned()),
        }))
    }

    fn is_default(&self, name: &Value, port: &Value) -> bool {
        self.services.first().is_some_and(|first| name == first.name())
            && (*port == self.main_port["port"] || *port == self.main_port["name"])
    }

    fn is_default_of_ingress(&self, backend: &Value) -> bool {
        let port = &backend["service"]["port"];
        self.is_default(&backend["service"]["name"], port.get("name").unwrap_or(&port["number"]))
    }
}

pub(super) fn ingress(document: &Document, app: &str, backends: &Backends<'_>) -> Result<Value, String> {
    let Part { mut value, mut spec, left, .. } = Part::of(document, app);
    spec.carry_as("ingressClassName", "className", &mut value);
    spec.carry("defaultBackend", &mut value);
    if backends.is_default_of_ingress(&value["defaultBackend"]) {
        value["defaultBackend"] = json!({});
    }
    let (mut rules, tls) = (spec.take("rules"), spec.take("tls"));
    all_carried([left, spec.finish()].concat())?;
    for rule in rules.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        rule.retain(|_, field| field != "");
        let paths = rule.get_mut("http").and_then(|http| http.get_mut("paths")?.as_array_mut());
        for path in paths.into_iter().flatten().filter_map(Value::as_object_mut) {
            path.retain(|name, field| match name.as_str() {
                "backend" => !backends.is_default_of_ingress(field),
                "pathType" => field != "Prefix",
                _ => field != "",
            });
        }
    }

    let hosts: Vec<Value> = items(&rules).iter().map(|rule| rule["host"].clone()).collect();
    let paths = &rules[0]["http"]["paths"];
    let are_alike = items(&rules).iter().all(|rule| rule["host"].is_string() && rule["http"]["paths"] == *paths);
    let Some((host, extra_hosts)) =
        hosts.split_first().filter(|(_, extra)| are_alike && paths.is_array() && extra.len() <= 32)
    else {
        (value["rules"], value["tls"]) = (rules, tls);
        return Ok(value);
    };
    (value["host"], value["extraHosts"]) = (host.clone(), (!extra_hosts.is_empty()).then_some(extra_hosts).into());
    match items(paths) {
        [only] if only["path"].is_string() && only["backend"].is_null() => {
            let mut only = Fields::new("", only.clone());
            only.skip("path", "/");
            value = manifest::overlay(value, &only.into_value());
        }
        _ => value["paths"] = paths.clone(),
    }
    match &tls[0]["secretName"] {
        secret if tls == json!([{"hosts": hosts, "secretName": secret}]) => value["tlsSecretName"] = secret.clone(),
        _ => value["tls"] = tls,
    }
    Ok(value)
}

pub(super) fn route(document: &Document, app: &str, backends: &Backends<'_>) -> Result<Value, String> {
    let Part { mut value, mut spec, left, .. } = Part::of(document, app);
    let parent = |mut parent: Fields| {
        parent.skip("group", "gateway.networking.k8s.io");
        parent.skip("kind", "Gateway");
        parent.into_value()
    };
    value["parentRefs"] = spec.take_list("parentRefs").into_iter().map(parent).collect();
    if items(&value["parentRefs"]).is_empty() {
        return Err("it has no parentRefs".into());
    }
    spec.carry("hostnames", &mut value);
    let rule = |mut rule: Fields| {
        let backend = |mut backend: Fields| {
            for (name, default) in [("group", json!("")), ("kind", json!("Service")), ("weight", json!(1))] {
                backend.skip(name, default);
            }
            // It is the route's own.
            backend.take("namespace");
            backend.into_value()
        };
        let given: Vec<_> = rule.take_list("backendRefs").into_iter().map(backend).collect();
        let mut rule = rule.into_value();
        let redirects = items(&rule["filters"]).iter().any(|filter| filter["type"] == "RequestRedirect");
        let is_default = match given.as_slice() {
            [only] => {
                *only == json!({"name": only["name"], "port": only["port"]})
                    && backends.is_default(&only["name"], &only["port"])
                    && !redirects
            }
            all => all.is_empty() && redirects,
        };
        if !is_default {
            rule["backendRefs"] = given.into();
        }
        rule
    };
    let rules: Value = spec.take_list("rules").into_iter().map(rule).collect();
    all_carried([left, spec.finish()].concat())?;
    let path = text(&rules[0]["matches"][0]["path"]["value"]);
    if rules == json!([{"matches": [{"path": {"type": "PathPrefix", "value": path}}]}]) {
        value["path"] = Some(path).filter(|path| *path != "/").into();
    } else if rules != json!([{}]) {
        value["rules"] = rules;
    }
    Ok(value)
}
