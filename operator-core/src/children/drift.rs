//! Checks whether a live object still has all the fields that we set. The API server adds defaults, drops empty values
//! and normalises quantities, and others add fields of their own: none of that is drift.

use serde_json::Value;

use crate::quantity;

/// Maps that are replaced whole. An added key changes their meaning.
const EXACT_MAPS: [&str; 2] = ["selector", "nodeSelector"];
const QUANTITY_MAPS: [&str; 4] = ["limits", "requests", "overhead", "target"];
const QUANTITY_FIELDS: [&str; 2] = ["sizeLimit", "divisor"];
/// Fields that the API server keeps when they are zero or empty, since their absence means something else.
const KEPT_WHEN_EMPTY: [&str; 12] = [
    "allowPrivilegeEscalation",
    "automountServiceAccountToken",
    "emptyDir",
    "enableServiceLinks",
    "fsGroup",
    "maxSurge",
    "maxUnavailable",
    "minAvailable",
    "runAsGroup",
    "runAsNonRoot",
    "runAsUser",
    "terminationGracePeriodSeconds",
];

pub(super) fn is_satisfied(desired: &Value, live: &Value) -> bool {
    // The items of a list come without their type.
    let mut fields =
        desired.as_object().into_iter().flatten().filter(|(name, _)| !matches!(name.as_str(), "apiVersion" | "kind"));
    fields.all(|(name, desired)| is_subset("", name, desired, &live[name]))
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
    fn edits_are_drift() {
        assert!(!is_satisfied(&json!({"replicas": 0}), &json!({"replicas": 1})));
        assert!(!is_satisfied(&json!({"image": "a"}), &json!({})));
        assert!(!is_satisfied(&json!({"securityContext": {"allowPrivilegeEscalation": false}}), &json!({})));
        assert!(!is_satisfied(&json!({"args": ["a", "b"]}), &json!({"args": ["b", "a"]})));
        assert!(!is_satisfied(&json!({"selector": {"a": "1"}}), &json!({"selector": {"a": "1", "b": "2"}})));
    }
}
