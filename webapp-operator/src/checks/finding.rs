//! What one sample found.

use std::error::Error;

use crate::api::CheckResult;

/// A result, and what was seen.
pub(super) type Finding = (CheckResult, String);

/// The innermost cause. The outer ones repeat the address, which may hold a password.
pub(super) fn cause(error: &reqwest::Error) -> String {
    let innermost = std::iter::successors(error.source(), |error| (*error).source()).last();
    match innermost.filter(|_| !error.is_timeout()) {
        Some(cause) => cause.to_string(),
        None => "no answer in time".into(),
    }
}
