//! How a new revision is tried, and the status of that trial.

use k8s_openapi::{api::core::v1::HTTPHeader, apimachinery::pkg::util::intstr::IntOrString};
use operator_core::Verbatim;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::address::Path;

/// The annotations by which a user steers a trial. Each value names one, as `<candidate>/<trial>` from
/// `status.release`, so it has no effect on any other.
pub mod annotations {
    /// Ends a pause. The value ends in `/<step>`, in `/all` to skip all steps, or in `/watch` to end `watchFor`.
    pub const PROMOTE: &str = "web.novacraft.com/promote";
    /// Fails the trial, and rolls back.
    pub const ABORT: &str = "web.novacraft.com/abort";
    /// Tries a revision again that has failed.
    pub const RETRY: &str = "web.novacraft.com/retry";
}

const DURATION: &str = "([0-9]{1,5}[smhd]){1,4}";

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    /// A Job that runs once for each revision, before any of its pods. If it fails, nothing rolls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pre_deploy: Option<PreDeploy>,
    /// What a revision on trial must pass.
    #[schemars(length(max = 16))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checks: Option<Vec<Check>>,
    /// Gives a new revision a growing share of the requests before its rollout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canary: Option<Canary>,
    /// How long a revision stays on trial after its rollout. Default: 1m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watch_for: Option<Duration>,
    /// What happens to a revision that fails. With Automatic, the last good one serves again. With Never, the default,
    /// the rollout stops where it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollback: Option<Rollback>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Rollback {
    Automatic,
    Never,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.command) || has(self.args)",
    "message": "needs command or args, or else the Job would start the app",
}]))]
pub struct PreDeploy {
    /// Replaces the app's command, and its arguments.
    #[schemars(length(min = 1))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<Vec<String>>,
    /// Replaces the app's arguments.
    #[schemars(length(min = 1))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<Vec<String>>,
    /// How long the Job may take. Default: 10m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.httpGet) != has(self.prometheus)",
    "message": "needs one of httpGet and prometheus",
}]))]
pub struct Check {
    /// What the status calls the check. Default: its place in the list, and its type.
    #[schemars(length(min = 1, max = 63))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Asks the new revision's ready pods. A status from 200 to 399 passes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http_get: Option<HttpCheck>,
    /// Asks the operator's Prometheus.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<PrometheusCheck>,
    /// How often to take a sample, at most once a second. Default: 5s for httpGet, and 10s for prometheus.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<Duration>,
    /// How many of the last ten samples may be bad. One more fails the revision. Default: 2.
    #[schemars(range(min = 1, max = 9), with = "Option<i32>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_limit: Option<u32>,
    /// How long the release waits for a check that does not pass, for example for lack of data. Then the revision
    /// fails. Default: 5m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unknown_timeout: Option<Duration>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HttpCheck {
    /// The path, with any query. Default: /.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<Path>,
    /// The name or number of one of the pod's ports. Default: `spec.port`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<Verbatim<IntOrString>>,
    /// Default: HTTP. As in a probe, a certificate is not verified.
    #[schemars(extend("enum" = ["HTTP", "HTTPS"]))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheme: Option<String>,
    /// More headers, such as `Host`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http_headers: Option<Verbatim<Vec<HTTPHeader>>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PrometheusCheck {
    /// A PromQL query. In it, `$(name)`, `$(namespace)` and `$(revision)` stand for those of the app, and `$(pods)` for
    /// a regular expression that matches the names of the new revision's pods.
    #[schemars(length(min = 1, max = 4096))]
    pub query: String,
    /// The least value that passes. `min` or `max` is required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<Bound>,
    /// The greatest value that passes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<Bound>,
}

/// A number, with or without quotes.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true, "pattern" = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"))]
pub struct Bound(pub Value);

impl Bound {
    pub fn number(&self) -> Option<f64> {
        self.0.as_f64().or_else(|| self.0.as_str()?.parse().ok())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Canary {
    /// After the last step, the revision is rolled out.
    #[schemars(length(min = 1, max = 32))]
    pub steps: Vec<CanaryStep>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CanaryStep {
    /// The new revision's percentage of the requests. At 0, only its own Service reaches it.
    #[schemars(range(min = 0, max = 100), with = "i32")]
    pub weight: u8,
    /// How long to stay at this weight, or Manual to wait for `kubectl webapp promote`. Default: until the checks pass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause: Option<Pause>,
}

/// Such as `90s`, `5m` or `1h30m`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("maxLength" = 24, "x-kubernetes-validations" = [{
    "rule": format!("self.matches('^{DURATION}$')"),
    "message": "must be a duration such as 90s, 5m or 1h30m",
}]))]
pub struct Duration(pub String);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("maxLength" = 24, "x-kubernetes-validations" = [{
    "rule": format!("self.matches('^(Manual|{DURATION})$')"),
    "message": "must be Manual, or a duration such as 90s, 5m or 1h30m",
}]))]
pub struct Pause(pub String);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseStatus {
    /// How far the trial has come.
    pub phase: ReleasePhase,
    /// What it waits for, or why it failed.
    pub message: String,
    /// The last revision that passed its trial.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stable: Option<String>,
    /// The revision that is on trial, or has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub candidate: Option<String>,
    /// The trial's number. Each new revision and each retry gets the next one.
    pub trial: i64,
    /// The percentage of the requests that the newest revision really gets.
    #[schemars(with = "i32")]
    pub weight: u8,
    /// The canary's step, counted from 1.
    #[schemars(with = "Option<i32>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<u32>,
    /// The address of the Service that leads only to the canary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview_url: Option<String>,
    /// The last sample of each check.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckStatus>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display, strum::IntoStaticStr)]
pub enum ReleasePhase {
    PreDeploy,
    Canary,
    Paused,
    Rolling,
    Watching,
    Completed,
    RolledBack,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckStatus {
    /// The check's name.
    pub name: String,
    /// The sample's result.
    pub result: CheckResult,
    /// What was seen, unless it passed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
pub enum CheckResult {
    Pass,
    Fail,
    Unknown,
}
