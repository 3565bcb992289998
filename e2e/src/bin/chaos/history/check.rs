//! Checks each round against all that came before it.
//!
//! The watchers' changes give each cluster a timeline. It tells which unanswered writes took effect, which leaves the
//! search for a linearization little to guess, and what a restore to any revision must give.

use std::collections::BTreeMap;

use super::{
    Answer, Call, Change, ClusterId, Delivery, Pairs, Replacement, Revision, Round, State, Time, Value, Watched,
    linearizable::{self, Served},
    model::compare,
    timeline::Timeline,
};

pub(crate) struct Checker {
    timelines: BTreeMap<ClusterId, Timeline>,
    serving: ClusterId,
    /// What each watcher has received last.
    cursors: BTreeMap<u32, (ClusterId, Revision)>,
    /// The writes that are in no timeline, or not yet.
    unseen: BTreeMap<Value, Call>,
    pub(crate) counts: Counts,
}

#[derive(Debug, Default)]
pub(crate) struct Counts {
    pub(crate) answered: usize,
    pub(crate) acknowledged: usize,
    pub(crate) unanswered: usize,
    /// The unanswered writes that took effect.
    pub(crate) took_effect: usize,
    pub(crate) delivered: usize,
}

impl Checker {
    /// For a database that has never been written to.
    pub(crate) fn new(cluster: ClusterId) -> Self {
        let timelines = [(cluster, Timeline::new(State { revision: 1, ..State::default() }))].into();
        Self {
            timelines,
            serving: cluster,
            cursors: BTreeMap::new(),
            unseen: BTreeMap::new(),
            counts: Counts::default(),
        }
    }

    pub(crate) fn check(&mut self, round: &Round) -> Result<(), String> {
        let (last, end) = &round.end;
        let first = std::mem::replace(&mut self.serving, *last);
        match &round.replacement {
            _ if first == *last => {}
            Some(replacement) => drop(self.timelines.insert(*last, Timeline::new(replacement.base.clone()))),
            None => return Err(format!("cluster {last:x} has replaced {first:x}, which nobody asked for")),
        }
        one_cluster_at_a_time(round, first, *last)?;
        let starts: BTreeMap<_, _> = [first, *last].map(|id| (id, self.timelines[&id].latest().hot())).into();

        self.unseen.extend(round.calls.iter().filter_map(|call| Some((call.request.value()?, call.clone()))));
        let mut unanswered = Vec::new();
        for delivery in &round.deliveries {
            let served = self.follow(delivery).map_err(|fault| format!("{fault}: {delivery:?}"))?;
            unanswered.extend(served.map(|served| (delivery.cluster, served)));
        }
        self.count(round, unanswered.len());

        for (cluster, start) in starts {
            let mut served = self.answered(round, cluster)?;
            served.extend(unanswered.extract_if(.., |(id, _)| *id == cluster).map(|(_, served)| served));
            linearizable::check(&start, served).map_err(|fault| format!("in cluster {cluster:x}, {fault}"))?;
        }
        compare(&end.pairs, &self.timelines[last].latest().pairs).map_err(|fault| format!("at the end, {fault}"))?;
        round.replacement.iter().try_for_each(|replacement| self.check_base(replacement, &self.timelines[&first]))
    }

    /// Fails unless `found` is the data that the database had at this revision.
    pub(crate) fn check_copy(&self, revision: Revision, found: &Pairs) -> Result<(), String> {
        let expected = self.timelines.values().find_map(|timeline| timeline.state_at(revision));
        compare(found, &expected.ok_or(format!("the database never was at revision {revision}"))?.pairs)
    }

    /// The first and the latest revision of the cluster that serves.
    pub(crate) fn revisions(&self) -> (Revision, Revision) {
        let timeline = &self.timelines[&self.serving];
        (timeline.base().revision, timeline.latest().revision)
    }

    /// Checks what a watcher received. Returns the unanswered write that it is the first to show, if any.
    fn follow(&mut self, delivery: &Delivery) -> Result<Option<Served>, String> {
        let Delivery { watcher, at, cluster, watched } = delivery;
        let (Watched::Change(Change { revision, .. }) | Watched::Compacted(revision)) = watched;
        let before = self.cursors.insert(*watcher, (*cluster, *revision)).unwrap_or((*cluster, 1));
        let timeline = &self.timelines[cluster];
        match watched {
            Watched::Compacted(_) if before.0 != *cluster && *revision == timeline.base().revision => Ok(None),
            Watched::Compacted(_) => Err("a watcher was told to start over, though not by a restore".into()),
            Watched::Change(_) if before != (*cluster, revision - 1) => {
                Err(format!("a watch has a gap or a repeat after {before:?}"))
            }
            Watched::Change(change) => match timeline.change(*revision) {
                Some(known) if known == change => Ok(None),
                Some(known) => Err(format!("another watcher has received {known:?}")),
                None => self.extend(*cluster, change, *at),
            },
        }
    }

