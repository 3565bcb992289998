//! What is remembered of each revision's trial.

use chrono::Datelike;
use operator_core::Time;
use serde::{Deserialize, Serialize};

/// A revision and its last trial. Only the one with the highest number is still on trial.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry {
    /// Of the pod template.
    pub(crate) hash: String,
    pub(crate) number: i64,
    pub(crate) trial: Trial,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Trial {
    /// Where it is, or where it failed.
    pub(crate) stage: Stage,
    pub(crate) started: Time,
    /// When the stage, or the canary's step, began.
    pub(crate) since: Time,
    /// What the app's Deployment runs until this revision's rollout. `None` if it is left as it is.
    pub(crate) base: Option<Main>,
    /// Whether the revision needs no `preDeploy` Job any more.
    pub(crate) pre_deployed: bool,
    /// Whether an earlier trial of the revision passed. Then it is rolled out without a canary.
    pub(crate) was_good: bool,
    pub(crate) failure: Option<Failure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Stage {
    PreDeploy,
    Canary {
        step: usize,
        /// When the step's weight came into effect.
        reached: Option<Time>,
    },
    /// The canary keeps this weight until its successors are ready.
    Rolling {
        weight: u8,
    },
    Watching,
    Completed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Failure {
    pub(crate) evidence: String,
    /// The digest of the settings under which it failed. Others earn it a new trial.
    pub(crate) settings: String,
    pub(crate) rolled_back: bool,
}

/// What the app's own Deployment runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Main {
    pub(crate) hash: String,
    pub(crate) mode: Mode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Mode {
    #[default]
    Normal,
    /// Its rollout is stopped.
    Paused,
    /// It is rolled back: all at once, and no pod stops before its replacement is ready.
    Returning,
}

impl Stage {
    /// Whether the app's own Deployment has been given the revision.
    pub(crate) fn is_in_main(self) -> bool {
        !matches!(self, Self::PreDeploy | Self::Canary { .. })
    }
}

impl Entry {
    /// How a user's annotation names this trial.
    pub(crate) fn id(&self) -> String {
        format!("{}/{}", self.hash, self.number)
    }

    /// Whether its numbers and times are such as the operator writes, so that no sum or difference of them overflows.
    pub(crate) fn is_possible(&self) -> bool {
        let Trial { stage, started, since, .. } = self.trial;
        let (step, reached) = if let Stage::Canary { step, reached } = stage { (step, reached) } else { (0, None) };
        (0..i64::MAX / 2).contains(&self.number)
            && i32::try_from(step).is_ok()
            && !matches!(stage, Stage::Rolling { weight: 101.. })
            && [started, since].iter().chain(&reached).all(|time| (0..=9999).contains(&time.year()))
    }

    pub(crate) fn is_good(&self) -> bool {
        self.trial.stage == Stage::Completed
    }

    pub(crate) fn is_rolled_back(&self) -> bool {
        self.trial.failure.as_ref().is_some_and(|failure| failure.rolled_back)
    }

    pub(crate) fn main(&self, mode: Mode) -> Main {
        Main { hash: self.hash.clone(), mode }
    }
}
