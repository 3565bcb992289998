//! The labels and annotations that a set puts on its pods, and what is cached of each pod.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use operator_core::{Object, Summary, pod::PodState};
use serde::Deserialize;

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
    /// Missing on a pod that no set made, whatever its labels.
    pub(crate) template: Option<Box<str>>,
    /// Whether a label with which it was made has been changed or removed.
    pub(crate) relabelled: bool,
    pub(crate) attempt: u32,
    pub(crate) deletion_cost: i32,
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
        #[serde(default)]
        struct Metadata<'a> {
            #[serde(borrow)]
            labels: BTreeMap<&'a str, &'a str>,
            annotations: BTreeMap<&'a str, Cow<'a, str>>,
        }

        let Envelope { metadata: Metadata { labels, annotations } } = serde_json::from_str(json)?;
        let mut made_with = annotations.get(LABELS).into_iter().flat_map(|selector| selector.split(','));
        Ok(Self {
            state: PodState::summarize(json)?,
            template: annotations.get(TEMPLATE).map(|hash| hash.as_ref().into()),
            relabelled: made_with
                .any(|pair| pair.split_once('=').is_some_and(|(key, value)| labels.get(key) != Some(&value))),
            attempt: annotations.get(ATTEMPT).and_then(|count| count.parse().ok()).unwrap_or(0),
            deletion_cost: annotations.get(DELETION_COST).and_then(|cost| cost.parse().ok()).unwrap_or(0),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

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
}
