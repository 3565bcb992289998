//! One revision of the keys, as a watch delivers it and the archive stores it.

use prost::Message;

/// One transaction. etcd does not report commit times, only that it was between `not_before` and `seen` (Unix
/// microseconds).
#[derive(Clone, PartialEq, Message)]
pub struct Change {
    #[prost(int64, tag = "1")]
    pub revision: i64,
    #[prost(int64, tag = "2")]
    pub not_before: i64,
    #[prost(int64, tag = "3")]
    pub seen: i64,
    #[prost(message, repeated, tag = "4")]
    pub operations: Vec<Operation>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Operation {
    #[prost(bytes, tag = "1")]
    pub key: Vec<u8>,
    /// None deletes the key.
    #[prost(bytes, optional, tag = "2")]
    pub value: Option<Vec<u8>>,
    #[prost(int64, tag = "3")]
    pub lease: i64,
    /// The seconds that the lease was granted for, or zero if unknown.
    #[prost(int64, tag = "4")]
    pub lease_ttl: i64,
}
