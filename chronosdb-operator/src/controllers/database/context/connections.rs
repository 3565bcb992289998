//! The open connections to the members' etcd.

use std::{
    collections::{BTreeMap, HashMap, hash_map::Entry},
    net::{IpAddr, SocketAddr},
};

use chronosdb_etcd::{
    admin::{Admin, AdminError, Connector},
    connection::Credentials,
    ports::CLIENT_PORT,
};
use chronosdb_protocol::Ordinal;
use operator_core::{Key, digest};
use parking_lot::Mutex;

use crate::state::names::Names;

#[derive(Default)]
pub struct Connections(Mutex<HashMap<Key, Database>>);

struct Database {
    /// The digest of what the connector was made from.
    credentials: String,
    connector: Connector,
    members: BTreeMap<Ordinal, Member>,
}

struct Member {
    pod_uid: String,
    /// A pod gets another when its node restarts, and a sibling may then answer at this one.
    address: IpAddr,
    admin: Admin,
}

impl Connections {
    /// The open connection, unless the pod, its address or the credentials have changed.
    pub fn open(
        &self,
        names: &Names,
        credentials: &Credentials,
        ordinal: Ordinal,
        (pod_uid, address): (&str, IpAddr),
    ) -> Result<Admin, AdminError> {
        let present = digest(&[&credentials.ca, &credentials.certificate, &credentials.key]);
        let mut all = self.0.lock();
        let database = match all.entry(names.0.clone()) {
            Entry::Occupied(known) if known.get().credentials == present => known.into_mut(),
            entry => {
                let connector = Connector::new(&names.addresses().client_host(), credentials)?;
                entry.insert_entry(Database { credentials: present, connector, members: BTreeMap::new() }).into_mut()
            }
        };
        if let Some(known) = database.members.get(&ordinal).filter(|it| it.pod_uid == pod_uid && it.address == address)
        {
            return Ok(known.admin.clone());
        }
        let admin = database.connector.connect(&SocketAddr::new(address, CLIENT_PORT).to_string())?;
        database.members.insert(ordinal, Member { pod_uid: pod_uid.into(), address, admin: admin.clone() });
        Ok(admin)
    }

    pub fn get(&self, database: &Key, ordinal: Ordinal) -> Option<Admin> {
        self.0.lock().get(database)?.members.get(&ordinal).map(|member| member.admin.clone())
    }

    pub fn close(&self, database: &Key, ordinal: Ordinal) {
        if let Some(database) = self.0.lock().get_mut(database) {
            database.members.remove(&ordinal);
        }
    }

    pub fn forget(&self, database: &Key) {
        self.0.lock().remove(database);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_that_keeps_its_uid_is_followed_to_its_new_address() {
        let issued = rcgen::generate_simple_self_signed(["member".into()]).unwrap();
        let (certificate, key) = (issued.cert.pem(), issued.signing_key.serialize_pem());
        let credentials = Credentials { ca: certificate.clone(), certificate, key };
        let (connections, names) = (Connections::default(), Names(Key::new("shop", "orders")));
        for address in [[127, 0, 0, 2], [127, 0, 0, 3]].map(IpAddr::from) {
            connections.open(&names, &credentials, Ordinal::FIRST, ("uid", address)).unwrap();
            assert_eq!(connections.0.lock()[&names.0].members[&Ordinal::FIRST].address, address);
        }
    }
}
