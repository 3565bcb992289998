//! Reads `/state` from a member's agent or from the archiver.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use axum::{
    body::{Body, Bytes},
    http::{Request, header::HOST},
};
use chronosdb_protocol::pod::AGENT_PORT;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;

const ANSWER_WITHIN: Duration = Duration::from_secs(2);
const LONGEST_STATE: usize = 64 << 10;
/// A socket is closed after it has been unused for between one and two of these.
const IDLE_TIME: Duration = Duration::from_mins(1);

/// Keeps one connection to each pod open. It keeps only the socket, since an HTTP client's buffers for it would take
/// 40 KiB.
#[derive(Clone)]
pub struct StateClient(Arc<Mutex<Sockets>>);

#[derive(Default)]
struct Sockets {
    recent: HashMap<SocketAddr, TcpStream>,
    older: HashMap<SocketAddr, TcpStream>,
}

impl Sockets {
    fn take(&mut self, address: SocketAddr) -> Option<TcpStream> {
        self.recent.remove(&address).or_else(|| self.older.remove(&address))
    }

    fn age(&mut self) {
        self.older = std::mem::take(&mut self.recent);
    }
}

impl StateClient {
    pub fn new() -> Self {
        let sockets = Arc::<Mutex<Sockets>>::default();
        let aging = Arc::downgrade(&sockets);
        tokio::spawn(async move {
            while aging.upgrade().map(|sockets| sockets.lock().age()).is_some() {
                tokio::time::sleep(IDLE_TIME).await;
            }
        });
        Self(sockets)
    }

    /// `None` if there is no answer in time, or none that can be read.
    pub async fn at<T: DeserializeOwned>(&self, address: IpAddr) -> Option<T> {
        let state = tokio::time::timeout(ANSWER_WITHIN, self.ask(SocketAddr::new(address, AGENT_PORT))).await;
        serde_json::from_slice(&state.ok()??).ok()
    }

    async fn ask(&self, address: SocketAddr) -> Option<Bytes> {
        let exchange = async |mut socket| {
            let state = get_state(&mut socket, address).await?;
            self.0.lock().recent.insert(address, socket);
            Some(state)
        };
        let kept = self.0.lock().take(address);
        // The pod may have closed it since.
        if let Some(socket) = kept
            && let Some(state) = exchange(socket).await
        {
            return Some(state);
        }
        exchange(TcpStream::connect(address).await.ok()?).await
    }

    /// Like [`Self::at`], but does not ask a pod that is not running.
    pub async fn of_pod<T: DeserializeOwned>(&self, pod: &Pod) -> Option<T> {
        let status = pod.status.as_ref().filter(|status| status.phase.as_deref() == Some("Running"))?;
        self.at(status.pod_ip.as_ref()?.parse().ok()?).await
    }
}

async fn get_state(socket: &mut TcpStream, address: SocketAddr) -> Option<Bytes> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await.ok()?;
    let read = async move {
        let request = Request::get("/state").header(HOST, address.to_string()).body(Body::empty()).ok()?;
        let body = Body::new(sender.send_request(request).await.ok()?.into_body());
        axum::body::to_bytes(body, LONGEST_STATE).await.ok()
    };
    // The connection ends when its sender is dropped.
    tokio::join!(read, connection.without_shutdown()).0
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
        net::TcpListener,
    };

    use super::*;

    /// Answers with the number of the connection, and closes it after three answers.
    async fn pod() -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            for number in 1..10 {
                let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
                let answer = format!("HTTP/1.1 200 OK\r\ncontent-length: 1\r\n\r\n{number}");
                for _ in 0..3 {
                    while lines.next_line().await.ok().flatten().is_some_and(|line| !line.is_empty()) {}
                    lines.get_mut().write_all(answer.as_bytes()).await.ok();
                }
            }
        });
        address
    }

    #[tokio::test]
    async fn a_connection_is_kept_and_one_that_the_pod_has_closed_costs_no_answer() {
        let (client, address) = (StateClient::new(), pod().await);
        for connection in ["1", "1", "1", "2", "2"] {
            assert_eq!(client.ask(address).await.unwrap(), connection);
        }
    }

    #[tokio::test]
    async fn the_socket_of_a_pod_that_is_no_longer_asked_is_closed() {
        let (client, gone, staying) = (StateClient::new(), pod().await, pod().await);
        client.ask(gone).await.unwrap();
        for _ in 0..3 {
            assert_eq!(client.ask(staying).await.unwrap(), "1");
            tokio::time::pause();
            tokio::time::sleep(IDLE_TIME).await;
            tokio::time::resume();
        }
        assert_eq!(client.ask(gone).await.unwrap(), "2");
    }
}
