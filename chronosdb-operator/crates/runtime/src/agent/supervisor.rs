//! Starts etcd when it may run, and restarts it when it exits. The agent keeps running, so that it can report why.

use std::{io::stderr, path::Path, process::Stdio, time::Duration};

use anyhow::{Context, Result};
use chrono::{SubsecRound, Utc};
use chronosdb_etcd::{Version, flags::MemberFlags, log::ExitLog, program, wal};
use chronosdb_protocol::{
    agent_state::{Activity, OomKill},
    pod::TLS_DIRECTORY,
    tls_files::{self, TlsFiles},
};
use tokio::{
    process::Child,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{
    crashes::{Crash, Crashes},
    member::Member,
    start_checks::{self, Cluster},
};
use crate::cgroup::OomWatch;

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Lets the pod leave the client Service on every node before it stops answering.
const LEAVE_SERVICE_TIME: Duration = Duration::from_secs(2);

pub(super) async fn supervise(member: &Member, stop: &CancellationToken) {
    let mut crashes = Crashes::default();
    while !stop.is_cancelled() {
        let started = Instant::now();
        let crash = match start_and_watch(member, stop, crashes.stable_after()).await {
            Ok(None) => continue,
            Ok(Some(crash)) => crash,
            Err(error) => Crash::Other(format!("{error:#}")),
        };
        tracing::error!(cause = ?crash, "etcd is not running");
        member.state.lock().oom_kill = match crash {
            Crash::OutOfMemory(memory) => Some(OomKill { at: Utc::now().trunc_subsecs(0), memory }),
            Crash::Damage(_) | Crash::Other(_) => None,
        };
        member.set(crashes.add(crash, started.elapsed()));
        stop.run_until_cancelled(sleep(crashes.pause())).await;
    }
}

/// Returns why etcd exited, unless we stopped it. It counts as running once it has lasted for `trial`.
async fn start_and_watch(member: &Member, stop: &CancellationToken, trial: Duration) -> Result<Option<Crash>> {
    let Some(admitted) = stop.run_until_cancelled(start_checks::wait(member)).await else { return Ok(None) };
    let (version, cluster) = admitted?;
    let (loaded, memory) = (TlsFiles::read(TLS_DIRECTORY), OomWatch::start());
    let mut engine = spawn(member, version, &cluster)?;
    let words = tokio::spawn(ExitLog::read(engine.stderr.take().context("cannot read etcd's stderr")?, stderr()));
    member.state.lock().loaded_trust = Some(loaded.digests().trust);
    if trial.is_zero() {
        member.set(Activity::Running);
    }

    let ended_by_us = tokio::select! {
        _ = engine.wait() => false,
        () = watch(member, &loaded, trial) => true,
        () = stop.cancelled() => {
            sleep(LEAVE_SERVICE_TIME).await;
            true
        }
    };
    let status = program::stop(&mut engine).await;
    member.state.lock().loaded_trust = None;
    let crash = match (Crash::of(status?, &words.await?, memory.killed()), wal::blank_file(&member.volume.directory()))
    {
        (Crash::Other(_), Ok(Some(file))) => Crash::Damage(format!("its log file {file} is empty")),
        (crash, _) => crash,
    };
    Ok((!ended_by_us).then_some(crash))
}

fn spawn(member: &Member, version: Version, cluster: &Cluster) -> Result<Child> {
    let settings = &member.settings;
    let launch = MemberFlags {
        version,
        name: &settings.pod_name,
        host: &member.settings.addresses().member_host(member.ordinal),
        incarnation: &settings.incarnation,
        data: &member.volume.directory(),
        tls: Path::new(TLS_DIRECTORY),
        cluster,
        quota_bytes: settings.quota_bytes,
        compact_after_seconds: settings.compact_after_seconds,
        access: settings.access(),
        extra: &settings.extra_flags,
    };
    program::command()
        .args(launch.flags())
        .stdin(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .context("cannot run etcd")
}

/// Monitors a running etcd, and returns if it must be restarted.
async fn watch(member: &Member, loaded: &TlsFiles, trial: Duration) {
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
        } else if started.elapsed() >= trial {
            member.set(Activity::Running);
        }

        // If the CA and the certificates were lost together, they were replaced without a staged rotation, so etcd does
        // not trust the new ones.
        let mounted = TlsFiles::read(TLS_DIRECTORY);
        if mounted != checked && has_data && tls_files::distrusts(loaded, &mounted, &member.settings.incarnation) {
            tracing::warn!("restarting etcd, which does not trust the new certificates");
            return;
        }
        checked = mounted;
    }
}
