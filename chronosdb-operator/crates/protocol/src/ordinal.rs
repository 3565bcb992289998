//! A member's ordinal in the StatefulSet.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The ordinal of a pod and its claim. A replacement is a new member with the same ordinal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Ordinal(pub u8);

impl Ordinal {
    pub const FIRST: Self = Self(0);
    pub const MAX_COUNT: u8 = 9;

    /// The first `count` ordinals.
    pub fn first(count: u8) -> impl DoubleEndedIterator<Item = Self> + Clone {
        (0..count).map(Self)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        Self::first(Self::MAX_COUNT)
    }
}

impl fmt::Display for Ordinal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
