//! The checks accept what a sound database does, and refuse each kind of wrong answer.

use super::*;

const OLD: ClusterId = 0xa;
const NEW: ClusterId = 0xb;

/// A sound database with one client and two watchers, and its history.
struct Run {
    round: Round,
    now: Time,
}

impl Run {
    /// Revisions 2 to 5, in calls 0, 1, 3 and 5.
    fn new() -> Self {
        let end = (OLD, State { revision: 1, ..State::default() });
        let mut run = Self { round: Round { end, ..Round::default() }, now: Time::ZERO };
        run.call(Request::Put { key: format!("{PREFIX}once/1"), value: 1 });
        run.call(Request::Put { key: hot(0), value: 2 });
        run.call(Request::Get { key: hot(0) });
        run.call(Request::Swap { key: hot(0), modified: 3, value: 3 });
        run.call(Request::Swap { key: hot(0), modified: 3, value: 4 });
        run.call(Request::Move { from: hot(0), key: hot(1), value: 5 });
        run.call(Request::List);
        run
    }

    fn call(&mut self, request: Request) {
        let (cluster, state) = &mut self.round.end;
        let (change, sent) = (state.change(&request), self.now + Time::from_millis(500));
        let outcome = Ok((*cluster, state.serve(&request)));
        self.now += Time::from_secs(1);
        self.round.calls.push(Call { client: 0, sent, ended: self.now, request, outcome });
        change.into_iter().for_each(|change| self.deliver(&Watched::Change(change)));
    }

    fn deliver(&mut self, watched: &Watched) {
        let (at, cluster) = (self.now, self.round.end.0);
        self.round.deliveries.extend([0, 1].map(|watcher| Delivery { watcher, at, cluster, watched: watched.clone() }));
    }

    /// Replaces the cluster by one with the data that it has had after so many calls.
    fn restored(mut self, calls: usize, allowed: RangeInclusive<Revision>) -> Self {
        let mut base = State { revision: 1, ..State::default() };
        self.round.calls[..calls].iter().for_each(|call| drop(base.serve(&call.request)));
        base.revision = 1000;
        self.round.end = (NEW, base.clone());
        self.round.replacement = Some(Replacement { allowed, base });
        self.deliver(&Watched::Compacted(1000));
        self.call(Request::Put { key: hot(2), value: 6 });
        self
    }

    fn check(&self) -> Result<Checker, String> {
        let mut checker = Checker::new(OLD);
        checker.check(&self.round).map(|()| checker)
    }

    #[track_caller]
    fn fails_with(mut self, words: &str, fault: impl FnOnce(&mut Round)) {
        assert_eq!(self.check().err(), None);
        fault(&mut self.round);
        let refusal = self.check().err().unwrap_or_default();
        assert!(refusal.contains(words), "{refusal:?} lacks {words:?}");
    }
}

fn hot(number: u8) -> String {
    format!("{HOT}{number}")
}

#[test]
fn a_stale_read_is_refused_though_the_database_once_had_that_state() {
    Run::new().fails_with("not linearizable", |round| round.calls[6].outcome = round.calls[2].outcome.clone());
}

#[test]
fn a_write_that_no_watcher_sees_is_lost() {
    Run::new().fails_with("acknowledged write is lost", |round| round.deliveries.truncate(6));
}

#[test]
fn a_key_that_is_missing_at_the_end_is_refused() {
    Run::new().fails_with("at the end, chaos/once/1", |round| drop(round.end.1.pairs.pop_last()));
}

#[test]
fn a_watch_may_not_skip_repeat_split_or_differ() {
    Run::new().fails_with("a gap or a repeat", |round| drop(round.deliveries.remove(3)));
    Run::new().fails_with("a gap or a repeat", |round| round.deliveries.insert(2, round.deliveries[1].clone()));
    let half = Watched::Change(Change { revision: 5, events: vec![Event::Put(hot(1), 5)] });
    Run::new().fails_with("cannot have made", |round| round.deliveries[6].watched = half.clone());
    Run::new().fails_with("another watcher", |round| round.deliveries[7].watched = half);
    Run::new().fails_with("start over", |round| round.deliveries[7].watched = Watched::Compacted(5));
}

#[test]
fn an_unanswered_write_may_take_effect_or_not_but_only_after_it_was_sent() {
    let mut run = Run::new();
    (run.round.calls[1].outcome, run.round.calls[4].outcome) = (Err("timeout".into()), Err("timeout".into()));
    assert_eq!(run.check().map(|checker| checker.counts.took_effect), Ok(1));
    run.fails_with("not linearizable", |round| {
        round.calls[1].sent = round.calls[3].sent;
        round.deliveries[2].at = round.calls[3].ended;
    });
}

#[test]
fn a_round_goes_on_from_the_one_before() {
    let mut run = Run::new();
    let mut checker = run.check().unwrap();
    let stale = run.round.calls[2].outcome.clone();
    (run.round.calls, run.round.deliveries) = Default::default();
    run.call(Request::Get { key: hot(0) });
    assert_eq!(checker.check(&run.round), Ok(()));
    run.round.calls[0].outcome = stale;
    assert!(checker.check(&run.round).unwrap_err().contains("not linearizable"));
}

#[test]
fn only_a_restore_replaces_the_cluster_and_the_old_one_is_then_silent() {
    let restored = || Run::new().restored(2, 3..=3);
    restored().fails_with("nobody asked for", |round| round.replacement = None);
    restored().fails_with("cluster c has answered", |round| round.deliveries[3].cluster = 0xc);
    restored().fails_with("after the new one", |round| round.calls[6].sent = Time::from_secs(9));
}

#[test]
fn a_restore_gives_the_state_that_was_asked_for() {
    let allow = |round: &mut Round| round.replacement.as_mut().unwrap().allowed = 4..=4;
    Run::new().restored(2, 3..=3).fails_with("is of revision 3", allow);
    Run::new().restored(2, 3..=3).fails_with("in the restored data, chaos/once/1", |round| {
        round.replacement.as_mut().unwrap().base.pairs.pop_last();
        round.end.1.pairs.pop_last();
    });
}

#[test]
fn a_survivor_may_have_writes_that_no_watcher_saw_but_only_those_of_clients() {
    let mut run = Run::new();
    run.round.deliveries.truncate(6);
    run.restored(7, 4..=Revision::MAX).fails_with("no request has written", |round| drop(round.calls.remove(5)));
}

#[test]
fn a_copy_must_be_of_its_revision() {
    let run = Run::new();
    let checker = run.check().unwrap();
    assert_eq!(checker.check_copy(5, &run.round.end.1.pairs), Ok(()));
    assert!(checker.check_copy(4, &run.round.end.1.pairs).unwrap_err().contains("chaos/hot/1"));
    assert!(checker.check_copy(6, &run.round.end.1.pairs).unwrap_err().contains("never"));
}

#[test]
fn only_the_part_of_a_pause_with_a_quorum_counts_against_it() {
    let mut run = Run::new();
    run.round.calls[1..5].iter_mut().for_each(|call| call.outcome = Err("timeout".into()));
    let sample = |second| Sample { at: Time::from_secs(second), answering: BTreeSet::new(), has_quorum: second != 3 };
    run.round.samples = (0..8).map(sample).collect();
    let pauses: Vec<_> = run.round.pauses().iter().map(|it| (it.length, it.with_quorum)).collect();
    assert_eq!(pauses, [(Time::from_millis(4500), Time::from_secs(1))]);
}
