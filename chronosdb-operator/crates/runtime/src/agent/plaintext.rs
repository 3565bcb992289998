//! Serves clients that cannot do TLS, by passing their requests on to etcd's TLS port.
//!
//! etcd could listen without TLS itself. But it would then show its debug pages to anyone, and its gateway would let
//! anyone list the members and create leases.

use std::{net::Ipv6Addr, time::Duration};

use anyhow::{Context, Result};
use chronosdb_etcd::{connection::relay_channel, ports::CLIENT_PORT, tls};
use chronosdb_protocol::{
    agent_args::AgentArgs,
    pod::{PLAINTEXT_PORT, TLS_DIRECTORY},
    tls_files::TlsFiles,
};
use http::{HeaderName, HeaderValue, Request, Response, StatusCode, Version, header};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use tokio::net::TcpStream;
use tonic::{body::Body, transport::Channel};
use tower::ServiceExt;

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

pub(super) async fn serve(settings: &AgentArgs) -> Result<()> {
    let listener = listen((Ipv6Addr::UNSPECIFIED, PLAINTEXT_PORT).into()).await?;
    loop {
        // Running out of file descriptors must not end the agent, and with it etcd.
        let Ok((client, _)) = listener.accept().await.inspect_err(|error| tracing::warn!(%error, "cannot accept"))
        else {
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            continue;
        };
        let (server_name, hides_certificate) = (settings.addresses().client_host(), settings.users);
        tokio::spawn(async move {
            if let Err(error) = serve_client(client, &server_name, hides_certificate).await {
                tracing::debug!("a plaintext connection ended: {error:#}");
            }
        });
    }
}

/// Each client has its own connection to etcd, so that a slow reader holds up no other.
async fn serve_client(client: TcpStream, server_name: &str, hides_certificate: bool) -> Result<()> {
    client.set_nodelay(true)?;
    let credentials = TlsFiles::read(TLS_DIRECTORY).credentials_of(tls::anonymous()).context("no certificate")?;
    let etcd = relay_channel(&format!("https://127.0.0.1:{CLIENT_PORT}"), server_name, &credentials)?;
    let mut server = auto::Builder::new(TokioExecutor::new());
    server.http1().timer(TokioTimer::new());
    // A client has a stream for each watch and lease.
    server.http2().max_concurrent_streams(None);
    let service = service_fn(move |request| relay(etcd.clone(), request, hides_certificate));
    server.serve_connection(TokioIo::new(client), service).await.map_err(anyhow::Error::from_boxed)
}

async fn relay(etcd: Channel, request: Request<Incoming>, hides_certificate: bool) -> http::Result<Response<Body>> {
    let status = match for_etcd(request, hides_certificate) {
        None => StatusCode::NOT_FOUND,
        Some(request) => match etcd.oneshot(request.map(Body::new)).await {
            Ok(response) => return Ok(response),
            // gRPC clients take this as `Unavailable`.
            Err(_) => StatusCode::SERVICE_UNAVAILABLE,
        },
    };
    Response::builder().status(status).body(Body::empty())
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
