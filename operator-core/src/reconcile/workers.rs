//! Runs a controller's reconciles side by side, and turns each result into a queue action, a log line and metrics.

use std::{collections::HashSet, panic::AssertUnwindSafe, sync::Arc, time::Instant};

use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::Reconciler;
use crate::{
    Controller, Key,
    failure::Severity,
    queue::{Requeue, Trigger},
};

/// The namespaces whose caches have all synced. One that cannot be listed does not block the others.
#[derive(Default)]
pub(crate) struct SyncedNamespaces(Mutex<HashSet<Arc<str>>>);

impl SyncedNamespaces {
    pub(crate) fn insert(&self, scope: Arc<str>) {
        self.0.lock().insert(scope);
    }

    pub(crate) fn covers(&self, namespace: &str) -> bool {
        let scopes = self.0.lock();
        scopes.contains("") || scopes.contains(namespace)
    }
}

/// A controller's workers, with the resource type erased.
pub(crate) trait Workers: Send + Sync {
    /// Works until `stop`, then finishes the reconciles that are under way.
    fn run(self: Arc<Self>, synced: Arc<SyncedNamespaces>, stop: CancellationToken) -> BoxFuture<'static, ()>;
    /// Queues all resources of a namespace whose caches have just synced.
    fn initial_sync(&self, scope: &str);
    /// Forgets everything, as leadership has ended.
    fn reset(&self);
    /// Brings this controller's generic metrics up to date, and writes its own.
    fn scrape(&self, out: &mut String) -> std::fmt::Result;
}

impl<C: Controller> Workers for Reconciler<C> {
    fn run(self: Arc<Self>, synced: Arc<SyncedNamespaces>, stop: CancellationToken) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let mut running = JoinSet::new();
            loop {
                tokio::select! {
                    biased;
                    () = stop.cancelled() => break,
                    Some(_) = running.join_next() => {}
                    key = self.queue.next(), if running.len() < self.concurrency => {
                        if synced.covers(&key.namespace) {
                            running.spawn(self.clone().work(key));
                        } else {
                            self.queue.done(key, Requeue::Done);
                        }
                    }
                }
            }
            while running.join_next().await.is_some() {}
        })
    }

    fn initial_sync(&self, scope: &str) {
        self.resources
            .within(scope)
            .iter()
            .for_each(|object| self.queue.add(object.meta.key.clone(), Trigger::InitialSync));
    }

    fn reset(&self) {
        self.resources.within("").iter().for_each(|object| self.forget(&object.meta.key));
        self.gauges.clear();
        self.queue.clear();
        self.metrics.active_workers.with_label_values(&[C::NAME]).set(0);
    }

    fn scrape(&self, out: &mut String) -> std::fmt::Result {
        let metrics = &self.metrics;
        // A counter that is absent until its first event hides that event from `rate()`.
        for result in ["success", "error", "requeue", "requeue_after"] {
            metrics.reconciles.with_label_values(&[C::NAME, result]);
        }
        for counter in [&metrics.errors, &metrics.terminal_errors, &metrics.panics] {
            counter.with_label_values(&[C::NAME]);
        }
        metrics.seconds.with_label_values(&[C::NAME]);
        metrics.active_workers.with_label_values(&[C::NAME]);
        metrics.max_workers.with_label_values(&[C::NAME]).set(self.concurrency as i64);
        metrics.queue_depth.with_label_values(&[C::NAME, C::NAME]).set(self.queue.depth() as i64);
        self.gauges.write(C::NAME, out)
    }
}

impl<C: Controller> Reconciler<C> {
    async fn work(self: Arc<Self>, key: Key) {
        let (metrics, name) = (&self.metrics, &[C::NAME]);
        let span = tracing::info_span!("reconcile", controller = C::NAME, namespace = %key.namespace, name = %key.name);
        let started = Instant::now();
        metrics.active_workers.with_label_values(name).inc();
        // The reconcile does not catch a panic in its status write, which would leave the key locked for ever.
        let reconciled = AssertUnwindSafe(self.reconcile(&key)).catch_unwind().instrument(span.clone()).await;
        let (next, failure) = reconciled.unwrap_or_else(|_| {
            let failure = self.panicked();
            (failure.next(None), Some(failure))
        });
        metrics.active_workers.with_label_values(name).dec();
        metrics.seconds.with_label_values(name).observe(started.elapsed().as_secs_f64());

        let result = match (failure, next) {
            (Some(failure), _) if failure.severity >= Severity::Transient => {
                tracing::warn!(parent: &span, "{failure}");
                metrics.errors.with_label_values(name).inc();
                metrics.terminal_errors.with_label_values(name).inc_by((failure.severity == Severity::Terminal).into());
                "error"
            }
            (Some(failure), _) => {
                tracing::debug!(parent: &span, "{failure}");
                "requeue"
            }
            (None, Requeue::Done) => "success",
            (None, Requeue::After(_)) => "requeue_after",
            (None, Requeue::Immediately | Requeue::Backoff { .. }) => "requeue",
        };
        metrics.reconciles.with_label_values(&[C::NAME, result]).inc();
        self.queue.done(key, next);
    }
}
