//! The status and gauges of a ChronosDBUser.

use chronosdb_api::{ChronosDBUser, user::UserStatus};
use chronosdb_protocol::certificate::Certificate;
use operator_core::{Health, Metric, Plan};

use super::context::Identity;

static EXPIRY: Metric = Metric::new("certificate_expiry_timestamp_seconds", "When the user's certificate expires.");

/// A plan that only reports. `identity` is what the user's Secret holds.
pub fn report<Step>(user: &ChronosDBUser, identity: Option<&Identity>, health: Health) -> Plan<Step, UserStatus> {
    let expiry = identity.and_then(|it| Some(Certificate::all(&it.issued.certificate).first()?.not_after));
    let status = UserStatus {
        secret: identity.map(|_| user.secret_name()),
        username: identity.map(|identity| identity.username.clone()),
        certificate_expiry: expiry,
        conditions: Vec::new(),
    };
    let mut plan = Plan::new(status, health);
    plan.gauges.extend(expiry.map(|expiry| EXPIRY.at(expiry.timestamp() as f64)));
    plan
}
