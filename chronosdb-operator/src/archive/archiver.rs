//! The process that follows a database and stores its changes. It keeps no state but what is in the destination.

use std::{collections::VecDeque, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use axum::{Router, routing::get};
use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use prost::Message;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::{
    catalog,
    segment::{self, Change, Head, Segment},
    survey::{self, Shared},
};
use crate::{
    api::policy::Window,
    engine::{
        changes::{Batch, Changes, Prober},
        remote::{Freshness, Remote},
    },
    record::Incarnation,
    store::{Access, Store, layout::DatabasePath},
};

/// With the time that a write takes, this keeps the archive under 10 s behind.
const FLUSH_EVERY: Duration = Duration::from_secs(4);
const FLUSH_AT_BYTES: usize = 4 << 20;
/// How far reading may run ahead of storing.
const QUEUE_BYTES: u32 = 16 << 20;
const MARK_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// A running archiver may be older than the operator: fields may be added here, but none may change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    pub remote: Remote,
    pub store: Access,
    pub database: DatabasePath,
    pub incarnation: Incarnation,
    /// Where `/state` is served.
    pub listen: SocketAddr,
}

/// The answer to `/state`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct State {
    pub incarnation: Option<Incarnation>,
    pub window: Option<Window>,
    /// Set when no backup leads to what is being archived: one at or after this revision is needed.
    pub needs_base_from: Option<i64>,
    /// Every change made before this time is stored.
    pub archived_until: Option<DateTime<Utc>>,
    pub error: Option<String>,
}

pub async fn run(order: Order, stop: CancellationToken) -> Result<()> {
    let shared = Arc::new(Mutex::new(Shared::default()));
    let state = {
        let (shared, incarnation) = (Arc::clone(&shared), order.incarnation.clone());
        async move || serde_json::to_string(&shared.lock().state(&incarnation)).unwrap_or_default()
    };
    let server = axum::serve(crate::worker::listen(order.listen).await?, Router::new().route("/state", get(state)));
    tokio::select! {
        result = server => Ok(result?),
        () = survey::run(&order, &shared) => Ok(()),
        () = archive(&order, &shared, &stop) => Ok(()),
    }
}

async fn archive(order: &Order, shared: &Mutex<Shared>, stop: &CancellationToken) {
    let mut position = None;
    while !stop.is_cancelled() {
        if let Err(error) = session(order, shared, &mut position, stop).await {
            tracing::warn!("{error:#}");
            shared.lock().error = Some(format!("{error:#}"));
            stop.run_until_cancelled(sleep(RETRY_AFTER)).await;
        }
    }
}

/// How far the stored archive reaches.
#[derive(Clone, Copy)]
struct Position {
    revision: i64,
    /// Every later revision was committed after this time.
    not_before: DateTime<Utc>,
}

enum Input {
    Changes(Vec<Change>, OwnedSemaphorePermit),
    Mark(Head),
    End(Ending),
}

enum Ending {
    Stopped,
    Compacted,
    Failed(anyhow::Error),
}

/// Follows one member until something fails, compaction overtakes it, or the pod is stopped.
async fn session(
    order: &Order,
    shared: &Mutex<Shared>,
    position: &mut Option<Position>,
    stop: &CancellationToken,
) -> Result<()> {
    // Opened anew each time, to pick up changed credentials.
    let store = Store::open(&order.store)?;
    let asked = Utc::now();
    let donor = order.remote.donor(Freshness::Quorum).await?;
    let present = Position { revision: donor.revision, not_before: asked };
    let position = match position {
        Some(position) => position,
        None => {
            let resumed = position.insert(stored_position(order, &store).await?.unwrap_or(present));
            shared.lock().begin_run(resumed.revision);
            resumed
        }
    };
    tracing::info!("archiving from {} after revision {}", donor.endpoint, position.revision);
    let (changes, prober) = Changes::after(donor, order.remote.cluster_id, position.revision).await?;
    // Reading runs apart from storing, so that a slow destination does not blur the times.
    let (sender, mut inputs) = mpsc::channel(1024);
    let mut readers = tokio::task::JoinSet::new();
    readers.spawn(read_changes(changes, sender.clone()));
    readers.spawn(read_marks(prober, sender));

    let mut pending = Pending::after(*position);
    let mut flush_at = Instant::now() + MARK_EVERY;
    let ending = loop {
        tokio::select! {
            Some(input) = inputs.recv() => match input {
                Input::Changes(changes, _room) => pending.add(changes),
                Input::Mark(mark) => pending.mark(mark),
                Input::End(ending) => break ending,
            },
            () = sleep_until(flush_at) => {}
            () = stop.cancelled() => break Ending::Stopped,
        }
        if pending.bytes >= FLUSH_AT_BYTES || Instant::now() >= flush_at {
            flush_at = Instant::now() + FLUSH_EVERY;
            pending.flush(order, &store, position, shared).await?;
        }
    };
    pending.flush(order, &store, position, shared).await?;
    match ending {
        Ending::Stopped => {}
        Ending::Failed(error) => return Err(error),
        Ending::Compacted => {
            tracing::warn!("compaction removed changes after revision {}: the archive has a gap", position.revision);
            if present.revision > position.revision {
                *position = present;
                shared.lock().begin_run(present.revision);
            }
        }
    }
    Ok(())
}

