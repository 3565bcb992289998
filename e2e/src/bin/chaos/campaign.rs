//! The rounds of a run: an operation, faults while it runs, and the checks once the database has healed.

use std::time::Duration;

use e2e::Object;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};
use tokio::time::sleep;

use crate::{
    clock::{self, log},
    faults::Fault,
    history::{Checker, HistoryFile},
    operations::{Ended, copies},
    options::Options,
    report::Tally,
    run::Run,
    site::{KIND, NAME, Site},
    volumes,
    workload::Workload,
};

pub(crate) struct Campaign<'a> {
    pub(crate) run: Run<'a>,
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
        let run = Run { site, workload, checker, round: 0, archive_checked_to: 0, tally: Tally::default() };
        Self { run, options, file }
    }

    /// Ends at the first wrong answer.
    pub(crate) async fn play(&mut self) -> Result<(), String> {
        let options = self.options;
        let mut random = StdRng::seed_from_u64(options.seed);
        let mut operations = Deck::new(options.operations());
        let mut faults = Deck::new(options.kinds().into_iter().flat_map(|fault| vec![fault; fault.weight()]));
        // A restore needs a point of the archive that the history knows.
        self.run.site.wait_condition(KIND, NAME, "Archiving", "True").await;
        self.check_history(&Ended::default()).await?;
        while self.run.tally.fault_count() < options.faults && clock::now() < Duration::from_mins(options.minutes) {
            self.run.round += 1;
            let operation = operations.draw(&mut random, |_| true).expect("there is an operation");
            log(format!("Round {}: {operation:?}", self.run.round));
            volumes::provide(self.run.site).await;
            let started = operation.begin(&mut self.run, pick(&mut random)).await;
            for _ in 0..options.faults_per_round {
                sleep(Duration::from_millis(random.random_range(0..4000))).await;
                let fits = |fault: Fault| !fault.loses_a_volume() || operation.survives_a_lost_volume();
                if let Some(fault) = faults.draw(&mut random, fits) {
                    self.inject(fault, pick(&mut random)).await;
                }
            }
            let faults_ended = clock::now();
            let ended = started.finish(&self.run).await;
            // The status may be older than the last fault, so it counts only once every member has answered.
            self.run.site.wait_healthy().await;
            self.run.workload.compare_hashes().await;
            self.run.site.wait_healthy().await;
            self.run.tally.recoveries.push(clock::now() - faults_ended);
            log("  Healthy");
            self.check_history(&ended).await?;
            self.check_bucket(&ended, pick(&mut random)).await?;
        }
        Ok(())
    }

    async fn inject(&mut self, fault: Fault, pick: usize) {
        let status = self.run.site.get(KIND, NAME).await["status"].take();
        log(format!("  {fault:?}, in {} {}", status["phase"].text(), status["upgrade"]["phase"].text()));
        match fault.inject(self.run.site, &self.run.workload, pick).await {
            Some(hit) => self.run.count(&format!("{fault:?}"), &hit),
            None => log("    There was nothing to hit"),
        }
    }

    async fn check_history(&mut self, ended: &Ended) -> Result<(), String> {
        let check = |round| {
            self.file.append(&round);
            self.run.tally.note_pauses(&round);
            self.run.checker.check(&round)
        };
        self.run.workload.end_round(ended.restored.clone(), check).await
    }

    async fn check_bucket(&mut self, ended: &Ended, pick: usize) -> Result<(), String> {
        let mut copies = vec![copies::of_archive(&mut self.run, pick).await];
        if let Some(backup) = &ended.backup {
            copies.push(copies::of_backup(&self.run, backup).await);
        }
        // The history must reach as far as the copies.
        self.check_history(&Ended::default()).await?;
        for copies::Restored { revision, pairs } in copies {
            self.run
                .checker
                .check_copy(revision, &pairs)
                .map_err(|fault| format!("in a copy at {revision}, {fault}"))?;
            log(format!("  A copy at revision {revision} has the right {} keys", pairs.len()));
            self.run.tally.copies += 1;
        }
        Ok(())
    }
}

fn pick(random: &mut StdRng) -> usize {
    random.random_range(0..1 << 30)
}
