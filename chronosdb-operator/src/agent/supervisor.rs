//! Starts etcd when it may run, and again when it ends. The agent outlives it, so that it can say what went wrong.

use std::{io::Write, path::Path, process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, ChildStderr, Command},
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{Activity, Member};
use crate::{
    engine::{
        Version,
        admin::{Admin, Listed},
        flags::Launch,
        log::LastWords,
        scratch,
    },
    names::{CLIENT_PORT, TLS_DIRECTORY},
    pki::{self, Files},
    record::MemberId,
};

const LOOK_EVERY: Duration = Duration::from_secs(1);
const ASK_TO_JOIN_EVERY: Duration = Duration::from_millis(500);
/// A run that lasts this long ends a series of crashes.
const STABLE_AFTER: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// Lets the pod leave the client Service on every node before it stops answering.
const LEAVE_SERVICE_TIME: Duration = Duration::from_secs(2);

/// The names and peer URLs of all members.
type Cluster = Vec<(String, String)>;

pub(super) async fn supervise(member: &Member, stop: &CancellationToken) {
    let mut crashes = 0;
    while !stop.is_cancelled() {
        let started = Instant::now();
        let (cause, is_damaged) = match start_and_watch(member, stop, crashes == 0).await {
            Ok(None) => continue,
            Ok(Some(words)) => (words.text().to_owned(), words.blame_the_data()),
            Err(error) => (format!("{error:#}"), false),
        };
        crashes = if started.elapsed() < STABLE_AFTER { crashes + 1 } else { 1 };
        tracing::error!(cause, "etcd is not running");
        // Damage is believed only when a fresh start has run into it too.
        member.set(if is_damaged && crashes > 1 { Activity::Damaged { cause } } else { Activity::Crashing { cause } });
        stop.run_until_cancelled(sleep((LOOK_EVERY * crashes).min(LONGEST_PAUSE))).await;
    }
}

/// Returns the engine's last words if it ended by itself.
async fn start_and_watch(member: &Member, stop: &CancellationToken, is_fresh: bool) -> Result<Option<LastWords>> {
    let Some(prepared) = stop.run_until_cancelled(prepare(member)).await else { return Ok(None) };
    let (version, cluster) = prepared?;
    let loaded = Files::read(TLS_DIRECTORY);
    let mut engine = spawn(member, version, &cluster)?;
    let words = tokio::spawn(forward_log(engine.stderr.take().context("etcd has no log")?));
    member.state.lock().loaded_trust = Some(loaded.digests().trust);
    if is_fresh {
        member.set(Activity::Running);
    }

    let ended_by_us = tokio::select! {
        _ = engine.wait() => false,
        () = watch(member, &loaded) => true,
        () = stop.cancelled() => {
            sleep(LEAVE_SERVICE_TIME).await;
            true
        }
    };
    // On SIGTERM etcd finishes its requests and hands leadership over.
    if let Some(pid) = engine.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
        kill_process(pid, Signal::TERM).ok();
    }
    let status = engine.wait().await;
    member.state.lock().loaded_trust = None;
    let mut words = words.await?;
    words.hear(&format!("it ended with {}", status?));
    Ok((!ended_by_us).then_some(words))
}

/// Waits until etcd may start.
async fn prepare(member: &Member) -> Result<(Version, Cluster)> {
    let version = installed_version().await?;
    let expected = member.settings.engine_version;
    // Another minor version would convert the data, or refuse it.
    ensure!(version.series() == expected.series(), "the image holds etcd {version}, not {expected}");
    while !Files::read(TLS_DIRECTORY).are_complete(Some(&member.settings.incarnation)) {
        sleep(ASK_TO_JOIN_EVERY).await;
    }

    let own_entry = (member.settings.pod_name.clone(), member.names.peer_url(member.slot));
    let mut connection = None;
    loop {
        let has_data = member.volume.has_data().context("cannot read the volume")?;
        member.state.lock().has_data = has_data;
        if has_data {
            return Ok((version, vec![own_entry]));
        }
        let members = ask_members(member, &mut connection).await;
        match admission(&own_entry, members.inspect_err(|error| tracing::debug!("{error:#}")).unwrap_or_default()) {
            Admission::Announced(cluster) => {
                tracing::info!("joining as a learner");
                member.volume.clear().context("cannot clear the data directory")?;
                return Ok((version, cluster));
            }
            Admission::Unknown => member.set(Activity::Empty),
            Admission::CountedOn(id) => member.set(Activity::Lost { member: id }),
        }
        sleep(ASK_TO_JOIN_EVERY).await;
    }
}

#[derive(Debug, PartialEq)]
enum Admission {
    Unknown,
    Announced(Cluster),
    CountedOn(MemberId),
}

