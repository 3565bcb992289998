//! What a story is made of.

use e2e::Operator;
use futures::future::LocalBoxFuture;

use crate::run::Run;

#[derive(Clone)]
pub(crate) struct Story {
    pub(crate) name: &'static str,
    pub(crate) operator: Operator,
    pub(crate) place: Place,
    /// Calls [`Run::operation`] for each operation.
    pub(crate) play: fn(&Run) -> LocalBoxFuture<'_, ()>,
    pub(crate) exceptions: &'static [Exception],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Place {
    /// The test plays the kubelet and the Gateway.
    ControlPlane,
    Kind,
}

/// A part of the end state that may differ between two runs.
pub(crate) struct Exception {
    /// Patterns, as for `EndState::without`.
    pub(crate) paths: &'static [&'static str],
    pub(crate) reason: &'static str,
}

impl Story {
    /// The kinds of the operator's resources, and of the children that not every cluster has.
    pub(crate) fn kinds(&self) -> &'static [&'static str] {
        match self.operator {
            Operator::WebApp => &["WebApp", "HTTPRoute"],
            Operator::PodSet => &["PodSet"],
            Operator::ChronosDb => &["ChronosDB", "ChronosDBBackup", "ChronosDBRestore", "ChronosDBUser"],
        }
    }
}
