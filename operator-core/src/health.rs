//! A resource's health, and the conditions through which it is shown. They follow kstatus.

use serde_json::{Value, json};

use crate::{
    Time,
    conditions::{READY, RECONCILING, STALLED},
};

const MAX_MESSAGE_BYTES: usize = 2048;

/// Whether a resource matches its spec, is being reconciled, or is stuck. The reason is one word in CamelCase.
#[derive(Clone, Debug, PartialEq)]
pub struct Health {
    state: State,
    pub reason: &'static str,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Ready,
    Reconciling,
    Stalled,
}

impl Health {
    pub fn ready(reason: &'static str, message: impl Into<String>) -> Self {
        Self { state: State::Ready, reason, message: message.into() }
    }

    pub fn reconciling(reason: &'static str, message: impl Into<String>) -> Self {
        Self { state: State::Reconciling, reason, message: message.into() }
    }

    /// The message names the cause and what to do.
    pub fn stalled(reason: &'static str, message: impl Into<String>) -> Self {
        Self { state: State::Stalled, reason, message: message.into() }
    }

    pub fn is_ready(&self) -> bool {
        self.state == State::Ready
    }

    pub fn is_stalled(&self) -> bool {
        self.state == State::Stalled
    }

    pub(crate) fn conditions(&self) -> [Condition; 3] {
        [(READY, State::Ready), (RECONCILING, State::Reconciling), (STALLED, State::Stalled)].map(|(name, state)| {
            let holds = state == self.state;
            Condition::new(name, holds, self.reason, if holds || state == State::Ready { &self.message } else { "" })
        })
    }
}

/// An operator-specific condition, in addition to the three that [`Health`] sets.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub name: &'static str,
    pub holds: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Condition {
    pub fn new(name: &'static str, holds: bool, reason: &'static str, message: impl Into<String>) -> Self {
        Self { name, holds, reason, message: message.into() }
    }

    /// The condition as it is stored. `lastTransitionTime` changes only when its status does.
    pub(crate) fn render(&self, before: &[Value], is_known: bool, generation: i64, now: Time) -> Value {
        let status = match (is_known, self.holds) {
            (false, _) => "Unknown",
            (true, true) => "True",
            (true, false) => "False",
        };
        let since = match before.iter().find(|old| old["type"] == self.name && old["status"] == status) {
            Some(old) => old["lastTransitionTime"].clone(),
            None => now.to_rfc3339_opts(chrono::SecondsFormat::Secs, true).into(),
        };
        json!({
            "type": self.name,
            "status": status,
            "reason": self.reason,
            "message": truncate(&self.message, MAX_MESSAGE_BYTES),
            "observedGeneration": generation,
            "lastTransitionTime": since,
        })
    }
}

/// At most `limit` bytes of `text`.
pub(crate) fn truncate(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}
