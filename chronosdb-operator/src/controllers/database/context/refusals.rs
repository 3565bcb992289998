//! Remembers which member has just refused to add or remove a member, so that the next one is asked.

use std::collections::HashMap;

use chrono::TimeDelta;
use chronosdb_protocol::Ordinal;
use operator_core::{Key, Time};
use parking_lot::Mutex;

use crate::lifecycle::Refusal;

/// A refused change is tried again at once. After this long without a refusal, it is no longer wanted.
const REMEMBER_FOR: TimeDelta = TimeDelta::seconds(30);

/// Each with the time of its latest repetition.
#[derive(Default)]
pub struct Refusals(Mutex<HashMap<Key, (Refusal, Time)>>);

impl Refusals {
    pub fn recent(&self, database: &Key, now: Time) -> Option<Refusal> {
        self.0.lock().get(database).filter(|(_, at)| now - *at < REMEMBER_FOR).map(|(refusal, _)| refusal.clone())
    }

    pub fn note(&self, database: &Key, by: Ordinal, cause: &impl ToString, now: Time) {
        let since = self.recent(database, now).map_or(now, |earlier| earlier.since);
        self.0.lock().insert(database.clone(), (Refusal { by, cause: cause.to_string(), since }, now));
    }

    pub fn forget(&self, database: &Key) {
        self.0.lock().remove(database);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusals_count_from_the_first_of_an_unbroken_series() {
        let (refusals, key) = (Refusals::default(), Key::new("shop", "orders"));
        let at = |seconds| Time::from_timestamp(seconds, 0).unwrap();
        let series = [(0, 0), (1, 20), (0, 40), (1, 80)].map(|(by, now)| {
            refusals.note(&key, Ordinal(by), &"unhealthy cluster", at(now));
            refusals.recent(&key, at(now)).map(|it| (it.by.0, it.since.timestamp())).unwrap()
        });
        assert_eq!(series, [(0, 0), (1, 0), (0, 0), (1, 80)]);
        assert!(refusals.recent(&key, at(110)).is_none());
    }
}
