//! Drives the real lifecycle through random histories of changes and faults. The invariants are checked at every
//! step, and once the faults stop the database must become what its spec asks for.
//!
//! `SIMULATION_SEED` and `SIMULATION_HISTORIES` choose other histories, or more.

pub mod model;
mod operator;
mod set_aside;

use std::time::Duration;

use chronosdb_api::database_status::Phase;
use chronosdb_protocol::Ordinal;
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};

use self::model::{BAD_FLAG, Model, Process, REPLACE_AFTER, VERSIONS, engine};
pub(crate) use self::operator::{Checked, Faults};
use super::step::Decision;
use crate::removable_guards::{Guard, REMOVED};

#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// This many turns, each a reconcile and then a tick of everything else.
    Run(u8),
    Reconcile(Faults),
    Tick,
    /// Waits longer than memberTimeout or, if `long`, longer than replaceAfter.
    Wait {
        long: bool,
    },
    Scale(u8),
    Upgrade(usize),
    Configure {
        variant: u8,
        breaks: bool,
    },
    Hibernate(bool),
    Evict(u8),
    NodeDies(u8),
    NodesReturn,
    Wipe(u8),
    Corrupt(u8),
    DeleteClaim(u8),
    DeleteRecord,
    /// Deletes the resource with its StatefulSet and pods, and creates it again.
    RecreateResource,
    Blind(bool),
    EditRecord(u8),
    /// Takes a snapshot of a volume, or reverts the volume to that snapshot.
    PutBack(u8),
    /// Deletes all other claims and pods.
    LoseAllBut(u8),
    Restore {
        ordinal: u8,
        is_saved: bool,
    },
    Rescue,
    /// The user gives up all data that is listed as set aside.
    Discard,
}

fn events() -> impl Strategy<Value = Event> {
    // One number and one choice keep generating and shrinking cheap.
    (0..44u8, 0..60u8).prop_map(|(choice, number)| match choice {
        0..=9 => Event::Run(1 + number % 8),
        10..=12 => Event::Reconcile(Faults { lags: true, ..Faults::default() }),
        13..=15 => Event::Reconcile(Faults {
            lags: number % 2 == 1,
            dies_after: Some(usize::from(number / 2 % 5)),
            unresponsive: None,
        }),
        16 => Event::Tick,
        17 | 18 => Event::Wait { long: number % 2 == 1 },
        19 | 20 => Event::Scale([1, 2, 3, 3, 3, 4, 5, 1, 2, 3, 5, 9][usize::from(number % 12)]),
        21..=23 => Event::Upgrade(usize::from(number) % VERSIONS.len()),
        24 => Event::Configure { variant: number % 2, breaks: number % 3 == 2 },
        25 => Event::Hibernate(number % 3 == 2),
        26 => Event::Evict(number % 5),
        27 | 28 => Event::NodeDies(number % 5),
        29 => Event::NodesReturn,
        30 => Event::Wipe(number % 5),
        31 => Event::Corrupt(number % 5),
        32 => Event::DeleteClaim(number % 5),
        33 if number % 2 == 0 => Event::DeleteRecord,
        33 => Event::RecreateResource,
        34 => Event::Blind(number % 3 == 2),
        35 | 36 => Event::Restore { ordinal: number % 5, is_saved: number % 2 == 0 },
        37 => Event::EditRecord(number % 5),
        38 | 39 => Event::PutBack(number % 2),
        40 => Event::LoseAllBut(number % 3),
        41 if number % 3 == 0 => Event::Discard,
        41 => Event::Rescue,
        _ => Event::Reconcile(Faults { unresponsive: Some(Ordinal(number % 3)), ..Faults::default() }),
    })
}

impl Model {
    pub fn apply(&mut self, event: Event) -> Checked {
        if matches!(event, Event::Scale(_) | Event::Upgrade(_) | Event::Configure { .. } | Event::Hibernate(_)) {
            self.desired.generation += 1;
        }
        match event {
            Event::Run(turns) => return (0..turns).try_for_each(|_| self.turn().map(drop)),
            Event::Reconcile(faults) => return self.reconcile(faults).map(drop),
            Event::Tick => self.tick(),
            Event::Wait { long } => {
                self.now += if long { REPLACE_AFTER } else { Duration::from_secs(90) };
                self.tick();
            }
            Event::Scale(replicas) => self.desired.replicas = replicas,
            Event::Upgrade(version) => self.desired.engine = Ok(engine(VERSIONS[version])),
            Event::Configure { variant, breaks } => {
                self.desired.settings.extra_flags = vec![if breaks { BAD_FLAG.into() } else { variant.to_string() }];
            }
            Event::Hibernate(hibernated) => self.desired.hibernated = hibernated,
            Event::Evict(ordinal) => self.delete_pod(Ordinal(ordinal)),
            Event::NodesReturn => self.volumes.values_mut().for_each(|volume| volume.node_is_dead = false),
            Event::NodeDies(ordinal) | Event::Wipe(ordinal) | Event::Corrupt(ordinal) | Event::DeleteClaim(ordinal) => {
                self.inject_fault(Ordinal(ordinal), event)
            }
            Event::DeleteRecord => (self.record, self.damaged_record) = (None, None),
            Event::EditRecord(edit) => self.edit_record(edit),
            Event::PutBack(ordinal) => self.put_back(Ordinal(ordinal)),
            Event::LoseAllBut(ordinal) => self.lose_all_but(Ordinal(ordinal)),
            Event::Discard => self.discard(),
            Event::Rescue => return self.rescue(),
            Event::RecreateResource => {
                (self.desired.uid, self.set) = (self.new_id().to_string(), None);
                Ordinal::all().for_each(|ordinal| self.delete_pod(ordinal));
            }
            Event::Blind(is_blind) => self.is_blind = is_blind,
            Event::Restore { ordinal, is_saved } => return self.restore(Ordinal(ordinal), is_saved),
        }
        self.broken.take().map_or(Ok(()), Err)
    }

