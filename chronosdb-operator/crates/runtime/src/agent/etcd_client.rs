//! The agent's connection to etcd: to its own member, or to any member behind the client Service.

use anyhow::{Context, Result};
use chronosdb_etcd::{
    admin::{Admin, AdminError},
    ports::CLIENT_PORT,
};
use chronosdb_protocol::{Addresses, pod::TLS_DIRECTORY, tls_files::TlsFiles};
use parking_lot::Mutex;

pub(super) struct EtcdClient {
    address: String,
    server_name: String,
    connection: Mutex<Option<Admin>>,
}

impl EtcdClient {
    pub(super) fn to(host: &str, addresses: Addresses<'_>) -> Self {
        Self {
            address: format!("{host}:{CLIENT_PORT}"),
            server_name: addresses.client_host(),
            connection: Mutex::default(),
        }
    }

    /// A connection that fails is not kept, so that the next one reads the certificates again.
    pub(super) async fn ask<T, F>(&self, call: impl FnOnce(Admin) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, AdminError>>,
    {
        let kept = self.connection.lock().take();
        let admin = match kept {
            Some(admin) => admin,
            None => {
                let credentials =
                    TlsFiles::read(TLS_DIRECTORY).credentials().context("there is no client certificate")?;
                Admin::connect(&self.address, &self.server_name, &credentials).await?
            }
        };
        let answer = call(admin.clone()).await?;
        *self.connection.lock() = Some(admin);
        Ok(answer)
    }
}
