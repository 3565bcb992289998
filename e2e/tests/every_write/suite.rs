//! Runs the cases side by side, and counts.

use std::sync::Arc;
use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use crate::fault::Fault;
use crate::run::{Case, Outcome};
use crate::selection::Selection;
use crate::story::{Exception, Place, Story};

/// Returns the commands that run the failed cases again.
pub(crate) fn run(stories: &[Story], selection: &Selection) -> Vec<String> {
    let names: Vec<_> = stories.iter().map(|story| &story.name).collect();
    let stories: Vec<_> = stories.iter().filter(|story| selection.has(story)).collect();
    assert!(!stories.is_empty(), "WRITES_CASE names no story; they are {names:?}");
    // Cases mostly wait, but each database on kind needs a share of the machine.
    let places = [(Place::ControlPlane, 16), (Place::Kind, 3)];
    let at = |(place, at_once)| {
        let stories: Vec<_> = stories.iter().copied().filter(|story| story.place == place).collect();
        let started = Instant::now();
        let totals = run_all(&stories, selection, at_once);
        if !stories.is_empty() {
            let Totals { operations, writes, cases, hits, .. } = &totals;
            let (stories, seconds) = (stories.len(), started.elapsed().as_secs());
            eprintln!(
                "{place:?}: {stories} stories, {operations} operations, {writes} writes; {cases} cases passed, \
                 with {hits} kills and lost answers, in {seconds} s"
            );
        }
        totals.failed
    };
    places.into_iter().flat_map(at).collect()
}

#[derive(Default)]
struct Totals {
    operations: usize,
    writes: usize,
    cases: usize,
    hits: usize,
    failed: Vec<String>,
}

fn run_all(stories: &[&Story], selection: &Selection, at_once: usize) -> Totals {
    let case = |story, fault, reference| Case { story, fault, lag: selection.lag(story), reference };
    let mut waiting: Vec<_> = stories.iter().rev().map(|story| case(*story, Fault::None, None)).collect();
    let (mut totals, mut running) = (Totals::default(), 0);
    let (sender, ended) = mpsc::channel();
    thread::scope(|scope| {
        loop {
            while running < at_once
                && let Some(case) = waiting.pop()
            {
                let sender = sender.clone();
                scope.spawn(move || sender.send((Instant::now(), attempt(&case), case)).ok());
                running += 1;
            }
            if running == 0 {
                break;
            }
            let (started, outcome, Case { story, fault, .. }) = ended.recv().expect("a case is running");
            running -= 1;
            let verdict = if outcome.is_some() { "ok" } else { "FAILED" };
            eprintln!("{}/{fault}: {verdict} in {} s", story.name, started.elapsed().as_secs());
            match outcome {
                None => totals.failed.push(selection.command(story, &fault)),
                Some(reference) if fault == Fault::None => {
                    for Exception { paths, reason } in story.exceptions {
                        eprintln!("{} does not compare {}: {reason}", story.name, paths.join(", "));
                    }
                    totals.operations += reference.operations.len();
                    totals.writes += reference.operations.iter().map(|operation| operation.writes).sum::<usize>();
                    let (faults, reference) = (selection.faults(story, &reference), Arc::new(reference));
                    waiting.splice(0..0, faults.into_iter().rev().map(|it| case(story, it, Some(reference.clone()))));
                }
                Some(outcome) => (totals.cases, totals.hits) = (totals.cases + 1, totals.hits + outcome.hits),
            }
        }
    });
    totals
}

/// Runs a case as a test of its own, whose panic prints its namespace and the operator's log.
fn attempt(case: &Case<'_>) -> Option<Outcome> {
    thread::scope(|scope| {
        let play = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("a runtime").block_on(case.play())
        };
        // The namespace is named after the part behind the colons.
        let name = format!("{}::{}", case.fault, case.story.name);
        thread::Builder::new().name(name).spawn_scoped(scope, play).expect("a thread").join().ok()
    })
}
