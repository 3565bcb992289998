//! `status`: shows an app, and says by its exit code whether the spec has been released.

use std::{process::ExitCode, time::Duration};

use anyhow::Result;
use kube::ResourceExt;
use operator_core::plugin::{Output, table, titled};
use tokio::time::{Instant, sleep};

use super::session::{Session, Which};
use crate::api::{ReleasePhase, WebApp, conditions, reasons};

const UNDER_WAY: u8 = 3;
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A watch outlasts this many failed requests in a row.
const MAX_FAILURES: u32 = 30;

#[derive(clap::Args)]
pub(super) struct Options {
    #[command(flatten)]
    which: Which,
    /// Print each change, until the spec is released or has failed
    #[arg(short, long)]
    watch: bool,
    /// Stop watching after this long, such as 10m
    #[arg(long, requires = "watch", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// With json, the WebApp's status is printed
    #[arg(short, long, default_value = "text")]
    output: Output,
}

pub(super) async fn run(session: &Session, options: Options) -> Result<ExitCode> {
    let (mut app, started) = (session.app(&options.which).await?, Instant::now());
    let (mut printed, mut failures) = (String::new(), 0);
    while options.watch && exit_code(&app) == UNDER_WAY && options.timeout.is_none_or(|limit| started.elapsed() < limit)
    {
        let line = summary(&app);
        if line != printed {
            eprintln!("{line}");
            printed = line;
        }
        sleep(POLL_INTERVAL).await;
        match session.apps.get(&app.name_any()).await {
            Ok(newer) => (app, failures) = (newer, 0),
            Err(kube::Error::Api(status)) if status.code < 429 => return Err(kube::Error::Api(status).into()),
            Err(error) if failures >= MAX_FAILURES => return Err(error.into()),
            Err(_) => failures += 1,
        }
    }
    match options.output {
        Output::Text => print!("{}", overview(&app)),
        Output::Json => println!("{:#}", serde_json::json!(app.status)),
    }
    Ok(exit_code(&app).into())
}

fn exit_code(app: &WebApp) -> u8 {
    let Some(stalled) = app.condition(conditions::STALLED).filter(|it| it.is_true()) else {
        return if app.is_ready() { 0 } else { UNDER_WAY };
    };
    // A trial gives a pod some time to start, and then has the last word.
    let phase = app.status.as_ref().and_then(|status| status.release.as_ref()).map(|release| release.phase);
    let awaits_verdict = matches!(phase, Some(ReleasePhase::Rolling | ReleasePhase::Watching))
        && reasons::OF_PODS.contains(&&*stalled.reason);
    if awaits_verdict { UNDER_WAY } else { 1 }
}

fn summary(app: &WebApp) -> String {
    match app.condition(conditions::READY) {
        Some(ready) => format!("{}: {}", ready.reason, ready.message),
        None => "waiting for the operator to see this spec".into(),
    }
}

fn overview(app: &WebApp) -> String {
    let status = app.status.clone().unwrap_or_default();
    let release = status.release.as_ref();
    let pods = format!("{} of {} ready", status.ready_replicas.unwrap_or(0), status.replicas.unwrap_or(0));
    let rows = [
        ("App:", Some(format!("{}/{}", app.namespace().unwrap_or_default(), app.name_any()))),
        ("Status:", Some(summary(app))),
        ("Image:", Some(app.spec.image.clone())),
        ("Pods:", Some(pods)),
        ("URL:", status.url.clone()),
        ("Phase:", release.map(|release| release.phase.to_string())),
        ("Stable:", release.and_then(|release| release.stable.clone())),
        (
            "Candidate:",
            release.and_then(|it| Some(format!("{}, with {}% of the requests", it.candidate.as_ref()?, it.weight))),
        ),
        ("Preview:", release.and_then(|release| release.preview_url.clone())),
    ];
    let rows = rows.into_iter().filter_map(|(title, value)| Some([title.into(), value?]));
    let checks = release.iter().flat_map(|release| &release.checks);
    let checks = checks.map(|check| [check.name.clone(), check.result.to_string(), check.message.clone()]);
    let parts = [table(rows.collect()), titled(["CHECK", "RESULT", "MESSAGE"], checks.collect())];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}
