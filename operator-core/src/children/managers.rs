//! Makes fields that were written otherwise count as applied by us, so that our next apply can remove them.
//!
//! An apply removes only fields that an earlier apply set. But children are created with a plain POST, which fails if
//! the object exists and is much cheaper for the API server, and adopted ones were written by Helm or kubectl. So before
//! a child's first update, its `managedFields` are rewritten, as kubectl does when it migrates an object to server-side
//! apply.

use serde_json::{Value, json};

/// The field manager of our writes that do not use server-side apply.
pub(super) fn direct_writer(operator: &str) -> String {
    format!("{operator}-direct")
}

/// The field manager that marks an object as adopted.
pub(super) fn adopter(operator: &str) -> String {
    format!("{operator}-adopt")
}

/// Whose fields become ours.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Takeover {
    OwnWrites,
    /// Also those of whoever wrote any part of the spec. Controllers that only annotate or report keep theirs.
    FormerManagers,
}

/// An object's `managedFields` with the entries of `takeover` merged into the operator's. `None` if it has none.
pub(super) fn merge_into_applied(operator: &str, object: &Value, takeover: Takeover) -> Option<Vec<Value>> {
    let is_applied = |entry: &Value| entry["manager"] == operator && entry["operation"] == "Apply";
    let is_taken = |entry: &Value| {
        let is_former = entry["subresource"].is_null() && entry["fieldsV1"]["f:spec"].is_object();
        entry["manager"] == direct_writer(operator)
            || (takeover == Takeover::FormerManagers && (is_former || entry["manager"] == adopter(operator)))
    };
    let entries = object["metadata"]["managedFields"].as_array()?;
    let mut ours = entries.iter().find(|entry| is_taken(entry))?.clone();
    let (merged, mut rest): (Vec<_>, Vec<_>) = entries.iter().cloned().partition(|it| is_taken(it) || is_applied(it));
    merged.iter().for_each(|entry| union(&mut ours["fieldsV1"], &entry["fieldsV1"]));
    // A finalizer is for its own controller to remove.
    ours["fieldsV1"].get_mut("f:metadata").and_then(Value::as_object_mut).and_then(|it| it.remove("f:finalizers"));
    (ours["manager"], ours["operation"]) = (operator.into(), "Apply".into());
    ours["apiVersion"] = object["apiVersion"].clone();
    rest.push(ours);
    Some(rest)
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
        json!({"manager": manager, "operation": operation, "apiVersion": "v1", "fieldsV1": fields})
    }

    fn merge(entries: Value, takeover: Takeover) -> Option<Vec<Value>> {
        merge_into_applied("op", &json!({"apiVersion": "v1", "metadata": {"managedFields": entries}}), takeover)
    }

    #[test]
    fn only_the_direct_writers_fields_join_the_applied_ones() {
        let others = [entry("kubectl", "Update", json!({"f:spec": {}})), entry("op", "Update", json!({"f:y": {}}))];
        let applied = entry("op", "Apply", json!({"f:a": {"f:b": {}}, "f:c": {}}));
        let direct = entry("op-direct", "Update", json!({"f:a": {}, "f:d": {}}));
        let merged = merge(json!([others[0], applied, direct, others[1]]), Takeover::OwnWrites).unwrap();
        assert_eq!(merged[..2], others);
        assert_eq!(merged[2..], [entry("op", "Apply", json!({"f:a": {".": {}, "f:b": {}}, "f:c": {}, "f:d": {}}))]);
        assert_eq!(merge(merged.into(), Takeover::OwnWrites), None);
    }

    #[test]
    fn adoption_takes_the_fields_of_those_who_wrote_the_spec_but_no_finalizer() {
        let metadata = json!({"f:finalizers": {}, "f:labels": {}});
        let helm = entry("helm", "Apply", json!({"f:metadata": metadata, "f:spec": {"f:a": {}}}));
        let edit = entry("kubectl-edit", "Update", json!({"f:spec": {"f:b": {}}}));
        let cloud = entry("cloud", "Update", json!({"f:metadata": {"f:annotations": {}}}));
        let ours = json!({"f:metadata": {"f:labels": {}}, "f:spec": {"f:a": {}, "f:b": {}}});
        let merged = merge(json!([helm, cloud, edit]), Takeover::FormerManagers).unwrap();
        assert_eq!(merged, [cloud, entry("op", "Apply", ours)]);
    }
}
