//! How much time a backup or a restore has left.

use std::time::Duration;

use chronosdb_api::interval::Interval;
use operator_core::Time;

const JOB_GRACE: Duration = Duration::from_secs(30);

/// A timeout that runs from the resource's creation. For a backup, the time spent waiting for a slot does not count.
pub struct Deadline {
    pub timeout: Interval,
    pub elapsed: Duration,
}

impl Deadline {
    pub fn new(timeout: Interval, start: Time, now: Time) -> Self {
        Self { timeout, elapsed: (now - start).to_std().unwrap_or_default() }
    }

    pub fn remaining(&self) -> Duration {
        self.timeout.duration().saturating_sub(self.elapsed)
    }

    /// A little longer than what remains, since the Job's own deadline matters only while the operator is down.
    pub fn for_job(&self) -> Duration {
        self.remaining() + JOB_GRACE
    }
}
