//! Wires caches to controllers, and runs them for as long as this replica leads.

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::{
    Api, Cache, Controller, Flags, Key, Kind, MANAGED_BY, Meta, Object, Summary, Watch,
    cache::{CacheEvent, Change, instance_of, reflector::Informer},
    metrics::Metrics,
    queue::{Queue, Trigger},
    readiness::Readiness,
    reconcile::{
        Reconciler,
        workers::{SyncedNamespaces, Workers},
    },
    tasks::{CriticalTasks, TaskExited},
};

/// Collects an operator's caches and controllers during setup.
pub struct Operator {
    api: Api,
    metrics: Arc<Metrics>,
    scopes: Vec<Arc<str>>,
    concurrency: Option<usize>,
    shared_caches: Vec<Cache>,
    informers: Vec<Box<dyn Informer>>,
    pub(crate) controllers: Vec<Arc<dyn Workers>>,
}

impl Operator {
    pub(crate) fn new(api: Api, metrics: Arc<Metrics>, flags: &Flags) -> Self {
        let mut scopes: Vec<Arc<str>> = flags.namespaces().into_iter().map(Into::into).collect();
        if scopes.is_empty() {
            scopes.push("".into());
        }
        let (shared_caches, informers, controllers) = Default::default();
        Self {
            api,
            metrics,
            scopes,
            concurrency: flags.concurrency.map(Into::into),
            shared_caches,
            informers,
            controllers,
        }
    }

    /// For reading objects that are needed too rarely to watch them.
    pub fn api(&self) -> Api {
        self.api.clone()
    }

    /// The watched namespaces. The empty name stands for all.
    pub fn namespaces(&self) -> Vec<Arc<str>> {
        self.scopes.clone()
    }

    /// The objects of a kind that carry this operator's [`MANAGED_BY`] label.
    pub fn managed(&self, kind: Kind) -> Watch {
        Watch::all(kind).labelled(format!("{MANAGED_BY}={}", self.api.operator()))
    }

    /// A cache of whole objects. Asking twice for the same watch gives the same cache.
    pub fn cache(&mut self, watch: Watch) -> Cache {
        if let Some(cache) = self.shared_caches.iter().find(|cache| *cache.watch() == watch) {
            return cache.clone();
        }
        let cache: Cache = self.summaries(watch);
        self.shared_caches.push(cache.clone());
        cache
    }

    /// The cache of this operator's children of one kind.
    pub fn children<K: kube::Resource<DynamicType = ()>>(&mut self) -> Cache {
        self.cache(self.managed(Kind::of::<K>()))
    }

    /// The cache of all resources of a custom kind, which is also the one that its controller works from.
    pub fn resources<K: kube::Resource<DynamicType = ()>>(&mut self) -> Cache {
        self.cache(Watch::all(Kind::of::<K>()))
    }

    /// A new cache that keeps only a summary of each object.
    pub fn summaries<S: Summary>(&mut self, watch: Watch) -> Cache<S> {
        let cache = Cache::new(watch, self.api.clone());
        self.informers.push(Box::new(cache.clone()));
        cache
    }

    /// Adds a controller. Changes to its own resources trigger it. Add other triggers to the returned value.
    pub fn add<C: Controller>(&mut self, controller: C) -> Triggers {
        let (resources, queue) = (self.resources::<C::Resource>(), Arc::<Queue>::default());
        let triggers = Triggers { resources: resources.clone(), queue: queue.clone(), child_caches: Arc::default() };
        self.controllers.push(Arc::new(Reconciler {
            controller,
            api: self.api.clone(),
            resources: resources.clone(),
            child_caches: triggers.child_caches.clone(),
            queue: queue.clone(),
            metrics: self.metrics.clone(),
            concurrency: self.concurrency.unwrap_or(C::CONCURRENCY),
            gauges: Default::default(),
            states: Mutex::default(),
        }));
        resources.listen(move |event| {
            let (CacheEvent::Changed(Change { old, new }) | CacheEvent::Written(Change { old, new })) = event else {
                return;
            };
            let identity = |meta: &Meta| (meta.uid.clone(), meta.generation, meta.fingerprint, meta.deleting);
            let (before, after) = (old.as_ref().map(|old| &old.meta), new.as_ref().map(|new| &new.meta));
            let trigger = match event {
                _ if before.map(identity) != after.map(identity) => Trigger::Change,
                CacheEvent::Changed(_) => Trigger::Status,
                _ => return,
            };
            after.or(before).inspect(|meta| queue.add(meta.key.clone(), trigger));
        });
        triggers
    }

