//! Reads Kubernetes objects that are plain JSON: what they select, and where they send requests.

use serde_json::Value;

/// The entries of a list, or none if it is missing.
pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A name or a number, as a message shows it.
pub(crate) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// The `imagePullPolicy` that the API server gives a container of this image.
pub(crate) fn pull_policy(image: &str) -> &'static str {
    let name = image.split('@').next().unwrap_or_default().rsplit('/').next().unwrap_or_default();
    if name.ends_with(":latest") || !(name.contains(':') || image.contains('@')) { "Always" } else { "IfNotPresent" }
}

/// `base`, with the fields of `given` in place of its own.
pub(crate) fn overlay(mut base: Value, given: &Value) -> Value {
    for (name, value) in given.as_object().into_iter().flatten() {
        base[name] = value.clone();
    }
    base
}

/// Whether a Service's selector selects a pod with these labels. An empty one selects nothing.
pub(crate) fn selects(selector: &Value, labels: &Value) -> bool {
    selector.as_object().is_some_and(|all| !all.is_empty() && all.iter().all(|(key, value)| labels[key] == *value))
}

/// Whether a label selector, as in a Deployment or a budget, matches these labels.
pub(crate) fn matches(selector: &Value, labels: &Value) -> bool {
    let holds = |expression: &Value| {
        let value = &labels[text(&expression["key"])];
        match text(&expression["operator"]) {
            "In" => items(&expression["values"]).contains(value),
            "NotIn" => !items(&expression["values"]).contains(value),
            "Exists" => !value.is_null(),
            "DoesNotExist" => value.is_null(),
            _ => false,
        }
    };
    selector.is_object()
        && selector["matchLabels"].as_object().into_iter().flatten().all(|(key, value)| labels[key] == *value)
        && items(&selector["matchExpressions"]).iter().all(holds)
}

/// Of a container's or a Service's port.
pub(crate) fn protocol(port: &Value) -> &str {
    port["protocol"].as_str().unwrap_or("TCP")
}

/// The Service's port that has the number and protocol of `port`.
pub(crate) fn same_port<'a>(ports: &'a Value, port: &Value) -> Option<&'a Value> {
    items(ports).iter().find(|it| it["port"] == port["port"] && protocol(it) == protocol(port))
}

/// All containers of a pod's spec.
pub(crate) fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["containers"]).iter().chain(items(&pod["initContainers"]))
}

/// The number to which a Service's port leads in a pod of this spec.
pub(crate) fn target(port: &Value, pod: &Value) -> Option<u64> {
    let Some(name) = port["targetPort"].as_str() else { return port["targetPort"].as_u64().or(port["port"].as_u64()) };
    let mut ports = containers(pod).flat_map(|container| items(&container["ports"]));
    ports.find(|it| it["name"] == name && protocol(it) == protocol(port))?["containerPort"].as_u64()
}

/// Where an Ingress or an HTTPRoute sends requests.
pub(crate) struct Backend<'a> {
    pub(crate) name: &'a str,
    /// A name or a number.
    pub(crate) port: &'a Value,
    /// Whether it is a Service in the object's own namespace.
    pub(crate) is_local_service: bool,
}

impl Backend<'_> {
    /// Whether the Service with these ports has the one that it names.
    pub(crate) fn is_among(&self, ports: &Value) -> bool {
        items(ports).iter().any(|port| port["name"] == *self.port || port["port"] == *self.port)
    }
}

/// The backends in the spec of an Ingress or an HTTPRoute, mirrors included.
pub(crate) fn backends<'a>(spec: &'a Value, namespace: &str) -> Vec<Backend<'a>> {
    let rules = items(&spec["rules"]);
    let paths = rules.iter().flat_map(|rule| items(&rule["http"]["paths"])).map(|path| &path["backend"]);
    let of_ingress = paths.chain(spec.get("defaultBackend")).map(|backend| {
        let service = &backend["service"];
        let port = service["port"].get("name").unwrap_or(&service["port"]["number"]);
        Backend { name: text(&service["name"]), port, is_local_service: service.is_object() }
    });
    let references = || rules.iter().flat_map(|rule| items(&rule["backendRefs"]));
    let filters = rules.iter().chain(references()).flat_map(|it| items(&it["filters"]));
    let mirrors = filters.filter_map(|filter| filter["requestMirror"].get("backendRef"));
    let of_route = references().chain(mirrors).map(|reference| {
        let is = |field: &str, value: &str| reference.get(field).is_none_or(|given| given == value);
        let is_local_service = is("group", "") && is("kind", "Service") && is("namespace", namespace);
        Backend { name: text(&reference["name"]), port: &reference["port"], is_local_service }
    });
    of_ingress.chain(of_route).collect()
}
