//! `spec.release`, with its defaults and with its durations read.

use chrono::TimeDelta;
use operator_core::digest;

use crate::api::{self, Duration, Rollback, WebAppSpec};

const WATCH_FOR: TimeDelta = TimeDelta::minutes(1);
const UNKNOWN_TIMEOUT: TimeDelta = TimeDelta::minutes(5);
const JOB_TIMEOUT: TimeDelta = TimeDelta::minutes(10);
const SECOND: TimeDelta = TimeDelta::seconds(1);
/// The most that admission allows. A longer one might not fit when it is added to a time.
const LONGEST: TimeDelta = TimeDelta::days(4 * 99_999);

#[derive(Clone, Debug)]
pub(crate) struct Policy {
    /// How long the `preDeploy` Job may take, if there is one.
    pub(crate) pre_deploy: Option<TimeDelta>,
    pub(crate) steps: Vec<(u8, Pause)>,
    pub(crate) checks: Vec<CheckPolicy>,
    pub(crate) watch_for: TimeDelta,
    pub(crate) rolls_back: bool,
    pub(crate) deadline: TimeDelta,
    /// Of all that could make a revision fail.
    pub(crate) digest: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Pause {
    For(TimeDelta),
    Manual,
}

#[derive(Clone, Debug)]
pub(crate) struct CheckPolicy {
    pub(crate) name: String,
    pub(crate) interval: TimeDelta,
    pub(crate) failure_limit: usize,
    pub(crate) unknown_timeout: TimeDelta,
    /// Whether it can have data only while the revision gets requests.
    pub(crate) needs_traffic: bool,
}

impl Policy {
    pub(crate) fn of(spec: &WebAppSpec) -> Option<Self> {
        let release = spec.release.as_ref()?;
        let pause = |step: &api::CanaryStep| match &step.pause {
            Some(api::Pause(text)) => read(text).map_or(Pause::Manual, Pause::For),
            None => Pause::For(TimeDelta::zero()),
        };
        Some(Self {
            pre_deploy: release.pre_deploy.as_ref().map(|job| or(&job.timeout, JOB_TIMEOUT).max(SECOND)),
            steps: release
                .canary
                .iter()
                .flat_map(|canary| &canary.steps)
                .map(|step| (step.weight, pause(step)))
                .collect(),
            checks: release.checks.iter().flatten().enumerate().map(CheckPolicy::of).collect(),
            watch_for: or(&release.watch_for, WATCH_FOR),
            rolls_back: release.rollback == Some(Rollback::Automatic),
            deadline: TimeDelta::seconds(spec.progress_deadline().into()),
            digest: digest(&(&release.pre_deploy, &release.checks, &release.canary, spec.progress_deadline())),
        })
    }
}

impl CheckPolicy {
    fn of((index, check): (usize, &api::Check)) -> Self {
        let needs_traffic = check.prometheus.is_some();
        let (kind, interval) = if needs_traffic { ("prometheus", 10) } else { ("httpGet", 5) };
        Self {
            name: check.name.clone().unwrap_or_else(|| format!("checks[{index}].{kind}")),
            interval: or(&check.interval, TimeDelta::seconds(interval)).max(SECOND),
            failure_limit: check.failure_limit.unwrap_or(2) as usize,
            unknown_timeout: or(&check.unknown_timeout, UNKNOWN_TIMEOUT),
            needs_traffic,
        }
    }
}

/// Admission has checked the form.
fn or(given: &Option<Duration>, default: TimeDelta) -> TimeDelta {
    given.as_ref().and_then(|Duration(text)| read(text)).unwrap_or(default)
}

fn read(text: &str) -> Option<TimeDelta> {
    Some(TimeDelta::from_std(humantime::parse_duration(text).ok()?).unwrap_or(LONGEST).min(LONGEST))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_duration_is_longer_than_admission_allows() {
        for text in ["99999d".repeat(4), "999999999d".into(), "99999999999999d".into()] {
            assert_eq!(read(&text), Some(TimeDelta::days(399_996)), "{text}");
        }
    }
}
