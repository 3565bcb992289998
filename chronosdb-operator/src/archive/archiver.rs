//! The process that follows a database and stores its changes. It keeps no state but what is in the destination.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Result;
use axum::{Router, routing::get};
use chrono::{DateTime, SubsecRound, Utc};
use parking_lot::Mutex;
use prost::Message;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::{
    continuity,
    head::{Head, Mark},
    pending::{Pending, Position},
    segment::Change,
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

/// A running archiver may be older than the operator, and that of the first release ignores what it does not know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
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
    /// Since when that has been so.
    pub needs_base_since: Option<DateTime<Utc>>,
    /// The present run, if it began after a break.
    pub after_break: Option<Break>,
    /// False for an archiver of the first release.
    pub notices_breaks: bool,
    /// Every change made before this time is stored.
    pub archived_until: Option<DateTime<Utc>>,
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Break {
    pub run: String,
    pub cause: String,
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

enum Input {
    Changes(Vec<Change>, OwnedSemaphorePermit),
    Mark { mark: Mark, has_auth: bool },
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
    let time = Utc::now().trunc_subsecs(6);
    let donor = order.remote.donor(Freshness::Quorum).await?;
    let present = Mark { revision: donor.revision, time };
    if position.is_none() {
        *position = Position::stored(&store, &order.database, &order.incarnation).await?;
    }
    let resumed = match position.clone() {
        None => Position::first(&order.incarnation, present),
        Some(stored) => match stored.head.recent.break_with(&donor, stored.revision).await? {
            None => stored.resumed(Utc::now()),
            Some(cause) => {
                tracing::warn!("beginning a new run of the archive: {cause}");
                stored.next(present, cause)
            }
        },
    };
    // No segment is written before the head that says for which backups it holds.
    store.write(&order.database.archive(&resumed.run).join(Head::FILE_NAME), resumed.head.encode()?).await?;
    let position = position.insert(resumed);
    shared.lock().follow(position);

    tracing::info!("archiving from {} after revision {}", donor.endpoint, position.revision);
    let (changes, prober) = Changes::after(&donor, order.remote.cluster_id, position.revision).await?;
    // Reading runs apart from storing, so that a slow destination does not blur the times.
    let (sender, inputs) = mpsc::channel(1024);
    let mut readers = tokio::task::JoinSet::new();
    readers.spawn(read_changes(changes, sender.clone()));
    readers.spawn(read_marks(prober, sender));
    match store_inputs(order, &store, inputs, position, shared, stop).await? {
        Ending::Stopped => Ok(()),
        Ending::Failed(error) => Err(error),
        // The next session finds that too, and begins a new run.
        Ending::Compacted => Err(anyhow::Error::msg(continuity::compacted(position.revision))),
    }
}

async fn store_inputs(
    order: &Order,
    store: &Store,
    mut inputs: mpsc::Receiver<Input>,
    position: &mut Position,
    shared: &Mutex<Shared>,
    stop: &CancellationToken,
) -> Result<Ending> {
    let mut pending = Pending::after(position);
    let mut flush_at = Instant::now() + MARK_EVERY;
    loop {
        let mut ending = None;
        tokio::select! {
            Some(input) = inputs.recv() => match input {
                Input::Changes(changes, _room) => pending.add(changes),
                Input::Mark { mark, has_auth } => pending.mark(mark, has_auth),
                Input::End(end) => ending = Some(end),
            },
            () = sleep_until(flush_at) => {}
            () = stop.cancelled() => ending = Some(Ending::Stopped),
        }
        if ending.is_some() || pending.bytes >= FLUSH_AT_BYTES || Instant::now() >= flush_at {
            flush_at = Instant::now() + FLUSH_EVERY;
            let last_seen = pending.flush(store, &order.database, position).await?;
            shared.lock().stored(position, last_seen);
        }
        if let Some(ending) = ending {
            return Ok(ending);
        }
    }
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
        let ask = async {
            let (time, revision) = prober.mark().await?;
            Ok(Input::Mark { mark: Mark { revision, time }, has_auth: prober.has_auth().await? })
        };
        match ask.await {
            Ok(mark) => sender.send(mark).await.ok()?,
            Err(error) => return sender.send(Input::End(Ending::Failed(error))).await.ok(),
        }
        sleep(MARK_EVERY).await;
    }
}
