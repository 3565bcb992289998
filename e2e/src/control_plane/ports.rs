//! Free ports for the processes that tests start.

use std::io;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU16, Ordering};

use tokio::net::TcpSocket;

/// A loopback port for another process to listen on. It lies below the range of outgoing connections, one of which
/// could otherwise take it first, and this process never hands it out twice.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    NEXT.compare_exchange(0, rand::random_range(10_000..28_000), Ordering::Relaxed, Ordering::Relaxed).ok();
    let mut candidates = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed)).take(1000);
    candidates.find(|port| try_bind(*port).is_ok()).expect("a free port")
}

/// It does not listen. A process that another thread is starting holds a copy of the socket for a moment, and a
/// listening one would keep the port taken meanwhile.
fn try_bind(port: u16) -> io::Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())
}
