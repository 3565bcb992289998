//! A gRPC channel for calls with one request and one answer, directly on HTTP/2.
//!
//! The operator keeps one open to every member. tonic's own channel would take three times the memory, for its queues
//! and those of hyper.

use std::{
    sync::Arc,
    task::{Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures::{Stream, stream};
use h2::{RecvStream, client::SendRequest};
use http::{
    Request, Response, Uri,
    uri::{Authority, Scheme},
};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use rustls::{
    ClientConfig, RootCertStore,
    client::Resumption,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
};
use tokio::{net::TcpStream, sync::Mutex, time::timeout};
use tokio_rustls::TlsConnector;
use tonic::body::Body;
use tower::{BoxError, service_fn, util::BoxCloneSyncService};

use crate::connection::Credentials;

const CONNECT_WITHIN: Duration = Duration::from_secs(2);

/// How to connect to the members of one cluster. Its clones share their memory.
#[derive(Clone)]
pub(crate) struct Tls {
    server_name: ServerName<'static>,
    connector: TlsConnector,
}

struct Member {
    address: Authority,
    tls: Tls,
    connection: Mutex<Option<SendRequest<Bytes>>>,
}

impl Tls {
    pub(crate) fn new(server_name: &str, credentials: &Credentials) -> Result<Self, BoxError> {
        let connector = Arc::new(tls_config(credentials)?).into();
        Ok(Self { server_name: ServerName::try_from(server_name)?.to_owned(), connector })
    }

    /// It connects at first use, and again whenever the connection has ended.
    pub(crate) fn channel(&self, address: &str) -> Result<etcd_client::Channel, BoxError> {
        let member = Arc::new(Member { address: address.parse()?, tls: self.clone(), connection: Mutex::default() });
        let service = service_fn(move |request| member.clone().call(request));
        Ok(etcd_client::Channel::Custom(BoxCloneSyncService::new(service)))
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but is far smaller than aws-lc")]
fn tls_config(Credentials { ca, certificate, key }: &Credentials) -> Result<ClientConfig, BoxError> {
    let certificates = |pem: &str| CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(ca)?);
    let mut config = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_client_auth_cert(certificates(certificate)?, PrivateKeyDer::from_pem_slice(key.as_bytes())?)?;
    (config.alpn_protocols, config.resumption) = (vec![b"h2".into()], Resumption::disabled());
    Ok(config)
}

impl Member {
    async fn call(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let (mut head, body) = request.into_parts();
        let mut uri = head.uri.into_parts();
        (uri.scheme, uri.authority) = (Some(Scheme::HTTPS), Some(self.address.clone()));
        head.uri = Uri::from_parts(uri)?;
        let message = body.collect().await?.to_bytes();
        let (response, mut body) = self.sender().await?.send_request(Request::from_parts(head, ()), false)?;
        body.send_data(message, true)?;
        Ok(response.await?.map(|body| Body::new(StreamBody::new(frames(body)))))
    }

    async fn sender(&self) -> Result<SendRequest<Bytes>, BoxError> {
        let mut connection = self.connection.lock().await;
        if let Some(open) = connection.clone()
            && let Ok(sender) = open.ready().await
        {
            return Ok(sender);
        }
        // Boxed, so that not every call makes room for a handshake.
        let sender = timeout(CONNECT_WITHIN, Box::pin(self.connect())).await.map_err(|_| "connecting timed out")??;
        Ok(connection.insert(sender).clone())
    }

    async fn connect(&self) -> Result<SendRequest<Bytes>, BoxError> {
        let socket = TcpStream::connect(self.address.as_str()).await?;
        socket.set_nodelay(true)?;
        let stream = self.tls.connector.connect(self.tls.server_name.clone(), socket).await?;
        let mut settings = h2::client::Builder::new();
        // Each entry of the header table would keep a whole read buffer alive.
        settings.header_table_size(0);
        // By default, some 140 small answers that arrive together count as a flood, which ends the connection.
        settings.data_frame_budget(1 << 20);
        let (sender, connection) = settings.handshake(stream).await?;
        tokio::spawn(connection);
        Ok(sender.ready().await?)
    }
}

fn frames(mut body: RecvStream) -> impl Stream<Item = Result<Frame<Bytes>, h2::Error>> {
    stream::poll_fn(move |context| {
        Poll::Ready(match ready!(body.poll_data(context)) {
            Some(data) => Some(data.and_then(|data| {
                body.flow_control().release_capacity(data.len())?;
                Ok(Frame::data(data))
            })),
            None => ready!(body.poll_trailers(context)).transpose().map(|trailers| trailers.map(Frame::trailers)),
        })
    })
}

#[cfg(test)]
mod tests {
    use http::HeaderMap;
    use rustls::ServerConfig;
    use tokio::{net::TcpListener, sync::mpsc};
    use tokio_rustls::TlsAcceptor;
    use tower::ServiceExt;

    use super::*;

    /// More than HTTP/2's initial window.
    const ANSWER_BYTES: usize = 200_000;

    /// An answer has as many bytes as the path says, and the number of its connection in a trailer. A message on the
    /// sender ends that connection.
    async fn member() -> (String, Credentials, mpsc::Sender<()>) {
        let issued = rcgen::generate_simple_self_signed(["member".into()]).unwrap();
        let (certificate, key) = (issued.cert.pem(), issued.signing_key.serialize_pem());
        let credentials = Credentials { ca: certificate.clone(), certificate, key };
        let tls = ServerConfig::builder_with_provider(tls_config(&credentials).unwrap().crypto_provider().clone());
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let tls = tls.with_single_cert(vec![issued.cert.der().clone()], issued.signing_key.into()).unwrap();
        let (tls, listener) = (TlsAcceptor::from(Arc::new(tls)), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let (address, (end, mut ended)) = (listener.local_addr().unwrap(), mpsc::channel(1));
        tokio::spawn(async move {
            for number in 1..5 {
                let Ok(stream) = tls.accept(listener.accept().await.unwrap().0).await else { continue };
                let mut connection = h2::server::handshake(stream).await.unwrap();
                let serve = async {
                    while let Some(Ok((request, mut respond))) = connection.accept().await {
                        let size = request.uri().path()[1..].parse().unwrap();
                        let mut body = respond.send_response(Response::new(()), false).unwrap();
                        body.send_data(vec![0; size].into(), false).unwrap();
                        body.send_trailers(HeaderMap::from_iter([(http::header::ETAG, number.into())])).unwrap();
                    }
                };
                tokio::select! { () = serve => {}, _ = ended.recv() => {} }
            }
        });
        (address.to_string(), credentials, end)
    }

    /// Returns the number of the connection that carried it.
    async fn call(channel: &etcd_client::Channel) -> Result<String, BoxError> {
        let response = channel.clone().oneshot(Request::post(format!("/{ANSWER_BYTES}")).body(Body::empty())?).await?;
        let answer = response.into_body().collect().await?;
        let number = answer.trailers().unwrap()[http::header::ETAG].to_str()?.to_owned();
        assert_eq!(answer.to_bytes().len(), ANSWER_BYTES);
        Ok(number)
    }

    #[tokio::test]
    async fn calls_share_one_connection_and_a_member_that_has_restarted_costs_no_call() {
        let (address, credentials, end) = member().await;
        let channel = Tls::new("member", &credentials).unwrap().channel(&address).unwrap();
        assert_eq!(futures::try_join!(call(&channel), call(&channel)).unwrap(), ("1".into(), "1".into()));

        let metrics = tokio::runtime::Handle::current().metrics();
        let with_connection = metrics.num_alive_tasks();
        end.send(()).await.unwrap();
        let noticed = async {
            while metrics.num_alive_tasks() == with_connection {
                tokio::task::yield_now().await;
            }
        };
        timeout(Duration::from_secs(30), noticed).await.unwrap();
        assert_eq!(call(&channel).await.unwrap(), "2");
    }

    #[tokio::test]
    async fn many_small_answers_may_wait_to_be_read() {
        let (address, credentials, _end) = member().await;
        let channel = Tls::new("member", &credentials).unwrap().channel(&address).unwrap();
        let mut unread = Vec::new();
        for _ in 0..500 {
            unread.push(channel.clone().oneshot(Request::post("/30").body(Body::empty()).unwrap()).await.unwrap());
        }
        assert_eq!(call(&channel).await.unwrap(), "1");
    }

    #[tokio::test]
    async fn a_server_of_another_name_or_ca_is_refused() {
        let ((address, credentials, _end), (_, foreign, _)) = (member().await, member().await);
        for (name, credentials) in [("other", &credentials), ("member", &foreign)] {
            let error = call(&Tls::new(name, credentials).unwrap().channel(&address).unwrap()).await.unwrap_err();
            assert!(error.to_string().contains("invalid peer certificate"), "{error}");
        }
    }
}
