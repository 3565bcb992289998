//! The engine's own programs, run by a Job on a private copy of the data: restoring a snapshot into a directory, and
//! serving that directory on loopback.

use std::{
    io::sink,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::Path,
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use etcd_client::{AlarmAction, AlarmOptions, AlarmType, Client, GetOptions};
use tokio::process::{Child, Command};

use super::{Version, client::plain, log::LastWords, program};
use crate::record::{ClusterId, MemberId};

/// One revision of a replay is one request, and a range delete comes back as one operation for each key.
pub const MAX_REQUEST_BYTES: usize = 1 << 30;

/// Who the only member of a data directory is. The engine derives its member and cluster IDs from this.
#[derive(Clone, Debug)]
pub struct Founder {
    pub name: String,
    pub peer_url: String,
    pub token: String,
}

impl Founder {
    /// For a directory that is thrown away afterwards.
    pub fn throwaway() -> Self {
        Self { name: "scratch".into(), peer_url: "http://127.0.0.1:2380".into(), token: "scratch".into() }
    }

    fn flags(&self, directory: &Path) -> [String; 5] {
        let Self { name, peer_url, token } = self;
        [
            format!("--data-dir={}", directory.display()),
            format!("--name={name}"),
            format!("--initial-advertise-peer-urls={peer_url}"),
            format!("--initial-cluster={name}={peer_url}"),
            format!("--initial-cluster-token={token}"),
        ]
    }
}

/// Whether what a scratch engine writes must survive a crash.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    Kept,
    Throwaway,
}

/// The engine that is on `PATH`.
#[derive(Clone, Copy, Debug)]
pub struct Tools {
    pub version: Version,
}

impl Tools {
    pub async fn find() -> Result<Self> {
        Ok(Self { version: program::version().await? })
    }

    /// Builds a data directory from a snapshot, whose own trailing hash the engine checks. The revision is raised by
    /// `bump`, which must be zero for an engine that cannot do that.
    pub async fn restore(self, snapshot: &Path, directory: &Path, founder: &Founder, bump: i64) -> Result<()> {
        let tool = if self.version.has_etcdutl() { "etcdutl" } else { "etcdctl" };
        let mut command = Command::new(tool);
        command.args(["snapshot", "restore"]).arg(snapshot).args(founder.flags(directory)).kill_on_drop(true);
        if bump > 0 {
            command.args([&format!("--bump-revision={bump}"), "--mark-compacted"]);
        }
        let output = command.output().await.with_context(|| format!("the image has no {tool} on PATH"))?;
        let words = LastWords::read(output.stderr.as_slice(), sink()).await;
        ensure!(output.status.success(), "{tool} refused the snapshot ({}): {}", output.status, words.text());
        Ok(())
    }

    /// Runs the engine on `directory` until it answers. An empty directory becomes a new cluster.
    pub async fn start(self, directory: &Path, founder: &Founder, durability: Durability) -> Result<Scratch> {
        let [client_url, peer_url] = free_addresses()?.map(|address| format!("http://{address}"));
        let skips_fsync = durability == Durability::Throwaway && self.version.can_skip_fsync();
        let mut child = program::command()
            .args(founder.flags(directory))
            .arg(format!("--listen-client-urls={client_url}"))
            .arg(format!("--advertise-client-urls={client_url}"))
            .arg(format!("--listen-peer-urls={peer_url}"))
            .arg(format!("--max-request-bytes={MAX_REQUEST_BYTES}"))
            .arg(format!("--max-txn-ops={}", i32::MAX))
            .args(["--quota-backend-bytes=-1", "--logger=zap", "--log-level=error"])
            .args(skips_fsync.then_some("--unsafe-no-fsync"))
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot start etcd")?;
        let words = tokio::spawn(LastWords::read(child.stderr.take().context("etcd has no log")?, sink()));
        tokio::select! {
            answer = first_answer(&client_url) => {
                let (client, cluster_id, member_id, revision) = answer?;
                let mut scratch = Scratch { child, client, cluster_id, member_id, revision };
                scratch.disarm().await?;
                Ok(scratch)
            }
            status = child.wait() => bail!("etcd cannot open the data ({}): {}", status?, words.await?.text()),
        }
    }
}

/// A running engine that only this process talks to. Dropping it kills the engine.
pub struct Scratch {
    child: Child,
    pub(super) client: Client,
    pub cluster_id: ClusterId,
    pub member_id: MemberId,
    /// The revision that it started with. Leases run from then on, and may raise it.
    pub revision: i64,
}

impl Scratch {
    pub async fn key_count(&mut self, revision: i64) -> Result<i64> {
        let options = GetOptions::new().with_all_keys().with_count_only().with_revision(revision);
        Ok(self.client.get("", Some(options)).await.map_err(plain).context("cannot count the keys")?.count())
    }

    /// A snapshot carries the alarms of members that no longer exist, and they would block all writes.
    async fn disarm(&mut self) -> Result<()> {
        let raised = self.client.alarm(AlarmAction::Get, AlarmType::None, None).await.map_err(plain)?;
        for alarm in raised.alarms() {
            ensure!(alarm.alarm() != AlarmType::Corrupt, "the engine had marked this data as corrupt");
            let mut options = AlarmOptions::new();
            options.with_member(alarm.member_id());
            self.client.alarm(AlarmAction::Deactivate, alarm.alarm(), Some(options)).await.map_err(plain)?;
        }
        Ok(())
    }

    /// Lets the engine close its files.
    pub async fn stop(self) -> Result<()> {
        let Self { mut child, client, .. } = self;
        drop(client);
        program::stop(&mut child).await?;
        Ok(())
    }
}

/// Has no deadline of its own: opening takes as long as the data is large, and the Job has one.
async fn first_answer(url: &str) -> Result<(Client, ClusterId, MemberId, i64)> {
    loop {
        let mut client = Client::connect([url], None).await?;
        match client.get([0], None).await {
            Ok(answer) => {
                let header = answer.header().context("etcd answered without a header")?;
                return Ok((client, ClusterId(header.cluster_id()), MemberId(header.member_id()), header.revision()));
            }
            Err(etcd_client::Error::GRpcStatus(status)) if status.code() == tonic::Code::InvalidArgument => {
                bail!("etcd's own authentication is on in this data, which is not supported: {}", status.message())
            }
            Err(_) => tokio::time::sleep(Duration::from_millis(25)).await,
        }
    }
}

fn free_addresses() -> Result<[SocketAddr; 2]> {
    let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let (first, second) = (bind()?, bind()?);
    Ok([first.local_addr()?, second.local_addr()?])
}
