//! Waits until a ChronosDB is ready, and prints where clients connect. `docs/clients.md` explains it.
//!
//! Usage: `wait-until-ready NAME`. It uses the namespace of the kubeconfig's current context.

use std::{error::Error, time::Duration};

use chronosdb_api::{ChronosDB, conditions};
use kube::{Api, Client};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let name = std::env::args().nth(1).ok_or("usage: wait-until-ready NAME")?;

    operator_core::install_tls_provider();
    let databases: Api<ChronosDB> = Api::default_namespaced(Client::try_default().await?);
    for _ in 0..300 {
        let database = databases.get(&name).await?;
        if let Some(stalled) = database.condition(conditions::STALLED).filter(|stalled| stalled.status == "True") {
            return Err(format!("{name} is stalled: {}: {}", stalled.reason, stalled.message).into());
        }
        if database.is_ready() {
            println!("{}", database.status.and_then(|status| status.endpoint).unwrap_or_default());
            return Ok(());
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Err(format!("{name} is not ready after five minutes").into())
}
