//! The rounds of a run: an operation, faults while it runs, and the checks once the database has healed.

use std::time::Duration;

use e2e::Object;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};
use tokio::time::sleep;

use crate::{
    Options,
    clock::{self, log},
    faults::Fault,
    history::{Checker, HistoryFile, Revision},
    operations::{Ended, copies},
    report::Tally,
    site::{KIND, NAME, Site},
    volumes,
    workload::Workload,
};

pub(crate) struct Campaign<'a> {
    pub(crate) site: &'a Site,
    pub(crate) workload: Workload,
    pub(crate) checker: Checker,
    pub(crate) round: usize,
    pub(crate) archive_checked_to: Revision,
    pub(crate) tally: Tally,
    options: &'a Options,
    file: HistoryFile,
}

/// Drawing without replacement lets even a short run cover every kind.
struct Deck<T> {
    all: Vec<T>,
    left: Vec<T>,
}

impl<T: Copy> Deck<T> {
    fn new(all: impl IntoIterator<Item = T>) -> Self {
        Self { all: all.into_iter().collect(), left: Vec::new() }
    }

    /// What does not fit stays for a later draw.
    fn draw(&mut self, random: &mut StdRng, fits: impl Fn(T) -> bool) -> Option<T> {
        if !self.left.iter().any(|it| fits(*it)) {
            self.left.extend(&self.all);
            self.left.shuffle(random);
        }
        self.left.iter().position(|it| fits(*it)).map(|nth| self.left.remove(nth))
    }
}

impl<'a> Campaign<'a> {
    pub(crate) async fn start(site: &'a Site, options: &'a Options) -> Self {
        site.wait_healthy().await;
        let (workload, cluster) = Workload::start(site, options.seed).await;
        let (checker, file) = (Checker::new(cluster), HistoryFile::create(&options.history(), cluster));
        Self { site, workload, checker, round: 0, archive_checked_to: 0, tally: Tally::default(), options, file }
    }

    /// Ends at the first wrong answer.
    pub(crate) async fn run(&mut self) -> Result<(), String> {
        let options = self.options;
        let mut random = StdRng::seed_from_u64(options.seed);
        let mut operations = Deck::new(options.operations());
        let mut faults = Deck::new(options.kinds().into_iter().flat_map(|fault| vec![fault; fault.weight()]));
        // A restore needs a point of the archive that the history knows.
        self.site.wait_condition(KIND, NAME, "Archiving", "True").await;
        self.check_history(&Ended::default()).await?;
        while self.tally.fault_count() < options.faults && clock::now() < Duration::from_mins(options.minutes) {
            self.round += 1;
            let operation = operations.draw(&mut random, |_| true).expect("there is an operation");
            log(format!("Round {}: {operation:?}", self.round));
            volumes::provide(self.site).await;
            let started = operation.begin(self, pick(&mut random)).await;
            for _ in 0..options.faults_per_round {
                sleep(Duration::from_millis(random.random_range(0..4000))).await;
                let fits = |fault: Fault| !fault.loses_a_volume() || operation.survives_a_lost_volume();
                if let Some(fault) = faults.draw(&mut random, fits) {
                    self.inject(fault, pick(&mut random)).await;
                }
            }
            let faults_ended = clock::now();
            let ended = started.finish(self).await;
            // The status may be older than the last fault, so it counts only once every member has answered.
            self.site.wait_healthy().await;
            self.workload.compare_hashes().await;
            self.site.wait_healthy().await;
            self.tally.recoveries.push(clock::now() - faults_ended);
            log("  Healthy");
            self.check_history(&ended).await?;
            self.check_bucket(&ended, pick(&mut random)).await?;
        }
        Ok(())
    }

    async fn inject(&mut self, fault: Fault, pick: usize) {
        let status = self.site.get(KIND, NAME).await["status"].take();
        log(format!("  {fault:?}, in {} {}", status["phase"].text(), status["upgrade"]["phase"].text()));
        match fault.inject(self.site, &self.workload, pick).await {
            Some(hit) => self.count(&format!("{fault:?}"), &hit),
            None => log("    There was nothing to hit"),
        }
    }

    pub(crate) fn count(&mut self, fault: &str, hit: &str) {
        log(format!("    {fault} has hit {hit}"));
        *self.tally.faults.entry(fault.into()).or_default() += 1;
    }

    async fn check_history(&mut self, ended: &Ended) -> Result<(), String> {
        let check = |round| {
            self.file.append(&round);
            self.tally.note_pauses(&round);
            self.checker.check(&round)
        };
        self.workload.end_round(ended.restored.clone(), check).await
    }

    async fn check_bucket(&mut self, ended: &Ended, pick: usize) -> Result<(), String> {
        let mut copies = vec![copies::of_archive(self, pick).await];
        if let Some(backup) = &ended.backup {
            copies.push(copies::of_backup(self, backup).await);
        }
        // The history must reach as far as the copies.
        self.check_history(&Ended::default()).await?;
        for copies::Restored { revision, pairs } in copies {
            self.checker.check_copy(revision, &pairs).map_err(|fault| format!("in a copy at {revision}, {fault}"))?;
            log(format!("  A copy at revision {revision} has the right {} keys", pairs.len()));
            self.tally.copies += 1;
        }
        Ok(())
    }
}

fn pick(random: &mut StdRng) -> usize {
    random.random_range(0..1 << 30)
}
