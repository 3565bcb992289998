//! The engine's own programs, run by a Job on a private copy of the data: restoring a snapshot into a directory, and
//! serving that directory on loopback.

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::Path,
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use etcd_client::{AlarmAction, AlarmOptions, AlarmType, Client, GetOptions};
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    task::JoinHandle,
};

use super::{Version, remote::plain};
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
        let output = Command::new("etcd").arg("--version").output().await.context("the image has no etcd on PATH")?;
        let text = String::from_utf8_lossy(&output.stdout);
        let version = text.lines().find_map(|line| line.strip_prefix("etcd Version: ")).and_then(release);
        Ok(Self { version: version.with_context(|| format!("`etcd --version` printed no version: {text:.200}"))? })
    }

    /// Builds a data directory from a snapshot, whose own trailing hash the engine checks. The revision is raised by
    /// `bump`, which must be zero for an engine that cannot do that.
    pub async fn restore(self, snapshot: &Path, directory: &Path, founder: &Founder, bump: i64) -> Result<()> {
        let program = if self.version.has_etcdutl() { "etcdutl" } else { "etcdctl" };
        let mut command = Command::new(program);
        command.args(["snapshot", "restore"]).arg(snapshot).args(founder.flags(directory)).kill_on_drop(true);
        if bump > 0 {
            command.args([&format!("--bump-revision={bump}"), "--mark-compacted"]);
        }
        let output = command.output().await.with_context(|| format!("the image has no {program} on PATH"))?;
        let log = String::from_utf8_lossy(&output.stderr);
        let cause = log.lines().find(|line| is_fatal(line)).or(log.lines().last()).unwrap_or_default();
        ensure!(output.status.success(), "{program} refused the snapshot ({}): {cause:.500}", output.status);
        Ok(())
    }

    /// Runs the engine on `directory` until it answers. An empty directory becomes a new cluster.
    pub async fn start(self, directory: &Path, founder: &Founder, durability: Durability) -> Result<Scratch> {
        let [client_url, peer_url] = free_addresses()?.map(|address| format!("http://{address}"));
        let mut child = Command::new("etcd")
            .args(founder.flags(directory))
            .arg(format!("--listen-client-urls={client_url}"))
            .arg(format!("--advertise-client-urls={client_url}"))
            .arg(format!("--listen-peer-urls={peer_url}"))
            .arg(format!("--max-request-bytes={MAX_REQUEST_BYTES}"))
            .arg(format!("--max-txn-ops={}", i32::MAX))
            .args(["--quota-backend-bytes=-1", "--logger=zap", "--log-level=error"])
            .args((durability == Durability::Throwaway).then_some("--unsafe-no-fsync"))
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .context("cannot start etcd")?;
        let cause = last_words(&mut child)?;
        tokio::select! {
            answer = first_answer(&client_url) => {
                let (client, cluster_id, member_id, revision) = answer?;
                let mut scratch = Scratch { child, client, cluster_id, member_id, revision };
                scratch.disarm().await?;
                Ok(scratch)
            }
            status = child.wait() => bail!("etcd cannot open the data ({}): {:.500}", status?, cause.await?),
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
        if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            kill_process(pid, Signal::TERM)?;
        }
        child.wait().await?;
        Ok(())
    }
}

/// A version as a build reports it, which may end in a suffix such as `-rc.1`.
pub fn release(text: &str) -> Option<Version> {
    text.trim().split(['-', '+']).next()?.parse().ok()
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

/// Drains the engine's log, and ends with the line that best explains its exit.
fn last_words(child: &mut Child) -> Result<JoinHandle<String>> {
    let mut lines = BufReader::new(child.stderr.take().ok_or_else(|| anyhow!("etcd has no stderr"))?).lines();
    Ok(tokio::spawn(async move {
        let mut cause = String::new();
        while let Ok(Some(line)) = lines.next_line().await {
            if !is_fatal(&cause) {
                cause = line;
            }
        }
        cause
    }))
}

fn is_fatal(line: &str) -> bool {
    ["Error:", "panic:", r#"{"level":"fatal""#, r#"{"level":"panic""#].iter().any(|start| line.starts_with(start))
}
