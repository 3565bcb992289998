//! Scales a PodSet, waits until it is ready, and prints the names of its pods. `docs/clients.md` explains it.
//!
//! Usage: `scale-podset NAME REPLICAS`. It uses the namespace of the kubeconfig's current context.

use std::{error::Error, time::Duration};

use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use podset_operator::api::{PodSet, conditions};
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [name, replicas] = &arguments[..] else { return Err("usage: scale-podset NAME REPLICAS".into()) };

    operator_core::install_tls_provider();
    let sets: Api<PodSet> = Api::default_namespaced(Client::try_default().await?);
    let scale = json!({"spec": {"replicas": replicas.parse::<u32>()?}});
    sets.patch_scale(name, &PatchParams::default(), &Patch::Merge(scale)).await?;

    for _ in 0..300 {
        let set = sets.get(name).await?;
        if set.is_ready() {
            set.status.iter().flat_map(|status| &status.pod_names).for_each(|pod| println!("{pod}"));
            return Ok(());
        }
        if let Some(stalled) = set.condition(conditions::STALLED).filter(|stalled| stalled.is_true()) {
            return Err(format!("{name} is stalled: {}: {}", stalled.reason, stalled.message).into());
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Err(format!("{name} is not ready after five minutes").into())
}
