//! What a single etcd that never fails would answer.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(crate) const PREFIX: &str = "chaos/";
/// The few keys that the clients compete for. Every other key is written once, so that any lost write shows.
pub(crate) const HOT: &str = "chaos/hot/";

pub(crate) type Revision = i64;
/// No two requests write the same one, so a value tells which request made a change.
pub(crate) type Value = u64;
pub(crate) type Pairs = BTreeMap<String, Pair>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Pair {
    pub(crate) value: Value,
    pub(crate) modified: Revision,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct State {
    pub(crate) revision: Revision,
    pub(crate) pairs: Pairs,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Request {
    Get {
        key: String,
    },
    /// Reads all hot keys.
    List,
    Put {
        key: String,
        value: Value,
    },
    /// Deletes one key and writes another, in one transaction.
    Move {
        from: String,
        key: String,
        value: Value,
    },
    /// Writes if the key was last modified at this revision, which is 0 for a missing key.
    Swap {
        key: String,
        modified: Revision,
        value: Value,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Answer {
    pub(crate) revision: Revision,
    pub(crate) has_written: bool,
    pub(crate) read: Pairs,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Event {
    Put(String, Value),
    Delete(String),
}

/// All that one revision did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Change {
    pub(crate) revision: Revision,
    pub(crate) events: Vec<Event>,
}

impl Request {
    pub(crate) fn value(&self) -> Option<Value> {
        match self {
            Self::Get { .. } | Self::List => None,
            Self::Put { value, .. } | Self::Move { value, .. } | Self::Swap { value, .. } => Some(*value),
        }
    }
}

impl Change {
    pub(super) fn value(&self) -> Option<Value> {
        self.events.iter().find_map(|event| if let Event::Put(_, value) = event { Some(*value) } else { None })
    }
}

impl State {
    /// The change that a request would make now.
    pub(super) fn change(&self, request: &Request) -> Option<Change> {
        let events = match request.clone() {
            Request::Get { .. } | Request::List => return None,
            Request::Move { from, key, value } if self.pairs.contains_key(&from) => {
                vec![Event::Delete(from), Event::Put(key, value)]
            }
            Request::Swap { key, modified, .. } if self.pairs.get(&key).map_or(0, |it| it.modified) != modified => {
                return None;
            }
            Request::Put { key, value } | Request::Move { key, value, .. } | Request::Swap { key, value, .. } => {
                vec![Event::Put(key, value)]
            }
        };
        Some(Change { revision: self.revision + 1, events })
    }

    pub(super) fn apply(&mut self, change: &Change) {
        self.revision = change.revision;
        for event in &change.events {
            match event {
                Event::Put(key, value) => {
                    self.pairs.insert(key.clone(), Pair { value: *value, modified: self.revision })
                }
                Event::Delete(key) => self.pairs.remove(key),
            };
        }
    }

    pub(super) fn serve(&mut self, request: &Request) -> Answer {
        let change = self.change(request).inspect(|change| self.apply(change));
        let read = match request {
            Request::Get { key } => {
                self.pairs.get_key_value(key).map(|(key, it)| (key.clone(), *it)).into_iter().collect()
            }
            Request::List => self.hot().pairs,
            Request::Put { .. } | Request::Move { .. } | Request::Swap { .. } => Pairs::new(),
        };
        Answer { revision: self.revision, has_written: change.is_some(), read }
    }

    /// All that an answer can depend on.
    pub(super) fn hot(&self) -> Self {
        let hot = self.pairs.range(HOT.to_owned()..).take_while(|(key, _)| key.starts_with(HOT));
        Self { revision: self.revision, pairs: hot.map(|(key, pair)| (key.clone(), *pair)).collect() }
    }
}

/// Fails with the first key at which they differ.
pub(super) fn compare(found: &Pairs, expected: &Pairs) -> Result<(), String> {
    match found.keys().chain(expected.keys()).find(|key| found.get(*key) != expected.get(*key)) {
        Some(key) => Err(format!("{key} is {:?}, and should be {:?}", found.get(key), expected.get(key))),
        None => Ok(()),
    }
}
