//! Which cases are run.

use std::env;
use std::time::Duration;

use e2e::control_plane::Writes;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::fault::Fault;
use crate::run::Outcome;
use crate::story::{Place, Story};

/// How many of a story's stale watches are tried beside the blanket ones, where not all are.
const SAMPLE: usize = 1;
/// Stale watches that have shown a fault are tried in every run.
const ALWAYS: [&str; 2] = ["database-backups/stale-pods", "webapp-rollback/stale-webapps"];

pub(crate) struct Selection {
    seed: u64,
    is_long: bool,
    prefix: Option<String>,
}

impl Selection {
    pub(crate) fn from_environment() -> Self {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let cases = variable("WRITES_CASES");
        assert!(cases.as_ref().is_none_or(|cases| cases == "all"), "WRITES_CASES must be all, or unset");
        let seed = variable("WRITES_SEED").map_or(1, |seed| seed.parse().expect("WRITES_SEED is a number"));
        Self { seed, is_long: cases.is_some(), prefix: variable("WRITES_CASE") }
    }

    pub(crate) fn has(&self, story: &Story) -> bool {
        match &self.prefix {
            Some(prefix) => story.name.starts_with(prefix) || self.names_cases_of(story),
            None => self.is_long || story.place == Place::ControlPlane,
        }
    }

    /// The faults for a story that had this outcome without any.
    pub(crate) fn faults(&self, story: &Story, reference: &Outcome) -> Vec<Fault> {
        let most = reference.operations.iter().map(|operation| operation.writes).max().unwrap_or_default();
        let mut stale: Vec<_> = reference.watched.iter().cloned().map(Fault::Stale).collect();
        let single = (1..=most).flat_map(|nth| [Fault::Kill(Writes::Nth(nth)), Fault::Lose(Writes::Nth(nth))]);
        let mut faults = Vec::from(Fault::BLANKET);
        let name = |fault: &Fault| format!("{}/{fault}", story.name);
        // A story on kind takes minutes, so there the other cases are run only by name.
        if self.names_cases_of(story) || (self.is_long && story.place == Place::ControlPlane) {
            faults.extend([Fault::LoseAndLag].into_iter().chain(stale).chain(single));
        } else {
            stale.shuffle(&mut self.random(story));
            let sampled =
                stale.into_iter().enumerate().filter(|(nth, it)| *nth < SAMPLE || ALWAYS.contains(&&*name(it)));
            faults.extend(sampled.map(|(_, fault)| fault));
        }
        let prefix = self.prefix.as_deref().unwrap_or_default();
        let names: Vec<_> = faults.iter().map(name).collect();
        faults.retain(|fault| name(fault).starts_with(prefix));
        assert!(!faults.is_empty() || prefix == name(&Fault::None), "WRITES_CASE names no case; they are {names:?}");
        faults
    }

    /// Longer than the operators' first two retries.
    pub(crate) fn lag(&self, story: &Story) -> Duration {
        Duration::from_millis(self.random(story).random_range(800..1300))
    }

    pub(crate) fn command(&self, story: &Story, fault: &Fault) -> String {
        format!("make test-writes WRITES_SEED={} WRITES_CASE={}/{fault}", self.seed, story.name)
    }

    fn names_cases_of(&self, story: &Story) -> bool {
        self.prefix.as_ref().is_some_and(|prefix| prefix.starts_with(&format!("{}/", story.name)))
    }

    /// A story's choices do not depend on which others are run.
    fn random(&self, story: &Story) -> StdRng {
        StdRng::seed_from_u64(story.name.bytes().fold(self.seed, |seed, byte| seed.rotate_left(5) ^ u64::from(byte)))
    }
}
