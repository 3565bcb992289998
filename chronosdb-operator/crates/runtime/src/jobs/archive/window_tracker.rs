//! Tracks the restorable window, by looking for the oldest backup from which the archive is unbroken.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use chronosdb_etcd::Incarnation;
use chronosdb_protocol::jobs::archive::{ArchiveArgs, ArchiveBreak, ArchiverState};
use chronosdb_storage::{
    Store,
    archive::{
        check::Check,
        growth::Growth,
        run::RestorableSpan,
        segment::{self, Span},
    },
    catalog,
    keys::KeyId,
    layout::{BackupPath, RunName},
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::pending::Position;

const WHILE_WITHOUT_BASE: Duration = Duration::from_secs(2);
/// Retention moves the window's start, and so does a check that finds the archive broken.
const WHILE_WITH_BASE: Duration = Duration::from_secs(60);

/// The state that the archiving loop and the window tracker share.
#[derive(Default)]
pub(super) struct ArchiveProgress {
    progress: Option<RunProgress>,
    archived_until: Option<DateTime<Utc>>,
    pub source_error: LastError,
    pub store_error: LastError,
    listing_error: LastError,
}

/// The latest error. It is logged once, however often it repeats.
#[derive(Default)]
pub(super) struct LastError(Option<String>);

impl LastError {
    pub(super) fn set(&mut self, error: Option<&anyhow::Error>) {
        let text = error.map(|error| format!("{error:#}"));
        text.as_ref().filter(|_| text != self.0).inspect(|text| tracing::warn!("{text}"));
        self.0 = text;
    }
}

/// What this process has stored of the current run.
#[derive(Clone)]
struct RunProgress {
    run: RunName,
    cause: Option<String>,
    has_auth: bool,
    after: i64,
    revision: i64,
    time: DateTime<Utc>,
    base: BaseSearch,
    growth: Growth,
    /// The key of each encrypted segment of the window, with the last revision that needs it.
    keys: BTreeMap<KeyId, i64>,
}

/// What the window was last worked out from.
#[derive(Default, PartialEq)]
struct Known {
    backups: Vec<BackupPath>,
    broken: Vec<Check>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum BaseSearch {
    NotLookedFor,
    MissingSince(DateTime<Utc>),
    Found(RestorableSpan),
}

impl RunProgress {
    fn note_keys(&mut self, spans: impl IntoIterator<Item = Span>) {
        for (key, last) in spans.into_iter().filter_map(|span| Some((span.key?, span.last))) {
            self.keys.entry(key).and_modify(|known| *known = last.max(*known)).or_insert(last);
        }
    }
}

impl ArchiveProgress {
    pub(super) fn follow(&mut self, position: &Position) {
        if self.progress.as_ref().is_none_or(|progress| progress.run != position.run) {
            self.progress = Some(RunProgress {
                run: position.run.clone(),
                cause: position.head.cause.clone(),
                has_auth: position.head.auth_after.is_some(),
                after: position.revision,
                revision: position.revision,
                time: DateTime::UNIX_EPOCH,
                base: BaseSearch::NotLookedFor,
                growth: position.head.growth.clone(),
                keys: BTreeMap::new(),
            });
        }
    }

    pub(super) fn stored(&mut self, position: &Position, span: Option<Span>) {
        let (until, has_auth) = (position.head.mark.time, position.head.auth_after.is_some());
        self.archived_until = Some(until);
        if let Some(it) = &mut self.progress {
            let last_seen = span.map(|span| segment::time(span.seen)).unwrap_or_default();
            (it.revision, it.time) = (position.revision, it.time.max(until).max(last_seen));
            it.growth.clone_from(&position.head.growth);
            it.note_keys(span);
            if std::mem::replace(&mut it.has_auth, has_auth) != has_auth {
                it.base = BaseSearch::NotLookedFor;
            }
        }
    }

    pub(super) fn state(&self, incarnation: &Incarnation) -> ArchiverState {
        let mut state = ArchiverState {
            incarnation: Some(incarnation.clone()),
            archived_until: self.archived_until,
            error: self.store_error.0.clone().or_else(|| self.source_error.0.clone()),
            listing_error: self.listing_error.0.clone(),
            notices_breaks: true,
            ..ArchiverState::default()
        };
        let Some(progress) = &self.progress else { return state };
        let cause = || progress.cause.clone().unwrap_or_else(|| "the archive has a break".into());
        state.after_break = progress.run.since.map(|_| ArchiveBreak { run: progress.run.to_string(), cause: cause() });
        match progress.base {
            BaseSearch::NotLookedFor => {}
            BaseSearch::MissingSince(since) => {
                (state.needs_base_from, state.needs_base_since) = (Some(progress.after), Some(since));
            }
            BaseSearch::Found(found) => {
                let (to_time, to_revision) =
                    (found.to_time.max(progress.time), found.to_revision.max(progress.revision));
                state.window = Some(RestorableSpan { to_time, to_revision, ..found });
                state.keys = progress.keys.iter().filter(|it| *it.1 > found.from_revision).map(|it| *it.0).collect();
                state.growth = progress.growth.clone();
            }
        }
        state
    }
}

pub(super) async fn run(args: &ArchiveArgs, shared: &Mutex<ArchiveProgress>) {
    let (mut known, mut looked) = (Known::default(), Instant::now());
    loop {
        sleep(Duration::from_millis(250)).await;
        let pause = shared.lock().progress.as_ref().map(|progress| match progress.base {
            BaseSearch::NotLookedFor => Duration::ZERO,
            BaseSearch::MissingSince(_) => WHILE_WITHOUT_BASE,
            BaseSearch::Found(_) => WHILE_WITH_BASE,
        });
        if pause.is_none_or(|pause| looked.elapsed() < pause) {
            continue;
        }
        looked = Instant::now();
        let error = refresh(args, shared, &mut known).await.context("cannot list the backups").err();
        shared.lock().listing_error.set(error.as_ref());
        if error.is_some() {
            sleep(WHILE_WITHOUT_BASE).await;
        }
    }
}

async fn refresh(args: &ArchiveArgs, shared: &Mutex<ArchiveProgress>, known: &mut Known) -> Result<()> {
    let Some(before) = shared.lock().progress.clone() else { return Ok(()) };
    let (base, spans) = look(args, &before, known).await?;
    // Another run may have begun meanwhile.
    let is_same = |now: &&mut RunProgress| (&now.run, now.has_auth) == (&before.run, before.has_auth);
    if let Some(progress) = shared.lock().progress.as_mut().filter(is_same) {
        progress.base = base;
        progress.note_keys(spans);
    }
    Ok(())
}

/// Finds the oldest backup whose segments reach what is stored. Having been taken during this run is not enough, since
/// retention may have removed the segments after it.
///
/// Reads manifests and the long list of segments only when the backups or the checks have changed. Then it returns
/// the segments too.
async fn look(args: &ArchiveArgs, progress: &RunProgress, known: &mut Known) -> Result<(BaseSearch, Vec<Span>)> {
    let store = Store::open(&args.store)?;
    let mut broken = catalog::checks(&store, &args.database, &progress.run).await?;
    broken.retain(|check| !check.is_proven);
    let found = Known { backups: catalog::backups(&store, &args.database).await?, broken };
    if found == *known && progress.base != BaseSearch::NotLookedFor {
        return Ok((progress.base, Vec::new()));
    }
    let bases = catalog::bases(&store, found.backups.clone()).await?;
    let run = catalog::run(&store, &args.database, progress.run.clone()).await?;
    *known = found;
    let usable = bases.iter().map(|base| &base.manifest).filter(|it| run.admits(it) && run.auth_limit(it).is_none());
    let leading_here = usable.map(|base| run.window(base)).filter(|window| window.to_revision >= progress.revision);
    let base = leading_here.min_by_key(|window| window.from_time).map(BaseSearch::Found).unwrap_or_else(|| {
        // The operator waits for a backup that was taken since this time. None of these is worth waiting for.
        let since = if let BaseSearch::MissingSince(since) = progress.base { since } else { Utc::now() };
        let passed_over = bases.iter().map(|base| base.manifest.snapshot_time.min(Utc::now()));
        BaseSearch::MissingSince(passed_over.fold(since, DateTime::max))
    });
    Ok((base, run.spans().into()))
}

#[cfg(test)]
mod tests {
    use chronosdb_storage::{
        archive::head::Checkpoint,
        fixtures::{INCARNATION, TestStore, at, from},
    };
    use serde_json::json;

    use super::*;

    /// An archiver that has stored all up to revision 40.
    fn archiver(test_store: &TestStore) -> (ArchiveArgs, Mutex<ArchiveProgress>) {
        let args: ArchiveArgs = from(json!({
            "remote": {"endpoints": [], "clusterId": "c1"},
            "store": test_store.access(), "database": "shop/orders", "incarnation": INCARNATION, "listen": "127.0.0.1:0",
        }));
        let shared = Mutex::new(ArchiveProgress::default());
        shared.lock().follow(&Position::first(&args.incarnation, Checkpoint { revision: 40, time: at(40) }));
        (args, shared)
    }

    #[tokio::test]
    async fn a_backup_that_is_no_base_makes_the_need_for_one_new() {
        let test_store = TestStore::with(&[10], &[(21, 40)]).await;
        let (args, shared) = archiver(&test_store);
        shared.lock().progress.as_mut().unwrap().base = BaseSearch::MissingSince(at(5));
        refresh(&args, &shared, &mut Known::default()).await.unwrap();
        assert_eq!(shared.lock().state(&args.incarnation).needs_base_since, Some(at(10)));
    }

    #[tokio::test]
    async fn the_window_does_not_begin_at_a_backup_whose_segments_were_removed() {
        let test_store = TestStore::with(&[10, 30], &[(21, 40)]).await;
        let (args, shared) = archiver(&test_store);
        refresh(&args, &shared, &mut Known::default()).await.unwrap();
        let window = shared.lock().state(&args.incarnation).window.unwrap();
        assert_eq!((window.from_revision, window.to_revision), (30, 40));
    }
}
