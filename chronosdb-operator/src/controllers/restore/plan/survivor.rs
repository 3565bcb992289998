//! Chooses the volume with the newest data, from the results of the inspect Jobs. Pure.

use std::collections::BTreeMap;

use chronosdb_protocol::{Ordinal, jobs::inspect::InspectResult};

use crate::state::names::Names;

/// What is known of one member's volume.
#[derive(Clone, Debug, PartialEq)]
pub enum VolumeState {
    Found(InspectResult),
    /// Why the volume has no usable data.
    Nothing(String),
    /// Why the inspect Job has not started. The volume's node may be dead.
    Waiting(String),
    /// The volume is being read, or is known to be reachable.
    Underway,
}

#[derive(Debug, PartialEq)]
pub enum Choice<'a> {
    Wait,
    Take(Ordinal, &'a InspectResult),
    Nothing,
}

/// With `waits_for_all`, also waits for volumes that may never be reached.
pub fn choose(states: &BTreeMap<Ordinal, VolumeState>, waits_for_all: bool) -> Choice<'_> {
    let is_awaited = |state: &VolumeState| {
        *state == VolumeState::Underway || (waits_for_all && matches!(state, VolumeState::Waiting(_)))
    };
    if states.values().any(is_awaited) {
        return Choice::Wait;
    }
    let found = || {
        states
            .iter()
            .rev()
            .filter_map(|(ordinal, state)| if let VolumeState::Found(it) = state { Some((*ordinal, it)) } else { None })
    };
    let by_log = found().max_by_key(|(_, it)| (&it.incarnation, it.log));
    // A database file holds only what was committed, so a higher revision is newer than any log.
    let by_file = found().filter(|(_, it)| it.log.is_none()).max_by_key(|(_, it)| (&it.incarnation, it.revision));
    let best = by_file.into_iter().chain(by_log).max_by_key(|(_, it)| (&it.incarnation, it.revision));
    best.map_or(Choice::Nothing, |(ordinal, finding)| Choice::Take(ordinal, finding))
}

/// Every acknowledged write is in the logs of a majority, so it is missing only if that many were not read.
pub fn may_be_missing(names: &Names, states: &BTreeMap<Ordinal, VolumeState>) -> Option<String> {
    unread(names, states, states.len() / 2 + 1)
}

/// Names the members whose logs were not read, if there are `least` or more of them.
pub fn unread(names: &Names, states: &BTreeMap<Ordinal, VolumeState>, least: usize) -> Option<String> {
    let cause = |(ordinal, state): (&Ordinal, &VolumeState)| {
        let cause = match state {
            VolumeState::Found(InspectResult { log: Some(_), .. }) => return None,
            VolumeState::Found(_) => "its log could not be used",
            VolumeState::Nothing(cause) => cause,
            VolumeState::Waiting(_) | VolumeState::Underway => "its volume could not be reached",
        };
        Some(format!("{} ({cause})", names.member(*ordinal).name))
    };
    let unread: Vec<_> = states.iter().filter_map(cause).collect();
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

    fn chosen(states: &[VolumeState], waits_for_all: bool) -> Option<u8> {
        match choose(&Ordinal::all().zip(states.iter().cloned()).collect(), waits_for_all) {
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
        let states = [found(Some((2, 5)), 4), VolumeState::Waiting("no node".into())];
        assert_eq!([chosen(&states, true), chosen(&states, false)], [None, Some(0)]);
        assert_eq!(chosen(&[found(Some((2, 5)), 4), VolumeState::Underway], false), None);
    }

    #[test]
    fn writes_may_be_missing_only_if_a_majority_was_not_read() {
        let missing = |read: usize, of: u8| {
            let state = |nth| if nth < read { found(Some((2, 5)), 4) } else { VolumeState::Nothing("gone".into()) };
            may_be_missing(&Names(Key::new("ns", "db")), &Ordinal::first(of).zip((0..).map(state)).collect())
        };
        assert_eq!(missing(1, 3).unwrap(), "writes that only these members had: db-1 (gone), db-2 (gone)");
        assert!(missing(2, 5).is_some() && missing(2, 3).is_none() && missing(1, 2).is_none());
    }
}
