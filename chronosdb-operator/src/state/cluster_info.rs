//! What a Job must know to reach the members.

use chronosdb_etcd::{ClusterId, Incarnation};
use chronosdb_protocol::Ordinal;

#[derive(Clone, Debug)]
pub struct ClusterInfo {
    pub incarnation: Incarnation,
    pub id: ClusterId,
    pub first_revision: i64,
    pub ordinals: Vec<Ordinal>,
}
