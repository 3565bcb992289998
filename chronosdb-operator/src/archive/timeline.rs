//! Which points of a database's past can be restored, and from which backup and segments. Pure.

use std::{collections::BTreeMap, fmt};

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::segment::{self, Change, Head, Span};
use crate::{
    api::policy::Window,
    record::Incarnation,
    store::{layout::BackupPath, manifest::Manifest},
};

/// A change whose time is known less exactly than this was made while the archiver was not looking.
const TIME_TOLERANCE: TimeDelta = TimeDelta::seconds(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Target {
    /// The backup as it is.
    Snapshot,
    /// The newest backup, and all that was archived after it.
    Latest,
    Time(DateTime<Utc>),
    Revision(i64),
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("{target} is outside what can be restored: {}", list(windows))]
    Outside { target: Target, windows: Vec<Window> },
    #[error("revision {0} exists in the histories {1} and {2}: give a time, or name a backup of the one you mean")]
    TwoHistories(i64, Incarnation, Incarnation),
    #[error(
        "the archiver was not watching from {} to {}, so it is unknown which changes came before that time: \
         choose a time outside that span, or a revision ({revision} is the last before it)",
        stamp(*from),
        stamp(*to)
    )]
    Unobserved { from: DateTime<Utc>, to: DateTime<Utc>, revision: i64 },
    #[error(
        "the latest state is behind a gap in the archive; to restore what is before it, give a time or revision in {0}"
    )]
    Gap(Window),
}

impl Target {
    /// Whether the state to restore includes `change`. Ask in order of revision, and stop at the first no.
    pub fn includes(self, change: &Change) -> Result<bool, Refusal> {
        let (from, to) = (segment::time(change.not_before), segment::time(change.seen));
        match self {
            Self::Snapshot => Ok(false),
            Self::Latest => Ok(true),
            Self::Revision(revision) => Ok(change.revision <= revision),
            Self::Time(time) if from < time && time < to && to - from > TIME_TOLERANCE => {
                Err(Refusal::Unobserved { from, to, revision: change.revision - 1 })
            }
            Self::Time(time) => Ok(to <= time),
        }
    }

    fn is_within(self, window: &Window) -> bool {
        match self {
            Self::Snapshot | Self::Latest => true,
            Self::Time(time) => (window.from_time..=window.to_time).contains(&time),
            Self::Revision(revision) => (window.from_revision..=window.to_revision).contains(&revision),
        }
    }

    /// Whether nothing after the revision `last`, seen at `seen`, can matter.
    fn ends_by(self, last: i64, seen: DateTime<Utc>) -> bool {
        match self {
            Self::Snapshot => true,
            Self::Latest => false,
            Self::Time(time) => time < seen,
            Self::Revision(revision) => revision <= last,
        }
    }
}

/// A backup that replay can start from.
#[derive(Clone, Debug, PartialEq)]
pub struct Base {
    pub path: BackupPath,
    pub manifest: Manifest,
}

/// The archive of one incarnation. Segments may overlap, and there may be gaps between them.
#[derive(Clone, Debug, Default)]
pub struct History {
    spans: Vec<Span>,
    pub head: Option<Head>,
}

impl History {
    pub fn new(mut spans: Vec<Span>, head: Option<Head>) -> Self {
        spans.sort_unstable();
        Self { spans, head }
    }

    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// The newest revision that the archiver got to, gaps or not.
    pub fn last_revision(&self) -> Option<i64> {
        self.spans.iter().map(|span| span.last).chain(self.head.map(|head| head.revision)).max()
    }

    /// The segments that continue from `revision`, up to the first gap.
    fn chain(&self, revision: i64) -> impl Iterator<Item = Span> {
        let mut reached = revision;
        self.spans
            .iter()
            .map_while(move |&span| {
                let before = reached;
                reached = reached.max(span.last);
                (span.first <= before + 1).then_some((span.last > before).then_some(span))
            })
            .flatten()
    }