    /// Syncs the caches and reconciles until `stop`. A new leader always starts from fresh lists, so its caches are
    /// never older than the previous leader's.
    pub(crate) async fn work(&self, readiness: &Arc<Readiness>, stop: CancellationToken) -> Result<(), TaskExited> {
        let synced = Arc::new(SyncedNamespaces::default());
        let mut watches = CriticalTasks::default();
        for scope in &self.scopes {
            // Each cache holds a reference until it has synced. The last one starts this namespace's reconciles.
            let waiting = Arc::new((scope.clone(), synced.clone(), self.controllers.clone()));
            for informer in &self.informers {
                let waiting = waiting.clone();
                let on_synced = move || {
                    if let Some((scope, synced, controllers)) = Arc::into_inner(waiting) {
                        synced.insert(scope.clone());
                        controllers.iter().for_each(|controller| controller.initial_sync(&scope));
                    }
                };
                watches.spawn(
                    informer.watch_name(scope),
                    informer.run(scope.clone(), readiness.clone(), Box::new(on_synced)),
                );
            }
        }
        let workers = self.controllers.iter().map(|controller| controller.clone().run(synced.clone(), stop.clone()));
        tokio::select! {
            // `join_all` propagates a panic, which also ends the process.
            _ = workers.collect::<JoinSet<()>>().join_all() => Ok(()),
            exit = watches.first_exit() => Err(exit),
        }
    }

    /// Clears the caches and queues after leadership was lost.
    pub(crate) fn reset(&self) {
        self.controllers.iter().for_each(|controller| controller.reset());
        self.informers.iter().for_each(|informer| informer.clear());
    }
}

/// Declares which other objects trigger a controller's reconciles.
#[derive(Clone)]
pub struct Triggers {
    resources: Cache,
    queue: Arc<Queue>,
    child_caches: Arc<RwLock<Vec<Cache>>>,
}

impl Triggers {
    /// Plans may return children of this kind.
    pub fn owns(&self, cache: &Cache) -> &Self {
        self.child_caches.write().push(cache.clone());
        self.follows(cache)
    }

    /// A change to an object triggers the resource that its index label names. The operator's own writes do not.
    pub fn follows<S: Summary>(&self, cache: &Cache<S>) -> &Self {
        self.listen(cache, false, |object| instance_of(&object.meta))
    }

    /// A change to an object triggers the resources that `affected` names, also if another controller of this
    /// operator made it.
    pub fn watches<S: Summary, Keys: IntoIterator<Item = Key>>(
        &self,
        cache: &Cache<S>,
        affected: impl Fn(&Object<S>) -> Keys + Send + Sync + 'static,
    ) -> &Self {
        self.listen(cache, true, affected)
    }

    /// Like [`Self::watches`], for an object that many resources share. `affected` gets its state before and after a
    /// change, so it can name only the resources that this change matters to.
    pub fn watches_changes<S: Summary>(
        &self,
        cache: &Cache<S>,
        affected: impl Fn(Option<&Object<S>>, Option<&Object<S>>) -> Vec<Key> + Send + Sync + 'static,
    ) -> &Self {
        self.listen_to_changes(cache, true, move |change| affected(change.old.as_deref(), change.new.as_deref()))
    }

