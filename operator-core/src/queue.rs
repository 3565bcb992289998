//! The work queue. It gives each resource to one worker at a time, merges duplicate triggers, handles changes before
//! the initial sync that follows a start, and backs off per resource.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

use crate::Key;

const MAX_BACKOFF: Duration = Duration::from_secs(120);
/// After this many immediate requeues in a row, a resource is throttled, in case its plan never runs out of steps.
const MAX_IMMEDIATE_REQUEUES: u32 = 30;
const THROTTLED_REQUEUE: Duration = Duration::from_millis(500);

/// Why a resource should be reconciled, lowest priority first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Trigger {
    /// Nothing is known to have changed.
    InitialSync,
    /// Only its status changed, most likely by our own write. This does not end a backoff, but see
    /// [`Queue::await_status`].
    Status,
    Change,
}

/// When to reconcile a resource again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Requeue {
    Done,
    Immediately,
    After(Duration),
    /// Doubles from `first` with each failure in a row, but comes no later than `latest`.
    Backoff {
        first: Duration,
        latest: Option<Duration>,
    },
}

#[derive(Default)]
pub(crate) struct Queue {
    state: Mutex<State>,
    wake: Notify,
}

#[derive(Default)]
struct State {
    entries: HashMap<Key, Entry>,
    changes: VecDeque<Key>,
    initial_sync: VecDeque<Key>,
    timers: BTreeSet<(Instant, Key)>,
}

#[derive(Default)]
struct Entry {
    triggered: Option<Trigger>,
    running: bool,
    due: Option<Instant>,
    failures: u32,
    requeues: u32,
    awaits_status: bool,
}

impl Queue {
    pub(crate) fn add(&self, key: Key, trigger: Trigger) {
        self.state.lock().add(key, trigger);
        self.wake.notify_one();
    }

    /// Waits for a resource to work on. It is not handed out again until [`Queue::done`].
    pub(crate) async fn next(&self) -> Key {
        loop {
            let due = {
                let mut state = self.state.lock();
                if let Some(key) = state.pop() {
                    return key;
                }
                state.timers.first().map(|(due, _)| *due)
            };
            match due {
                Some(due) => drop(timeout_at(due, self.wake.notified()).await),
                None => self.wake.notified().await,
            }
        }
    }

    /// Cancels the pending trigger of a resource that is being reconciled, if its priority is at most `up_to`.
    pub(crate) fn cancel_trigger(&self, key: &Key, up_to: Trigger) {
        self.state.lock().cancel_trigger(key, up_to);
    }

    /// Lets news of the status end the backoff that follows this reconcile, whose own write of the status has failed.
    /// The news is that the write has landed all the same, or what it conflicted with.
    pub(crate) fn await_status(&self, key: &Key) {
        self.state.lock().await_status(key);
    }

    pub(crate) fn done(&self, key: Key, next: Requeue) {
        self.state.lock().done(key, next);
        self.wake.notify_one();
    }

    /// How many resources wait for a worker.
    pub(crate) fn depth(&self) -> usize {
        self.state.lock().entries.values().filter(|entry| entry.triggered.is_some() && !entry.running).count()
    }

    pub(crate) fn clear(&self) {
        *self.state.lock() = State::default();
    }
}

impl State {
    fn add(&mut self, key: Key, trigger: Trigger) {
        let entry = self.entries.entry(key.clone()).or_default();
        let is_backing_off = entry.failures > 0 && !entry.running && !entry.awaits_status;
        if entry.triggered >= Some(trigger) || (trigger == Trigger::Status && is_backing_off) {
            return;
        }
        let before = entry.triggered.replace(trigger);
        match trigger {
            _ if entry.running => {}
            Trigger::InitialSync => self.initial_sync.push_back(key),
            _ if before <= Some(Trigger::InitialSync) => self.changes.push_back(key),
            _ => {}
        }
    }

    fn cancel_trigger(&mut self, key: &Key, up_to: Trigger) {
        if let Some(entry) = self.entries.get_mut(key) {
            entry.triggered.take_if(|trigger| *trigger <= up_to);
        }
    }

    fn await_status(&mut self, key: &Key) {
        if let Some(entry) = self.entries.get_mut(key) {
            entry.awaits_status = true;
        }
    }

    fn pop(&mut self) -> Option<Key> {
        while self.timers.first().is_some_and(|(due, _)| *due <= Instant::now()) {
            let (_, key) = self.timers.pop_first()?;
            self.add(key, Trigger::Change);
        }
        loop {
            let key = self.changes.pop_front().or_else(|| self.initial_sync.pop_front())?;
            // A key that was promoted to `changes` is still in `initial_sync` too.
            let Some(entry) = self.entries.get_mut(&key).filter(|entry| !entry.running) else { continue };
            if entry.triggered.take().is_some() {
                (entry.running, entry.awaits_status) = (true, false);
                if let Some(due) = entry.due.take() {
                    self.timers.remove(&(due, key.clone()));
                }
                return Some(key);
            }
        }
    }

