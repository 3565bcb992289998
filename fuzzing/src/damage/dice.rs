//! Seeded random choices.

use std::ops::Range;

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

/// Its algorithm is named, so that a seed means the same on every machine.
pub(crate) struct Dice(Xoshiro256PlusPlus);

impl Dice {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    /// Zero if `end` is.
    pub(crate) fn below(&mut self, end: usize) -> usize {
        self.0.random_range(0..end.max(1))
    }

    /// From 1 to `2^bits`, and as often near the one as near the other.
    pub(crate) fn amount(&mut self, bits: usize) -> usize {
        let end = 1 << self.below(bits + 1);
        1 + self.below(end)
    }

    pub(crate) fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.below(choices.len())]
    }

    pub(crate) fn shuffle<T>(&mut self, items: &mut [T]) {
        items.shuffle(&mut self.0);
    }

    pub(crate) fn range(&mut self, length: usize) -> Range<usize> {
        let start = self.below(length + 1);
        start..length.min(start + self.amount(9))
    }

    /// A number at or next to the limit of some integer type.
    pub(crate) fn boundary(&mut self) -> i128 {
        let bits = *self.pick(&[0, 1, 3, 7, 8, 16, 31, 32, 62, 63, 63, 64, 64]);
        ((1 << bits) - self.pick(&[0, 1, 1, 2])) * self.pick(&[1, 1, 1, -1])
    }
}
