//! The real etcd cluster of three that all databases share.

use std::process::Stdio;

use e2e::control_plane::free_port;
use e2e::programs::{cache, command, etcd_versions};
use tempfile::TempDir;
use tokio::process::Child;

/// It ends when dropped.
pub(super) struct Engine {
    pub(super) cluster_id: u64,
    /// The ID and the client port of each member, by ordinal.
    pub(super) members: Vec<(u64, u16)>,
    _processes: Vec<Child>,
    _folder: TempDir,
}

impl Engine {
    pub(super) async fn start() -> Self {
        let (folder, version) =
            (tempfile::tempdir().expect("a temporary folder"), etcd_versions().pop().expect("an etcd"));
        let ports = [(); 3].map(|()| [free_port(), free_port()]);
        let url = |port| format!("http://127.0.0.1:{port}");
        let peers: Vec<_> = ports.iter().map(|[_, peer]| format!("{peer}={}", url(*peer))).collect();
        let spawn = |[client, peer]: [u16; 2]| {
            let mut etcd = command(cache().join(format!("etcd/{version}/etcd")));
            etcd.args(["--name", &peer.to_string(), "--unsafe-no-fsync", "--initial-cluster", &peers.join(",")]);
            etcd.args(["--listen-client-urls", &url(client), "--advertise-client-urls", &url(client)]);
            etcd.args(["--listen-peer-urls", &url(peer), "--initial-advertise-peer-urls", &url(peer)]);
            etcd.current_dir(folder.path()).stderr(Stdio::null()).spawn().expect("etcd starts")
        };
        let (processes, mut members, mut cluster_id) = (ports.map(spawn).into(), Vec::new(), 0);
        for [port, _] in ports {
            let read = async || {
                etcd_client::Client::connect([url(port)], None).await.ok()?.get("any", None).await.ok()?.take_header()
            };
            let header = e2e::eventually("etcd to serve", 60, read).await;
            members.push((header.member_id(), port));
            cluster_id = header.cluster_id();
        }
        Self { cluster_id, members, _processes: processes, _folder: folder }
    }
}
