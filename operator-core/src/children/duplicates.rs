//! Lists in which Kubernetes allows a key twice, and server-side apply does not: a variable that is named twice, or one
//! port under two names.

use serde_json::Value;

/// Each list, and the fields that are an entry's key.
const LISTS: [(&str, &[&str]); 4] = [
    ("env", &["name"]),
    ("ports", &["containerPort", "port", "protocol"]),
    ("hostAliases", &["ip"]),
    ("imagePullSecrets", &["name"]),
];

/// Keeps only the first entry of each key. Returns whether there were more.
pub(super) fn remove(value: &mut Value) -> bool {
    let mut found = false;
    for (field, inner) in value.as_object_mut().into_iter().flatten() {
        if let Some(entries) = inner.as_array_mut() {
            let (count, mut seen) = (entries.len(), Vec::new());
            entries.retain(|entry| {
                let Some(key) = key(field, entry) else { return true };
                let is_new = !seen.contains(&key);
                seen.push(key);
                is_new
            });
            found |= entries.len() < count;
            entries.iter_mut().for_each(|entry| found |= remove(entry));
        }
        found |= remove(inner);
    }
    found
}

/// Puts `desired`'s own entries of these lists into `merged`, the result of applying it without its duplicates.
pub(super) fn restore(merged: &mut Value, desired: &Value) {
    for (field, desired) in desired.as_object().into_iter().flatten() {
        match (merged.get_mut(field), desired) {
            (Some(Value::Array(entries)), Value::Array(ours)) if LISTS.iter().any(|(list, _)| list == field) => {
                entries.retain(|entry| ours.iter().all(|ours| key(field, ours) != key(field, entry)));
                entries.splice(..0, ours.iter().cloned());
            }
            (Some(Value::Array(entries)), Value::Array(ours)) => {
                for entry in entries.iter_mut().filter(|entry| entry["name"].is_string()) {
                    ours.iter().find(|ours| ours["name"] == entry["name"]).inspect(|ours| restore(entry, ours));
                }
            }
            (Some(inner), _) => restore(inner, desired),
            (None, _) => {}
        }
    }
}

fn key(list: &str, entry: &Value) -> Option<Vec<Value>> {
    let (_, fields) = LISTS.iter().find(|(name, _)| *name == list)?;
    let value = |field: &&str| entry.get(field).cloned().unwrap_or((*field == "protocol").then_some("TCP").into());
    Some(fields.iter().map(value).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn duplicates_come_back_in_their_order_before_the_entries_of_others() {
        let pod = |env: Value| json!({"containers": [{"name": "app", "env": env}]});
        let [first, second, theirs] =
            [("A", "1"), ("A", "2"), ("B", "3")].map(|it| json!({"name": it.0, "value": it.1}));
        let desired = pod(json!([first, second]));
        let mut applied = desired.clone();
        assert!(remove(&mut applied) && !remove(&mut applied));
        assert_eq!(applied, pod(json!([first])));

        let mut merged = pod(json!([theirs, first]));
        restore(&mut merged, &desired);
        assert_eq!(merged, pod(json!([first, second, theirs])));
    }

    #[test]
    fn a_port_is_the_same_only_with_the_same_protocol() {
        let has_duplicates =
            |protocol| remove(&mut json!({"ports": [{"port": 53}, {"port": 53, "protocol": protocol}]}));
        assert_eq!(["TCP", "UDP"].map(has_duplicates), [true, false]);
    }
}
