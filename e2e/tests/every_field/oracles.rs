//! What must hold for every value. Pure.
//!
//! 1. After a change, the end state equals that of a fresh create with the same spec.
//! 2. An accepted change has an effect or a message. For a bad value, the message points to the field or the value.
//! 3. The earlier spec brings the earlier state back, also to a resource that was created with the bad value.

use e2e::{Difference, EndState};
use serde_json::Value;

use crate::{
    cases::{Class, Field},
    spec,
};

pub(crate) type Verdict = Result<(), String>;

/// Where a resource says that something is wrong. A condition that is false has no message.
const ALARMS: &[&str] = &[
    "*.status.conditions.Stalled.message",
    "*.status.conditions.UnwiseSettings.message",
    "*.status.conditions.BackupFailing.message",
    "*.status.conditions.BackupVolumeDiffers.message",
    "*.status.conditions.*Ignored.message",
    "*.status.blocked",
];
const MESSAGES: &[&str] = &["*.status.*message", "*.status.blocked"];

/// Copies of the spec. A change that gets no further has had no effect.
const NOTES: &[&str] = &["ConfigMap/*-record.data.*", "*.metadata.annotations.db.novacraft.com/record.*"];

/// What no value may cause.
const DEFECTS: &[&str] = &["InternalError", "Undecodable", "TimedOut", "the operator cannot read this resource"];

/// One value of one field.
#[derive(Clone, Copy)]
pub(crate) struct Case<'a> {
    pub(crate) field: &'a Field,
    pub(crate) class: Class,
    pub(crate) value: &'a Value,
}

impl<'a> Case<'a> {
    pub(crate) fn all(field: &'a Field, values: &'a [(Class, Value)]) -> impl Iterator<Item = Self> {
        values.iter().map(move |(class, value)| Self { field, class: *class, value })
    }

    pub(crate) fn judge_admission(&self, answer: &Result<(), String>) -> Verdict {
        match (answer, self.class) {
            (Ok(()), Class::Refused) => Err("it is admitted".into()),
            (Ok(()), _) => Ok(()),
            (Err(refusal), Class::Good | Class::Same | Class::Admitted) => Err(format!("it is refused: {refusal}")),
            (Err(refusal), _) => self.judge_refusal(refusal),
        }
    }

    /// A rule across fields is reported at a field above.
    pub(crate) fn judge_refusal(&self, refusal: &str) -> Verdict {
        let top = self.field.path.split(['.', '[']).next().unwrap_or_default();
        let has_crashed = refusal.contains("evaluating rule") || refusal.contains("failed rule:");
        let is_plain = !has_crashed && (refusal.contains(&format!("spec.{top}")) || self.is_meant_by(refusal));
        if is_plain { Ok(()) } else { Err(format!("the refusal does not say what is wrong: {refusal}")) }
    }

    /// Judges a resource that got the value against one that has the earlier spec.
    pub(crate) fn judge_effect(&self, found: &EndState, earlier: &EndState) -> Verdict {
        if has_alarm(earlier, &EndState::default()) {
            return Err(format!("the earlier spec raises an alarm:\n{}", messages(earlier)));
        }
        let changes = found.differences(earlier);
        if let Some(defect) = changes.iter().find(|it| DEFECTS.iter().any(|defect| text(it).contains(defect))) {
            return Err(format!("the operator fails: {defect}"));
        }
        let alarms: Vec<_> = changes.iter().filter(|it| is_alarm(it)).collect();
        let is_told = changes.iter().any(|it| is_at(it, MESSAGES) && self.is_meant_by(text(it)));
        match self.class {
            Class::Good | Class::Same if !alarms.is_empty() => Err(format!("it raises an alarm: {}", alarms[0])),
            Class::Same => self.judge_equal("it differs from the earlier spec", found, earlier),
            _ if (self.class == Class::Bad || !alarms.is_empty()) && !is_told => {
                Err(format!("no message points to it:\n{}", messages(found)))
            }
            Class::Good | Class::Boundary if !has_effect(found, earlier) && !self.field.is_inert => {
                Err(format!("it has no effect, and no message of its own:\n{}", messages(found)))
            }
            _ => Ok(()),
        }
    }

