//! Keeps a cache in sync, like client-go's reflector: a paged list, then watches that resume where the last one ended.

use std::{
    collections::HashSet,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::future::BoxFuture;
use http_body_util::BodyExt;
use kube::core::Status;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::{Cache, CacheEvent, store::Store};
use crate::{
    ApiError, Meta, Object, Summary,
    kind::escape,
    object::Envelope,
    readiness::{Readiness, explain},
};

/// Small pages keep the peak of memory low.
const PAGE_SIZE: usize = 200;
/// The server ends each watch after this long. A connection that stays open longer is dead.
const WATCH_TIMEOUT: Duration = Duration::from_secs(120);
const MIN_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(5);
const OPTIONAL_KIND_POLL: Duration = Duration::from_secs(15);

/// A cache and its watch, with the summary type erased.
pub(crate) trait Informer: Send + Sync {
    /// What logs and `/readyz` call its watch of one namespace.
    fn watch_name(&self, scope: &str) -> String;
    /// Lists and watches one namespace for ever. Calls `on_synced` after the first list.
    fn run(&self, scope: Arc<str>, readiness: Arc<Readiness>, on_synced: OnSynced) -> BoxFuture<'static, ()>;
    fn clear(&self);
}

type OnSynced = Box<dyn FnOnce() + Send>;

impl<S: Summary> Informer for Cache<S> {
    fn watch_name(&self, scope: &str) -> String {
        format!("the watch of {}", self.path(scope))
    }

    fn run(&self, scope: Arc<str>, readiness: Arc<Readiness>, on_synced: OnSynced) -> BoxFuture<'static, ()> {
        let watch_name = self.watch_name(&scope);
        readiness.await_start(&watch_name);
        let reflector =
            Reflector { cache: self.clone(), scope, watch_name, readiness, on_synced: Some(on_synced), version: None };
        Box::pin(reflector.run())
    }

    fn clear(&self) {
        *self.0.store.lock() = Store::default();
    }
}

struct Reflector<S> {
    cache: Cache<S>,
    scope: Arc<str>,
    watch_name: String,
    readiness: Arc<Readiness>,
    on_synced: Option<OnSynced>,
    /// Where the next watch resumes. Without it, a list comes first.
    version: Option<u64>,
}

impl<S: Summary> Reflector<S> {
    async fn run(mut self) {
        let mut backoff = MIN_BACKOFF;
        loop {
            let started = Instant::now();
            match self.list_and_watch().await {
                Ok(()) => {
                    backoff = MIN_BACKOFF;
                    sleep_until(started + MIN_BACKOFF).await;
                }
                Err(error) if error.code() == Some(404) && self.cache.0.watch.optional => {
                    self.version = None;
                    self.finish_list(u64::MAX, &HashSet::new(), false);
                    sleep(OPTIONAL_KIND_POLL).await;
                }
                Err(error) => {
                    // 410 says that our version is too old.
                    if matches!(error.code(), Some(404 | 410)) {
                        self.version = None;
                    }
                    // The API server also returns 429 for a moment after a CRD is installed.
                    let is_routine = error.code() == Some(410) || (error.code() == Some(429) && backoff < MAX_BACKOFF);
                    if !is_routine {
                        self.readiness.report(&self.watch_name, explain(&error, self.cache.kind(), "list and watch"));
                    }
                    sleep(backoff.mul_f64(rand::random_range(0.5..1.0))).await;
                    backoff = (backoff * 2).min(MAX_BACKOFF);
                }
            }
        }
    }

    async fn list_and_watch(&mut self) -> Result<(), ApiError> {
        let version = match self.version {
            Some(version) => version,
            None => self.list().await?,
        };
        let Cache(inner) = &self.cache;
        let path = format!(
            "{}&watch=true&allowWatchBookmarks=true&resourceVersion={version}&timeoutSeconds={}",
            self.cache.path(&self.scope),
            WATCH_TIMEOUT.as_secs(),
        );
        let mut body = inner.api.stream(&path).await?;
        self.readiness.resolve(&self.watch_name);

        let deadline = Instant::now() + WATCH_TIMEOUT + Duration::from_secs(10);
        let mut pending = Vec::new();
        // However the stream ends, the next request shows whether something is wrong.
        while let Ok(Some(Ok(frame))) = timeout_at(deadline, body.frame()).await {
            for piece in frame.data_ref().into_iter().flat_map(|data| data.split_inclusive(|byte| *byte == b'\n')) {
                pending.extend_from_slice(piece);
                if pending.ends_with(b"\n") {
                    self.handle_event(&std::mem::take(&mut pending))?;
                }
            }
        }
        Ok(())
    }

