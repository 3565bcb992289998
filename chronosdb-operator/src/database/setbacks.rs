//! Remembers steps that failed lately, and are not worth trying at every look.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use operator_core::Key;
use parking_lot::Mutex;

const REMEMBER_FOR: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(super) struct Setbacks(Mutex<HashMap<(Key, Setback), (Instant, String)>>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Setback {
    /// To this many bytes.
    Growth(u64),
    Defragmentation,
}

impl Setbacks {
    pub(super) fn recent(&self, database: &Key, setback: Setback) -> Option<String> {
        let setbacks = self.0.lock();
        let (at, cause) = setbacks.get(&(database.clone(), setback))?;
        (at.elapsed() < REMEMBER_FOR).then(|| cause.clone())
    }

    pub(super) fn note(&self, database: &Key, setback: Setback, cause: &impl ToString) {
        self.0.lock().insert((database.clone(), setback), (Instant::now(), cause.to_string()));
    }

    pub(super) fn forget(&self, database: &Key) {
        self.0.lock().retain(|(key, _), _| key != database);
    }
}
