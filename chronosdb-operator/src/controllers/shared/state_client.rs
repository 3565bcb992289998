//! Reads `/state` from a member's agent or from the archiver.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use axum::body::Body;
use chronosdb_protocol::pod::AGENT_PORT;
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use k8s_openapi::api::core::v1::Pod;
use serde::de::DeserializeOwned;

const ANSWER_WITHIN: Duration = Duration::from_secs(2);
const LONGEST_STATE: usize = 64 << 10;

/// Keeps one connection to each pod open.
#[derive(Clone)]
pub struct StateClient(Client<HttpConnector, Body>);

impl StateClient {
    pub fn new() -> Self {
        Self(Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).pool_max_idle_per_host(1).build_http())
    }

    /// `None` if there is no answer in time, or none that can be read.
    pub async fn at<T: DeserializeOwned>(&self, address: IpAddr) -> Option<T> {
        let ask = async {
            let uri = format!("http://{}/state", SocketAddr::new(address, AGENT_PORT)).parse().ok()?;
            let body = Body::new(self.0.get(uri).await.ok()?.into_body());
            serde_json::from_slice(&axum::body::to_bytes(body, LONGEST_STATE).await.ok()?).ok()
        };
        tokio::time::timeout(ANSWER_WITHIN, ask).await.ok()?
    }

    /// Like [`Self::at`], but does not ask a pod that is not running.
    pub async fn of_pod<T: DeserializeOwned>(&self, pod: &Pod) -> Option<T> {
        let status = pod.status.as_ref().filter(|status| status.phase.as_deref() == Some("Running"))?;
        self.at(status.pod_ip.as_ref()?.parse().ok()?).await
    }
}
