//! Keeps `spec.labels` up to date on the objects that are not applied from a plan: claims, the record, Secrets and
//! running pods.

use std::collections::BTreeMap;

use kube::api::ObjectMeta;
use serde_json::{Value, json};

/// The annotation that lists the labels that came from the spec. It distinguishes a label that was removed from the
/// spec from one that somebody else added.
const SPEC_LABELS_ANNOTATION: &str = "db.novacraft.com/labels";

pub type StringMap = BTreeMap<String, String>;

/// The annotations of an object that has these labels from the spec.
pub fn note(labels: &StringMap) -> StringMap {
    let names = labels.keys().map(String::as_str).collect::<Vec<_>>().join(",");
    (!names.is_empty()).then(|| (SPEC_LABELS_ANNOTATION.into(), names)).into_iter().collect()
}

/// Adds the labels to a new object. The object's own labels take precedence.
pub fn added(labels: &StringMap, mut object: Value) -> Value {
    let metadata = &mut object["metadata"];
    for (field, entries) in [("labels", labels.clone()), ("annotations", note(labels))] {
        for (name, value) in entries {
            if metadata[field][&name].is_null() {
                metadata[field][name] = value.into();
            }
        }
    }
    object
}

/// The merge patch that updates an object's labels, if they differ. The labels in `except` are managed elsewhere, and
/// are left alone.
pub fn patch(labels: &StringMap, except: &StringMap, found: &ObjectMeta) -> Option<Value> {
    let label = |name: &str| found.labels.as_ref()?.get(name);
    let listed = found.annotations.as_ref().and_then(|annotations| annotations.get(SPEC_LABELS_ANNOTATION));
    let before = listed.into_iter().flat_map(|names| names.split(','));
    let changes: BTreeMap<&str, Option<&String>> = (before.chain(labels.keys().map(String::as_str)))
        .filter(|name| !except.contains_key(*name) && label(name) != labels.get(*name))
        .map(|name| (name, labels.get(name)))
        .collect();
    let note = note(labels).remove(SPEC_LABELS_ANNOTATION);
    (!changes.is_empty() || note.as_ref() != listed)
        .then(|| json!({"metadata": {"labels": changes, "annotations": {SPEC_LABELS_ANNOTATION: note}}}))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::render::pod::string_map;

    #[test]
    fn a_label_that_leaves_the_spec_leaves_the_object_and_those_of_others_stay() {
        let (before, none) = (string_map([("team", "a"), ("tier", "1")]), StringMap::new());
        let object = added(&before, json!({"metadata": {"labels": {"theirs": "x"}}}));
        let found = serde_json::from_value(object["metadata"].clone()).unwrap();
        assert_eq!(patch(&before, &none, &found), None);

        let labels = |desired, except| patch(desired, except, &found).unwrap()["metadata"]["labels"].take();
        let after = string_map([("team", "b")]);
        assert_eq!(labels(&after, &none), json!({"team": "b", "tier": null}));
        assert_eq!(labels(&after, &after), json!({"tier": null}));
        assert_eq!(patch(&none, &none, &ObjectMeta::default()), None);
    }
}
