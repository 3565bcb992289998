//! Lets the simulation switch off one safety guard, to prove that it would catch the resulting failure.

use std::cell::Cell;

/// A safety guard that a test can take out, to see that the simulation notices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Guard {
    AllHealthy,
    Spare,
    OwnChange,
    /// All the checks that keep a record without a cluster from seeding over data, and the agents from deleting that
    /// data.
    Record,
    LastCopy,
    SetAside,
}

impl Guard {
    pub fn is_removed(self) -> bool {
        REMOVED.get() == Some(self)
    }
}

thread_local!(pub static REMOVED: Cell<Option<Guard>> = const { Cell::new(None) });
