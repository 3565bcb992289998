//! A proxy in front of the API server. It records an operator's requests, and simulates network faults.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::channel::mpsc;
use futures::{StreamExt, TryStreamExt};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Notify;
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
    /// Whether it is a write that changed something: not a refused one, a dry run, or the repeat of an earlier one.
    pub changed: bool,
}

impl Request {
    pub fn is_write(&self) -> bool {
        self.method != "GET"
    }

    /// The last part of the path: for a create, a list or a watch, a resource such as `pods`.
    pub fn resource(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub fn is_watch(&self) -> bool {
        self.query.split('&').any(|pair| matches!(pair, "watch=true" | "watch=1"))
    }
}

/// Which of the writes that change something a fault hits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writes {
    Each,
    /// The first is 1.
    Nth(usize),
}

/// What becomes of the answer to a write that has taken effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// The connection breaks.
    Lost,
    /// It never comes, and no other write passes until the sender has been killed.
    Withheld,
}

pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
    server: Mutex<Option<JoinHandle<()>>>,
}

struct Shared {
    upstream: kube::Client,
    state: Mutex<State>,
    /// While answers may be withheld, writes pass one at a time.
    turn: tokio::sync::Mutex<()>,
    withheld: Notify,
}

#[derive(Default)]
struct State {
    requests: Vec<Request>,
    /// Each applies to paths that contain its text, where `?` stands for the path's end. The last match wins.
    delays: Vec<(String, Duration)>,
    drops: Vec<DropRule>,
    writes_left: Option<usize>,
    sabotage: Option<(Writes, Fate)>,
    /// How many writes have changed something since `sabotage` was set.
    changes: usize,
    sabotaged: usize,
    /// The resource versions in the answers to writes, and whether to a delete.
    versions: HashSet<(bool, String)>,
    /// How many senders have been killed. The writes that they had begun have no effect.
    life: usize,
    is_withholding: bool,
    /// When the last change was made, or the last news of a watch is due. `None` until the sender has begun to watch.
    busy_until: Option<Instant>,
    watched: BTreeSet<String>,
}

impl State {
    fn stay_busy_until(&mut self, time: Instant) {
        self.busy_until = self.busy_until.map(|until| until.max(time));
    }

    fn is_change(&mut self, request: &Request, answer: &[u8]) -> bool {
        let answer = str::from_utf8(answer).unwrap_or_default();
        let version = answer.split_once(r#""resourceVersion":""#).and_then(|(_, rest)| rest.split('"').next());
        request.status < 300
            && !request.query.contains("dryRun")
            && version.is_none_or(|version| self.versions.insert((request.method == "DELETE", version.into())))
    }

    /// Records a request, and says what becomes of its answer.
    fn record(&mut self, request: &Request) -> Option<Fate> {
        self.requests.push(request.clone());
        if request.is_watch() && !self.is_withholding {
            self.busy_until = self.busy_until.max(Some(Instant::now()));
        }
        if request.changed {
            self.changes += 1;
            self.stay_busy_until(Instant::now());
            let hits = |(writes, _): &(Writes, Fate)| [Writes::Each, Writes::Nth(self.changes)].contains(writes);
            if let Some((_, fate)) = self.sabotage.filter(hits) {
                self.sabotaged += 1;
                return Some(fate);
            }
        }
        let applies =
            |rule: &&mut DropRule| rule.left > 0 && rule.method == request.method && request.path.contains(&rule.path);
        self.drops.iter_mut().find(applies)?.left -= 1;
        Some(Fate::Lost)
    }
}

struct DropRule {
    method: String,
    path: String,
    left: usize,
}

impl Proxy {
    /// Requests pass with the credentials of `upstream`.
    pub fn start(upstream: kube::Client) -> Self {
        Self::start_at(Ipv4Addr::LOCALHOST.into(), upstream)
    }

