//! Keeps some of a cache's objects decoded, such as the few unfinished ones, so that reading them costs the same however
//! many others there are.

use std::{collections::BTreeMap, sync::Arc};

use operator_core::{Cache, Key, Object, Summary};
use parking_lot::Mutex;

/// Holds the result of `select` for each object. `select` runs once for each change.
pub struct Index<S, T> {
    cache: Cache<S>,
    select: fn(&Object<S>) -> Option<T>,
    skips_deleting: bool,
    /// Each with the resource version that it was made from.
    entries: Mutex<BTreeMap<Key, (u64, Arc<T>)>>,
}

impl<S: Summary, T: Send + Sync + 'static> Index<S, T> {
    /// Create the index before the triggers that read it, since listeners are called in the order of registration.
    pub fn new(cache: &Cache<S>, select: fn(&Object<S>) -> Option<T>) -> Arc<Self> {
        Self::listening(cache, select, true)
    }

    /// Unlike [`Index::new`], it keeps objects that are being deleted.
    pub fn until_gone(cache: &Cache<S>, select: fn(&Object<S>) -> Option<T>) -> Arc<Self> {
        Self::listening(cache, select, false)
    }

    fn listening(cache: &Cache<S>, select: fn(&Object<S>) -> Option<T>, skips_deleting: bool) -> Arc<Self> {
        let index = Arc::new(Self { cache: cache.clone(), select, skips_deleting, entries: Mutex::default() });
        let listener = index.clone();
        cache.on_change(move |object| drop(listener.refresh(&mut listener.entries.lock(), &object.meta.key)));
        index
    }

    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.refresh(&mut self.entries.lock(), key)
    }

    /// The entries in a namespace, or in all namespaces if `namespace` is empty.
    pub fn within(&self, namespace: &str) -> Vec<(Key, Arc<T>)> {
        let mut entries = self.entries.lock();
        let keys = entries.range(Key::new(namespace, "")..).map(|(key, _)| key);
        let keys: Vec<Key> =
            keys.take_while(|key| namespace.is_empty() || *key.namespace == *namespace).cloned().collect();
        // Listeners are not called for a deletion, nor when the cache is emptied because leadership ends.
        keys.into_iter().filter_map(|key| self.refresh(&mut entries, &key).map(|value| (key, value))).collect()
    }

    fn refresh(&self, entries: &mut BTreeMap<Key, (u64, Arc<T>)>, key: &Key) -> Option<Arc<T>> {
        let found = self.cache.get(key).filter(|object| !(object.meta.deleting && self.skips_deleting));
        let entry = match (found, entries.get(key)) {
            (Some(object), Some((version, value))) if *version == object.meta.resource_version => {
                return Some(value.clone());
            }
            (found, _) => found.and_then(|it| Some((it.meta.resource_version, Arc::new((self.select)(&it)?)))),
        };
        match &entry {
            Some(entry) => entries.insert(key.clone(), entry.clone()),
            None => entries.remove(key),
        };
        entry.map(|(_, value)| value)
    }
}