    pub fn window(&self, base: &Manifest) -> Window {
        let last = self.chain(base.revision).last();
        let to_revision = last.map_or(base.revision, |span| span.last);
        let quiet_until = self.head.filter(|head| head.revision <= to_revision).map(|head| head.time);
        let to_time = quiet_until.into_iter().chain(last.map(|span| segment::time(span.seen)));
        Window {
            from_time: base.snapshot_time,
            from_revision: base.revision,
            to_time: to_time.fold(base.snapshot_time, DateTime::max),
            to_revision,
        }
    }
}

#[derive(Debug, Default)]
pub struct Timeline {
    pub bases: Vec<Base>,
    pub histories: BTreeMap<Incarnation, History>,
}

/// The way to a target: restore the base, then replay from these segments what the target includes.
#[derive(Debug, PartialEq)]
pub struct Route {
    pub base: Base,
    pub spans: Vec<Span>,
}

impl Timeline {
    pub fn route(&self, target: Target) -> Result<Route, Refusal> {
        let empty = History::default();
        let history = |base: &Base| self.histories.get(&base.manifest.origin.incarnation).unwrap_or(&empty);
        let mut bases: Vec<_> = self.bases.iter().map(|base| (base, history(base).window(&base.manifest))).collect();
        bases.sort_by_key(|(_, window)| window.from_time);
        let mut covering = bases.iter().rev().filter(|(_, window)| target.is_within(window)).map(|(base, _)| *base);
        let Some(base) = covering.next() else { return Err(Refusal::Outside { target, windows: merged(&bases) }) };
        let incarnation = &base.manifest.origin.incarnation;
        if let Target::Revision(revision) = target
            && let Some(other) = covering.map(|base| &base.manifest.origin.incarnation).find(|it| *it != incarnation)
        {
            return Err(Refusal::TwoHistories(revision, other.clone(), incarnation.clone()));
        }
        let window = history(base).window(&base.manifest);
        if target == Target::Latest && history(base).last_revision() > Some(window.to_revision) {
            return Err(Refusal::Gap(window));
        }
        let mut done = target.ends_by(base.manifest.revision, base.manifest.snapshot_time);
        let needed = |span: &Span| !std::mem::replace(&mut done, target.ends_by(span.last, segment::time(span.seen)));
        Ok(Route {
            base: base.clone(),
            spans: history(base).chain(base.manifest.revision).take_while(needed).collect(),
        })
    }
}

/// Joins the windows of bases that lie on one unbroken run.
fn merged(bases: &[(&Base, Window)]) -> Vec<Window> {
    let mut windows: Vec<_> = bases.iter().map(|(base, window)| (&base.manifest.origin.incarnation, *window)).collect();
    windows.dedup_by(|(incarnation, next), (earlier_incarnation, earlier)| {
        let joins = incarnation == earlier_incarnation && next.from_time <= earlier.to_time;
        if joins {
            earlier.to_time = earlier.to_time.max(next.to_time);
            earlier.to_revision = earlier.to_revision.max(next.to_revision);
        }
        joins
    });
    windows.into_iter().map(|(_, window)| window).collect()
}

fn list(windows: &[Window]) -> String {
    let mut shown: Vec<String> = windows.iter().rev().take(3).map(Window::to_string).collect();
    match windows.len() - shown.len() {
        _ if shown.is_empty() => shown.push("there is no readable backup".into()),
        0 => {}
        more => shown.push(format!("and {more} earlier")),
    }
    shown.join("; ")
}

