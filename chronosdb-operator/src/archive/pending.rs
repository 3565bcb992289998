//! A run of the archive as the archiver holds it: where it stands in the destination, and what is not yet there.

use std::collections::VecDeque;

use anyhow::{Context, Result};
use chrono::{DateTime, TimeDelta, Utc};
use prost::Message;

use super::{
    catalog,
    head::{Absence, Head, Mark},
    run::Run,
    segment::{self, Change, Segment},
};
use crate::{
    record::Incarnation,
    store::{
        Store,
        layout::{DatabasePath, RunName},
    },
};

/// How far the clock of the last archiver's node may have been ahead.
const CLOCK_SKEW: TimeDelta = TimeDelta::minutes(5);
/// The first release left no fingerprints in the head, so they come from this many segments.
const SEGMENTS_READ: usize = 16;

/// How far a run is stored.
#[derive(Clone)]
pub(super) struct Position {
    pub run: RunName,
    pub revision: i64,
    pub head: Head,
}

impl Position {
    pub(super) fn first(incarnation: &Incarnation, start: Mark) -> Self {
        let head = Head { mark: start, since: Some(start.time), ..Head::default() };
        Self { run: RunName::first(incarnation), revision: start.revision, head }
    }

    /// The run that follows this one after a break.
    pub(super) fn next(&self, start: Mark, cause: String) -> Self {
        let mut next = Self::first(&self.run.incarnation, start);
        next.run.since = Some(start.time).max(self.run.since.map(|since| since + TimeDelta::microseconds(1)));
        next.head.cause = Some(cause);
        next
    }

    pub(super) fn resumed(mut self, now: DateTime<Utc>) -> Self {
        self.head.note_absence(Absence { after: Mark { revision: self.revision, ..self.head.mark }, until: now });
        self
    }

    /// Where an earlier archiver stopped.
    pub(super) async fn stored(
        store: &Store,
        database: &DatabasePath,
        incarnation: &Incarnation,
    ) -> Result<Option<Self>> {
        let names = catalog::run_names(store, database, incarnation).await?;
        for name in names.into_iter().rev().filter(|name| name.since < Some(Utc::now() + CLOCK_SKEW)) {
            let run = catalog::run(store, database, name).await?;
            if let Some(revision) = run.last_revision() {
                return Self::of(run, revision, store, database).await.map(Some);
            }
        }
        Ok(None)
    }

    async fn of(run: Run, revision: i64, store: &Store, database: &DatabasePath) -> Result<Self> {
        let mut head = run.head.clone().unwrap_or_default();
        for span in run.spans().iter().rev().take(SEGMENTS_READ) {
            if head.recent.has(span.last) {
                break;
            }
            // A segment that is damaged proves nothing, and then a new run begins.
            let bytes = store.read(&database.archive(&run.name).join(span.file_name())).await?.unwrap_or_default();
            let segment = Segment::from_bytes(&bytes, &run.name.incarnation, *span).unwrap_or_default();
            segment.changes.iter().for_each(|change| head.recent.note(change));
        }
        head.mark.revision = revision;
        Ok(Self { run: run.name, revision, head })
    }
}

/// What has been read and not yet stored.
pub(super) struct Pending {
    changes: Vec<Change>,
    pub bytes: usize,
    /// The position once it is stored. Its mark is the latest that the watch has caught up with.
    next: Position,
    /// Marks that are ahead of the watch.
    marks: VecDeque<Mark>,
}

impl Pending {
    pub(super) fn after(position: &Position) -> Self {
        Self { changes: Vec::new(), bytes: 0, next: position.clone(), marks: VecDeque::new() }
    }

    pub(super) fn add(&mut self, changes: Vec<Change>) {
        for mut change in changes {
            self.next.head.recent.note(&change);
            if change.revision > self.next.revision {
                change.not_before = self.next.head.mark.time.timestamp_micros();
                self.next.revision = change.revision;
                self.bytes += change.encoded_len();
                self.changes.push(change);
                self.catch_up();
            }
        }
    }

    /// `has_auth` was asked after the mark was taken.
    pub(super) fn mark(&mut self, mark: Mark, has_auth: bool) {
        let head = &mut self.next.head;
        head.auth_after = has_auth.then(|| head.auth_after.unwrap_or(head.mark));
        self.marks.push_back(mark);
        self.catch_up();
    }

    fn catch_up(&mut self) {
        while let Some(mark) = self.marks.pop_front_if(|mark| mark.revision <= self.next.revision) {
            self.next.head.mark = mark;
        }
    }

    /// Moves `at` along, and returns when the last change was seen, if there was one.
    pub(super) async fn flush(
        &mut self,
        store: &Store,
        database: &DatabasePath,
        at: &mut Position,
    ) -> Result<Option<DateTime<Utc>>> {
        let directory = database.archive(&at.run);
        let segment =
            Segment { incarnation: at.run.incarnation.to_string(), changes: std::mem::take(&mut self.changes) };
        self.bytes = 0;
        let span = segment.span();
        if let Some(span) = span {
            let file = directory.clone().join(span.file_name());
            store.write(&file, segment.to_bytes()?).await.context("cannot store a segment")?;
        }
        *at = self.next.clone();
        store
            .write(&directory.join(Head::FILE_NAME), at.head.encode()?)
            .await
            .context("cannot store the archive's head")?;
        Ok(span.map(|span| segment::time(span.seen)))
    }
}