    fn inject_fault(&mut self, ordinal: Ordinal, event: Event) {
        let Some(volume) = self.volumes.get_mut(&ordinal).filter(|volume| volume.claim.bound) else { return };
        match event {
            Event::NodeDies(_) => volume.node_is_dead = true,
            Event::DeleteClaim(_) => volume.claim.deleting = true,
            Event::Wipe(_) => volume.data.clear(),
            _ => volume.data.iter_mut().for_each(|data| data.is_damaged = true),
        }
        // The agent checks its volume every second, far more often than the operator asks the agent.
        if matches!(event, Event::Wipe(_) | Event::Corrupt(_)) {
            self.run_agent(ordinal, self.has_quorum());
        }
    }

    pub fn turn(&mut self) -> Checked<Decision> {
        let decision = self.reconcile(Faults::default())?;
        self.apply(Event::Tick)?;
        let answers =
            |(ordinal, process): &(&Ordinal, &Process)| process.member.is_some() && !self.node_is_dead(**ordinal);
        let mut incarnations = self.pods.iter().filter(answers).map(|(_, process)| &process.pod.incarnation);
        let first = incarnations.next();
        let is_split = incarnations.any(|other| Some(other) != first);
        if is_split { Err("two clusters answer to one name".into()) } else { Ok(decision) }
    }

    /// Runs until the operator has nothing left to do, skipping the time in which it only waits. Returns its last
    /// decision.
    pub fn settle(&mut self) -> Checked<Decision> {
        let mut idle_turns = 0;
        for _ in 0..400 {
            let decision = self.turn()?;
            idle_turns = if decision.is_active() { 0 } else { idle_turns + 1 };
            let is_tidy = self.pods.values().all(|process| process.pod.deleted_by.is_none());
            if idle_turns > 1 && is_tidy && decision.health.is_ready() || idle_turns > 12 {
                return Ok(decision);
            }
            if idle_turns % 4 == 3 {
                self.now += REPLACE_AFTER;
            }
        }
        Err(format!("the operator never rests: {:?}", self.turn()?))
    }

    /// Ends the faults and corrects the spec. Dead nodes stay dead if the others can do without them.
    fn recover(&mut self) -> Checked {
        (self.is_blind, self.desired.hibernated) = (false, false);
        self.desired.settings.extra_flags.retain(|flag| flag != BAD_FLAG);
        let newest = [self.desired.engine.as_ref().ok(), self.record.as_ref().map(|record| &record.engine)];
        if newest.into_iter().flatten().any(|engine| engine.version.patch == 99) {
            self.apply(Event::Upgrade(2))?;
        }
        self.desired.generation += 1;
        let is_fit = |model: &Self, ordinal| model.intact_data(ordinal).is_some() && !model.node_is_dead(ordinal);
        if !self.is_majority(|ordinal| is_fit(self, ordinal)) {
            self.apply(Event::NodesReturn)?;
        }
        // The user does what the status advises.
        if self.observe(Faults::default()).is_err() {
            self.apply(Event::DeleteRecord)?;
        }
        if !self.is_majority(|ordinal| is_fit(self, ordinal)) && self.settle()?.phase == Phase::QuorumLost {
            self.rescue()?;
        }
        let is_seed_damaged =
            self.seeded.is_some() && self.volumes.values().any(|it| it.data.iter().all(|data| data.is_damaged));
        let has_record =
            self.record.is_some() || self.volumes.values().any(|it| it.copy.is_some() && !it.claim.deleting);
        let can_recover =
            self.cluster.as_ref().map_or(!is_seed_damaged, |_| self.is_majority(|ordinal| is_fit(self, ordinal)));

        let mut last = self.settle()?;
        if last.health.reason == "RecordMissing" && self.cluster.is_none() {
            self.volumes.values_mut().for_each(|volume| volume.claim.deleting = true);
            last = self.settle()?;
        }
        if self.record.as_ref().is_some_and(|record| !record.set_aside.is_empty()) {
            self.discard();
            last = self.settle()?;
        }
        // A pod that cannot start on its dead node looks like one that a change broke, and nothing is known of its
        // volume. So the status asks the user to delete the claim.
        if matches!(last.health.reason, "ChangeFailed" | "VolumeKept") {
            let stranded = self.volumes.values_mut().filter(|volume| volume.node_is_dead);
            stranded.for_each(|volume| volume.claim.deleting = true);
            last = self.settle()?;
        }
        // If the node of a member that was just upgraded dies, even a good upgrade is rolled back.
        if last.health.reason == "UpgradeRolledBack" {
            self.desired.generation += 1;
            last = self.settle()?;
        }
        let is_unseen = |claim| self.record.as_ref().is_some_and(|record| !record.known_claims.contains(claim));
        let is_as_desired = self.voters().eq(Ordinal::first(self.desired.replicas))
            && self.volumes.iter().all(|(ordinal, it)| ordinal.0 < self.desired.replicas || is_unseen(&it.claim.uid))
            && self.voters().all(|ordinal| self.stays_up(ordinal) && self.intact_data(ordinal).is_some())
            && self.pods.values().all(|it| it.pod.drained.is_none())
            && (self.pods.values().all(|it| Ok(&it.engine) == self.desired.engine.as_ref())
                || last.health.reason == "UpgradeRefused");
        if is_as_desired || !(last.health.is_ready() || can_recover && has_record) {
            Ok(())
        } else {
            Err(format!("the database does not become what is asked for: {last:?}"))
        }
    }
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap())
}

