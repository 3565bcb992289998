//! Turns a restore's source into one snapshot file: fetched and replayed to its target, or taken from a member.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use chrono::{TimeDelta, Utc};
use chronosdb_etcd::{
    Incarnation, Version,
    cluster::{ClusterAccess, Freshness, SourceMember},
    recovery::{self, Recovered},
    replay::Replay,
    scratch::{Data, EtcdTools, Purpose},
};
use chronosdb_storage::{
    Store, StoreConfig,
    archive::{
        segment::Segment,
        timeline::{ReplayPlan, Target, TargetError},
    },
    catalog,
    layout::Scope,
    transfer,
};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep};

use crate::jobs::inspect;

/// How long to wait for a very recent target, which may not be archived yet.
const ARCHIVE_DELAY: Duration = Duration::from_secs(10);

const SNAPSHOT: &str = "snapshot.db";

pub(super) struct SnapshotFile {
    pub file: PathBuf,
    /// Exact if the key count is known, and otherwise a lower bound.
    pub revision: i64,
    pub key_count: Option<i64>,
    /// Which of a member's writes it may lack, and why.
    pub caveat: Option<String>,
}

pub(super) async fn survivor(
    tools: &EtcdTools,
    volume: &Path,
    directory: Option<&Incarnation>,
    remote: Option<&ClusterAccess>,
) -> Result<SnapshotFile> {
    let running = match remote {
        Some(remote) => remote.source_member(Freshness::BestEffort).await.ok(),
        None => None,
    };
    let has_quorum = running.as_ref().is_some_and(SourceMember::is_current);
    ensure!(!has_quorum, "the database has a quorum, and rebuilding it from one member could lose writes");
    let on_disk = match directory {
        Some(directory) => Some(from_files(tools, volume, directory).await?),
        None => None,
    };
    // A member whose files were deleted under it, or whose claim is being deleted, can be read only while it runs.
    let Some(mut source_member) =
        running.filter(|source_member| on_disk.as_ref().is_none_or(|it| source_member.revision > it.revision))
    else {
        return on_disk
            .context("no member's volume holds data that can be opened, and no member answers: restore a backup");
    };
    check_version(tools, source_member.version)?;
    let file = tools.scratch.join(SNAPSHOT);
    source_member.snapshot().await?.save(&file).await?;
    let caveat = format!(
        "the last writes in the log of {}, since only its running process could be read",
        source_member.endpoint
    );
    Ok(SnapshotFile { file, revision: source_member.revision, key_count: None, caveat: Some(caveat) })
}

pub(super) async fn from_files(tools: &EtcdTools, volume: &Path, incarnation: &Incarnation) -> Result<SnapshotFile> {
    let original = inspect::find(volume, Some(incarnation))?;
    let original = original.with_context(|| format!("the data {incarnation} is no longer on the volume"))?;
    let Recovered { mut engine, log, copy } = recovery::open(tools, &original.path).await?;
    let (file, revision) = (tools.scratch.join(SNAPSHOT), engine.revision);
    engine.snapshot().await?.save(&file).await?;
    drop(engine);
    tokio::fs::remove_dir_all(copy).await?;
    let caveat =
        log.err().map(|cause| format!("the last writes in the member's log, which could not be used ({cause:.300})"));
    Ok(SnapshotFile { file, revision, key_count: None, caveat })
}

pub(super) async fn stored(
    tools: &EtcdTools,
    access: &StoreConfig,
    scope: &Scope,
    target: Target,
    enables_auth: bool,
) -> Result<SnapshotFile> {
    let store = Store::open(access)?;
    let route = find_route(&store, scope, target, enables_auth).await?;
    let manifest = &route.base.manifest;
    check_version(tools, manifest.engine_version)?;
    tracing::info!("restoring {target} from {} and {} segments", route.base.path, route.spans.len());
    let file = tools.scratch.join(SNAPSHOT);
    transfer::download(&store, &route.base.path, &manifest.stored, &file).await?;
    let base = SnapshotFile { file, revision: manifest.revision, key_count: Some(manifest.key_count), caveat: None };
    if route.spans.is_empty() { Ok(base) } else { replay(tools, &store, &route, target, base).await }
}

fn check_version(tools: &EtcdTools, source: Version) -> Result<()> {
    let (engine, (major, minor)) = (tools.version, source.series());
    ensure!(
        engine.can_restore(source),
        "the data is from etcd {source}, too {} for this database's {engine}: restore it into a database of {major}.{minor}",
        if source > engine { "new" } else { "old" },
    );
    Ok(())
}

async fn find_route(store: &Store, scope: &Scope, target: Target, enables_auth: bool) -> Result<ReplayPlan> {
    let deadline = Instant::now() + ARCHIVE_DELAY;
    let may_arrive = |refusal: &TargetError| match refusal {
        TargetError::Outside { windows, .. } => windows.last().is_some_and(|window| {
            let is_growing = Utc::now() - window.to_time < TimeDelta::seconds(30);
            is_growing
                && match target {
                    Target::Time(time) => window.to_time < time && time <= Utc::now(),
                    Target::Revision(revision) => window.to_revision < revision,
                    Target::Snapshot | Target::Latest => false,
                }
        }),
        TargetError::TwoHistories(..)
        | TargetError::Unobserved { .. }
        | TargetError::Gap(_)
        | TargetError::AuthSwitchedOn(_) => false,
    };
    loop {
        let timeline = catalog::timeline(store, scope, target).await?;
        match if enables_auth { timeline.route_ignoring_auth(target) } else { timeline.route(target) } {
            Err(refusal) if may_arrive(&refusal) && Instant::now() < deadline => sleep(Duration::from_secs(1)).await,
            other => return Ok(other?),
        }
    }
}

async fn replay(
    tools: &EtcdTools,
    store: &Store,
    route: &ReplayPlan,
    target: Target,
    base: SnapshotFile,
) -> Result<SnapshotFile> {
    let directory = tools.scratch.join("replay");
    let mut engine = tools.start(&directory, Data::ConsumedSnapshot(&base.file), Purpose::Throwaway).await?;
    let mut replay = Replay::begin(&engine).await?;

    let incarnation = &route.base.manifest.origin.incarnation;
    let archive = route.base.path.database.archive(&route.run);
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
    Ok(SnapshotFile { revision, key_count: Some(key_count), ..base })
}
