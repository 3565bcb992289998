//! Repairs a child that others have edited in a way that makes our apply invalid.

use serde_json::Value;

const ROLLING: &str = "RollingUpdate";

/// A merge patch that overwrites the `desired` fields, and keeps list entries that others added under other names.
/// `None` if it would do no more than an apply.
pub(super) fn overwrite(desired: &Value, live: &Value) -> Option<Value> {
    match (desired, live) {
        (Value::Object(fields), _) => {
            let (mut patch, mut does_more) = (fields.clone(), false);
            for (name, field) in &mut patch {
                if let Some(replaced) = overwrite(field, &live[name]) {
                    (*field, does_more) = (replaced, true);
                }
            }
            // An apply leaves the defaulted `rollingUpdate` in place, and the API server rejects it with any other
            // strategy.
            if desired["type"].as_str().is_some_and(|name| name != ROLLING) && live["rollingUpdate"].is_object() {
                patch.insert("rollingUpdate".into(), Value::Null);
                does_more = true;
            }
            does_more.then(|| patch.into())
        }
        (Value::Array(ours), Value::Array(live)) => {
            let find_by_name = |entry: &Value, among: &[Value]| among.iter().position(|it| it["name"] == entry["name"]);
            let theirs = live.iter().filter(|entry| entry["name"].is_string() && find_by_name(entry, ours).is_none());
            let merged = ours.iter().map(|entry| match find_by_name(entry, live).and_then(|at| live.get(at)) {
                Some(old) if entry["name"].is_string() => overwrite_entry(entry, old),
                _ => entry.clone(),
            });
            Some(merged.chain(theirs.cloned()).collect())
        }
        _ => None,
    }
}

/// A merge patch replaces an entry whole, so the lists in it that only others use must be repeated.
fn overwrite_entry(desired: &Value, live: &Value) -> Value {
    let mut entry = overwrite(desired, live).unwrap_or_else(|| desired.clone());
    for (name, list) in live.as_object().into_iter().flatten().filter(|(_, field)| field[0].is_object()) {
        if entry[name].is_null() {
            entry[name] = list.clone();
        }
    }
    entry
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn overwriting_replaces_our_entries_and_keeps_those_of_others() {
        let desired = json!({"containers": [{"name": "app", "ports": [{"name": "http", "port": 80}]}]});
        let edited = json!({"name": "app", "probe": {}, "ports": [{"name": "http", "port": 81}, {"name": "admin"}]});
        let patch = overwrite(&desired, &json!({"containers": [edited, {"name": "proxy"}]}));
        let repaired = json!({"name": "app", "ports": [{"name": "http", "port": 80}, {"name": "admin"}]});
        assert_eq!(patch, Some(json!({"containers": [repaired, {"name": "proxy"}]})));
    }

    #[test]
    fn overwriting_keeps_a_list_that_only_others_use() {
        let live = json!([{"name": "app", "env": [{"name": "A"}]}]);
        assert_eq!(overwrite(&json!([{"name": "app"}]), &live), Some(live));
    }
}
