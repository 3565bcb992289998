//! Which users a change to their database's objects matters to. A database may have thousands, and checking a user's
//! certificate takes time, so a change to one of them or to the database's status must not reconcile them all.

use operator_core::{Key, Object};

use crate::{
    controllers::shared::user_cache::UserCache,
    state::{
        names::Names,
        user_list::{StoredUserList, UserList},
    },
};

pub fn by_database(cache: &UserCache, old: Option<&Object>, new: Option<&Object>) -> Vec<Key> {
    let [before, after] = [old, new].map(|it| it.map(|it| (&it.meta.uid, it.meta.generation, it.meta.deleting)));
    users_of(cache, new.or(old).filter(|_| before != after).map(|database| database.meta.key.clone()))
}

pub fn by_record(cache: &UserCache, record: &Object) -> Vec<Key> {
    users_of(cache, database_of(record))
}

pub fn by_secret(cache: &UserCache, old: Option<&Object>, new: Option<&Object>) -> Vec<Key> {
    let database_of_secret = |secret: &Object| {
        database_of(secret).filter(|database| Names(database.clone()).secrets().contains(&secret.meta.key))
    };
    let read = |secret: Option<&Object>| Some(StoredUserList::read(secret.filter(|it| !it.meta.deleting)?)?.list);
    let changed = read(old).zip(read(new)).and_then(|(old, new)| changed_entries(&old, &new));
    changed.unwrap_or_else(|| users_of(cache, old.into_iter().chain(new).filter_map(database_of_secret)))
}

/// The users whose entries differ. `None` if the change matters to the others too.
fn changed_entries(old: &UserList, new: &UserList) -> Option<Vec<Key>> {
    let names = old.users.keys().chain(new.users.keys());
    let changed = names.filter(|name| old.users.get(*name) != new.users.get(*name));
    let keys = changed.filter_map(|name| name.split_once('/')).map(|(namespace, name)| Key::new(namespace, name));
    (old.cluster_id == new.cluster_id && old.is_full() == new.is_full()).then(|| keys.collect())
}

fn database_of(object: &Object) -> Option<Key> {
    Some(object.meta.key.sibling(object.meta.instance.as_ref()?))
}

fn users_of(cache: &UserCache, databases: impl IntoIterator<Item = Key>) -> Vec<Key> {
    databases.into_iter().flat_map(|database| cache.naming(&database, "")).map(|user| user.meta.key.clone()).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use chronosdb_etcd::ClusterId;

    use super::*;
    use crate::state::user_list::{MAX_USERS, UserEntry};

    fn list(size: usize) -> UserList {
        let users = (0..size).map(|nth| (format!("team/{nth}"), UserEntry::default())).collect();
        UserList { users, ..UserList::default() }
    }

    #[test]
    fn only_added_changed_and_removed_entries_are_named() {
        let mut new = list(5);
        new.users.remove("team/0");
        new.users.get_mut("team/1").unwrap().applied = Some("digest".into());
        let changed = BTreeSet::from_iter(changed_entries(&list(4), &new).unwrap());
        assert_eq!(changed, ["0", "1", "4"].map(|name| Key::new("team", name)).into());
    }

    #[test]
    fn a_restored_cluster_and_the_last_place_matter_to_all() {
        assert_eq!(changed_entries(&list(2), &UserList { cluster_id: Some(ClusterId(1)), ..list(2) }), None);
        let (nearly_full, full) = (list(MAX_USERS - 1), list(MAX_USERS));
        assert_eq!((changed_entries(&nearly_full, &full), changed_entries(&full, &nearly_full)), (None, None));
    }
}
