//! `promote`, `abort` and `retry`: each writes an annotation that names one trial, and waits until it has been heard.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::session::{Session, Which};
use crate::api::{ReleasePhase as Phase, ReleaseStatus, WebApp, annotations};

const PATIENCE: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub(super) async fn promote(session: &Session, which: &Which, full: bool) -> Result<()> {
    let (app, release) = on_trial(session, which).await?;
    let past = match (release.phase, release.step) {
        (Phase::PreDeploy | Phase::Canary | Phase::Paused, _) if full => "all".into(),
        (Phase::Canary | Phase::Paused, Some(step)) => step.to_string(),
        (Phase::Watching, _) => "watch".into(),
        (Phase::Failed | Phase::RolledBack, _) => bail!("{}; see `kubectl webapp retry`", release.message),
        _ => bail!("there is no pause to end: {}", release.message),
    };
    // A step is left only once its weight has been in effect, and a Job is never skipped. Either can take long.
    let is_heard = |now: &ReleaseStatus| {
        (now.phase, now.step) != (release.phase, release.step) || [Phase::Canary, Phase::PreDeploy].contains(&now.phase)
    };
    request(session, &app, (annotations::PROMOTE, &format!("{}/{past}", id(&release))), is_heard).await
}

pub(super) async fn abort(session: &Session, which: &Which) -> Result<()> {
    let (app, release) = on_trial(session, which).await?;
    let has_way_back = release.stable.is_some() || release.step.is_some();
    if release.phase == Phase::Failed && !has_way_back {
        bail!("{}", release.message);
    }
    let is_heard = |now: &ReleaseStatus| {
        now.phase == Phase::RolledBack
            || (now.phase == Phase::Failed && (release.phase != Phase::Failed || now.weight == 0))
    };
    request(session, &app, (annotations::ABORT, &id(&release)), is_heard).await
}

pub(super) async fn retry(session: &Session, which: &Which) -> Result<()> {
    let (app, release) = on_trial(session, which).await?;
    if ![Phase::Failed, Phase::RolledBack].contains(&release.phase) {
        bail!("nothing has failed: {}", release.message);
    }
    request(session, &app, (annotations::RETRY, &id(&release)), |now| now.trial != release.trial).await
}

async fn on_trial(session: &Session, which: &Which) -> Result<(WebApp, ReleaseStatus)> {
    let app = session.app(which).await?;
    let name = app.name_any();
    app.spec.release.as_ref().with_context(|| format!("{name} has no spec.release"))?;
    let release = app.status.as_ref().and_then(|status| status.release.clone());
    match release
        .with_context(|| format!("the operator has not begun a trial of {name}; see `kubectl webapp status`"))?
    {
        release if release.candidate.is_some() => Ok((app, release)),
        _ => bail!("no revision of {name} is on trial; to go back, see `kubectl webapp undo`"),
    }
}

fn id(release: &ReleaseStatus) -> String {
    format!("{}/{}", release.candidate.as_deref().unwrap_or_default(), release.trial)
}

async fn request(
    session: &Session,
    app: &WebApp,
    (name, value): (&str, &str),
    is_heard: impl Fn(&ReleaseStatus) -> bool,
) -> Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"uid": app.uid(), "annotations": {name: value}}}));
    let (mut app, started) =
        (session.apps.patch(&app.name_any(), &PatchParams::default(), &patch).await?, Instant::now());
    while started.elapsed() < PATIENCE {
        sleep(POLL_INTERVAL).await;
        app = session.apps.get(&app.name_any()).await?;
        if let Some(release) = app.status.as_ref().and_then(|status| status.release.as_ref()).filter(|it| is_heard(it))
        {
            println!("{}: {}", release.phase, release.message);
            return Ok(());
        }
    }
    bail!("the request is written, but the operator has not acted on it; see `kubectl webapp status`")
}
