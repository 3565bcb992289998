//! The objects of one kind, merged from two sources that race: the watch, and the responses to our own writes. The
//! higher resource version wins, so a reconcile always sees its own writes and never sees an object go back in time.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use crate::{Key, Meta, Object};

pub(super) type Shared<S> = Arc<Object<S>>;

/// An object before and after.
pub(crate) struct Change<S> {
    pub(crate) old: Option<Shared<S>>,
    pub(crate) new: Option<Shared<S>>,
}

pub(super) struct Store<S> {
    objects: BTreeMap<Key, Shared<S>>,
    by_instance: HashMap<Key, BTreeMap<Arc<str>, Shared<S>>>,
    /// The last resource version that each namespace's watch has seen. The empty name is the cluster-wide watch.
    progress: HashMap<Arc<str>, u64>,
}

impl<S> Default for Store<S> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), by_instance: HashMap::new(), progress: HashMap::new() }
    }
}

impl<S: Clone> Store<S> {
    pub(super) fn get(&self, key: &Key) -> Option<Shared<S>> {
        self.objects.get(key).cloned()
    }

    pub(super) fn of(&self, instance: &Key) -> Vec<Shared<S>> {
        self.by_instance.get(instance).map(|objects| objects.values().cloned().collect()).unwrap_or_default()
    }

    pub(super) fn within<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Shared<S>> {
        let from = self.objects.range(Key::new(namespace, "")..);
        from.take_while(move |(key, _)| namespace.is_empty() || *key.namespace == *namespace).map(|(_, object)| object)
    }

    pub(super) fn has_listed(&self, scope: &str) -> bool {
        self.progress.contains_key(scope)
    }

    pub(super) fn advance(&mut self, scope: &Arc<str>, version: u64) {
        self.progress.insert(scope.clone(), version);
    }

    /// Stores an object from a list at `version`. If the cluster's own etcd was restored from a backup, the object can
    /// have a lower version than the cached one. The list is still right.
    pub(super) fn observe_listed(&mut self, object: Object<S>, version: u64) -> Option<Change<S>> {
        let undone = object.meta.resource_version + 1..=version;
        if self.objects.get(&object.meta.key).is_some_and(|known| undone.contains(&known.meta.resource_version)) {
            let new = Arc::new(object);
            return Some(Change { old: self.insert(new.clone()), new: Some(new) });
        }
        self.observe(object)
    }

    /// Stores an object from a watch event.
    pub(super) fn observe(&mut self, object: Object<S>) -> Option<Change<S>> {
        let known = self.objects.get(&object.meta.key);
        if known.is_some_and(|known| known.meta.resource_version >= object.meta.resource_version) {
            return None;
        }
        let new = Arc::new(self.keep_deleting(object));
        Some(Change { old: self.insert(new.clone()), new: Some(new) })
    }

    pub(super) fn observe_deletion(&mut self, meta: &Meta) -> Option<Change<S>> {
        self.objects.get(&meta.key).filter(|known| known.meta.resource_version <= meta.resource_version)?;
        Some(Change { old: self.remove(&meta.key), new: None })
    }

    /// Ends a list at `version`. Objects that were not in it are removed, unless we wrote them since.
    pub(super) fn finish_list(&mut self, scope: &Arc<str>, version: u64, listed: &HashSet<Key>) -> Vec<Change<S>> {
        self.advance(scope, version);
        let vanished: Vec<Key> = (self.within(scope).map(|object| &object.meta))
            .filter(|meta| meta.resource_version <= version && !listed.contains(&meta.key))
            .map(|meta| meta.key.clone())
            .collect();
        vanished.iter().map(|key| Change { old: self.remove(key), new: None }).collect()
    }

    /// Stores the response to one of our writes, unless the watch is already past it and may have seen a deletion too.
    pub(super) fn record_write(&mut self, object: Object<S>) -> Option<Change<S>> {
        let progress = self.progress.get(&object.meta.key.namespace).or(self.progress.get(""));
        if progress.is_some_and(|seen| *seen >= object.meta.resource_version) { None } else { self.observe(object) }
    }