    fn extend(&mut self, cluster: ClusterId, change: &Change, seen: Time) -> Result<Option<Served>, String> {
        let call = change.value().and_then(|value| self.unseen.remove(&value));
        let call = call.ok_or("no request has asked for this change, or it has taken effect twice")?;
        let timeline = self.timelines.get_mut(&cluster).expect("one of the round's clusters");
        if timeline.latest().change(&call.request).as_ref() != Some(change) {
            return Err(format!("{:?} cannot have made this change", call.request));
        }
        timeline.push(change.clone());
        let answer = Answer { revision: change.revision, has_written: true, read: Pairs::new() };
        match call.outcome {
            Ok(told) if told == (cluster, answer.clone()) => Ok(None),
            Ok(told) => Err(format!("the writer was told {told:?}")),
            Err(_) => Ok(Some(Served { between: (call.sent, seen), request: call.request, answer })),
        }
    }

    /// A cluster's answers. Of one that was replaced, only those up to the last change that a watcher could see.
    fn answered(&self, round: &Round, cluster: ClusterId) -> Result<Vec<Served>, String> {
        let mut served = Vec::new();
        for call in &round.calls {
            let Some((_, answer)) = call.outcome.as_ref().ok().filter(|(id, _)| *id == cluster) else { continue };
            if cluster != round.end.0 && answer.revision > self.timelines[&cluster].latest().revision {
                continue;
            }
            if answer.has_written && call.request.value().is_some_and(|value| self.unseen.contains_key(&value)) {
                return Err(format!("an acknowledged write is lost: {call:?}"));
            }
            served.push(Served {
                between: (call.sent, call.ended),
                request: call.request.clone(),
                answer: answer.clone(),
            });
        }
        Ok(served)
    }

    /// A new cluster begins with a state that the old one had, at a revision that the user asked for.
    fn check_base(&self, Replacement { allowed, base }: &Replacement, old: &Timeline) -> Result<(), String> {
        // Every change leaves a key behind, so the newest key dates the data.
        let revision = base.pairs.values().map(|pair| pair.modified).max().unwrap_or(1);
        if !allowed.contains(&revision) {
            return Err(format!("the restored data is of revision {revision}, and should be of {allowed:?}"));
        }
        // A survivor may have writes that no watcher saw. A deleted key does not tell which those were.
        let horizon = old.latest().revision;
        let mut expected = old.state_at(revision.min(horizon)).ok_or("the restored data is too old")?.pairs;
        for (key, pair) in base.pairs.iter().filter(|(_, pair)| pair.modified > horizon) {
            self.unseen.get(&pair.value).ok_or(format!("no request has written the restored {key}: {pair:?}"))?;
            expected.insert(key.clone(), *pair);
        }
        expected.retain(|key, _| revision <= horizon || !key.starts_with(super::HOT) || base.pairs.contains_key(key));
        compare(&base.pairs, &expected).map_err(|fault| format!("in the restored data, {fault}"))
    }

    fn count(&mut self, round: &Round, took_effect: usize) {
        let answers = || round.calls.iter().filter_map(|call| call.outcome.as_ref().ok());
        self.counts.answered += answers().count();
        self.counts.acknowledged += answers().filter(|(_, answer)| answer.has_written).count();
        self.counts.unanswered += round.calls.len() - answers().count();
        self.counts.took_effect += took_effect;
        self.counts.delivered += round.deliveries.len();
    }
}

/// Once the new cluster has answered, no request reaches the old one, and no third one ever answers.
fn one_cluster_at_a_time(round: &Round, first: ClusterId, last: ClusterId) -> Result<(), String> {
    let answers = || round.calls.iter().filter_map(|call| Some((call.outcome.as_ref().ok()?.0, call)));
    let mut clusters = answers().map(|(cluster, _)| cluster).chain(round.deliveries.iter().map(|it| it.cluster));
    if let Some(other) = clusters.find(|cluster| ![first, last].contains(cluster)) {
        return Err(format!("cluster {other:x} has answered under the database's name"));
    }
    let replaced = answers().filter(|(cluster, _)| *cluster == last).map(|(_, call)| call.ended).min();
    match answers().find(|(cluster, call)| *cluster != last && replaced.is_some_and(|time| call.sent > time)) {
        Some((_, call)) => Err(format!("the old cluster has answered after the new one: {call:?}")),
        None => Ok(()),
    }
}
