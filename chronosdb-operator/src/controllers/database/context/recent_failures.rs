//! Remembers steps that failed recently, so that they are not retried in every reconcile.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use operator_core::Key;
use parking_lot::Mutex;

const REMEMBER_FOR: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct RecentFailures(Mutex<HashMap<(Key, FailedStep), (Instant, String)>>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum FailedStep {
    /// Resizing a claim to this many bytes.
    Growth(u64),
    Defragmentation,
}

impl RecentFailures {
    pub fn recent(&self, database: &Key, step: FailedStep) -> Option<String> {
        let recent_failures = self.0.lock();
        let (at, cause) = recent_failures.get(&(database.clone(), step))?;
        (at.elapsed() < REMEMBER_FOR).then(|| cause.clone())
    }

    pub fn note(&self, database: &Key, step: FailedStep, cause: &impl ToString) {
        self.0.lock().insert((database.clone(), step), (Instant::now(), cause.to_string()));
    }

    pub fn forget(&self, database: &Key) {
        self.0.lock().retain(|(key, _), _| key != database);
    }
}
