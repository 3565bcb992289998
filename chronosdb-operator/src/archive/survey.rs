//! Keeps the archiver's view of its restorable window, by looking for the oldest backup that leads to what it stores.

use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{
    archiver::{Order, State},
    catalog,
};
use crate::{
    api::policy::Window,
    record::Incarnation,
    store::{Store, layout::BackupPath},
};

const WHILE_WITHOUT_BASE: Duration = Duration::from_secs(2);
/// Retention moves the window's start.
const WHILE_WITH_BASE: Duration = Duration::from_secs(60);

/// What the archiving and the survey know.
#[derive(Default)]
pub(super) struct Shared {
    run: Option<Run>,
    archived_until: Option<DateTime<Utc>>,
    pub error: Option<String>,
}

/// What this process has stored without a gap.
struct Run {
    after: i64,
    revision: i64,
    time: DateTime<Utc>,
    base: Finding,
}

#[derive(Clone, Copy, PartialEq)]
enum Finding {
    NotLookedFor,
    Missing,
    Found(Window),
}

impl Shared {
    pub(super) fn begin_run(&mut self, after: i64) {
        self.run = Some(Run { after, revision: after, time: DateTime::UNIX_EPOCH, base: Finding::NotLookedFor });
    }

    pub(super) fn stored(&mut self, revision: i64, until: DateTime<Utc>, last_seen: Option<DateTime<Utc>>) {
        (self.archived_until, self.error) = (Some(until), None);
        if let Some(run) = &mut self.run {
            (run.revision, run.time) = (revision, run.time.max(until).max(last_seen.unwrap_or_default()));
        }
    }

    pub(super) fn state(&self, incarnation: &Incarnation) -> State {
        let run = self.run.as_ref();
        State {
            incarnation: Some(incarnation.clone()),
            window: run.and_then(|run| match run.base {
                Finding::Found(found) => Some(Window {
                    to_time: found.to_time.max(run.time),
                    to_revision: found.to_revision.max(run.revision),
                    ..found
                }),
                Finding::NotLookedFor | Finding::Missing => None,
            }),
            needs_base_from: run.filter(|run| run.base == Finding::Missing).map(|run| run.after),
            archived_until: self.archived_until,
            error: self.error.clone(),
        }
    }
}

pub(super) async fn run(order: &Order, shared: &Mutex<Shared>) {
    let (mut known, mut looked) = (Vec::new(), Instant::now());
    loop {
        sleep(Duration::from_millis(250)).await;
        let Some((after, base)) = shared.lock().run.as_ref().map(|run| (run.after, run.base)) else { continue };
        let pause = match base {
            Finding::NotLookedFor => Duration::ZERO,
            Finding::Missing => WHILE_WITHOUT_BASE,
            Finding::Found(_) => WHILE_WITH_BASE,
        };
        if looked.elapsed() < pause {
            continue;
        }
        looked = Instant::now();
        match look(order, after, base, &mut known).await {
            Ok(base) => shared.lock().run.iter_mut().filter(|run| run.after == after).for_each(|run| run.base = base),
            Err(error) => {
                tracing::warn!("cannot list the backups: {error:#}");
                sleep(WHILE_WITHOUT_BASE).await;
            }
        }
    }
}

/// Reads manifests and the long list of segments only when the set of backups has changed.
async fn look(order: &Order, after: i64, before: Finding, known: &mut Vec<BackupPath>) -> Result<Finding> {
    let store = Store::open(&order.store)?;
    let paths = catalog::backups(&store, &order.database).await?;
    if paths == *known && before != Finding::NotLookedFor {
        return Ok(before);
    }
    let bases = catalog::bases(&store, paths.clone()).await?;
    let history = catalog::history(&store, &order.database, &order.incarnation).await?;
    *known = paths;
    let ours = bases.iter().filter(|base| base.manifest.origin.incarnation == order.incarnation);
    let leading_here = ours.map(|base| history.window(&base.manifest)).filter(|window| window.to_revision >= after);
    Ok(leading_here.min_by_key(|window| window.from_time).map_or(Finding::Missing, Finding::Found))
}
