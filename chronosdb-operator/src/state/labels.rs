//! `spec.labels` on the objects that are not applied from a plan: claims, the record, Secrets and running pods.

use std::collections::BTreeMap;

use kube::api::ObjectMeta;
use serde_json::{Value, json};

/// Lists the labels that came from the spec, so that one that leaves it can be told from one that others added.
const NOTE: &str = "db.novacraft.com/labels";

pub type StringMap = BTreeMap<String, String>;

/// The annotations of an object that has these labels from the spec.
pub fn note(labels: &StringMap) -> StringMap {
    let names = labels.keys().map(String::as_str).collect::<Vec<_>>().join(",");
    (!names.is_empty()).then(|| (NOTE.into(), names)).into_iter().collect()
}

/// A new object with the labels beneath its own.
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

/// The merge patch that brings an object in line, if it is not. The labels in `except` are somebody else's on it.
pub fn patch(labels: &StringMap, except: &StringMap, found: &ObjectMeta) -> Option<Value> {
    let label = |name: &str| found.labels.as_ref()?.get(name);
    let noted = found.annotations.as_ref().and_then(|annotations| annotations.get(NOTE));
    let before = noted.into_iter().flat_map(|names| names.split(','));
    let changes: BTreeMap<&str, Option<&String>> = (before.chain(labels.keys().map(String::as_str)))
        .filter(|name| !except.contains_key(*name) && label(name) != labels.get(*name))
        .map(|name| (name, labels.get(name)))
        .collect();
    let note = note(labels).remove(NOTE);
    (!changes.is_empty() || note.as_ref() != noted)
        .then(|| json!({"metadata": {"labels": changes, "annotations": {NOTE: note}}}))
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
