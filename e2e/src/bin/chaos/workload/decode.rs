//! etcd's keys and values, as the history has them.

use etcd_client::KeyValue;

use crate::history::{Pair, Pairs, Value};

pub(crate) fn pairs(found: &[KeyValue]) -> Pairs {
    found.iter().map(|it| (key(it), Pair { value: value(it), modified: it.mod_revision() })).collect()
}

pub(super) fn key(pair: &KeyValue) -> String {
    String::from_utf8_lossy(pair.key()).into()
}

pub(super) fn value(pair: &KeyValue) -> Value {
    let value = pair.value_str().ok().and_then(|text| text.parse().ok());
    value.unwrap_or_else(|| panic!("no client has written {pair:?}"))
}
