//! How a Job tells the operator its result: as JSON, in the termination message of its pod.

use serde::{Deserialize, Serialize};

use crate::out_of_memory::OutOfMemory;

/// Kubernetes keeps 4 KiB of a termination message, and less in a pod of more than three containers, which share
/// 12 KiB. Escaping may double the text.
const MAX_CAUSE_BYTES: usize = 1000;
pub const STOPPED: &str = "the pod was stopped before it had finished";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum JobReport<T> {
    Done(T),
    Failed(String),
}

impl<T> JobReport<T> {
    /// Fits a termination message, since JSON that was cut could not be read.
    pub fn failed(error: &anyhow::Error) -> Self {
        let mut cause = format!("{error:#}").replace(char::is_control, " ");
        cause.truncate(cause.floor_char_boundary(MAX_CAUSE_BYTES));
        Self::Failed(cause)
    }
}

pub fn out_of_memory(kill: OutOfMemory) -> String {
    format!("its pod {kill}: raise spec.backup.resources")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_cause_fits_the_termination_message_of_a_pod_with_six_containers() {
        for text in ["\u{1}", "\"", "\u{1f4be}", "a\u{20ac}"] {
            let report = JobReport::<()>::failed(&anyhow::Error::msg(text.repeat(5000)));
            assert!(serde_json::to_vec(&report).unwrap().len() <= (12 << 10) / 6, "{text:?}");
        }
    }
}
