//! Watch caches. Writes go through the cache of their kind, so the next read from it already shows them.

pub(crate) mod reflector;
mod store;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use parking_lot::{Mutex, RwLock};
use serde::Serialize;
use serde_json::{Value, json};
use store::Store;
pub(crate) use store::{Change, instance_of};

use crate::{Api, ApiError, INSTANCE, Json, Key, Kind, Meta, Object, Patch, Summary};

/// Which objects a cache holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Watch {
    pub(crate) kind: Kind,
    selector: String,
    index_label: &'static str,
    optional: bool,
}

impl Watch {
    /// All objects of a kind in the watched namespaces.
    pub fn all(kind: Kind) -> Self {
        Self { kind, selector: String::new(), index_label: INSTANCE, optional: false }
    }

    /// Only those that match a label selector.
    pub fn labelled(self, selector: impl Into<String>) -> Self {
        Self { selector: selector.into(), ..self }
    }

    /// Makes [`Cache::of`] use this label instead of [`INSTANCE`].
    pub fn indexed_by(self, index_label: &'static str) -> Self {
        Self { index_label, ..self }
    }

    /// Lets the operator run in a cluster that lacks the kind. See [`Cache::is_served`].
    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }
}

/// What a cache sends to its listeners.
pub(crate) enum CacheEvent<'a, S> {
    Changed(&'a Change<S>),
    /// The change is the response to one of this operator's own writes.
    Written(&'a Change<S>),
    /// The CRD of an optional kind was installed or removed.
    ServedChanged,
}

type Listener<S> = Box<dyn Fn(&CacheEvent<'_, S>) + Send + Sync>;

/// The watched objects of one kind.
pub struct Cache<S = Json>(Arc<Inner<S>>);

struct Inner<S> {
    watch: Watch,
    api: Api,
    store: Mutex<Store<S>>,
    served: AtomicBool,
    listeners: RwLock<Vec<Listener<S>>>,
}

impl<S> Clone for Cache<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S: Summary> Cache<S> {
    pub(crate) fn new(watch: Watch, api: Api) -> Self {
        let (store, served, listeners) = (Mutex::default(), AtomicBool::new(true), RwLock::default());
        Self(Arc::new(Inner { watch, api, store, served, listeners }))
    }

    pub(crate) fn watch(&self) -> &Watch {
        &self.0.watch
    }

    pub(crate) fn kind(&self) -> &Kind {
        &self.0.watch.kind
    }

    pub(crate) fn listen(&self, listener: impl Fn(&CacheEvent<'_, S>) + Send + Sync + 'static) {
        self.0.listeners.write().push(Box::new(listener));
    }

    /// Calls `left` with the last state of each object that disappears from its index entry without having been seen
    /// terminating. Either its labels were changed, or it was deleted while the watch was down.
    pub fn on_departure(&self, left: impl Fn(&Object<S>) + Send + Sync + 'static) {
        self.listen(move |event| {
            if let CacheEvent::Changed(Change { old: Some(old), new }) = event
                && !old.meta.deleting
                && new.as_ref().is_none_or(|new| new.meta.instance != old.meta.instance)
            {
                left(old);
            }
        });
    }

    /// Calls `changed` with each new state of an object, even one that is gone before a reconcile could see it.
    pub fn on_change(&self, changed: impl Fn(&Object<S>) + Send + Sync + 'static) {
        self.listen(move |event| {
            if let CacheEvent::Changed(Change { new: Some(new), .. })
            | CacheEvent::Written(Change { new: Some(new), .. }) = event
            {
                changed(new);
            }
        });
    }

    fn notify(&self, event: &CacheEvent<'_, S>) {
        self.0.listeners.read().iter().for_each(|listener| listener(event));
    }

    /// Whether the cluster knows this kind. Only an optional watch can find that it does not.
    pub fn is_served(&self) -> bool {
        self.0.served.load(Ordering::Relaxed)
    }

    /// Whether the first list has finished for one of [`crate::Operator::namespaces`]. A reconcile waits only for the
    /// list of its own namespace.
    pub fn has_listed(&self, namespace: &str) -> bool {
        self.0.store.lock().has_listed(namespace)
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Object<S>>> {
        self.0.store.lock().get(key)
    }

    /// The objects whose index label names this resource, in the order of their names.
    pub fn of(&self, resource: &Key) -> Vec<Arc<Object<S>>> {
        self.0.store.lock().of(resource)
    }

    /// The objects in a namespace, or in all if it is empty.
    pub fn within(&self, namespace: &str) -> Vec<Arc<Object<S>>> {
        self.0.store.lock().within(namespace).cloned().collect()
    }

    /// Reads an object from the API server, whatever its labels. The cache stays as it is.
    pub async fn fetch(&self, key: &Key) -> Result<Option<Object<S>>, ApiError> {
        let text = self.0.api.get_text(self.kind(), key).await?;
        Ok(text.map(|text| Object::parse_indexed(&text, self.0.watch.index_label)).transpose()?)
    }

    /// Creates an object, which must carry the labels that the watch selects.
    pub async fn create(&self, namespace: &str, object: &impl Serialize) -> Result<Object<S>, ApiError> {
        self.record_write(&self.0.api.create(self.kind(), namespace, object).await?)
    }

    /// Patches an object. A `uid` or `resourceVersion` in the patch's metadata is a precondition.
    pub async fn patch(&self, key: &Key, patch: &Patch) -> Result<Object<S>, ApiError> {
        self.record_write(&self.0.api.patch(self.kind(), key, "", patch).await?)
    }

    pub(crate) async fn patch_status(&self, key: &Key, patch: &Patch) -> Result<Object<S>, ApiError> {
        self.record_write(&self.0.api.patch(self.kind(), key, "/status", patch).await?)
    }

    /// Deletes the object with this UID and, in the background, what it owns.
    pub async fn delete(&self, meta: &Meta) -> Result<(), ApiError> {
        self.delete_with(meta, json!({"propagationPolicy": "Background"})).await
    }

    /// Deletes the object with this UID, with the given `DeleteOptions`.
    pub async fn delete_with(&self, meta: &Meta, options: Value) -> Result<(), ApiError> {
        self.0.api.delete(self.kind(), meta, options).await?;
        self.0.store.lock().mark_deleting(meta);
        Ok(())
    }

    /// Stores the response to a write.
    pub(crate) fn record_write(&self, json: &str) -> Result<Object<S>, ApiError> {
        let meta = Meta::parse(json, self.0.watch.index_label)?;
        // The watch is often faster than the response.
        let is_same = |known: &Meta| (known.resource_version, &known.uid) == (meta.resource_version, &meta.uid);
        if let Some(known) = self.get(&meta.key).filter(|known| is_same(&known.meta)) {
            return Ok(Object { meta, summary: known.summary.clone() });
        }
        let object = Object { meta, summary: S::summarize(json)? };
        let change = self.0.store.lock().record_write(object.clone());
        change.inspect(|change| self.notify(&CacheEvent::Written(change)));
        Ok(object)
    }
}
