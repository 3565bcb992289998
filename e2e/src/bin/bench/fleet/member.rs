//! A member's pod as the operator sees it: an agent's `/state`, and a client port with the database's own certificate,
//! which passes calls on to the shared etcd.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;

use bytes::{BufMut, Bytes};
use e2e::Object;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::{body::Incoming, server::conn, service::service_fn};
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::{ServerConfig, crypto::CryptoProvider};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::engine::Engine;

type Error = Box<dyn std::error::Error + Send + Sync>;

/// The way to the shared etcd.
#[derive(Clone)]
pub(super) struct Front {
    client: Client<HttpConnector, Incoming>,
    members: Vec<(u64, u16)>,
}

pub(super) struct Member {
    front: Front,
    ordinal: usize,
    /// The host names of the database's members, by ordinal.
    hosts: Vec<String>,
    tls: TlsAcceptor,
    state: Bytes,
}

#[derive(Message)]
struct MemberList {
    #[prost(bytes, tag = "1")]
    header: Vec<u8>,
    #[prost(message, repeated, tag = "2")]
    members: Vec<Listed>,
}

#[derive(Message)]
struct Listed {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(string, tag = "3")]
    peer_url: String,
}

impl Front {
    pub(super) fn new(engine: &Engine) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        Self {
            client: Client::builder(TokioExecutor::new()).http2_only(true).build(connector),
            members: engine.members.clone(),
        }
    }
}

impl Member {
    pub(super) fn database(pod: &Value) -> &str {
        pod["metadata"]["labels"]["db.novacraft.com/database"].text()
    }

    pub(super) fn new(pod: &Value, secret: &Value, front: Front) -> Self {
        let names = secret["data"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
        let files: BTreeMap<_, _> = names.map(|name| (name, secret.entry(name))).collect();
        let chain = CertificateDer::pem_slice_iter(files["server.crt"].as_bytes()).flatten().collect();
        let key = PrivateKeyDer::from_pem_slice(files["server.key"].as_bytes()).expect("a key");
        let tls = ServerConfig::builder_with_provider(CryptoProvider::get_default().expect("a TLS provider").clone());
        let tls = tls.with_safe_default_protocol_versions().expect("TLS versions that it supports");
        let mut tls = tls.with_no_client_auth().with_single_cert(chain, key).expect("a matching key");
        tls.alpn_protocols = vec![b"h2".into()];

        let state = json!({
            "podUid": pod.uid(), "engineImage": pod["spec"]["containers"][0]["image"], "activity": {"is": "Running"},
            "hasData": true, "otherData": [], "listsOtherData": true,
            "mounted": digest(&json!(files)), "loadedTrust": digest(&json!([files["client-ca.crt"], files["peer-ca.crt"]])),
        });
        let (database, namespace) = (Self::database(pod), pod["metadata"]["namespace"].text());
        Self {
            ordinal: pod.name().rsplit('-').next().and_then(|it| it.parse().ok()).expect("a member's name"),
            hosts: (0..3).map(|ordinal| format!("{database}-{ordinal}.{database}-peers.{namespace}.svc")).collect(),
            tls: Arc::new(tls).into(),
            state: state.to_string().into(),
            front,
        }
    }

    /// Returns once it listens.
    pub(super) async fn serve(self, address: Ipv4Addr) {
        let listen = async |port| TcpListener::bind((address, port)).await.expect("a free port, and enough open files");
        let (agent, client, state, member) =
            (listen(2382).await, listen(2379).await, self.state.clone(), Arc::new(self));
        tokio::spawn(async move {
            while let Ok((stream, _)) = agent.accept().await {
                let state = state.clone();
                let answer = move |_| std::future::ready(Ok::<_, Infallible>(Response::new(Full::new(state.clone()))));
                tokio::spawn(conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(answer)));
            }
        });
        tokio::spawn(async move {
            while let Ok((stream, _)) = client.accept().await {
                let member = member.clone();
                tokio::spawn(async move {
                    stream.set_nodelay(true)?;
                    let stream = TokioIo::new(member.tls.accept(stream).await?);
                    let service = service_fn(|request| member.clone().pass_on(request));
                    Ok::<_, Error>(
                        conn::http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service).await?,
                    )
                });
            }
        });
    }

    async fn pass_on(
        self: Arc<Self>,
        mut request: Request<Incoming>,
    ) -> Result<Response<BoxBody<Bytes, Infallible>>, Error> {
        let path = request.uri().path().to_owned();
        *request.uri_mut() = format!("http://127.0.0.1:{}{path}", self.front.members[self.ordinal].1).parse()?;
        let (head, body) = self.front.client.request(request).await?.into_parts();
        let body = body.collect().await?;
        let (trailers, mut message) = (body.trailers().cloned(), body.to_bytes());
        if path.ends_with("/MemberList") && !message.is_empty() {
            message = self.renamed(&message)?;
        }
        Ok(Response::from_parts(head, Full::new(message).with_trailers(std::future::ready(trailers.map(Ok))).boxed()))
    }

    /// The member list, with this database's names. gRPC puts a flag and a length before each message.
    fn renamed(&self, framed: &[u8]) -> Result<Bytes, Error> {
        let mut list = MemberList::decode(&framed[5..])?;
        let listed = |(host, (id, _)): (&String, &(u64, u16))| Listed {
            id: *id,
            name: host.split('.').next().unwrap_or_default().into(),
            peer_url: format!("https://{host}:2380"),
        };
        list.members = self.hosts.iter().zip(&self.front.members).map(listed).collect();
        let mut framed = vec![0];
        framed.put_u32(list.encoded_len().try_into()?);
        list.encode(&mut framed)?;
        Ok(framed.into())
    }
}

/// As the agent reports its certificate files.
fn digest(files: &Value) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, files.to_string().as_bytes());
    hash.as_ref().iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}
