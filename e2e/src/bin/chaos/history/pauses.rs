//! The times in which a client could not write.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{Call, Round, Time};

#[derive(Debug)]
pub(crate) struct Pause {
    pub(crate) from: Time,
    pub(crate) length: Duration,
    /// Its longest unbroken part in which there was a quorum.
    pub(crate) with_quorum: Duration,
    pub(crate) errors: BTreeSet<String>,
}

impl Round {
    /// The pauses of each client in which a request failed or took a second.
    pub(crate) fn pauses(&self) -> Vec<Pause> {
        let mut by_client = BTreeMap::<_, Vec<&Call>>::new();
        self.calls.iter().for_each(|call| by_client.entry(call.client).or_default().push(call));
        let is_acknowledged = |call: &&Call| call.outcome.as_ref().is_ok_and(|(_, answer)| answer.has_written);
        let stretches = by_client.values().flat_map(|calls| calls.split_inclusive(is_acknowledged));
        stretches.filter_map(|calls| self.pause(calls)).collect()
    }

    fn pause(&self, calls: &[&Call]) -> Option<Pause> {
        let is_troubled = |call: &&&Call| call.outcome.is_err() || call.ended - call.sent >= Duration::from_secs(1);
        let (from, to) = (calls.iter().find(is_troubled)?.sent, calls.last()?.ended);
        let samples: Vec<_> = self.samples.iter().filter(|sample| (from..to).contains(&sample.at)).collect();
        let runs = samples.split(|sample| !sample.has_quorum).filter_map(|run| Some(run.last()?.at - run.first()?.at));
        let is_all = samples.iter().all(|sample| sample.has_quorum);
        Some(Pause {
            from,
            length: to - from,
            with_quorum: if is_all { to - from } else { runs.max().unwrap_or_default() },
            errors: calls.iter().filter_map(|call| call.outcome.clone().err()).collect(),
        })
    }
}