fn stamp(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { from_time, to_time, from_revision, to_revision } = *self;
        write!(f, "{} to {} (revisions {from_revision} to {to_revision})", stamp(from_time), stamp(to_time))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Snapshot => f.write_str("the backup"),
            Self::Latest => f.write_str("the latest state"),
            Self::Time(time) => f.write_str(&stamp(*time)),
            Self::Revision(revision) => write!(f, "revision {revision}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;
    use crate::store::{layout::DatabasePath, manifest::tests::manifest};

    const FIRST: &str = "1-aaaaaa";

    fn at(second: i64) -> DateTime<Utc> {
        DateTime::from_timestamp(second, 0).unwrap()
    }

    fn base(incarnation: &str, revision: i64, second: i64) -> Base {
        let path = DatabasePath::new("shop", "orders").backup("b", "uid", at(second));
        Base { path, manifest: manifest(incarnation, revision, second) }
    }

    /// Revision n is made at second n.
    fn timeline(bases: &[i64], spans: &[(i64, i64)], head: Option<Head>) -> Timeline {
        let spans = spans.iter().map(|&(first, last)| Span { first, last, seen: last * 1_000_000 }).collect();
        Timeline {
            bases: bases.iter().map(|&revision| base(FIRST, revision, revision)).collect(),
            histories: [(FIRST.parse().unwrap(), History::new(spans, head))].into(),
        }
    }

    #[test]
    fn a_target_in_a_gap_is_refused_naming_the_windows() {
        let timeline = timeline(&[10, 15, 40], &[(8, 20), (35, 50)], None);
        assert_eq!(
            timeline.route(Target::Revision(37)).unwrap_err().to_string(),
            "revision 37 is outside what can be restored: \
             1970-01-01T00:00:40Z to 1970-01-01T00:00:50Z (revisions 40 to 50); \
             1970-01-01T00:00:10Z to 1970-01-01T00:00:20Z (revisions 10 to 20)"
        );
    }

    #[test]
    fn old_data_is_not_passed_off_as_the_latest() {
        assert!(matches!(timeline(&[10], &[(11, 20), (31, 90)], None).route(Target::Latest), Err(Refusal::Gap(_))));
        assert!(timeline(&[10, 40], &[(11, 20), (31, 90)], None).route(Target::Latest).is_ok());
    }

    #[test]
    fn a_quiet_database_can_be_restored_up_to_its_head() {
        let timeline = timeline(&[10], &[(11, 20)], Some(Head { revision: 20, time: at(500) }));
        assert!(timeline.route(Target::Time(at(500))).is_ok());
        assert!(timeline.route(Target::Time(at(501))).is_err());
    }

    #[test]
    fn a_head_beyond_a_gap_does_not_stretch_the_window_before_it() {
        let timeline = timeline(&[10], &[(11, 20)], Some(Head { revision: 30, time: at(500) }));
        assert!(timeline.route(Target::Time(at(21))).is_err());
    }

    #[test]
    fn a_revision_of_two_histories_is_ambiguous() {
        let mut timeline = timeline(&[10], &[(11, 20)], None);
        timeline.bases.push(base("1-bbbbbb", 15, 900));
        assert!(matches!(timeline.route(Target::Revision(15)), Err(Refusal::TwoHistories(..))));
        assert_eq!(timeline.route(Target::Latest).unwrap().base.manifest.revision, 15);
    }

    #[test]
    fn a_time_at_which_the_archiver_was_away_is_refused() {
        let change = Change { revision: 7, not_before: 100_000_000, seen: 200_000_000, operations: vec![] };
        assert_eq!(Target::Time(at(100)).includes(&change), Ok(false));
        assert!(matches!(Target::Time(at(150)).includes(&change), Err(Refusal::Unobserved { revision: 6, .. })));
        assert_eq!(Target::Time(at(200)).includes(&change), Ok(true));
    }

    proptest! {
        #[test]
        fn a_revision_is_routed_exactly_when_no_gap_is_in_the_way(
            bases in vec(1..60_i64, 0..4),
            spans in vec((1..60_i64, 0..12_i64).prop_map(|(first, more)| (first, first + more)), 0..10),
            target in 1..70_i64,
        ) {
            let archived = |revision| spans.iter().any(|&(first, last)| (first..=last).contains(&revision));
            let reachable = bases.iter().any(|&base| base <= target && (base + 1..=target).all(archived));
            for target_form in [Target::Revision(target), Target::Time(at(target))] {
                let route = timeline(&bases, &spans, None).route(target_form);
                prop_assert_eq!(route.is_ok(), reachable);
                let Ok(route) = route else { continue };
                let mut reached = route.base.manifest.revision;
                prop_assert!(reached <= target);
                for span in route.spans {
                    prop_assert!(span.first <= reached + 1 && reached < span.last);
                    reached = span.last;
                }
                prop_assert!(reached >= target);
            }
        }
    }
}
