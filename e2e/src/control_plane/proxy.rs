//! A loopback proxy in front of the API server. It records an operator's requests, and simulates network faults.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::channel::mpsc;
use futures::{StreamExt, TryStreamExt};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, StreamBody};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::Instant;

type Body = UnsyncBoxBody<Bytes, io::Error>;

/// A request that the API server answered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub query: String,
    pub status: u16,
}

impl Request {
    pub fn is_write(&self) -> bool {
        self.method != "GET"
    }

    pub fn is_watch(&self) -> bool {
        self.query.split('&').any(|pair| matches!(pair, "watch=true" | "watch=1"))
    }
}

pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
    server: Mutex<Option<JoinHandle<()>>>,
}

struct Shared {
    upstream: kube::Client,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    requests: Vec<Request>,
    /// Each applies to paths that contain its text. The last match wins.
    delays: Vec<(String, Duration)>,
    drops: Vec<DropRule>,
    writes_left: Option<usize>,
}

struct DropRule {
    method: String,
    path: String,
    left: usize,
}

impl Proxy {
    /// Requests pass with the credentials of `upstream`.
    pub fn start(upstream: kube::Client) -> Self {
        let proxy = Self {
            address: (Ipv4Addr::LOCALHOST, super::ports::free_port()).into(),
            shared: Arc::new(Shared { upstream, state: Mutex::default() }),
            server: Mutex::default(),
        };
        proxy.come_back();
        proxy
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.state.lock().requests.clone()
    }

    /// From now on, what any watch reports arrives this much later, in order.
    pub fn delay_watches(&self, delay: Duration) {
        self.delay_watches_of("", delay);
    }

    /// Likewise for the watches whose path holds `path`, such as `/pods`.
    pub fn delay_watches_of(&self, path: &str, delay: Duration) {
        self.shared.state.lock().delays.push((path.into(), delay));
    }

    /// The next `count` requests whose path holds `path` take effect, but their connection breaks before the answer.
    pub fn drop_responses(&self, method: &str, path: &str, count: usize) {
        self.shared.state.lock().drops.push(DropRule { method: method.into(), path: path.into(), left: count });
    }

    /// Lets only `count` more writes through, or any number. The connections of later ones break, and they have no effect.
    pub fn allow_writes(&self, count: Option<usize>) {
        self.shared.state.lock().writes_left = count;
    }

    /// Breaks every connection, and refuses new ones.
    pub fn go_away(&self) {
        if let Some(server) = self.server.lock().take() {
            server.abort();
        }
    }

    pub fn come_back(&self) {
        self.server.lock().get_or_insert_with(|| {
            let listener = listen(self.address).expect("the proxy's port is free");
            tokio::spawn(serve(listener, self.shared.clone()))
        });
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.go_away();
    }
}

/// The port is shared, since the listener of a server that has just been aborted may still be open.
fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.set_reuseport(true)?;
    socket.bind(address)?;
    socket.listen(1024)
}

async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        stream.set_nodelay(true).ok();
        let shared = shared.clone();
        // A task of its own finishes and records a request whose sender has been killed.
        let service = hyper::service::service_fn(move |request| {
            let task = tokio::spawn(forward(request, shared.clone()));
            async { task.await? }
        });
        connections.spawn(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn forward(request: http::Request<Incoming>, shared: Arc<Shared>) -> io::Result<http::Response<Body>> {
    let (mut head, body) = request.into_parts();
    head.headers.remove(http::header::HOST);
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let (method, uri) = (head.method.to_string(), head.uri.clone());
    if let Some(left) = shared.state.lock().writes_left.as_mut().filter(|_| method != "GET") {
        *left = left.checked_sub(1).ok_or_else(|| io::Error::other("the test allows no more writes"))?;
    }
    let response =
        shared.upstream.send(http::Request::from_parts(head, body.into())).await.map_err(io::Error::other)?;

    let (path, query) = (uri.path().to_owned(), uri.query().unwrap_or_default().to_owned());
    let request = Request { method, path, query, status: response.status().as_u16() };
    let mut state = shared.state.lock();
    state.requests.push(request.clone());
    let applies =
        |rule: &&mut DropRule| rule.left > 0 && rule.method == request.method && request.path.contains(&rule.path);
    if let Some(rule) = state.drops.iter_mut().find(applies) {
        rule.left -= 1;
        return Err(io::Error::other("the test drops this response"));
    }
    let response = response.map(|body| body.map_err(io::Error::other).boxed_unsync());
    Ok(if request.is_watch() { response.map(|body| delayed(body, request.path, shared.clone())) } else { response })
}

/// Reads the watch at once and hands it on late, so that the delay is a lag and does not add up.
fn delayed(body: Body, path: String, shared: Arc<Shared>) -> Body {
    let (sender, receiver) = mpsc::unbounded();
    let stamped = BodyStream::new(body).map(move |frame| {
        let delay = shared.state.lock().delays.iter().rfind(|(part, _)| path.contains(part)).map(|(_, delay)| *delay);
        Ok((delay.map(|delay| Instant::now() + delay), frame))
    });
    tokio::spawn(stamped.forward(sender));
    let frames = receiver.then(async |(due, frame)| {
        if let Some(due) = due {
            tokio::time::sleep_until(due).await;
        }
        frame
    });
    StreamBody::new(frames.into_stream()).boxed_unsync()
}
