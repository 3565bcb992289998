//! The figures of a run.

use std::{collections::BTreeMap, time::Duration};

use crate::history::{Checker, Pause, Round};

/// While there is a quorum, no client may be unable to write for longer.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) faults: BTreeMap<String, usize>,
    /// From each round's last fault until the database was healthy.
    pub(crate) recoveries: Vec<Duration>,
    pub(crate) copies: usize,
    pauses: Vec<Pause>,
}

impl Tally {
    pub(crate) fn fault_count(&self) -> usize {
        self.faults.values().sum()
    }

    pub(crate) fn note_pauses(&mut self, round: &Round) {
        let pauses = round.pauses();
        if let Some(worst) = pauses.iter().max_by_key(|it| it.with_quorum).filter(|it| it.with_quorum > LONGEST_PAUSE) {
            let Pause { from, length, with_quorum, errors } = worst;
            println!("A pause of {length:.1?} from {from:.1?} had a quorum for {with_quorum:.1?}: {errors:?}");
            let mut samples: Vec<_> = round.samples.iter().collect();
            samples.retain(|sample| (*from..*from + *length).contains(&sample.at));
            samples.dedup_by_key(|sample| (&sample.answering, sample.has_quorum));
            samples.iter().for_each(|sample| println!("  {sample:.1?}"));
        }
        self.pauses.extend(pauses);
    }

    pub(crate) fn print_rounds(&mut self) {
        println!("Faults: {} in {} rounds: {:?}", self.fault_count(), self.recoveries.len(), self.faults);
        println!("Restored copies that equal the history: {}", self.copies);
        self.recoveries.sort();
        if let Some((median, longest)) = self.recoveries.get(self.recoveries.len() / 2).zip(self.recoveries.last()) {
            println!("From a round's last fault to Ready: median {median:.0?}, longest {longest:.0?}");
        }
    }

    /// Fails if a pause was too long.
    pub(crate) fn print_history(&self, checker: &Checker) -> Result<(), String> {
        let counts = &checker.counts;
        println!("Requests answered: {}, of which writes: {}", counts.answered, counts.acknowledged);
        println!("Requests unanswered: {}, of which took effect: {}", counts.unanswered, counts.took_effect);
        println!("Changes that watchers received: {}", counts.delivered);
        let longest = |length: fn(&Pause) -> Duration| self.pauses.iter().map(length).max().unwrap_or_default();
        let with_quorum = longest(|pause| pause.with_quorum);
        println!("Longest pause: {:.1?}, and with a quorum: {with_quorum:.1?}", longest(|pause| pause.length));
        match with_quorum > LONGEST_PAUSE {
            true => Err(format!("a client could not write for {with_quorum:.1?}, though there was a quorum")),
            false => Ok(()),
        }
    }
}
