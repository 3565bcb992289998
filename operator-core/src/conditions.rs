//! The conditions that every resource has, and how a client reads them. They follow kstatus.

use serde::{Deserialize, Serialize};

/// True when the resource matches its spec. Its reason and message explain the state in any case.
pub const READY: &str = "Ready";
/// True while the operator is working towards the spec.
pub const RECONCILING: &str = "Reconciling";
/// True when the operator cannot go on until somebody fixes the cause.
pub const STALLED: &str = "Stalled";

/// An entry of `status.conditions`. Other controllers may add their own, with only a type and a status.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StatusCondition {
    pub r#type: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    pub reason: String,
    pub message: String,
    /// The generation of the spec that this condition describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When `status` last changed, in RFC 3339 format.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<String>,
}

impl StatusCondition {
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}

/// The condition of this type, unless it describes another generation than the resource's.
pub fn current<'a>(
    conditions: &'a [StatusCondition],
    r#type: &str,
    generation: Option<i64>,
) -> Option<&'a StatusCondition> {
    conditions.iter().find(|it| it.r#type == r#type && it.observed_generation.is_none_or(|it| Some(it) == generation))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_condition_of_an_earlier_generation_is_not_current() {
        let stored = json!([{"type": "Ready", "status": "True", "observedGeneration": 1}, {"type": "Theirs"}]);
        let conditions: Vec<StatusCondition> = serde_json::from_value(stored).unwrap();
        assert_eq!([1, 2].map(|generation| current(&conditions, READY, Some(generation)).is_some()), [true, false]);
        assert!(current(&conditions, "Theirs", Some(2)).is_some());
    }
}