    pub(super) fn mark_deleting(&mut self, meta: &Meta) {
        if let Some(known) = self.objects.get(&meta.key).filter(|known| known.meta.uid == meta.uid) {
            let mut object = Object::clone(known);
            object.meta.deleting = true;
            self.insert(Arc::new(object));
        }
    }

    fn keep_deleting(&self, mut object: Object<S>) -> Object<S> {
        let known = self.objects.get(&object.meta.key).map(|known| &known.meta);
        object.meta.deleting |= known.is_some_and(|known| known.deleting && known.uid == object.meta.uid);
        object
    }

    fn insert(&mut self, object: Shared<S>) -> Option<Shared<S>> {
        let key = object.meta.key.clone();
        let old = self.remove(&key);
        if let Some(instance) = instance_of(&object.meta) {
            self.by_instance.entry(instance).or_default().insert(key.name.clone(), object.clone());
        }
        self.objects.insert(key, object);
        old
    }

    fn remove(&mut self, key: &Key) -> Option<Shared<S>> {
        let old = self.objects.remove(key)?;
        if let Some(instance) = instance_of(&old.meta)
            && let Some(siblings) = self.by_instance.get_mut(&instance)
        {
            siblings.remove(&key.name);
            if siblings.is_empty() {
                self.by_instance.remove(&instance);
            }
        }
        Some(old)
    }
}

pub(crate) fn instance_of(meta: &Meta) -> Option<Key> {
    Some(Key { namespace: meta.key.namespace.clone(), name: meta.instance.clone()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(name: &str, resource_version: u64) -> Object<()> {
        let meta = Meta { key: Key::new("ns", name), resource_version, instance: Some("i".into()), ..Meta::default() };
        Object { meta, summary: () }
    }

    fn versions(store: &Store<()>) -> Vec<u64> {
        store.of(&Key::new("ns", "i")).iter().map(|object| object.meta.resource_version).collect()
    }

    #[test]
    fn a_lagging_watch_does_not_undo_our_write() {
        let mut store = Store::default();
        store.record_write(object("a", 9));
        assert!(store.observe(object("a", 5)).is_none());
        assert!(store.observe_deletion(&object("a", 7).meta).is_none());
        assert_eq!(versions(&store), [9]);
    }

    #[test]
    fn a_late_answer_does_not_revive_a_deleted_object() {
        let mut store = Store::default();
        store.observe(object("a", 5));
        store.observe_deletion(&object("a", 6).meta);
        store.advance(&"".into(), 6);
        store.record_write(object("a", 5));
        assert!(versions(&store).is_empty());
    }

    #[test]
    fn a_list_drops_what_vanished_but_not_what_we_wrote_since() {
        let mut store = Store::default();
        store.observe(object("kept", 1));
        store.observe(object("vanished", 2));
        store.record_write(object("written", 11));
        assert_eq!(store.finish_list(&"ns".into(), 10, &[Key::new("ns", "kept")].into()).len(), 1);
        assert_eq!(versions(&store), [1, 11]);
    }

    #[test]
    fn a_list_from_a_restored_cluster_takes_an_object_back_but_not_what_we_wrote_since() {
        let mut store = Store::default();
        store.observe(object("restored", 8));
        store.record_write(object("written", 101));
        assert!(store.observe_listed(object("restored", 3), 100).is_some());
        assert!(store.observe_listed(object("written", 4), 100).is_none());
        assert_eq!(versions(&store), [3, 101]);
    }

    #[test]
    fn an_object_that_we_deleted_stays_deleting_after_older_events() {
        let mut store = Store::default();
        store.observe(object("a", 1));
        store.mark_deleting(&object("a", 1).meta);
        store.observe(object("a", 2));
        assert!(store.get(&Key::new("ns", "a")).unwrap().meta.deleting);
    }
}
