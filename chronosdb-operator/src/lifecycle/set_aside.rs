//! Tracks the set-aside data on each volume, and which claims' contents are known, so that no claim is deleted on a
//! guess.

use std::collections::BTreeSet;

use chronosdb_protocol::{Ordinal, agent_state::OtherData};

use super::{step::Step, view::View};
use crate::state::record::SetAside;

/// The set-aside data on all volumes. Where an agent has listed its volume, that list replaces the record's.
pub fn set_aside(view: &View<'_>) -> Vec<SetAside> {
    let on = |ordinal: Ordinal| match view.other_data(ordinal) {
        Some(found) => {
            let copy = |OtherData { incarnation, directory, bytes }: OtherData| SetAside {
                incarnation,
                ordinal,
                directory: Some(directory),
                bytes: Some(bytes),
            };
            found.iter().cloned().map(copy).collect()
        }
        None => view.recorded_set_aside(ordinal).cloned().collect::<Vec<_>>(),
    };
    let volumes = view.observed.claims.iter().filter(|(_, claim)| claim.bound);
    let mut copies: Vec<_> = volumes.flat_map(|(ordinal, _)| on(*ordinal)).collect();
    copies.sort();
    copies
}

pub fn known_claims(view: &View<'_>) -> BTreeSet<String> {
    let is_spare = |ordinal: &Ordinal| view.record.cluster.is_some() && !view.record.members.contains_key(ordinal);
    let claims = view
        .observed
        .claims
        .iter()
        .filter(|(ordinal, claim)| is_spare(ordinal) && view.knows_contents(**ordinal, claim));
    claims.map(|(_, claim)| claim.uid.clone()).collect()
}

/// Tells the agents which data to delete. Not while a restore holds the lock, as it may be reading set-aside data.
pub fn request_discards(view: &View<'_>) -> impl Iterator<Item = Step> {
    let pods = view.observed.pods.iter().filter(|(_, pod)| view.record.restore.is_none() && pod.deleted_by.is_none());
    pods.filter_map(|(&ordinal, pod)| {
        let given_up =
            view.recorded_set_aside(ordinal).map(|copy| &copy.incarnation).filter(|name| view.is_discarded(name));
        // The claim holds set-aside data and must stay, so only the removed member's directory is deleted.
        let is_stale = view.kept_data(ordinal).is_some()
            && view.is_removed(ordinal)
            && view.agent(ordinal).is_some_and(|agent| agent.has_data);
        let names: Vec<_> = given_up.chain(view.record.incarnation().filter(|_| is_stale)).cloned().collect();
        (names != pod.discards).then(|| Step::Discard { ordinal, uid: pod.uid.clone(), names })
    })
}
