//! The host names of a database's members and of its client Service.

use chronosdb_etcd::ports::{CLIENT_PORT, PEER_PORT};

use crate::ordinal::Ordinal;

#[derive(Clone, Copy, Debug)]
pub struct Addresses<'a> {
    pub namespace: &'a str,
    pub database: &'a str,
}

impl Addresses<'_> {
    /// The pod's name, which is also the member's name in etcd.
    pub fn pod_name(self, ordinal: Ordinal) -> String {
        format!("{}-{ordinal}", self.database)
    }

    pub fn ordinal_of_pod(self, name: &str) -> Option<Ordinal> {
        Ordinal::all().find(|ordinal| self.pod_name(*ordinal) == name)
    }

    pub fn client_host(self) -> String {
        format!("{}-client.{}.svc", self.database, self.namespace)
    }

    /// The name omits the cluster domain and relies on the pod's DNS search path. Peer URLs are stored with the data,
    /// and the data may move to a Kubernetes cluster with another domain.
    pub fn member_host(self, ordinal: Ordinal) -> String {
        format!("{}.{}-peers.{}.svc", self.pod_name(ordinal), self.database, self.namespace)
    }

    pub fn client_url(self, ordinal: Ordinal) -> String {
        format!("https://{}:{CLIENT_PORT}", self.member_host(ordinal))
    }

    pub fn peer_url(self, ordinal: Ordinal) -> String {
        format!("https://{}:{PEER_PORT}", self.member_host(ordinal))
    }

    pub fn ordinal_of_peer(self, peer_url: &str) -> Option<Ordinal> {
        Ordinal::all().find(|ordinal| self.peer_url(*ordinal) == peer_url)
    }
}
