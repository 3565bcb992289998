//! Serves `/ready` to the kubelet and `/state` to the operator. Neither shows a secret.

use std::{net::Ipv6Addr, sync::Arc};

use anyhow::{Result, ensure};
use axum::{Router, extract::State, http::StatusCode, routing::get};
use chronosdb_protocol::{
    pod::{AGENT_PORT, TLS_DIRECTORY},
    tls_files::TlsFiles,
};

use super::{etcd_client::EtcdClient, member::Member};
use crate::listener::listen;

struct Server {
    member: Arc<Member>,
    engine: EtcdClient,
}

pub(super) async fn serve(member: Arc<Member>) -> Result<()> {
    let listener = listen((Ipv6Addr::UNSPECIFIED, AGENT_PORT).into()).await?;
    let server = Arc::new(Server { engine: EtcdClient::to("127.0.0.1", member.settings.addresses()), member });
    let routes = Router::new().route("/ready", get(ready)).route("/state", get(state)).with_state(server);
    Ok(axum::serve(listener, routes).await?)
}

async fn state(State(server): State<Arc<Server>>) -> String {
    let mut state = server.member.state.lock().clone();
    state.mounted = TlsFiles::read(TLS_DIRECTORY).digests().files;
    serde_json::to_string(&state).unwrap_or_default()
}

async fn ready(State(server): State<Arc<Server>>) -> Result<&'static str, (StatusCode, String)> {
    server.check().await.map(|()| "ok\n").map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, format!("{error:#}\n")))
}

impl Server {
    /// A member is ready if it is a voter that has a leader and has caught up.
    async fn check(&self) -> Result<()> {
        let member = &self.member;
        {
            let state = member.state.lock();
            ensure!(!state.stopping, "stopping");
            ensure!(state.loaded_trust.is_some(), "etcd is not running");
        }
        self.engine.ask(|mut engine| async move { engine.confirm_quorum(member.settings.cluster_id).await }).await?;
        member.proven.cancel();
        Ok(())
    }
}