/// The failure holds the seed and the shrunk history.
fn simulate(seed: u64, histories: u64) -> Checked {
    let sizes = [1, 3, 3, 3, 3, 5];
    let starts = sizes.map(|replicas| {
        let mut model = Model::new(replicas);
        model.settle().map(|_| model)
    });
    let config = Config {
        cases: histories as u32,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        // An expected failure need not be shrunk.
        max_shrink_iters: if REMOVED.get().is_some() { 0 } else { u32::MAX },
        ..Config::default()
    };
    // Most histories begin with a running database, and some with nothing.
    let result =
        TestRunner::new(config).run(&(0..=sizes.len(), prop::collection::vec(events(), 0..24)), |(start, history)| {
            let mut model =
                starts.get(start).cloned().unwrap_or_else(|| Ok(Model::new(3))).map_err(TestCaseError::fail)?;
            history
                .into_iter()
                .try_for_each(|event| model.apply(event))
                .and_then(|()| model.recover())
                .map_err(TestCaseError::fail)
        });
    result.map_err(|failure| format!("seed {seed}: {failure}").split_whitespace().collect::<Vec<_>>().join(" "))
}

#[test]
fn no_history_breaks_an_invariant_and_each_converges() {
    const THREADS: u64 = 2;
    let (seed, histories) =
        (setting("SIMULATION_SEED").unwrap_or(1), setting("SIMULATION_HISTORIES").unwrap_or(10_000));
    let runs: Vec<_> =
        (0..THREADS).map(|nth| std::thread::spawn(move || simulate(seed + nth, histories / THREADS))).collect();
    let failures: Vec<_> = runs.into_iter().filter_map(|run| run.join().unwrap().err()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn the_simulation_catches_each_guard_that_is_removed() {
    let expectations = [
        (Guard::AllHealthy, "was stopped"),
        (Guard::Spare, "the quorum is lost"),
        (Guard::OwnChange, "our own change"),
        (Guard::Record, set_aside::NO_PROOF),
        (Guard::LastCopy, "was stopped"),
        (Guard::SetAside, set_aside::NO_PROOF),
    ];
    for (guard, invariant) in expectations {
        REMOVED.set(Some(guard));
        let failure = simulate(1, 20_000).expect_err("the missing guard went unnoticed");
        assert!(failure.contains(invariant), "without {guard:?}: {failure}");
    }
}

#[test]
fn without_its_guards_a_record_that_has_lost_its_cluster_is_caught_seeding_over_the_data() {
    REMOVED.set(Some(Guard::Record));
    for edit in [0, 1] {
        let mut model = Model::new(3);
        model.settle().unwrap();
        model.apply(Event::EditRecord(edit)).unwrap();
        assert!(model.settle().unwrap_err().contains("another cluster took the place of one that has data"));
    }
}

#[test]
fn without_its_guard_one_missed_probe_is_caught_stopping_the_last_survivor() {
    REMOVED.set(Some(Guard::LastCopy));
    let mut model = Model::new(3);
    model.settle().unwrap();
    let history = [Event::LoseAllBut(0), Event::Wipe(0), Event::Configure { variant: 0, breaks: false }, Event::Run(8)];
    history.into_iter().try_for_each(|event| model.apply(event)).unwrap();
    let missed = Event::Reconcile(Faults { unresponsive: Some(Ordinal(0)), ..Faults::default() });
    assert!(model.apply(missed).unwrap_err().contains("the last survivor was stopped"));
}
