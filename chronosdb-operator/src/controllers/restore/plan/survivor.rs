//! Chooses the volume with the newest data, from what a Job has found on each. Pure.

use std::collections::BTreeMap;

use chronosdb_protocol::{Ordinal, jobs::inspect::InspectResult};

use crate::state::names::Names;

/// What is known of one member's volume.
#[derive(Clone, Debug, PartialEq)]
pub enum VolumeState {
    Found(InspectResult),
    /// Why nothing can be had from it.
    Nothing(String),
    /// Why its Job has not started. Its node may be dead.
    Waiting(String),
    /// It is being read, or is known to be within reach.
    Underway,
}

#[derive(Debug, PartialEq)]
pub enum Choice<'a> {
    Wait,
    Take(Ordinal, &'a InspectResult),
    Nothing,
}

/// While it `is_patient`, it waits also for volumes that may never be reached.
pub fn choose(looks: &BTreeMap<Ordinal, VolumeState>, waits_for_all: bool) -> Choice<'_> {
    let is_awaited = |look: &VolumeState| {
        *look == VolumeState::Underway || (waits_for_all && matches!(look, VolumeState::Waiting(_)))
    };
    if looks.values().any(is_awaited) {
        return Choice::Wait;
    }
    let found = || {
        looks
            .iter()
            .rev()
            .filter_map(|(ordinal, look)| if let VolumeState::Found(it) = look { Some((*ordinal, it)) } else { None })
    };
    let by_log = found().max_by_key(|(_, it)| (&it.incarnation, it.log));
    // A database file holds only what was committed, so a higher revision is newer than any log.
    let by_file = found().filter(|(_, it)| it.log.is_none()).max_by_key(|(_, it)| (&it.incarnation, it.revision));
    let best = by_file.into_iter().chain(by_log).max_by_key(|(_, it)| (&it.incarnation, it.revision));
    best.map_or(Choice::Nothing, |(ordinal, finding)| Choice::Take(ordinal, finding))
}

/// Every acknowledged write is in the logs of a majority, so it is missing only if that many were not read.
pub fn may_be_missing(names: &Names, looks: &BTreeMap<Ordinal, VolumeState>) -> Option<String> {
    unread(names, looks, looks.len() / 2 + 1)
}

/// Names the members whose logs were not read, if there are at `least` so many.
pub fn unread(names: &Names, looks: &BTreeMap<Ordinal, VolumeState>, least: usize) -> Option<String> {
    let cause = |(ordinal, look): (&Ordinal, &VolumeState)| {
        let cause = match look {
            VolumeState::Found(InspectResult { log: Some(_), .. }) => return None,
            VolumeState::Found(_) => "its log could not be used",
            VolumeState::Nothing(cause) => cause,
            VolumeState::Waiting(_) | VolumeState::Underway => "its volume could not be reached",
        };
        Some(format!("{} ({cause})", names.member(*ordinal).name))
    };
    let unread: Vec<_> = looks.iter().filter_map(cause).collect();
    (unread.len() >= least).then(|| format!("writes that only these members had: {}", unread.join(", ")))
}

#[cfg(test)]
mod tests {
    use chronosdb_etcd::wal::LogPosition;
    use operator_core::Key;

    use super::*;

    fn found(log: Option<(u64, u64)>, revision: i64) -> VolumeState {
        let log = log.map(|(term, index)| LogPosition { term, index });
        VolumeState::Found(InspectResult { incarnation: "1-aaaaaa".parse().unwrap(), log, revision })
    }

    fn chosen(looks: &[VolumeState], waits_for_all: bool) -> Option<u8> {
        match choose(&Ordinal::all().zip(looks.iter().cloned()).collect(), waits_for_all) {
            Choice::Take(ordinal, _) => Some(ordinal.0),
            Choice::Wait => None,
            Choice::Nothing => panic!("there is data"),
        }
    }

    #[test]
    fn the_later_term_wins_over_the_longer_log() {
        assert_eq!(
            chosen(&[found(Some((2, 90)), 80), found(Some((3, 50)), 40), found(Some((3, 49)), 39)], true),
            Some(1)
        );
    }

    #[test]
    fn a_database_file_without_its_log_wins_only_with_more_than_any_log_has() {
        assert_eq!(chosen(&[found(None, 40), found(Some((2, 50)), 40)], true), Some(1));
        assert_eq!(chosen(&[found(None, 30), found(None, 41), found(Some((2, 50)), 40)], true), Some(1));
    }

    #[test]
    fn a_volume_that_is_out_of_reach_is_waited_for_only_for_a_while() {
        let looks = [found(Some((2, 5)), 4), VolumeState::Waiting("no node".into())];
        assert_eq!([chosen(&looks, true), chosen(&looks, false)], [None, Some(0)]);
        assert_eq!(chosen(&[found(Some((2, 5)), 4), VolumeState::Underway], false), None);
    }

    #[test]
    fn writes_may_be_missing_only_if_a_majority_was_not_read() {
        let missing = |read: usize, of: u8| {
            let look = |nth| if nth < read { found(Some((2, 5)), 4) } else { VolumeState::Nothing("gone".into()) };
            may_be_missing(&Names(Key::new("ns", "db")), &Ordinal::first(of).zip((0..).map(look)).collect())
        };
        assert_eq!(missing(1, 3).unwrap(), "writes that only these members had: db-1 (gone), db-2 (gone)");
        assert!(missing(2, 5).is_some() && missing(2, 3).is_none() && missing(1, 2).is_none());
    }
}
