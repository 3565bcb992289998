//! Tracks etcd's crashes, and decides what to report to the operator, for how long, and when to restart etcd.

use std::{os::unix::process::ExitStatusExt, process::ExitStatus, time::Duration};

use chronosdb_etcd::log::ExitLog;
use chronosdb_protocol::{agent_state::Activity, out_of_memory::OutOfMemory};
use rustix::process::Signal;

/// A run that lasts this long ends a series of crashes.
const STABLE_AFTER: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_DAMAGE_TRIAL: Duration = Duration::from_mins(10);

/// Why etcd exited, or did not start.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Crash {
    OutOfMemory(OutOfMemory),
    Damage(String),
    Other(String),
}

impl Crash {
    pub(super) fn of(status: ExitStatus, words: &ExitLog, oom_kill: Option<OutOfMemory>) -> Self {
        let was_killed = status.signal() == Some(Signal::KILL.as_raw());
        match oom_kill {
            Some(memory) if was_killed => Self::OutOfMemory(memory),
            // After a SIGKILL, the log does not explain the exit.
            _ if was_killed || words.text().is_empty() => Self::Other(format!("it ended with {status}")),
            _ if words.shows_damage() => Self::Damage(words.text()),
            _ => Self::Other(words.text()),
        }
    }
}

#[derive(Default)]
pub(super) struct Crashes {
    in_a_row: u32,
    last_blamed_data: bool,
    stable_after: Duration,
}

impl Crashes {
    /// Records a crash that happened `ran` after the start.
    pub(super) fn add(&mut self, crash: Crash, ran: Duration) -> Activity {
        self.in_a_row = if ran < STABLE_AFTER { self.in_a_row.saturating_add(1) } else { 1 };
        self.stable_after = STABLE_AFTER;
        let is_repeated = std::mem::replace(&mut self.last_blamed_data, matches!(crash, Crash::Damage(_)));
        match crash {
            // Damage is reported only if the next start runs into it too, however long that takes.
            Crash::Damage(cause) if is_repeated => {
                self.stable_after = (ran * 2).clamp(STABLE_AFTER, LONGEST_DAMAGE_TRIAL);
                Activity::Damaged { cause }
            }
            Crash::Damage(cause) | Crash::Other(cause) => Activity::Crashing { cause },
            Crash::OutOfMemory(memory) => Activity::Crashing { cause: format!("it {memory}") },
        }
    }

    /// How long the next run must last to count as running.
    pub(super) fn stable_after(&self) -> Duration {
        self.stable_after
    }

    pub(super) fn pause(&self) -> Duration {
        Duration::from_secs(self.in_a_row.into()).min(LONGEST_PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MEMORY: OutOfMemory = OutOfMemory { limit_bytes: Some(64 << 20) };

    fn damage() -> Crash {
        Crash::Damage("crc mismatch".into())
    }

    fn is_damaged(ends: impl IntoIterator<Item = Crash>, seconds: u64) -> bool {
        let mut crashes = Crashes::default();
        let mut verdicts = ends.into_iter().map(|crash| crashes.add(crash, Duration::from_secs(seconds)));
        verdicts.any(|activity| matches!(activity, Activity::Damaged { .. }))
    }

    #[test]
    fn damage_is_believed_the_second_time_however_long_it_takes_to_crash_etcd() {
        for seconds in [0, 11, 3600] {
            assert!(!is_damaged([damage()], seconds));
            assert!(is_damaged([damage(), damage()], seconds));
        }
    }

    #[test]
    fn another_kind_of_crash_confirms_no_damage() {
        for other in [Crash::OutOfMemory(MEMORY), Crash::Other("flag provided but not defined".into())] {
            assert!(!is_damaged([other.clone(), damage(), other.clone(), other], 1));
        }
    }

    #[test]
    fn slow_damage_stays_reported_until_the_next_crash_is_overdue() {
        let (mut crashes, ran) = (Crashes::default(), Duration::from_secs(40));
        crashes.add(damage(), ran);
        assert_eq!(crashes.stable_after(), STABLE_AFTER);
        crashes.add(damage(), ran);
        assert!(crashes.stable_after() > ran);
    }

    #[test]
    fn a_kill_is_never_damage_and_is_for_lack_of_memory_only_if_the_cgroup_says_so() {
        let mut words = ExitLog::default();
        words.hear("panic: invalid page type");
        let (killed, panicked) = (ExitStatus::from_raw(9), ExitStatus::from_raw(2 << 8));
        assert_eq!(Crash::of(killed, &words, Some(MEMORY)), Crash::OutOfMemory(MEMORY));
        assert_eq!(Crash::of(killed, &words, None), Crash::Other("it ended with signal: 9 (SIGKILL)".into()));
        // The victim was another process of the container, such as an etcdctl.
        assert_eq!(Crash::of(panicked, &words, Some(MEMORY)), Crash::Damage("panic: invalid page type".into()));
    }
}
