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
#[derive(Clone, Copy)]
struct Run {
    after: i64,
    revision: i64,
    time: DateTime<Utc>,
    base: Finding,
}

#[derive(Clone, Copy, Debug, PartialEq)]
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
        let pause = shared.lock().run.map(|run| match run.base {
            Finding::NotLookedFor => Duration::ZERO,
            Finding::Missing => WHILE_WITHOUT_BASE,
            Finding::Found(_) => WHILE_WITH_BASE,
        });
        if pause.is_none_or(|pause| looked.elapsed() < pause) {
            continue;
        }
        looked = Instant::now();
        if let Err(error) = refresh(order, shared, &mut known).await {
            tracing::warn!("cannot list the backups: {error:#}");
            sleep(WHILE_WITHOUT_BASE).await;
        }
    }
}

async fn refresh(order: &Order, shared: &Mutex<Shared>, known: &mut Vec<BackupPath>) -> Result<()> {
    let Some(before) = shared.lock().run else { return Ok(()) };
    let base = look(order, before.revision, before.base, known).await?;
    // A gap may have begun another run meanwhile.
    if let Some(run) = shared.lock().run.as_mut().filter(|run| run.after == before.after) {
        run.base = base;
    }
    Ok(())
}

/// Finds the oldest backup whose segments reach `stored`. Having been taken during this run is not enough, since
/// retention may have removed the segments after it.
///
/// Reads manifests and the long list of segments only when the set of backups has changed.
async fn look(order: &Order, stored: i64, before: Finding, known: &mut Vec<BackupPath>) -> Result<Finding> {
    let store = Store::open(&order.store)?;
    let paths = catalog::backups(&store, &order.database).await?;
    if paths == *known && before != Finding::NotLookedFor {
        return Ok(before);
    }
    let bases = catalog::bases(&store, paths.clone()).await?;
    let history = catalog::history(&store, &order.database, &order.incarnation).await?;
    *known = paths;
    let ours = bases.iter().filter(|base| base.manifest.origin.incarnation == order.incarnation);
    let leading_here = ours.map(|base| history.window(&base.manifest)).filter(|window| window.to_revision >= stored);
    Ok(leading_here.min_by_key(|window| window.from_time).map_or(Finding::Missing, Finding::Found))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        archive::fixtures::Shelf,
        backup::fixtures::{INCARNATION, at, from},
    };

    #[tokio::test]
    async fn the_window_does_not_begin_at_a_backup_whose_segments_were_removed() {
        let shelf = Shelf::with(&[10, 30], &[(21, 40)]).await;
        let order: Order = from(json!({
            "remote": {"endpoints": [], "clusterId": "c1"},
            "store": shelf.access(), "database": "shop/orders", "incarnation": INCARNATION, "listen": "127.0.0.1:0",
        }));
        let shared = Mutex::new(Shared::default());
        shared.lock().begin_run(1);
        shared.lock().stored(40, at(40), None);

        refresh(&order, &shared, &mut Vec::new()).await.unwrap();
        let window = shared.lock().state(&order.incarnation).window.unwrap();
        assert_eq!((window.from_revision, window.to_revision), (30, 40));
    }
}