/// An empty directory may start only as a learner that has never run.
fn admission((name, url): &(String, String), members: Vec<Listed>) -> Admission {
    match members.iter().find(|listed| listed.peer_url == *url) {
        None => Admission::Unknown,
        Some(listed) if !listed.learner || !listed.name.is_empty() => Admission::CountedOn(listed.id),
        Some(_) => {
            let entry =
                |listed: Listed| (if listed.peer_url == *url { name.clone() } else { listed.name }, listed.peer_url);
            Admission::Announced(members.into_iter().map(entry).collect())
        }
    }
}

async fn ask_members(member: &Member, connection: &mut Option<Admin>) -> Result<Vec<Listed>> {
    let mut admin = match connection.take() {
        Some(admin) => admin,
        None => {
            let credentials = Files::read(TLS_DIRECTORY).credentials().context("there is no client certificate")?;
            let host = member.names.client_host();
            Admin::connect(&format!("{host}:{CLIENT_PORT}"), &host, &credentials).await?
        }
    };
    let members = admin.members(member.settings.cluster_id).await?;
    *connection = Some(admin);
    Ok(members)
}

async fn installed_version() -> Result<Version> {
    let output = engine().arg("--version").output().await.context("cannot run etcd")?;
    let text = String::from_utf8_lossy(&output.stdout);
    let version = text.lines().find_map(|line| scratch::release(line.strip_prefix("etcd Version: ")?));
    let complaint = || String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or_default().to_owned();
    version.with_context(|| format!("`etcd --version` ended with {}: {}", output.status, complaint()))
}

fn engine() -> Command {
    let mut command = Command::new("etcd");
    // 3.4 runs on arm64 only when told that this is meant.
    command.envs(cfg!(target_arch = "aarch64").then_some(("ETCD_UNSUPPORTED_ARCH", "arm64"))).kill_on_drop(true);
    command
}

fn spawn(member: &Member, version: Version, cluster: &Cluster) -> Result<Child> {
    let settings = &member.settings;
    let launch = Launch {
        version,
        name: &settings.pod_name,
        host: &member.names.member_host(member.slot),
        incarnation: &settings.incarnation,
        data: &member.volume.directory(),
        tls: Path::new(TLS_DIRECTORY),
        cluster,
        quota_bytes: settings.quota_bytes,
        compact_after_seconds: settings.compact_after_seconds,
        extra: &settings.extra_flags,
    };
    engine().args(launch.flags()).stdin(Stdio::null()).stderr(Stdio::piped()).spawn().context("cannot run etcd")
}

async fn forward_log(log: ChildStderr) -> LastWords {
    let (mut log, mut line, mut words) = (BufReader::new(log), Vec::new(), LastWords::default());
    while log.read_until(b'\n', &mut line).await.is_ok_and(|read| read > 0) {
        std::io::stderr().write_all(&line).ok();
        words.hear(&String::from_utf8_lossy(&line));
        line.clear();
    }
    words
}

/// Looks after a running engine, and returns if it must be restarted.
async fn watch(member: &Member, loaded: &Files) {
    let started = Instant::now();
    let (mut had_data, mut checked) = (member.state.lock().has_data, loaded.clone());
    loop {
        sleep(LOOK_EVERY).await;
        let has_data = member.volume.has_data().unwrap_or(had_data);
        had_data |= has_data;
        member.state.lock().has_data = has_data;
        if had_data && !has_data {
            // It is left running: its open files may be the last copy.
            member.set(Activity::Damaged { cause: "its files have vanished".into() });
        } else if started.elapsed() >= STABLE_AFTER {
            member.set(Activity::Running);
        }

        // When the CA and the certificates were lost together, there was no staged way from the old to the new.
        let mounted = Files::read(TLS_DIRECTORY);
        if mounted != checked && has_data && pki::distrusts(loaded, &mounted, &member.settings.incarnation) {
            tracing::warn!("restarting etcd, which does not trust the new certificates");
            return;
        }
        checked = mounted;
    }
}

impl Member {
    fn set(&self, activity: Activity) {
        let mut state = self.state.lock();
        if state.activity != activity {
            tracing::info!(?activity);
            state.activity = activity;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admit(name: &str, learner: bool, url: &str) -> Admission {
        let first = Listed { id: MemberId(1), name: "db-0".into(), peer_url: "zero".into(), learner: false };
        let second = Listed { id: MemberId(2), name: name.into(), peer_url: url.into(), learner };
        admission(&("db-1".into(), "one".into()), vec![first, second])
    }

    #[test]
    fn an_empty_volume_starts_only_as_an_announced_learner() {
        let cluster = vec![("db-0".into(), "zero".into()), ("db-1".into(), "one".into())];
        assert_eq!(admit("", true, "one"), Admission::Announced(cluster));
        assert_eq!(admit("", true, "other"), Admission::Unknown);
        assert_eq!(admit("db-1", true, "one"), Admission::CountedOn(MemberId(2)));
        assert_eq!(admit("db-1", false, "one"), Admission::CountedOn(MemberId(2)));
        assert_eq!(admission(&("db-0".into(), "zero".into()), Vec::new()), Admission::Unknown);
    }
}
