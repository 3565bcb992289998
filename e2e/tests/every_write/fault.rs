//! The faults, and their names.

use std::fmt;
use std::time::Duration;

use e2e::control_plane::{Fate, Proxy, Writes};

/// What happens in each operation of a story.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Fault {
    None,
    /// The write takes effect, and the operator is killed before it has the answer.
    Kill(Writes),
    /// The write takes effect, and the connection breaks.
    Lose(Writes),
    /// Every answer is lost while every watch lags, so the operator retries before it can see what it has done.
    LoseAndLag,
    /// The watch of this resource, such as `pods`, lags behind the others.
    Stale(String),
}

impl Fault {
    /// The faults that hit every write in one run.
    pub(crate) const BLANKET: [Self; 2] = [Self::Kill(Writes::Each), Self::Lose(Writes::Each)];

    pub(crate) fn arm(&self, proxy: &Proxy, lag: Duration) {
        match self {
            Self::None => {}
            Self::Kill(writes) => proxy.sabotage(Some((*writes, Fate::Withheld))),
            Self::Lose(writes) => proxy.sabotage(Some((*writes, Fate::Lost))),
            Self::LoseAndLag => {
                proxy.sabotage(Some((Writes::Each, Fate::Lost)));
                proxy.delay_watches(lag / 2);
            }
            Self::Stale(resource) => proxy.delay_watches_of_resource(resource, lag),
        }
    }

    /// How many writes an operation needs for this fault to happen.
    pub(crate) fn needs_writes(&self) -> usize {
        match self {
            Self::Kill(Writes::Nth(nth)) | Self::Lose(Writes::Nth(nth)) => *nth,
            _ => 0,
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("no-fault"),
            Self::Kill(Writes::Each) => f.write_str("kill-each"),
            Self::Kill(Writes::Nth(nth)) => write!(f, "kill-after-{nth:02}"),
            Self::Lose(Writes::Each) => f.write_str("lose-each"),
            Self::Lose(Writes::Nth(nth)) => write!(f, "lose-answer-{nth:02}"),
            Self::LoseAndLag => f.write_str("lose-and-lag"),
            Self::Stale(resource) => write!(f, "stale-{resource}"),
        }
    }
}