    async fn list(&mut self) -> Result<u64, ApiError> {
        let (cache, mut listed) = (&self.cache, HashSet::new());
        let take = |object: Object<S>, version| {
            listed.insert(object.meta.key.clone());
            let change = cache.0.store.lock().observe_listed(object, version);
            change.inspect(|change| cache.notify(&CacheEvent::Changed(change)));
        };
        let version = cache.list(&self.scope, take).await?;
        self.finish_list(version, &listed, true);
        Ok(*self.version.insert(version))
    }

    fn finish_list(&mut self, version: u64, listed: &HashSet<crate::Key>, served: bool) {
        let vanished = self.cache.0.store.lock().finish_list(&self.scope, version, listed);
        vanished.iter().for_each(|change| self.cache.notify(&CacheEvent::Changed(change)));
        if self.cache.0.served.swap(served, Ordering::Relaxed) != served {
            self.cache.notify(&CacheEvent::ServedChanged);
        }
        if !served {
            self.readiness.resolve(&self.watch_name);
        }
        if let Some(on_synced) = self.on_synced.take() {
            on_synced();
        }
    }

    fn handle_event(&mut self, line: &[u8]) -> Result<(), ApiError> {
        #[derive(Deserialize)]
        struct Event<'a, T> {
            r#type: &'a str,
            object: T,
        }

        // Most events need no more than their metadata, so the rest is looked at only on demand.
        let whole = || serde_json::from_slice::<Event<'_, &RawValue>>(line).map(|event| event.object.get());
        let event: Event<'_, Envelope<'_>> = serde_json::from_slice(line)?;
        if event.r#type == "ERROR" {
            return Err(ApiError::Refused(serde_json::from_str::<Status>(whole()?)?.boxed()));
        }
        let meta = Meta::of(event.object, self.cache.0.watch.index_label)?;
        let version = *self.version.insert(meta.resource_version);
        let mut store = self.cache.0.store.lock();
        store.advance(&self.scope, version);
        let change = match event.r#type {
            "BOOKMARK" => None,
            "DELETED" => store.observe_deletion(&meta),
            // The cache already has our own write, so its watch event need not be decoded.
            _ if store.get(&meta.key).is_some_and(|known| known.meta.resource_version >= version) => None,
            _ => self.cache.summarize(meta, whole()?).and_then(|object| store.observe(object)),
        };
        drop(store);
        change.inspect(|change| self.cache.notify(&CacheEvent::Changed(change)));
        Ok(())
    }
}

impl<S: Summary> Cache<S> {
    /// Calls `take` with each object and the list's resource version, and returns that version.
    async fn list(&self, namespace: &str, mut take: impl FnMut(Object<S>, u64)) -> Result<u64, ApiError> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: Position,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Position {
            resource_version: String,
            r#continue: String,
        }

        let first = format!("{}&limit={PAGE_SIZE}", self.path(namespace));
        let mut path = first.clone();
        loop {
            let text = self.0.api.read(&path).await?;
            let page: Page<'_> = serde_json::from_str(&text)?;
            let version = page.metadata.resource_version.parse().unwrap_or_default();
            for json in page.items.into_iter().flatten().map(RawValue::get) {
                if let Some(object) = self.summarize(Meta::parse(json, self.0.watch.index_label)?, json) {
                    take(object, version);
                }
            }
            if page.metadata.r#continue.is_empty() {
                return Ok(version);
            }
            path = format!("{first}&continue={}", escape(&page.metadata.r#continue));
        }
    }

    /// An object that cannot be decoded is skipped, so that the others are still cached.
    fn summarize(&self, meta: Meta, json: &str) -> Option<Object<S>> {
        S::summarize(json)
            .inspect_err(|error| tracing::warn!(kind = %self.kind().name, object = %meta.key, %error, "cannot decode"))
            .map(|summary| Object { meta, summary })
            .ok()
    }

    fn path(&self, namespace: &str) -> String {
        let selector = escape(&self.0.watch.selector);
        format!("{}?labelSelector={selector}", self.kind().collection_path(namespace))
    }
}
