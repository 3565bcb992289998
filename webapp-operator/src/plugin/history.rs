//! `history` and `undo`.

use anyhow::{Context, Result, bail};
use chrono::SecondsFormat;
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use operator_core::plugin::titled;
use serde_json::{Value, json};

use super::session::{Session, Which};
use crate::{
    api::{conditions, reasons},
    manifest::text,
    revision::{Revision, pod_fields},
};

const ATTEMPTS: u32 = 5;

#[derive(clap::Args)]
pub(super) struct UndoOptions {
    #[command(flatten)]
    which: Which,
    /// A trial's number or a revision, from `history`. Default: the last good one before the newest
    #[arg(long, value_name = "REVISION")]
    to_revision: Option<String>,
}

pub(super) async fn list(session: &Session, which: &Which) -> Result<()> {
    let revisions = session.revisions(&session.app(which).await?).await?;
    let newest = revisions.last().map(|newest| newest.entry.number);
    let stable = revisions.iter().rfind(|it| it.entry.is_good()).map(|stable| stable.entry.number);
    let row = |revision: &Revision| {
        let entry = &revision.entry;
        let result = match &entry.trial.failure {
            Some(failure) => format!("Failed: {}", failure.evidence.lines().next().unwrap_or_default()),
            None if Some(entry.number) == stable => "Stable".into(),
            None if entry.is_good() => "Good".into(),
            None if Some(entry.number) == newest => "On trial".into(),
            None => "Superseded".into(),
        };
        let started = entry.trial.started.to_rfc3339_opts(SecondsFormat::Secs, true);
        [entry.number.to_string(), entry.hash.clone(), started, image(revision).into(), result]
    };
    print!("{}", titled(["TRIAL", "REVISION", "STARTED", "IMAGE", "RESULT"], revisions.iter().map(row).collect()));
    Ok(())
}

pub(super) async fn undo(session: &Session, options: UndoOptions) -> Result<()> {
    // Each write of the status is a conflict too.
    for _ in 1..ATTEMPTS {
        match try_undo(session, &options).await {
            Err(error) if matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 409) => {}
            done => return done,
        }
    }
    try_undo(session, &options).await
}

async fn try_undo(session: &Session, options: &UndoOptions) -> Result<()> {
    let app = session.app(&options.which).await?;
    let revisions = session.revisions(&app).await?;
    let present = pod_fields(&app.spec);
    let target = match &options.to_revision {
        Some(given) => (revisions.iter().find(|it| it.entry.hash == *given || it.entry.number.to_string() == *given))
            .with_context(|| format!("there is no revision {given}; see `kubectl webapp history`"))?,
        None => {
            // A spec that was refused before its trial has no revision, and then the newest is the one to go back to.
            let has_revision = app.condition(conditions::READY).is_some_and(|it| it.reason != reasons::INVALID_SPEC);
            let mut earlier = revisions.iter().rev().skip(has_revision.into());
            earlier.find(|it| it.entry.is_good()).context("there is no earlier good revision")?
        }
    };
    let hash = &target.entry.hash;
    let Some(spec) = &target.content.spec else {
        bail!("revision {hash} ran before spec.release was set, so its spec is not known; apply the earlier manifest");
    };
    if *spec == present {
        bail!("the spec already is that of revision {hash}; if a ConfigMap or Secret has changed, change that back");
    }
    let patch = json!({"metadata": {"resourceVersion": app.resource_version()}, "spec": merge_patch(&present, spec)});
    session.apps.patch(&app.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;
    println!(
        "{} is back at revision {hash}, with {}. If its manifest is in Git, revert that too.",
        app.name_any(),
        image(target)
    );
    Ok(())
}

/// The JSON merge patch that turns `from` into `to`.
fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Some(old), Some(new)) = (from.as_object(), to.as_object()) else { return to.clone() };
    let changed = old.keys().chain(new.keys()).filter(|name| from[name] != to[name]);
    changed.map(|name| (name.clone(), merge_patch(&from[name], &to[name]))).collect()
}

fn image(revision: &Revision) -> &str {
    text(&revision.content.template["spec"]["containers"][0]["image"])
}
