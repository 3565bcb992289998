//! How a Job tells the operator its result: as JSON, in the termination message of its pod.

use chronosdb_etcd::cluster::NoHealthyMember;
use chronosdb_storage::backend::served::VolumeServerUnreachable;
use serde::{Deserialize, Serialize};

use crate::out_of_memory::OutOfMemory;

/// Kubernetes keeps 4 KiB of a termination message, and less in a pod of more than three containers, which share
/// 12 KiB. Escaping may double the text.
const MAX_CAUSE_BYTES: usize = 1000;

/// The pod was told to stop.
#[derive(Debug, thiserror::Error)]
#[error("the pod was stopped before it had finished")]
pub struct Stopped;

/// The failures that the operator tells apart. They are reported as exit codes, since an older operator could not parse
/// a report with a new field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub enum FailureKind {
    Other = 1,
    Stopped = 70,
    NoHealthyMember = 71,
    VolumeServerUnreachable = 72,
}

impl FailureKind {
    pub fn of(error: &anyhow::Error) -> Self {
        if error.is::<Stopped>() {
            Self::Stopped
        } else if error.is::<NoHealthyMember>() {
            Self::NoHealthyMember
        } else if error.is::<VolumeServerUnreachable>() {
            Self::VolumeServerUnreachable
        } else {
            Self::Other
        }
    }

    pub fn exit_code(self) -> u8 {
        self as u8
    }

    pub fn from_exit_code(code: i32) -> Self {
        u8::try_from(code).ok().and_then(Self::from_repr).unwrap_or(Self::Other)
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum JobReport<T> {
    Done(T),
    Failed(String),
}

impl<T> JobReport<T> {
    /// Shortens the error to fit a termination message. Kubernetes would otherwise truncate the JSON, and break it.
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
    fn a_failure_is_known_by_its_type_and_not_by_its_words() {
        let kind = |error: anyhow::Error| FailureKind::from_exit_code(FailureKind::of(&error).exit_code().into());
        assert_eq!(kind(anyhow::Error::new(Stopped).context("verification failed")), FailureKind::Stopped);
        assert_eq!(
            kind(anyhow::anyhow!("refused").context(VolumeServerUnreachable).context("reading")),
            FailureKind::VolumeServerUnreachable
        );
        assert_eq!(kind(anyhow::anyhow!("no key {Stopped}")), FailureKind::Other);
    }

    #[test]
    fn any_cause_fits_the_termination_message_of_a_pod_with_six_containers() {
        for text in ["\u{1}", "\"", "\u{1f4be}", "a\u{20ac}"] {
            let report = JobReport::<()>::failed(&anyhow::Error::msg(text.repeat(5000)));
            assert!(serde_json::to_vec(&report).unwrap().len() <= (12 << 10) / 6, "{text:?}");
        }
    }
}