    /// Judges a resource that was changed to the value against one that was created with it. Under a value that cannot
    /// run, the former keeps what it has, so they only agree in saying so.
    pub(crate) fn judge_change(&self, changed: &EndState, fresh: &EndState, earlier: &EndState) -> Verdict {
        self.judge_effect(fresh, earlier).map_err(|fault| format!("on a new resource, {fault}"))?;
        let is_turned_down = self.field.is_fixed && has_alarm(changed, earlier);
        if is_turned_down || self.cannot_run(fresh, earlier) {
            let bad = Case { class: Class::Bad, ..*self };
            return bad.judge_effect(changed, earlier).map_err(|fault| format!("after a change, {fault}"));
        }
        self.judge_equal("after a change, it differs from a new resource", changed, fresh)
    }

    pub(crate) fn judge_healing(&self, healed: &EndState, earlier: &EndState) -> Verdict {
        self.judge_equal("the earlier spec does not bring the earlier state back", healed, earlier)
    }

    pub(crate) fn cannot_run(&self, found: &EndState, earlier: &EndState) -> bool {
        self.class == Class::Bad || has_alarm(found, earlier)
    }

    pub(crate) fn judge_equal(&self, fault: &str, found: &EndState, expected: &EndState) -> Verdict {
        if found == expected {
            return Ok(());
        }
        let [found, expected] = [found, expected].map(|state| state.clone().without(&self.field.exceptions));
        found.diff(&expected).map_or(Ok(()), |diff| Err(format!("{fault}:\n{}", shortened(diff))))
    }

    fn is_meant_by(&self, message: &str) -> bool {
        let name = self.field.path.rsplit('.').next().unwrap_or_default();
        let mut words = [spec::words(self.value), self.field.says.clone(), vec![name.into()]].concat();
        words.retain(|word| word.len() > 1);
        let message = message.to_lowercase();
        words.iter().any(|word| message.contains(&word.to_lowercase()))
    }
}

impl std::fmt::Display for Case<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { field, class, value } = self;
        write!(f, "{} = {:.120} ({class:?}, on the stage {})", field.name(), value.to_string(), field.stage.title)
    }
}

pub(crate) fn has_effect(found: &EndState, earlier: &EndState) -> bool {
    found.differences(earlier).iter().any(|it| !is_at(it, NOTES))
}

fn has_alarm(found: &EndState, earlier: &EndState) -> bool {
    found.differences(earlier).iter().any(is_alarm)
}

fn is_alarm(change: &Difference) -> bool {
    let has_failed = change.is_at("*.status.phase") && text(change) == "Failed";
    has_failed || (is_at(change, ALARMS) && !text(change).is_empty())
}

fn is_at(change: &Difference, patterns: &[&str]) -> bool {
    patterns.iter().any(|pattern| change.is_at(pattern))
}

fn text(change: &Difference) -> &str {
    change.found.as_deref().unwrap_or_default().trim_matches('"')
}

pub(crate) fn messages(state: &EndState) -> String {
    let all = state.differences(&EndState::default());
    let messages = all.iter().filter(|it| is_at(it, MESSAGES) && !text(it).is_empty());
    messages.map(|it| format!("    {}: {:.400}", it.path, text(it))).collect::<Vec<_>>().join("\n")
}

/// The lines about the status come first, as they tell most.
fn shortened(diff: String) -> String {
    const LINES: usize = 12;
    let mut lines: Vec<_> = diff.lines().map(|line| format!("    {line}")).collect();
    lines.sort_by_key(|line| !line.contains(".status."));
    if lines.len() > LINES {
        let more = lines.split_off(LINES).len();
        lines.push(format!("    and {more} more"));
    }
    lines.join("\n")
}
