//! Checks whether a live object still has all the fields that we set. The API server adds defaults, drops empty values
//! and normalises quantities, and others add fields of their own: none of that is drift.

use serde_json::Value;

use crate::quantity;

/// Maps that are replaced whole. An added key changes their meaning.
const EXACT_MAPS: [&str; 2] = ["selector", "nodeSelector"];
const QUANTITY_MAPS: [&str; 4] = ["limits", "requests", "overhead", "target"];
const QUANTITY_FIELDS: [&str; 2] = ["sizeLimit", "divisor"];
/// Fields that the API server keeps when they are zero or empty, since their absence means something else.
const KEPT_WHEN_EMPTY: [&str; 13] = [
    "allowPrivilegeEscalation",
    "automountServiceAccountToken",
    "emptyDir",
    "enableServiceLinks",
    "fsGroup",
    "hostUsers",
    "maxSurge",
    "maxUnavailable",
    "minAvailable",
    "runAsGroup",
    "runAsNonRoot",
    "runAsUser",
    "terminationGracePeriodSeconds",
];

/// An HTTPRoute's lists that say where requests go. Whatever is added to them takes some.
const ROUTING_LISTS: [&str; 2] = ["parentRefs", "rules"];

pub(super) fn is_satisfied(desired: &Value, live: &Value) -> bool {
    fields(desired).all(|(name, desired)| is_subset("", name, desired, &live[name]))
        && rerouted(desired, live).is_none()
}

/// The paths of the fields that differed from `desired` `before` a write, and do not `after` it.
pub(super) fn corrected(desired: &Value, before: &Value, after: &Value) -> Vec<String> {
    let [mut corrected, remaining] = [before, after].map(|live| {
        let mut paths = Vec::new();
        fields(desired).for_each(|(name, desired)| differences(name, ("", name), desired, &live[name], &mut paths));
        paths.extend(rerouted(desired, live).map(|list| format!("spec.{list}")));
        paths.dedup();
        paths
    });
    corrected.retain(|path| !remaining.contains(path));
    corrected
}

/// The items of a list come without their type.
fn fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten().filter(|(name, _)| !matches!(name.as_str(), "apiVersion" | "kind"))
}

fn differences(path: &str, (parent, field): (&str, &str), desired: &Value, live: &Value, paths: &mut Vec<String>) {
    if is_subset(parent, field, desired, live) {
        return;
    }
    let known = paths.len();
    for (name, desired) in desired.as_object().filter(|_| live.is_object()).into_iter().flatten() {
        differences(&format!("{path}.{name}"), (field, name), desired, &live[name], paths);
    }
    for entry in desired.as_array().into_iter().flatten() {
        if let Some(name) = entry["name"].as_str()
            && let Some(live) = live.as_array().into_iter().flatten().find(|it| it["name"] == name)
        {
            differences(&format!("{path}[{name}]"), (parent, field), entry, live, paths);
        }
    }
    if paths.len() == known {
        paths.push(path.into());
    }
}

/// The first of an HTTPRoute's lists that has more than we wrote.
fn rerouted(desired: &Value, live: &Value) -> Option<&'static str> {
    let mut lists = ROUTING_LISTS.into_iter().filter(|_| desired["kind"] == "HTTPRoute");
    lists.find(|list| !adds_only_defaults(&desired["spec"][list], &live["spec"][list]))
}

fn adds_only_defaults(desired: &Value, live: &Value) -> bool {
    match (desired, live) {
        (Value::Array(desired), Value::Array(live)) => {
            desired.len() == live.len() && desired.iter().zip(live).all(|(ours, live)| adds_only_defaults(ours, live))
        }
        (Value::Object(desired), Value::Object(live)) => live.iter().all(|(name, live)| match desired.get(name) {
            Some(desired) => adds_only_defaults(desired, live),
            None => is_route_default(name, live),
        }),
        _ => desired == live,
    }
}

fn is_route_default(field: &str, value: &Value) -> bool {
    let is_one_of = |defaults: &[&str]| defaults.iter().any(|default| value == default);
    match (field, value) {
        ("group", _) => is_one_of(&["", "gateway.networking.k8s.io"]),
        ("kind", _) => is_one_of(&["Service", "Gateway"]),
        ("type", _) => is_one_of(&["PathPrefix", "Exact"]),
        ("value", _) => value == "/",
        ("weight", _) => value == 1,
        ("statusCode", _) => value == 302,
        ("denominator", _) => value == 100,
        ("matches", Value::Array(matches)) => matches.iter().all(|it| is_route_default("path", it)),
        ("path", Value::Object(fields)) => fields.iter().all(|(name, value)| is_route_default(name, value)),
        _ => false,
    }
}

