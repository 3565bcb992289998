//! Serves clients that cannot do TLS, by passing their requests on to etcd's TLS port.
//!
//! etcd could listen without TLS itself. But it would then show its debug pages to anyone, and its gateway would let
//! anyone list the members and create leases.

use std::{
    net::Ipv6Addr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result};
use chronosdb_etcd::{auth::AuthSwitch, connection::relay_channel, ports::CLIENT_PORT, tls};
use chronosdb_protocol::{
    agent_args::AgentArgs,
    pod::{PLAINTEXT_PORT, TLS_DIRECTORY},
    tls_files::TlsFiles,
};
use futures::TryFutureExt;
use http::{HeaderName, HeaderValue, Request, Response, StatusCode, Version, header};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use tokio::net::TcpStream;
use tonic::{body::Body, transport::Channel};
use tower::ServiceExt;

use super::etcd_client::EtcdClient;
use crate::listener::listen;

const PAGES: [&str; 5] = ["/health", "/livez", "/readyz", "/version", "/metrics"];
const GATEWAY: [&str; 2] = ["/v3/", "/v3beta/"];
const GRPC: [&str; 4] = ["/etcdserverpb.", "/v3lockpb.", "/v3electionpb.", "/grpc.health."];
/// HTTP/2 forbids the headers that describe one HTTP/1 connection.
const HOP_BY_HOP: [&str; 7] =
    ["connection", "expect", "host", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"];
/// etcd ignores the client certificate of a request that has this header, which its gateway makes from `Accept`.
const FROM_GATEWAY: HeaderName = HeaderName::from_static("grpcgateway-accept");
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

struct Relay {
    server_name: String,
    /// Whether authentication is on, or about to be turned on.
    has_users: bool,
    etcd: EtcdClient,
    /// Set once authentication has been seen on.
    is_closed: AtomicBool,
}

pub(super) async fn serve(settings: &AgentArgs) -> Result<()> {
    let listener = listen((Ipv6Addr::UNSPECIFIED, PLAINTEXT_PORT).into()).await?;
    let relay = Arc::new(Relay {
        server_name: settings.addresses().client_host(),
        has_users: settings.users,
        etcd: EtcdClient::to("127.0.0.1", settings.addresses()),
        is_closed: AtomicBool::new(false),
    });
    loop {
        match listener.accept().await {
            Ok((client, _)) => {
                let served = relay.clone().serve_client(client);
                tokio::spawn(served.inspect_err(|error| tracing::debug!("a plaintext connection ended: {error:#}")));
            }
            // Running out of file descriptors must not end the agent, and with it etcd.
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            }
        }
    }
}

impl Relay {
    /// Each client has its own connection to etcd, so that a slow reader holds up no other.
    async fn serve_client(self: Arc<Self>, client: TcpStream) -> Result<()> {
        client.set_nodelay(true)?;
        let credentials = TlsFiles::read(TLS_DIRECTORY).credentials_of(tls::anonymous()).context("no certificate")?;
        let etcd = relay_channel(&format!("https://127.0.0.1:{CLIENT_PORT}"), &self.server_name, &credentials)?;
        let mut server = auto::Builder::new(TokioExecutor::new());
        server.http1().timer(TokioTimer::new());
        // A client has a stream for each watch and lease.
        server.http2().max_concurrent_streams(None);
        let service = service_fn(move |request| self.clone().pass_on(etcd.clone(), request));
        server.serve_connection(TokioIo::new(client), service).await.map_err(anyhow::Error::from_boxed)
    }

    async fn pass_on(self: Arc<Self>, etcd: Channel, request: Request<Incoming>) -> http::Result<Response<Body>> {
        let refuse = |status| Response::builder().status(status).body(Body::empty());
        let is_page = PAGES.contains(&request.uri().path());
        let Some(request) = for_etcd(request, self.has_users) else { return refuse(StatusCode::NOT_FOUND) };
        // gRPC clients take this status as `Unavailable`.
        if !is_page && self.awaits_auth().await {
            return refuse(StatusCode::SERVICE_UNAVAILABLE);
        }
        etcd.oneshot(request.map(Body::new)).await.or_else(|_| refuse(StatusCode::SERVICE_UNAVAILABLE))
    }

    /// etcd checks a watch only when it is created. So one that was let in between this member's restart and the switch
    /// would go on seeing every key.
    async fn awaits_auth(&self) -> bool {
        if !self.has_users || self.is_closed.load(Ordering::Relaxed) {
            return false;
        }
        let is_on = self.etcd.ask(|etcd| async move { etcd.has_auth(&mut AuthSwitch::default()).await }).await;
        let is_on = is_on.unwrap_or(false);
        self.is_closed.fetch_or(is_on, Ordering::Relaxed);
        !is_on
    }
}

/// The request as etcd should get it, unless it is for something that a client has no business with.
///
/// Even a certificate without a name is enough to list members and create leases, so with `hides_certificate` etcd is
/// told to ignore it. Without authentication, that would only fill its log with warnings.
fn for_etcd<B>(mut request: Request<B>, hides_certificate: bool) -> Option<Request<B>> {
    let path = request.uri().path();
    let is_under = |roots: &[&str]| roots.iter().any(|root| path.starts_with(root));
    let marker = match () {
        () if is_under(&GRPC) => Some(FROM_GATEWAY),
        () if is_under(&GATEWAY) => Some(header::ACCEPT),
        () if PAGES.contains(&path) => None,
        () => return None,
    };
    let headers = request.headers_mut();
    HOP_BY_HOP.into_iter().for_each(|name| _ = headers.remove(name));
    if let Some(marker) = marker.filter(|_| hides_certificate) {
        headers.insert(marker, HeaderValue::from_static("*/*"));
    }
    *request.version_mut() = Version::HTTP_2;
    Some(request)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(path: &str) -> Option<Vec<String>> {
        let request = Request::post(path).header("connection", "close").body(()).unwrap();
        Some(for_etcd(request, true)?.headers().keys().map(ToString::to_string).collect())
    }

    #[test]
    fn only_the_api_and_the_health_pages_are_passed_on_and_never_with_our_certificate() {
        assert_eq!(headers("/etcdserverpb.Lease/LeaseGrant").unwrap(), ["grpcgateway-accept"]);
        assert_eq!(headers("/v3/cluster/member/list").unwrap(), ["accept"]);
        assert_eq!(headers("/health?serializable=true"), Some(Vec::new()));
        assert_eq!(
            ["/debug/vars", "/debug/pprof/", "/v2/members", "/health/../debug/vars"].map(headers),
            [const { None }; 4]
        );
    }
}
