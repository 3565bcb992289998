//! `report`: writes one archive with all that is needed to debug a database remotely. It never reads a Secret. Whatever
//! it cannot read is listed in the archive, and is not an error.

mod bundle;
mod logs;
mod members;
mod redact;
mod request;
mod resources;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, ensure};
use chrono::Utc;
use clap::Args;
use kube::ResourceExt;
use operator_core::Key;
use serde_json::json;

use self::{bundle::Bundle, request::answer};
use super::session::{Session, Which};
use crate::state::names::Names;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    which: Which,
    /// Where to write the archive. Default: chronosdb-NAMESPACE-NAME-TIME.tar.gz
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Where the operator runs. Default: any namespace
    #[arg(long, value_name = "NAMESPACE")]
    operator_namespace: Option<String>,
}

pub async fn run(session: &Session, options: Options) -> Result<ExitCode> {
    // With a name, the resource itself may be unreadable or gone.
    let name = match &options.which.database {
        Some(name) => name.clone(),
        None => session.database(&options.which).await?.name_any(),
    };
    let (names, now) = (Names(Key::new(&session.namespace, &name)), Utc::now());
    // Any user may ask for the version, so a failure means that the cluster is unreachable.
    let server = answer(session.client.apiserver_version()).await.context("cannot reach the API server")?;

    let mut bundle = Bundle::default();
    let about = json!({"database": names.0.to_string(), "time": now, "plugin": env!("CARGO_PKG_VERSION"), "kubernetes": server});
    bundle.add_json("about.json", about);
    let found = resources::collect(session, &names, &mut bundle).await;
    ensure!(found.may_exist, "there is no ChronosDB {name} in {}, and no objects left from one", session.namespace);
    members::collect(session, &names, &found.pods, &mut bundle).await;
    logs::of_operator(session, options.operator_namespace.as_deref(), &found.reconciled, &mut bundle).await;
    logs::of_pods(session, &found.pods, &mut bundle).await;

    let folder = format!("chronosdb-{}-{name}-{}", session.namespace, now.format("%Y%m%dT%H%M%SZ"));
    let path = options.output.unwrap_or_else(|| format!("{folder}.tar.gz").into());
    let missing = bundle.write(&path, &folder, now).with_context(|| format!("cannot write {}", path.display()))?;
    if missing > 0 {
        eprintln!("{} in the archive lists what could not be read or was cut ({missing}).", bundle::MISSING);
    }
    eprintln!("It holds no Secret. etcd's logs can name keys: look it over before you pass it on.");
    println!("{}", path.display());
    Ok(ExitCode::SUCCESS)
}
