//! A client that watches all keys through the client Service, and resumes where it was whenever the watch ends.

use std::{sync::Arc, time::Duration};

use etcd_client::{EventType, WatchOptions, WatchResponse};
use tokio::time::{sleep, timeout};

use super::{
    decode::{key, value},
    shared::Shared,
};
use crate::{
    clock,
    history::{Change, Delivery, Event, PREFIX, Watched},
};

/// The clients write all the time, so a member that is silent for this long may be cut off.
const SILENCE: Duration = Duration::from_secs(3);

pub(super) async fn watch(shared: Arc<Shared>, watcher: u32) {
    loop {
        follow(&shared, watcher).await;
        sleep(Duration::from_millis(100)).await;
    }
}

/// Records what one watch delivers.
async fn follow(shared: &Shared, watcher: u32) -> Option<()> {
    let options = WatchOptions::new().with_prefix().with_start_revision(shared.watched.lock()[&watcher] + 1);
    let mut client = shared.access.as_user().await;
    let mut stream = timeout(SILENCE, client.watch(PREFIX, Some(options))).await.ok()?.ok()?;
    loop {
        let message = timeout(SILENCE, stream.message()).await.ok()?.ok()??;
        let cluster = message.header()?.cluster_id();
        for watched in contents(&message) {
            let revision = match watched {
                Watched::Change(Change { revision, .. }) => revision,
                Watched::Compacted(revision) => *shared.bases.lock().entry(cluster).insert_entry(revision).get(),
            };
            shared.watched.lock().insert(watcher, revision);
            shared.round.lock().deliveries.push(Delivery { watcher, at: clock::now(), cluster, watched });
        }
        if message.canceled() {
            return None;
        }
    }
}

fn contents(message: &WatchResponse) -> Vec<Watched> {
    if message.compact_revision() > 0 {
        return vec![Watched::Compacted(message.compact_revision())];
    }
    let events: Vec<_> = message.events().iter().filter_map(|event| Some((event.event_type(), event.kv()?))).collect();
    let change = |events: &[(EventType, &etcd_client::KeyValue)]| {
        let event = |(type_, pair): &(_, &_)| match type_ {
            EventType::Put => Event::Put(key(pair), value(pair)),
            EventType::Delete => Event::Delete(key(pair)),
        };
        Watched::Change(Change { revision: events[0].1.mod_revision(), events: events.iter().map(event).collect() })
    };
    events.chunk_by(|one, next| one.1.mod_revision() == next.1.mod_revision()).map(change).collect()
}
