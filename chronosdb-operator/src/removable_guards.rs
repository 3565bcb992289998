//! Lets the simulation switch one safety guard off, to prove that it would notice the loss.

use std::cell::Cell;

/// A safety guard that a test can take out, to see that the simulation notices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Guard {
    AllHealthy,
    Spare,
    OwnChange,
    /// All that keeps a record without a cluster from seeding over data, and the agents from deleting that.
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