/// Where an earlier archiver stopped.
async fn stored_position(order: &Order, store: &Store) -> Result<Option<Position>> {
    let history = catalog::history(store, &order.database, &order.incarnation).await?;
    Ok(history
        .last_revision()
        .map(|revision| Position { revision, not_before: history.head.map(|head| head.time).unwrap_or_default() }))
}

async fn read_changes(mut changes: Changes, sender: mpsc::Sender<Input>) -> Option<()> {
    let queue = Arc::new(Semaphore::new(QUEUE_BYTES as usize));
    let ending = loop {
        match changes.next().await {
            Ok(Batch::Changes(changes)) => {
                let bytes = changes.iter().map(Change::encoded_len).sum::<usize>().min(QUEUE_BYTES as usize);
                let room = Arc::clone(&queue).acquire_many_owned(bytes as u32).await.ok()?;
                sender.send(Input::Changes(changes, room)).await.ok()?;
            }
            Ok(Batch::Compacted) => break Ending::Compacted,
            Err(error) => break Ending::Failed(error),
        }
    };
    sender.send(Input::End(ending)).await.ok()
}

/// Also notices a member that is cut off from its quorum, whose watch would just fall silent.
async fn read_marks(mut prober: Prober, sender: mpsc::Sender<Input>) -> Option<()> {
    loop {
        match prober.mark().await {
            Ok((time, revision)) => sender.send(Input::Mark(Head { revision, time })).await.ok()?,
            Err(error) => return sender.send(Input::End(Ending::Failed(error))).await.ok(),
        }
        sleep(MARK_EVERY).await;
    }
}

/// What has been read and not yet stored.
struct Pending {
    changes: Vec<Change>,
    bytes: usize,
    revision: i64,
    /// The latest mark that the watch has caught up with.
    head: Head,
    /// Marks that are ahead of the watch.
    marks: VecDeque<Head>,
}

impl Pending {
    fn after(position: Position) -> Self {
        let head = Head { revision: position.revision, time: position.not_before };
        Self { changes: Vec::new(), bytes: 0, revision: position.revision, head, marks: VecDeque::new() }
    }

    fn add(&mut self, changes: Vec<Change>) {
        for mut change in changes {
            change.not_before = self.head.time.timestamp_micros();
            self.revision = change.revision;
            self.bytes += change.encoded_len();
            self.changes.push(change);
            self.catch_up();
        }
    }

    fn mark(&mut self, mark: Head) {
        self.marks.push_back(mark);
        self.catch_up();
    }

    fn catch_up(&mut self) {
        while let Some(mark) = self.marks.pop_front_if(|mark| mark.revision <= self.revision) {
            self.head = mark;
        }
    }

    async fn flush(&mut self, order: &Order, store: &Store, at: &mut Position, shared: &Mutex<Shared>) -> Result<()> {
        let directory = order.database.archive(&order.incarnation);
        let segment =
            Segment { incarnation: order.incarnation.to_string(), changes: std::mem::take(&mut self.changes) };
        self.bytes = 0;
        let span = segment.span();
        if let Some(span) = span {
            store
                .write(&directory.clone().join(span.file_name()), segment.to_bytes()?)
                .await
                .context("cannot store a segment")?;
        }
        *at = Position { revision: self.revision, not_before: self.head.time };
        store
            .write(&directory.join(Head::FILE_NAME), serde_json::to_vec(&self.head)?)
            .await
            .context("cannot store the archive's head")?;
        shared.lock().stored(self.revision, self.head.time, span.map(|span| segment::time(span.seen)));
        Ok(())
    }
}
