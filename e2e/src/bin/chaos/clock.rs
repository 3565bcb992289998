//! The run's one clock, for its history and its log.

use std::{fmt::Display, sync::LazyLock, time::Instant};

use crate::history::Time;

pub(crate) fn now() -> Time {
    static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);
    STARTED.elapsed()
}

pub(crate) fn log(line: impl Display) {
    println!("[{:4} s] {line}", now().as_secs());
}
