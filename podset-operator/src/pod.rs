//! The labels and annotations that a set puts on its pods, and what is cached of each pod.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use operator_core::{
    Object, Summary, Time,
    pod::{CrashLoop, PodState},
};
use serde::Deserialize;
use serde_json::Value;

/// The operator's name, which is also the field manager of its writes.
pub const OPERATOR: &str = "podset-operator";
/// The label that names a pod's set. Only pods that have it are watched.
pub(crate) const SET_LABEL: &str = "app.example.com/podset";
/// The annotation that holds the hash of the template from which a pod was made.
pub(crate) const TEMPLATE: &str = "app.example.com/template";
/// The annotation that holds the labels with which a pod was made, as a selector.
pub(crate) const LABELS: &str = "app.example.com/labels";
/// The annotation that says how many pods in a row ended early before this one.
pub(crate) const ATTEMPT: &str = "app.example.com/attempt";
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

pub(crate) type Pod = Arc<Object<PodSummary>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PodSummary {
    pub(crate) state: PodState,
    pub(crate) crash_loop: Option<Box<CrashLoop>>,
    /// Missing on a pod that no set made, whatever its labels.
    pub(crate) template: Option<Box<str>>,
    /// Whether a label with which it was made has been changed or removed, and not by admission.
    pub(crate) relabelled: bool,
    /// If any of those labels differs: what is left of them, with their present values, in the form of [`LABELS`].
    pub(crate) present_labels: Option<Box<str>>,
    pub(crate) attempt: u32,
    pub(crate) deletion_cost: i32,
    /// Missing until the watch shows the deletion, even if we have asked for it.
    pub(crate) termination: Option<Box<Termination>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Termination {
    /// When the grace period ends.
    pub(crate) deadline: Time,
    /// The pod's finalizers, once it waits for nothing else.
    pub(crate) held_by: Vec<String>,
}

impl PodSummary {
    pub(crate) fn has_ended(&self) -> bool {
        self.state.phase.has_ended()
    }
}

impl Summary for PodSummary {
    fn summarize(json: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Envelope<'a> {
            #[serde(borrow)]
            metadata: Metadata<'a>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Metadata<'a> {
            #[serde(borrow)]
            labels: BTreeMap<&'a str, &'a str>,
            annotations: BTreeMap<&'a str, Cow<'a, str>>,
            deletion_timestamp: Option<Time>,
            deletion_grace_period_seconds: Option<i64>,
            finalizers: Vec<String>,
        }

        let Envelope { metadata } = serde_json::from_str(json)?;
        let Metadata { labels, annotations, deletion_timestamp, deletion_grace_period_seconds, finalizers } = metadata;
        let pairs = annotations.get(LABELS).into_iter().flat_map(|selector| selector.split(','));
        let made_with = pairs.filter_map(|pair| pair.split_once('='));
        let changed: Vec<&str> =
            made_with.clone().filter(|(key, value)| labels.get(key) != Some(value)).map(|(key, _)| key).collect();
        let relabelled = !changed.is_empty() && (changed.contains(&SET_LABEL) || !manages_labels(json, &changed)?);
        // A pod without the set's label is not watched, so a change to that one is never accepted.
        let present = made_with.filter_map(|(key, value)| {
            Some(format!("{key}={}", if key == SET_LABEL { value } else { labels.get(key)? }))
        });
        // The kubelet sets the grace period to 0 when the containers have stopped.
        let held_by = if deletion_grace_period_seconds == Some(0) { finalizers } else { Vec::new() };
        let (state, crash_loop) = PodState::with_crash_loop(json)?;
        Ok(Self {
            state,
            crash_loop,
            template: annotations.get(TEMPLATE).map(|hash| hash.as_ref().into()),
            relabelled,
            present_labels: (!changed.is_empty()).then(|| present.collect::<Vec<_>>().join(",").into()),
            attempt: annotations.get(ATTEMPT).and_then(|count| count.parse().ok()).unwrap_or(0),
            deletion_cost: annotations.get(DELETION_COST).and_then(|cost| cost.parse().ok()).unwrap_or(0),
            termination: deletion_timestamp.map(|deadline| Termination { deadline, held_by }.into()),
        })
    }
}

/// Whether the operator is still the field manager of these labels. Whoever edits a label takes it over, and admission
/// does not.
fn manages_labels(json: &str, keys: &[&str]) -> serde_json::Result<bool> {
    let pod: Value = serde_json::from_str(json)?;
    let ours =
        || pod["metadata"]["managedFields"].as_array().into_iter().flatten().filter(|it| it["manager"] == OPERATOR);
    Ok(keys.iter().all(|key| ours().any(|it| it["fieldsV1"]["f:metadata"]["f:labels"][format!("f:{key}")].is_object())))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn changing_or_removing_a_label_is_relabelling_and_adding_one_is_not() {
        let relabelled = |labels: Value| {
            let pod = json!({"metadata": {"labels": labels, "annotations": {LABELS: "a=1,b="}}});
            PodSummary::summarize(&pod.to_string()).unwrap().relabelled
        };
        assert!(!relabelled(json!({"a": "1", "b": "", "c": "3"})));
        assert!(relabelled(json!({"a": "2", "b": ""})));
        assert!(relabelled(json!({"a": "1"})));
    }

    #[test]
    fn a_change_to_a_label_that_the_operator_still_manages_is_not_relabelling() {
        let relabelled = |manager: &str, key: &str| {
            let entry = json!({"manager": manager, "fieldsV1": {"f:metadata": {"f:labels": {format!("f:{key}"): {}}}}});
            let annotations = json!({LABELS: format!("{key}=1")});
            let metadata = json!({"labels": {key: "2"}, "annotations": annotations, "managedFields": [entry]});
            PodSummary::summarize(&json!({"metadata": metadata}).to_string()).unwrap().relabelled
        };
        assert!(!relabelled(OPERATOR, "a"));
        assert!(relabelled("kubectl-label", "a"));
        assert!(relabelled(OPERATOR, SET_LABEL));
    }

    #[test]
    fn present_labels_follow_a_rewrite_and_a_removal_but_keep_the_sets_label() {
        let labels = json!({"kept": "1", "rewritten": "2", "added": "3", SET_LABEL: "other"});
        let made_with = format!("{SET_LABEL}=web,kept=1,removed=1,rewritten=1");
        let pod = json!({"metadata": {"labels": labels, "annotations": {LABELS: made_with}}});
        let present = PodSummary::summarize(&pod.to_string()).unwrap().present_labels;
        assert_eq!(present, Some(format!("{SET_LABEL}=web,kept=1,rewritten=2").into()));
    }

    #[test]
    fn finalizers_are_blamed_only_once_the_kubelet_is_done() {
        let termination = |grace: i64| {
            let end = "1970-01-01T00:01:00Z";
            let metadata =
                json!({"deletionTimestamp": end, "deletionGracePeriodSeconds": grace, "finalizers": ["a/b"]});
            PodSummary::summarize(&json!({"metadata": metadata}).to_string()).unwrap().termination.unwrap()
        };
        assert_eq!((termination(30).deadline.timestamp(), termination(30).held_by.len()), (60, 0));
        assert_eq!(termination(0).held_by, ["a/b"]);
    }
}