    /// Reconciles a resource, if it exists. For news that comes from no watch.
    pub fn trigger(&self, key: Key) {
        if self.resources.get(&key).is_some() {
            self.queue.add(key, Trigger::Change);
        }
    }

    fn listen<S: Summary, Keys: IntoIterator<Item = Key>>(
        &self,
        cache: &Cache<S>,
        own_writes: bool,
        affected: impl Fn(&Object<S>) -> Keys + Send + Sync + 'static,
    ) -> &Self {
        self.listen_to_changes(cache, own_writes, move |Change { old, new }| {
            old.iter().chain(new).flat_map(|object| affected(object)).collect()
        })
    }

    fn listen_to_changes<S: Summary>(
        &self,
        cache: &Cache<S>,
        own_writes: bool,
        affected: impl Fn(&Change<S>) -> Vec<Key> + Send + Sync + 'static,
    ) -> &Self {
        let triggers = self.clone();
        cache.listen(move |event| match event {
            CacheEvent::ServedChanged => {
                triggers.resources.within("").iter().for_each(|all| triggers.trigger(all.meta.key.clone()))
            }
            CacheEvent::Written(_) if !own_writes => {}
            CacheEvent::Changed(change) | CacheEvent::Written(change) if only_version_changed(change) => {}
            CacheEvent::Changed(change) | CacheEvent::Written(change) => {
                affected(change).into_iter().for_each(|key| triggers.trigger(key));
            }
        });
        self
    }
}

/// Whether the resource version is the only cached field that changed.
fn only_version_changed<S: Summary>(change: &Change<S>) -> bool {
    let Change { old: Some(old), new: Some(new) } = change else { return false };
    old.summary == new.summary && Meta { resource_version: new.meta.resource_version, ..old.meta.clone() } == new.meta
}

#[cfg(test)]
mod tests {
    use clap::{Args, FromArgMatches};
    use futures::future::BoxFuture;

    use super::*;

    /// A watch that does this and no more.
    struct ShortLived(fn());

    impl Informer for ShortLived {
        fn watch_name(&self, _: &str) -> String {
            "the watch of pods".into()
        }

        fn run(&self, _: Arc<str>, _: Arc<Readiness>, _: Box<dyn FnOnce() + Send>) -> BoxFuture<'static, ()> {
            let body = self.0;
            Box::pin(async move { body() })
        }

        fn clear(&self) {}
    }

    struct Idle;

    impl Workers for Idle {
        fn run(self: Arc<Self>, _: Arc<SyncedNamespaces>, stop: CancellationToken) -> BoxFuture<'static, ()> {
            Box::pin(stop.cancelled_owned())
        }

        fn initial_sync(&self, _: &str) {}

        fn reset(&self) {}

        fn scrape(&self, _: &mut String) -> std::fmt::Result {
            Ok(())
        }
    }

    async fn work_with(watch: fn()) -> String {
        let metrics = Arc::new(Metrics::new().unwrap());
        let command = Flags::augment_args(clap::Command::new("test")).mut_args(|argument| argument.env(None));
        let flags = Flags::from_arg_matches(&command.get_matches_from(["test"])).unwrap();
        let mut operator = Operator::new(Api::unconnected(metrics.clone()), metrics, &flags);
        operator.informers.push(Box::new(ShortLived(watch)));
        operator.controllers.push(Arc::new(Idle));
        let readiness = Arc::default();
        let work = operator.work(&readiness, CancellationToken::new());
        tokio::time::timeout(std::time::Duration::from_secs(30), work).await.unwrap().unwrap_err().to_string()
    }

    #[tokio::test]
    async fn a_watch_that_panics_or_ends_ends_the_work() {
        assert!(work_with(|| panic!("on purpose")).await.starts_with("the watch of pods has panicked"));
        assert!(work_with(|| ()).await.starts_with("the watch of pods has ended"));
    }
}
