//! Compares the hashes of the members' data.

use chronosdb_protocol::Ordinal;

use super::View;

impl View<'_> {
    fn voter_count(&self) -> usize {
        self.quorate().map_or(0, |view| view.voters().count())
    }

    /// How many voters have the same hash as this one, itself included.
    fn agreeing_with(&self, ordinal: Ordinal) -> usize {
        let hashes = &self.observed.hashes;
        hashes.values().filter(|hash| hashes.get(&ordinal) == Some(hash)).count()
    }

    pub fn differs_from_majority(&self, ordinal: Ordinal) -> bool {
        let is_of_majority = |ordinal: &Ordinal| self.agreeing_with(*ordinal) > self.voter_count() / 2;
        self.observed.hashes.contains_key(&ordinal)
            && !is_of_majority(&ordinal)
            && self.observed.hashes.keys().any(is_of_majority)
    }

    /// `None` until every voter has given its hash.
    pub fn hashes_agree(&self) -> Option<bool> {
        let first = self.observed.hashes.keys().next().filter(|_| self.observed.hashes.len() == self.voter_count())?;
        Some(self.agreeing_with(*first) == self.voter_count())
    }
}
