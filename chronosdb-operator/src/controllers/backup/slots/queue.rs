//! Whose turn it is when more backups want a Job than `--max-backup-jobs` allows. Pure.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use operator_core::{Key, Time};

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub backup: Key,
    pub database: Key,
    /// When it began to wait.
    pub since: Time,
}

/// Why a backup waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// The operator has just started, and does not know the Jobs of every namespace yet.
    Counting,
    Operator(usize),
    Namespace(usize),
    Database(usize),
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (who, most) = match self {
            Self::Counting => return f.write_str("waiting for its turn: the operator is counting its backup Jobs"),
            Self::Operator(most) => ("the operator", most),
            Self::Namespace(most) => ("one namespace", most),
            Self::Database(most) => ("one database", most),
        };
        write!(f, "waiting for its turn: --max-backup-jobs lets {who} run {most} at once")
    }
}

/// Each database's waiting backups, oldest first, so that finding the first few costs the same however many wait.
#[derive(Debug, Default)]
pub struct Waiters(BTreeMap<Key, BTreeSet<(Time, Key)>>);

impl Waiters {
    pub fn insert(&mut self, entry: Entry) {
        self.0.entry(entry.database).or_default().insert((entry.since, entry.backup));
    }

    /// The first `limit` waiters of each database. Entries ahead of them that no longer wait are dropped.
    pub fn first(&mut self, limit: usize, mut is_waiting: impl FnMut(&Entry) -> bool) -> Vec<Entry> {
        let mut all = Vec::new();
        self.0.retain(|database, line| {
            let entries = std::iter::from_fn(|| line.pop_first());
            let entries = entries.map(|(since, backup)| Entry { backup, database: database.clone(), since });
            let first: Vec<_> = entries.filter(&mut is_waiting).take(limit).collect();
            line.extend(first.iter().map(|it| (it.since, it.backup.clone())));
            all.extend(first);
            !line.is_empty()
        });
        all
    }
}

#[derive(Clone, Debug, Default)]
pub struct Queue {
    pub limit: usize,
    /// The database of each backup that holds a slot.
    pub holders: BTreeMap<Key, Key>,
    pub waiters: Vec<Entry>,
    /// When each database last got a slot. A namespace's own entry has an empty name.
    pub served: BTreeMap<Key, Time>,
}

impl Queue {
    /// The most slots for one namespace, and for one database. One slot is always left for other namespaces, and one
    /// more for the namespace's other databases.
    fn shares(&self) -> (usize, usize) {
        (self.limit.saturating_sub(1).max(1), self.limit.saturating_sub(2).max(1))
    }

    /// The backups that may take a slot now. Each slot goes to the namespace, and within it the database, that holds
    /// the fewest. In a tie, it goes to the one that was served longest ago.
    pub fn admitted(&self) -> Vec<&Entry> {
        let (mut held, mut admitted): (Vec<&Key>, Vec<&Entry>) = (self.holders.values().collect(), Vec::new());
        while held.len() < self.limit {
            let rank = |entry: &Entry| {
                let (in_namespace, in_database) = count(&held, &entry.database);
                let served = |key: &Key| self.served.get(key).copied();
                (in_namespace, served(&entry.database.sibling("")), in_database, served(&entry.database), entry.since)
            };
            let is_waiting = |it: &&Entry| !self.holders.contains_key(&it.backup) && !admitted.contains(it);
            let eligible = self.waiters.iter().filter(is_waiting).filter(|it| self.beyond_share(&held, it).is_none());
            let Some(next) = eligible.min_by_key(|entry| (rank(entry), &entry.backup)) else { break };
            held.push(&next.database);
            admitted.push(next);
        }
        admitted
    }

    /// Whether `entry` may take a slot, even if it is not among the waiters yet.
    pub fn turn(mut self, entry: &Entry) -> Result<(), Wait> {
        self.holders.remove(&entry.backup);
        self.waiters.retain(|it| it.backup != entry.backup);
        self.waiters.push(entry.clone());
        let admitted = self.admitted();
        if admitted.contains(&entry) {
            return Ok(());
        }
        let held: Vec<_> = self.holders.values().chain(admitted.iter().map(|it| &it.database)).collect();
        Err(self.beyond_share(&held, entry).filter(|_| held.len() < self.limit).unwrap_or(Wait::Operator(self.limit)))
    }

    /// Whether no other backup of its database has waited longer, or as long with a name that comes first.
    pub fn is_first(&self, entry: &Entry) -> bool {
        self.waiters
            .iter()
            .all(|it| it.database != entry.database || (it.since, &it.backup) >= (entry.since, &entry.backup))
    }

