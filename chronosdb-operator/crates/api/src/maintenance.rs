//! A ChronosDB's `spec.maintenanceWindow`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::interval::Interval;

/// A recurring period in which healthy members may be disrupted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MaintenanceWindow {
    /// When the window opens: five cron fields such as `0 2 * * 6`, or @hourly, @daily, @weekly, @monthly or @yearly.
    #[schemars(length(max = 128), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^ *(@(hourly|daily|midnight|weekly|monthly|yearly|annually)|[0-9*][^ ]*( +[^ ]+){4}) *$')",
        "message": "must be five cron fields such as '0 2 * * 6', or a name such as @daily; a zone goes in timeZone",
    }]))]
    pub schedule: String,
    /// How long the window stays open, such as 3h.
    pub duration: Interval,
    /// The time zone of the schedule, by its IANA name such as Europe/Berlin. Default: UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
}
