//! The plugin's connection to the cluster, and the database that a command is about.

use anyhow::{Context, Result, bail};
use chronosdb_api::ChronosDB;
use clap::Args;
use kube::{Api, Client, ResourceExt, core::NamespaceResourceScope};
use operator_core::plugin::{Connection, resource_name};
use tokio::process::Command;

#[derive(Args)]
pub struct Which {
    /// The ChronosDB. It may be left out if the namespace has only one
    #[arg(value_parser = database_name)]
    pub database: Option<String>,
}

/// Takes `orders`, and also `cdb/orders` and the other forms that kubectl takes and prints.
pub fn database_name(text: &str) -> Result<String, &'static str> {
    let name = resource_name(text, &["cdb", "chronosdb", "chronosdbs"]);
    name.map(Into::into).ok_or("give the name of a ChronosDB, and its namespace with -n")
}

pub struct Session {
    pub client: Client,
    pub namespace: String,
    pub connection: Connection,
}

impl Session {
    pub async fn open(connection: Connection) -> Result<Self> {
        let (client, namespace) = connection.open().await.map_err(anyhow::Error::from_boxed)?;
        Ok(Self { client, namespace, connection })
    }

    pub fn api<K: kube::Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// `kubectl exec`, to which the caller adds the command.
    pub fn exec(&self, pod: &str, container: &str, with_input: bool) -> Command {
        let mut kubectl = Command::new("kubectl");
        kubectl.args(["exec", pod, "--container", container, "--namespace", &self.namespace]);
        if let Some(context) = &self.connection.context {
            kubectl.args(["--context", context]);
        }
        if let Some(file) = &self.connection.kubeconfig {
            kubectl.arg("--kubeconfig").arg(file);
        }
        kubectl.args(with_input.then_some("--stdin")).arg("--");
        kubectl
    }

    pub async fn database(&self, which: &Which) -> Result<ChronosDB> {
        let (api, namespace) = (self.api::<ChronosDB>(), &self.namespace);
        if let Some(name) = &which.database {
            return api.get_opt(name).await?.with_context(|| format!("there is no ChronosDB {name} in {namespace}"));
        }
        match <[ChronosDB; 1]>::try_from(api.list(&Default::default()).await?.items) {
            Ok([only]) => Ok(only),
            Err(all) if all.is_empty() => bail!("there is no ChronosDB in {namespace}"),
            Err(all) => bail!("name one of {}", all.iter().map(ResourceExt::name_any).collect::<Vec<_>>().join(", ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::database_name;

    #[test]
    fn a_database_is_named_as_kubectl_names_it() {
        for text in ["orders", "cdb/orders", "ChronosDB/orders", "chronosdb.db.novacraft.com/orders"] {
            assert_eq!(database_name(text).unwrap(), "orders");
        }
        assert!(database_name("shop/orders").unwrap_err().contains("-n"));
    }
}
