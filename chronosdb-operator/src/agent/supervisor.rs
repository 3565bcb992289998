//! Starts etcd when it may run, and again when it ends. The agent outlives it, so that it can say what went wrong.

use std::{io::stderr, path::Path, process::Stdio, time::Duration};

use anyhow::{Context, Result};
use tokio::{
    process::Child,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{
    Activity, Member,
    admission::{self, Cluster},
};
use crate::{
    engine::{Version, flags::Launch, log::LastWords, program},
    names::TLS_DIRECTORY,
    pki::{self, Files},
};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A run that lasts this long ends a series of crashes.
const STABLE_AFTER: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// Lets the pod leave the client Service on every node before it stops answering.
const LEAVE_SERVICE_TIME: Duration = Duration::from_secs(2);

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
    let Some(admitted) = stop.run_until_cancelled(admission::wait(member)).await else { return Ok(None) };
    let (version, cluster) = admitted?;
    let loaded = Files::read(TLS_DIRECTORY);
    let mut engine = spawn(member, version, &cluster)?;
    let words = tokio::spawn(LastWords::read(engine.stderr.take().context("etcd has no log")?, stderr()));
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
    let status = program::stop(&mut engine).await;
    member.state.lock().loaded_trust = None;
    let mut words = words.await?;
    words.hear(&format!("it ended with {}", status?));
    Ok((!ended_by_us).then_some(words))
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
    program::command()
        .args(launch.flags())
        .stdin(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .context("cannot run etcd")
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
