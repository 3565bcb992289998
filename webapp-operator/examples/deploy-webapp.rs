//! Creates or updates a WebApp, waits until it is ready, and prints its URL. `docs/clients.md` explains it.
//!
//! Usage: `deploy-webapp NAME IMAGE`. It uses the namespace of the kubeconfig's current context.

use std::{error::Error, time::Duration};

use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use webapp_operator::api::{WebApp, WebAppSpec, conditions};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [name, image] = &arguments[..] else { return Err("usage: deploy-webapp NAME IMAGE".into()) };

    operator_core::install_tls_provider();
    let apps: Api<WebApp> = Api::default_namespaced(Client::try_default().await?);
    let app = WebApp::new(name, WebAppSpec { replicas: 2, ..WebAppSpec::new(image) });
    apps.patch(name, &PatchParams::apply("deploy-webapp"), &Patch::Apply(app)).await?;

    for _ in 0..300 {
        let app = apps.get(name).await?;
        if app.is_ready() {
            println!("{name} is ready at {}", app.status.and_then(|status| status.url).unwrap_or_default());
            return Ok(());
        }
        if let Some(stalled) = app.condition(conditions::STALLED).filter(|stalled| stalled.is_true()) {
            return Err(format!("{name} is stalled: {}: {}", stalled.reason, stalled.message).into());
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Err(format!("{name} is not ready after five minutes").into())
}
