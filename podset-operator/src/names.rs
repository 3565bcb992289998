//! The names of new pods.
//!
//! A create may still take effect after its response was lost or the operator was killed. Nothing needs to remember it:
//! names are derived from the set's UID and a serial number in its status. So the next reconcile picks the same names,
//! and the API server rejects a second pod of the same name.

use std::{num::Wrapping, ops::Range};

use crate::api::PodSet;

/// Kubernetes' own alphabet for generated names, which spells no words.
const LETTERS: &[u8; 27] = b"bcdfghjklmnpqrstvwxz2456789";
const SUFFIX_LENGTH: u32 = 5;
const SUFFIXES: u64 = 27u64.pow(SUFFIX_LENGTH);
/// Shares no factor with [`SUFFIXES`], so that every suffix is used before one returns.
const STRIDE: u64 = 8_868_113;
/// A pod's name is also its host name, which has 63 characters at most.
const MAX_PREFIX: usize = 57;

/// What kind of pod has a name now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum NameOwner {
    /// A pod that counts as one of the set's replicas.
    Replica,
    /// A pod that has ended, is being deleted, or is not the set's.
    Other,
}

/// The sequence of a set's pod names.
pub(crate) struct Names<'a> {
    prefix: &'a str,
    offset: u64,
}

impl<'a> Names<'a> {
    pub(crate) fn of(set: &'a PodSet) -> Self {
        Self::new(set.metadata.name.as_deref().unwrap_or_default(), set.metadata.uid.as_deref().unwrap_or_default())
    }

    fn new(set: &'a str, uid: &str) -> Self {
        // FNV-1a. The standard hasher may change with a release, and these names must not.
        let step = |hash: Wrapping<u64>, byte| (hash ^ Wrapping(u64::from(byte))) * Wrapping(0x100_0000_01b3);
        let offset = uid.bytes().fold(Wrapping(0xcbf2_9ce4_8422_2325), step).0 % SUFFIXES;
        Self { prefix: set[..set.floor_char_boundary(MAX_PREFIX)].trim_end_matches('.'), offset }
    }

    pub(crate) fn get(&self, serial: u64) -> String {
        let mut number = (serial % SUFFIXES * STRIDE + self.offset) % SUFFIXES;
        let mut name = String::with_capacity(self.prefix.len() + 1 + SUFFIX_LENGTH as usize);
        name.push_str(self.prefix);
        name.push('-');
        for _ in 0..SUFFIX_LENGTH {
            name.push(LETTERS[(number % 27) as usize].into());
            number /= 27;
        }
        name
    }

    /// The serial number to store next. It advances only past names that were seen taken, since a create may be in
    /// flight for any other name.
    pub(crate) fn advance(&self, mut serial: u64, is_taken: impl Fn(&str) -> bool) -> u64 {
        while is_taken(&self.get(serial)) {
            serial += 1;
        }
        serial
    }

    /// Up to `count` free names, from the stored serial number on. `passed` runs from that to the next one.
    ///
    /// The list stops before a name that is taken by anything but a replica. If that pod went away, the next reconcile
    /// would pick its name instead of a later one that we had already sent, and both pods would be created. So the
    /// stored serial number must advance past it first. A name in `passed` is not reused either: a status write whose
    /// response was lost may have advanced past it, and the next reconcile would then pick a later one.
    pub(crate) fn free(
        &self,
        passed: Range<u64>,
        count: usize,
        name_owner: impl Fn(&str) -> Option<NameOwner>,
    ) -> Vec<String> {
        let names = (passed.start..).map(|serial| {
            let name = self.get(serial);
            (name_owner(&name).or(passed.contains(&serial).then_some(NameOwner::Other)), name)
        });
        let safe = names.take_while(|(name_owner, _)| *name_owner != Some(NameOwner::Other));
        safe.filter_map(|(name_owner, name)| name_owner.is_none().then_some(name)).take(count).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn names_stay_the_same_from_release_to_release() {
        let names = Names::new("web", "0d6f3c1e");
        assert_eq!([names.get(0), names.get(1)], ["web-ch4bb", "web-x8lzv"]);
    }

    #[test]
    fn names_do_not_repeat() {
        let names = Names::new("web", "uid");
        assert_eq!((0..50_000).map(|serial| names.get(serial)).collect::<HashSet<_>>().len(), 50_000);
    }

    #[test]
    fn a_long_name_is_cut_to_a_valid_host_name() {
        assert_eq!(Names::new(&"a".repeat(63), "uid").get(0).len(), 63);
        assert!(!Names::new(&format!("{}.b", "a".repeat(56)), "uid").get(0).contains(".-"));
    }

    #[test]
    fn free_names_skip_replicas_and_end_at_anything_else() {
        let names = Names::new("web", "uid");
        let held =
            [(names.get(0), NameOwner::Replica), (names.get(2), NameOwner::Replica), (names.get(4), NameOwner::Other)];
        let name_owner = |name: &str| held.iter().find(|(held, _)| held == name).map(|(_, name_owner)| *name_owner);
        assert_eq!(names.free(0..1, 5, name_owner), [names.get(1), names.get(3)]);
        assert_eq!(names.advance(0, |name| name_owner(name).is_some()), 1);
    }

    #[test]
    fn a_name_that_was_passed_is_not_used_again() {
        let names = Names::new("web", "uid");
        assert!(names.free(0..1, 5, |_| None).is_empty());
    }
}
