//! Makes fields that we wrote without server-side apply count as applied.
//!
//! An apply removes only fields that an earlier apply set. But children are created with a plain POST, which fails if
//! the object exists and is much cheaper for the API server. So before a child's first update, its `managedFields` are
//! rewritten, as kubectl does when it migrates an object to server-side apply.

use serde_json::{Value, json};

/// The field manager of our writes that do not use server-side apply.
pub(super) fn direct_writer(operator: &str) -> String {
    format!("{operator}-direct")
}

/// An object's `managedFields` with the direct writer's entry merged into the operator's. `None` if it has no such
/// entry.
pub(super) fn merge_into_applied(operator: &str, entries: &Value) -> Option<Vec<Value>> {
    let mut entries = entries.as_array()?.clone();
    let mut ours = entries.remove(entries.iter().position(|entry| entry["manager"] == direct_writer(operator))?);
    if let Some(at) = entries.iter().position(|entry| entry["manager"] == operator && entry["operation"] == "Apply") {
        union(&mut ours["fieldsV1"], &entries.remove(at)["fieldsV1"]);
    }
    (ours["manager"], ours["operation"]) = (operator.into(), "Apply".into());
    entries.push(ours);
    Some(entries)
}

/// In the FieldsV1 format, a field is in the set if it has no children, or has the child `.`.
fn union(set: &mut Value, other: &Value) {
    let is_leaf = |node: &Value| node.as_object().is_some_and(|below| below.is_empty());
    if is_leaf(set) != is_leaf(other) && set.is_object() {
        set["."] = json!({});
    }
    for (name, below) in other.as_object().into_iter().flatten() {
        match set.get_mut(name) {
            Some(known) => union(known, below),
            None => set[name] = below.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, operation: &str, fields: Value) -> Value {
        json!({"manager": manager, "operation": operation, "fieldsV1": fields})
    }

    #[test]
    fn only_the_direct_writers_fields_join_the_applied_ones() {
        let others = [entry("kubectl", "Update", json!({"f:x": {}})), entry("op", "Update", json!({"f:y": {}}))];
        let applied = entry("op", "Apply", json!({"f:a": {"f:b": {}}, "f:c": {}}));
        let direct = entry("op-direct", "Update", json!({"f:a": {}, "f:d": {}}));
        let merged = merge_into_applied("op", &json!([others[0], applied, direct, others[1]])).unwrap();
        assert_eq!(merged[..2], others);
        assert_eq!(merged[2..], [entry("op", "Apply", json!({"f:a": {".": {}, "f:b": {}}, "f:c": {}, "f:d": {}}))]);
        assert_eq!(merge_into_applied("op", &merged.into()), None);
    }
}