    fn beyond_share(&self, held: &[&Key], entry: &Entry) -> Option<Wait> {
        let ((in_namespace, in_database), (of_namespace, of_database)) = (count(held, &entry.database), self.shares());
        if in_namespace >= of_namespace {
            Some(Wait::Namespace(of_namespace))
        } else {
            (in_database >= of_database).then_some(Wait::Database(of_database))
        }
    }
}

/// How many slots the database's namespace holds, and how many the database holds.
fn count(held: &[&Key], database: &Key) -> (usize, usize) {
    let near = || held.iter().filter(|it| it.namespace == database.namespace);
    (near().count(), near().filter(|it| it.name == database.name).count())
}

#[cfg(test)]
mod tests {
    use chronosdb_storage::fixtures::at;
    use proptest::{collection::vec, prelude::*};

    use super::*;

    fn entry(namespace: &str, database: &str, second: i64) -> Entry {
        Entry {
            backup: Key::new(namespace, &format!("{database}-{second}")),
            database: Key::new(namespace, database),
            since: at(second),
        }
    }

    fn admit(queue: &mut Queue, now: i64) -> Vec<Entry> {
        let admitted: Vec<_> = queue.admitted().into_iter().cloned().collect();
        for it in &admitted {
            queue.holders.insert(it.backup.clone(), it.database.clone());
            queue.served.extend([(it.database.sibling(""), at(now)), (it.database.clone(), at(now))]);
        }
        queue.waiters.retain(|it| !admitted.contains(it));
        admitted
    }

    #[test]
    fn a_flood_leaves_a_slot_for_another_database_and_one_for_another_namespace() {
        let mut queue =
            Queue { limit: 5, waiters: (0..30).map(|it| entry("a", "x", it)).collect(), ..Queue::default() };
        assert_eq!(admit(&mut queue, 30), [0, 1, 2].map(|it| entry("a", "x", it)));
        assert_eq!(queue.clone().turn(&entry("a", "x", 3)), Err(Wait::Database(3)));
        queue.waiters.push(entry("a", "y", 40));
        assert_eq!(admit(&mut queue, 40), [entry("a", "y", 40)]);
        assert_eq!(queue.clone().turn(&entry("a", "z", 41)), Err(Wait::Namespace(4)));
        queue.waiters.push(entry("b", "x", 42));
        assert_eq!(admit(&mut queue, 42), [entry("b", "x", 42)]);
        assert_eq!(queue.turn(&entry("c", "x", 43)), Err(Wait::Operator(5)));
    }

    #[test]
    fn namespaces_take_turns_at_a_single_slot() {
        let waiters = (0..9).map(|it| entry("a", "x", it)).chain([entry("b", "x", 9)]).collect();
        let mut queue = Queue { limit: 1, waiters, ..Queue::default() };
        let order = [10, 11, 12].map(|now| {
            queue.holders.clear();
            admit(&mut queue, now).remove(0).backup.to_string()
        });
        assert_eq!(order, ["a/x-0", "b/x-9", "a/x-1"]);
    }

    #[test]
    fn of_a_flood_in_one_second_one_is_first_and_few_are_checked() {
        let flood: Vec<_> = (1000..2000).map(|it| Entry { since: at(0), ..entry("a", "x", it) }).collect();
        let (mut waiters, other, mut checks) = (Waiters::default(), entry("a", "y", 9), 0);
        flood.iter().chain([&other]).for_each(|it| waiters.insert(it.clone()));
        let first = waiters.first(2, |it| {
            checks += 1;
            *it != flood[0]
        });
        assert_eq!((&first[..], checks), (&[flood[1].clone(), flood[2].clone(), other][..], 4));
        assert_eq!(waiters.first(2, |_| true), first);
        let queue = Queue { limit: 2, waiters: first, ..Queue::default() };
        assert_eq!(flood[1..].iter().filter(|it| queue.is_first(it)).count(), 1);
    }

    proptest! {
        #[test]
        fn every_backup_gets_its_turn_and_no_share_is_exceeded(
            limit in 1..7_usize,
            backups in vec(("[ab]", "[xyz]"), 0..40),
            ending in vec(any::<prop::sample::Index>(), 40),
        ) {
            let waiters = backups.iter().zip(0..).map(|((namespace, database), it)| entry(namespace, database, it));
            let mut queue = Queue { limit, waiters: waiters.collect(), ..Queue::default() };
            for (now, end) in (100..).zip(ending) {
                admit(&mut queue, now);
                let held: Vec<_> = queue.holders.values().collect();
                prop_assert!(held.len() <= limit && held.iter().all(|it| limit == 1 || count(&held, it).0 < limit));
                let keys: Vec<_> = queue.holders.keys().cloned().collect();
                if !keys.is_empty() {
                    queue.holders.remove(end.get(&keys));
                }
            }
            prop_assert_eq!(queue.waiters, []);
        }
    }
}