fn is_subset(parent: &str, field: &str, desired: &Value, live: &Value) -> bool {
    match (desired, live) {
        (Value::Object(desired), Value::Object(fields)) => {
            (!EXACT_MAPS.contains(&field) || fields.keys().all(|name| desired.contains_key(name)))
                && desired.iter().all(|(name, desired)| is_subset(field, name, desired, &live[name]))
        }
        (Value::Array(desired), Value::Array(live)) if desired.iter().all(Value::is_object) => {
            desired.iter().all(|desired| live.iter().any(|live| is_subset(parent, field, desired, live)))
        }
        (_, Value::Null) => is_dropped(field, desired),
        _ if desired == live => true,
        _ if QUANTITY_MAPS.contains(&parent) || QUANTITY_FIELDS.contains(&field) => {
            amount(desired).is_some_and(|desired| amount(live) == Some(desired))
        }
        _ => false,
    }
}

fn amount(value: &Value) -> Option<i128> {
    value.as_str().map_or_else(|| quantity::thousandths(&value.to_string()), quantity::thousandths)
}

fn is_dropped(field: &str, value: &Value) -> bool {
    match value {
        _ if KEPT_WHEN_EMPTY.contains(&field) => false,
        Value::Null => true,
        Value::Bool(value) => !value,
        Value::Number(number) => number.as_i64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.iter().all(|(name, value)| is_dropped(name, value)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn defaults_and_additions_are_no_drift() {
        let desired = json!({"containers": [{"name": "app", "args": [], "tty": false}]});
        let live = json!({"dnsPolicy": "x", "containers": [{"name": "proxy"}, {"name": "app", "pull": "Always"}]});
        assert!(is_satisfied(&desired, &live));
    }

    #[test]
    fn quantities_compare_by_amount_and_text_does_not() {
        assert!(is_satisfied(
            &json!({"limits": {"cpu": "0.5", "a": 2}}),
            &json!({"limits": {"cpu": "500m", "a": "2"}})
        ));
        assert!(!is_satisfied(&json!({"limits": {"cpu": "0.5"}}), &json!({"limits": {"cpu": "600m"}})));
        assert!(!is_satisfied(&json!({"env": [{"value": "0.5"}]}), &json!({"env": [{"value": "500m"}]})));
    }

    #[test]
    fn nothing_but_defaults_may_be_added_to_a_routes_rules() {
        let route = |rule: Value| json!({"kind": "HTTPRoute", "spec": {"rules": [rule]}});
        let desired = route(json!({"backendRefs": [{"name": "a"}]}));
        let backend = json!({"name": "a", "group": "", "kind": "Service", "weight": 1});
        let matches = json!([{"path": {"type": "PathPrefix", "value": "/"}}]);
        assert!(is_satisfied(&desired, &route(json!({"backendRefs": [backend], "matches": matches}))));
        for rule in [
            json!({"backendRefs": [backend, {"name": "b"}]}),
            json!({"backendRefs": [{"name": "a", "weight": 0}]}),
            json!({"backendRefs": [backend], "filters": [{"type": "RequestRedirect"}]}),
        ] {
            assert_eq!(corrected(&desired, &route(rule), &desired), ["spec.rules"]);
        }
    }

    #[test]
    fn corrected_fields_are_named_and_those_that_admission_keeps_changing_are_not() {
        let pod = |image, note| json!({"spec": {"note": note, "containers": [{"name": "app", "image": image}]}});
        assert_eq!(corrected(&pod("a", 1), &pod("b", 2), &pod("a", 2)), ["spec.containers[app].image"]);
    }

    #[test]
    fn edits_are_drift() {
        assert!(!is_satisfied(&json!({"replicas": 0}), &json!({"replicas": 1})));
        assert!(!is_satisfied(&json!({"image": "a"}), &json!({})));
        assert!(!is_satisfied(&json!({"securityContext": {"allowPrivilegeEscalation": false}}), &json!({})));
        assert!(!is_satisfied(&json!({"args": ["a", "b"]}), &json!({"args": ["b", "a"]})));
        assert!(!is_satisfied(&json!({"selector": {"a": "1"}}), &json!({"selector": {"a": "1", "b": "2"}})));
    }
}
