//! The ways in which observing or acting fails, and what each means for the status and for the next try.

use std::{fmt, time::Duration};

use crate::{ApiError, Health, queue::Requeue, reasons};

/// Why a reconcile did not finish.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub(crate) severity: Severity,
    pub(crate) reason: &'static str,
    message: String,
    /// The API server's `Retry-After`.
    retry_after: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Severity {
    Wait(Duration),
    /// What we saw was out of date.
    Stale,
    Transient,
    Stalled,
    Terminal,
}

impl Failure {
    fn new(severity: Severity, reason: &'static str, message: impl Into<String>) -> Self {
        Self { severity, reason, message: message.into(), retry_after: Duration::ZERO }
    }

    /// Not an error: the step cannot be taken yet.
    pub fn wait(delay: Duration, message: impl Into<String>) -> Self {
        Self::new(Severity::Wait(delay), reasons::WAITING, message)
    }

    /// Likely to go away by itself. It is retried soon.
    pub fn transient(reason: &'static str, message: impl Into<String>) -> Self {
        Self::new(Severity::Transient, reason, message)
    }

    /// Somebody must fix something that we do not watch. It is retried slowly.
    pub fn stalled(reason: &'static str, message: impl Into<String>) -> Self {
        Self::new(Severity::Stalled, reason, message)
    }

    /// Only a change to the resource can help, so it is not tried again.
    pub fn terminal(reason: &'static str, message: impl Into<String>) -> Self {
        Self::new(Severity::Terminal, reason, message)
    }

    /// Says what was being done, as in `cannot create pod a`.
    pub fn during(self, action: impl fmt::Display) -> Self {
        Self { message: format!("cannot {action}: {}", self.message), ..self }
    }

    pub(crate) fn stale(message: impl Into<String>) -> Self {
        Self::new(Severity::Stale, reasons::RETRYING, message)
    }

    /// The health to report in place of the planned one.
    pub(crate) fn health(&self, planned: Option<Health>) -> Health {
        match (self.severity, planned) {
            (Severity::Stalled | Severity::Terminal, _) => Health::stalled(self.reason, &self.message),
            (_, Some(planned)) if planned.is_stalled() => planned,
            (Severity::Wait(_) | Severity::Stale, Some(planned)) if !planned.is_ready() => planned,
            _ => Health::reconciling(self.reason, &self.message),
        }
    }

    /// When to retry. The plan's own wake time still applies, so that one failing child does not delay other checks.
    pub(crate) fn next(&self, wake: Option<Duration>) -> Requeue {
        let backoff = |milliseconds| Requeue::Backoff {
            first: Duration::from_millis(milliseconds).max(self.retry_after),
            latest: wake,
        };
        match self.severity {
            Severity::Wait(delay) => Requeue::After(delay),
            Severity::Stale => backoff(50),
            Severity::Transient => backoff(250),
            Severity::Stalled => backoff(2000),
            Severity::Terminal => wake.map_or(Requeue::Done, Requeue::After),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        let message = error.to_string();
        let ApiError::Refused(status) = error else { return Self::transient(reasons::API_UNAVAILABLE, message) };
        let mut causes = status.details.iter().flat_map(|details| &details.causes);
        match status.code {
            403 if causes.any(|cause| cause.reason == "NamespaceTerminating") => Self::stale(message),
            403 => Self::stalled(reasons::FORBIDDEN, message),
            400 | 413 | 422 => Self::stalled(reasons::REJECTED, message),
            // Server-side apply returns this for a list that has two entries with the same key.
            500 if message.starts_with("failed to create typed") => Self::stalled(reasons::REJECTED, message),
            404 | 409 => Self::stale(message),
            _ => {
                let seconds = status.details.as_ref().map_or(0, |details| details.retry_after_seconds);
                Self {
                    retry_after: Duration::from_secs(seconds.into()),
                    ..Self::transient(reasons::API_UNAVAILABLE, message)
                }
            }
        }
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::stalled(reasons::UNDECODABLE, error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(code: u16) -> Failure {
        ApiError::Refused(kube::core::Status::failure("no", "").with_code(code).boxed()).into()
    }

    #[test]
    fn no_failure_leaves_a_resource_ready() {
        for code in [403, 404, 409, 422, 429, 500] {
            assert!(!refusal(code).health(Some(Health::ready("Fine", ""))).is_ready(), "{code}");
        }
    }

    #[test]
    fn a_throttled_request_waits_as_long_as_the_server_asks() {
        let status = serde_json::from_str(r#"{"code": 429, "details": {"retryAfterSeconds": 4}}"#).unwrap();
        let next = Failure::from(ApiError::Refused(status)).next(None);
        assert_eq!(next, Requeue::Backoff { first: Duration::from_secs(4), latest: None });
    }

    #[test]
    fn only_refusals_that_need_a_person_stall() {
        let stalls = |code| refusal(code).health(None).is_stalled();
        assert_eq!([403, 422, 409, 429, 503].map(stalls), [true, true, false, false, false]);
    }
}