    fn done(&mut self, key: Key, next: Requeue) {
        let Some(before) = self.entries.remove(&key) else { return };
        let mut entry = Entry::default();
        let delay = match next {
            Requeue::Done => None,
            Requeue::Immediately => {
                entry.requeues = before.requeues.saturating_add(1);
                Some(if entry.requeues > MAX_IMMEDIATE_REQUEUES { THROTTLED_REQUEUE } else { Duration::ZERO })
            }
            Requeue::After(delay) => Some(delay),
            Requeue::Backoff { first, latest } => {
                (entry.failures, entry.awaits_status) = (before.failures.saturating_add(1), before.awaits_status);
                let doubled = first.saturating_mul(1 << before.failures.min(16)).min(MAX_BACKOFF);
                Some(doubled.mul_f64(rand::random_range(0.8..1.0)).min(latest.unwrap_or(Duration::MAX)))
            }
        };
        if let Some(due) = delay.and_then(|delay| Instant::now().checked_add(delay)) {
            entry.due = Some(due);
            self.timers.insert((due, key.clone()));
            self.entries.insert(key.clone(), entry);
        }
        if let Some(trigger) = before.triggered {
            self.add(key, trigger);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FAILED: Requeue = Requeue::Backoff { first: Duration::from_secs(60), latest: None };

    fn key(name: &str) -> Key {
        Key::new("ns", name)
    }

    fn drain(state: &mut State) -> Vec<String> {
        std::iter::from_fn(|| state.pop()).map(|key| key.name.to_string()).collect()
    }

    #[test]
    fn a_change_overtakes_the_initial_sync_and_is_served_once() {
        let mut state = State::default();
        ["a", "b", "c"].into_iter().for_each(|name| state.add(key(name), Trigger::InitialSync));
        state.add(key("c"), Trigger::Change);
        state.add(key("c"), Trigger::Change);
        assert_eq!(drain(&mut state), ["c", "a", "b"]);
    }

    #[test]
    fn a_trigger_during_a_reconcile_waits_for_its_end() {
        let mut state = State::default();
        state.add(key("a"), Trigger::Change);
        assert_eq!(drain(&mut state), ["a"]);
        state.add(key("a"), Trigger::Change);
        assert!(drain(&mut state).is_empty());
        state.done(key("a"), Requeue::Done);
        assert_eq!(drain(&mut state), ["a"]);
        state.done(key("a"), Requeue::Done);
        assert!(state.entries.is_empty());
    }

    #[test]
    fn cancelling_a_status_trigger_keeps_a_real_change() {
        for (trigger, again) in [(Trigger::Status, 0), (Trigger::Change, 1)] {
            let mut state = State::default();
            state.add(key("a"), Trigger::Change);
            drain(&mut state);
            state.add(key("a"), trigger);
            state.cancel_trigger(&key("a"), Trigger::Status);
            state.done(key("a"), Requeue::Done);
            assert_eq!(drain(&mut state).len(), again);
        }
    }

    #[test]
    fn only_a_real_change_cuts_a_backoff_short() {
        let mut state = State::default();
        state.add(key("a"), Trigger::Change);
        drain(&mut state);
        state.add(key("a"), Trigger::Status);
        state.done(key("a"), FAILED);
        assert!(drain(&mut state).is_empty());
        state.add(key("a"), Trigger::Change);
        assert_eq!(drain(&mut state), ["a"]);
    }

    #[test]
    fn news_of_the_status_ends_only_the_backoff_after_a_failed_write_of_it() {
        let mut state = State::default();
        state.add(key("a"), Trigger::Change);
        drain(&mut state);
        state.await_status(&key("a"));
        for again in [1, 0] {
            state.done(key("a"), FAILED);
            state.add(key("a"), Trigger::Status);
            assert_eq!(drain(&mut state).len(), again);
        }
    }

    #[test]
    fn backoff_doubles_up_to_its_limit() {
        let mut state = State::default();
        let mut fail = || {
            state.add(key("a"), Trigger::Change);
            drain(&mut state);
            state.done(key("a"), FAILED);
            (state.timers.first().unwrap().0 - Instant::now()).as_secs()
        };
        assert!((47..=60).contains(&fail()));
        assert!((95..=120).contains(&fail()));
        assert!((95..=120).contains(&fail()));
    }
}
