//! Turns a restore's source into one snapshot file: fetched, replayed to its target, or taken from a survivor.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use chrono::{TimeDelta, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep};

use crate::{
    archive::{
        catalog,
        segment::Segment,
        timeline::{Refusal, Route, Target},
    },
    engine::{
        Version,
        remote::{Freshness, Remote},
        replay::Replay,
        scratch::{Durability, Founder, Tools},
    },
    store::{Access, Store, layout::Scope, transfer},
};

/// A target of a moment ago may still be on its way into the archive.
const ARCHIVE_DELAY: Duration = Duration::from_secs(10);

pub(super) struct Material {
    pub file: PathBuf,
    /// Exact if the key count is known, and otherwise the least that the file holds.
    pub revision: i64,
    pub key_count: Option<i64>,
}

pub(super) async fn survivor(tools: Tools, remote: &Remote, scratch: &Path) -> Result<Material> {
    let donor = remote.donor(Freshness::BestEffort).await;
    let mut donor =
        donor.context("no member survives, or all have restarted since the quorum was lost: restore a backup")?;
    ensure!(!donor.is_current(), "the database has a quorum, and rebuilding it from one member could lose writes");
    check_version(tools, donor.version)?;
    let file = scratch.join("snapshot.db");
    donor.snapshot().await?.save(&file).await?;
    Ok(Material { file, revision: donor.revision, key_count: None })
}

pub(super) async fn stored(
    tools: Tools,
    access: &Access,
    scope: &Scope,
    target: Target,
    scratch: &Path,
) -> Result<Material> {
    let store = Store::open(access)?;
    let route = find_route(&store, scope, target).await?;
    let manifest = &route.base.manifest;
    check_version(tools, manifest.engine_version)?;
    tracing::info!("restoring {target} from {} and {} segments", route.base.path, route.spans.len());
    let file = scratch.join("snapshot.db");
    transfer::download(&store, &route.base.path, &manifest.stored, &file).await?;
    let base = Material { file, revision: manifest.revision, key_count: Some(manifest.key_count) };
    if route.spans.is_empty() { Ok(base) } else { replay(tools, &store, &route, target, base, scratch).await }
}

fn check_version(tools: Tools, source: Version) -> Result<()> {
    let (engine, (major, minor)) = (tools.version, source.series());
    ensure!(
        engine.can_restore(source),
        "the data is from etcd {source}, too {} for this database's {engine}: restore it into a database of {major}.{minor}",
        if source > engine { "new" } else { "old" },
    );
    Ok(())
}

async fn find_route(store: &Store, scope: &Scope, target: Target) -> Result<Route> {
    let deadline = Instant::now() + ARCHIVE_DELAY;
    let may_arrive = |refusal: &Refusal| match refusal {
        Refusal::Outside { windows, .. } => windows.last().is_some_and(|window| {
            let is_growing = Utc::now() - window.to_time < TimeDelta::seconds(30);
            is_growing
                && match target {
                    Target::Time(time) => window.to_time < time && time <= Utc::now(),
                    Target::Revision(revision) => window.to_revision < revision,
                    Target::Snapshot | Target::Latest => false,
                }
        }),
        Refusal::TwoHistories(..) | Refusal::Unobserved { .. } | Refusal::Gap(_) => false,
    };
    loop {
        match catalog::timeline(store, scope, target).await?.route(target) {
            Err(refusal) if may_arrive(&refusal) && Instant::now() < deadline => sleep(Duration::from_secs(1)).await,
            other => return Ok(other?),
        }
    }
}

async fn replay(
    tools: Tools,
    store: &Store,
    route: &Route,
    target: Target,
    base: Material,
    scratch: &Path,
) -> Result<Material> {
    let (directory, founder) = (scratch.join("replay"), Founder::throwaway());
    tools.restore(&base.file, &directory, &founder, 0).await?;
    tokio::fs::remove_file(&base.file).await?;
    let mut engine = tools.start(&directory, &founder, Durability::Throwaway).await?;
    let mut replay = Replay::begin(&engine).await?;

    let incarnation = &route.base.manifest.origin.incarnation;
    let archive = route.base.path.database.archive(incarnation);
    let fetches = stream::iter(route.spans.iter().copied()).map(async |span| {
        let path = archive.clone().join(span.file_name());
        let bytes = store.read(&path).await?.with_context(|| format!("the segment {path} is missing"))?;
        Segment::from_bytes(&bytes, incarnation, span).with_context(|| format!("cannot use the segment {path}"))
    });
    let mut segments = std::pin::pin!(fetches.buffered(4));
    let mut revision = base.revision;
    'replay: while let Some(segment) = segments.try_next().await? {
        for change in segment.changes {
            if change.revision <= revision {
                continue;
            }
            if !target.includes(&change)? {
                break 'replay;
            }
            revision = change.revision;
            replay.apply(change).await?;
        }
    }

    let key_count = engine.key_count(revision).await?;
    engine.snapshot().await?.save(&base.file).await?;
    drop((replay, engine));
    tokio::fs::remove_dir_all(&directory).await?;
    Ok(Material { file: base.file, revision, key_count: Some(key_count) })
}