    pub(super) fn start_at(host: IpAddr, upstream: kube::Client) -> Self {
        let (state, turn, withheld) = Default::default();
        let proxy = Self {
            address: (host, super::ports::free_port()).into(),
            shared: Arc::new(Shared { upstream, state, turn, withheld }),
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

    /// Likewise for one resource: `pods` is not `podsets`.
    pub fn delay_watches_of_resource(&self, resource: &str, delay: Duration) {
        self.delay_watches_of(&format!("/{resource}?"), delay);
    }

    /// The resources whose watches have reported an object.
    pub fn watched(&self) -> BTreeSet<String> {
        self.shared.state.lock().watched.clone()
    }

    /// For how long the sender has been watching, has changed nothing, and has had no news.
    pub fn quiet_for(&self) -> Duration {
        self.shared.state.lock().busy_until.map(|until| until.elapsed()).unwrap_or_default()
    }

    /// From now on, the answers to these writes meet this fate.
    pub fn sabotage(&self, sabotage: Option<(Writes, Fate)>) {
        let mut state = self.shared.state.lock();
        (state.sabotage, state.changes) = (sabotage, 0);
    }

    /// How many answers have met such a fate.
    pub fn sabotaged(&self) -> usize {
        self.shared.state.lock().sabotaged
    }

    pub(super) async fn wait_withheld(&self) {
        self.shared.withheld.notified().await;
    }

    /// Lets writes pass again, once the sender whose answer was withheld is dead.
    pub(super) fn resume(&self) {
        let mut state = self.shared.state.lock();
        (state.is_withholding, state.life) = (false, state.life + 1);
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
        let (life, shared) = (shared.state.lock().life, shared.clone());
        // A task of its own finishes and records a request whose sender has been killed.
        let service = hyper::service::service_fn(move |request| {
            let task = tokio::spawn(forward(request, life, shared.clone()));
            async { task.await? }
        });
        connections.spawn(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn forward(
    request: http::Request<Incoming>,
    life: usize,
    shared: Arc<Shared>,
) -> io::Result<http::Response<Body>> {
    let (mut head, body) = request.into_parts();
    head.headers.remove(http::header::HOST);
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let (method, uri) = (head.method.to_string(), head.uri.clone());
    if let Some(left) = shared.state.lock().writes_left.as_mut().filter(|_| method != "GET") {
        *left = left.checked_sub(1).ok_or_else(|| io::Error::other("the test allows no more writes"))?;
    }
    let takes_turns = method != "GET" && matches!(shared.state.lock().sabotage, Some((_, Fate::Withheld)));
    let turn = if takes_turns { Some(shared.turn.lock().await) } else { None };
    let is_killed = |state: &State| state.is_withholding || state.life != life;
    if takes_turns && is_killed(&shared.state.lock()) {
        return Err(io::Error::other("the sender is being killed"));
    }
    let response =
        shared.upstream.send(http::Request::from_parts(head, body.into())).await.map_err(io::Error::other)?;

    let (path, query) = (uri.path().to_owned(), uri.query().unwrap_or_default().to_owned());
    let mut request = Request { method, path, query, status: response.status().as_u16(), changed: false };
    let (head, mut body) = response.map(|body| body.map_err(io::Error::other).boxed_unsync()).into_parts();
    if request.is_write() {
        let answer = body.collect().await?.to_bytes();
        request.changed = shared.state.lock().is_change(&request, &answer);
        body = Full::new(answer).map_err(io::Error::other).boxed_unsync();
    }
    let fate = shared.state.lock().record(&request);
    match fate {
        None if request.is_watch() => Ok(http::Response::from_parts(head, delayed(body, &request, shared.clone()))),
        None => Ok(http::Response::from_parts(head, body)),
        Some(Fate::Lost) => Err(io::Error::other("the test drops this response")),
        Some(Fate::Withheld) => {
            {
                let mut state = shared.state.lock();
                (state.is_withholding, state.busy_until) = (true, None);
            }
            drop(turn);
            shared.withheld.notify_one();
            std::future::pending().await
        }
    }
}

/// Reads the watch at once and hands it on late, so that the delay is a lag and does not add up.
fn delayed(body: Body, watch: &Request, shared: Arc<Shared>) -> Body {
    let (path, resource) = (format!("{}?", watch.path), watch.resource().to_owned());
    let (sender, receiver) = mpsc::unbounded();
    let stamped = BodyStream::new(body).map(move |frame| {
        let mut state = shared.state.lock();
        let delay = state.delays.iter().rfind(|(part, _)| path.contains(part)).map(|(_, delay)| *delay);
        let due = delay.map(|delay| Instant::now() + delay);
        let data = frame.as_ref().ok().and_then(|frame| frame.data_ref());
        let reports = |type_| data.is_some_and(|data| data.starts_with(format!(r#"{{"type":"{type_}""#).as_bytes()));
        if ["ADDED", "MODIFIED", "DELETED"].into_iter().any(reports) {
            state.stay_busy_until(due.unwrap_or_else(Instant::now));
            state.watched.insert(resource.clone());
        }
        Ok((due, frame))
    });
    // The reader ends with the body, and not only at the watch's next event.
    let mut reader = JoinSet::new();
    reader.spawn(stamped.forward(sender));
    let frames = receiver.then(move |(due, frame)| {
        let _reader = &reader;
        async move {
            if let Some(due) = due {
                tokio::time::sleep_until(due).await;
            }
            frame
        }
    });
    StreamBody::new(frames.into_stream()).boxed_unsync()
}
