//! The agent: the entrypoint of every member's container. It decides at each start whether etcd may run, keeps it
//! running, answers the readiness probe, and tells the operator what only the pod can know.

mod admission;
mod crashes;
mod install;
mod link;
mod server;
mod state;
mod supervisor;
mod volume;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use operator_core::Key;
use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub use self::{
    install::Install,
    state::{Activity, AgentState, OomKill, OtherData},
};
use crate::{
    engine::Version,
    names::{self, Names},
    record::{ClusterId, Incarnation, Ordinal},
};

const TIDY_EVERY: Duration = Duration::from_secs(2);

/// A pod may run an older agent than the operator that made its template, so settings come as variables, which an
/// agent that does not know them ignores.
#[derive(clap::Args, Debug)]
pub struct AgentArgs {
    #[arg(long, env = "CHRONOSDB_NAMESPACE")]
    namespace: String,
    #[arg(long, env = "CHRONOSDB_DATABASE")]
    database: String,
    #[arg(long, env = "CHRONOSDB_POD_NAME")]
    pod_name: String,
    #[arg(long, env = "CHRONOSDB_POD_UID")]
    pod_uid: String,
    #[arg(long, env = "CHRONOSDB_INCARNATION")]
    incarnation: Incarnation,
    #[arg(long, env = "CHRONOSDB_CLUSTER_ID")]
    cluster_id: ClusterId,
    #[arg(long, env = "CHRONOSDB_ENGINE_IMAGE")]
    engine_image: String,
    #[arg(long, env = "CHRONOSDB_ENGINE_VERSION")]
    engine_version: Version,
    #[arg(long, env = "CHRONOSDB_QUOTA_BYTES")]
    quota_bytes: u64,
    #[arg(long, env = "CHRONOSDB_COMPACT_AFTER_SECONDS")]
    compact_after_seconds: Option<u64>,
    #[arg(long, env = "CHRONOSDB_REPLACED", value_delimiter = ',')]
    replaced: Vec<Incarnation>,
    #[arg(last = true)]
    extra_flags: Vec<String>,
}

/// What the supervisor and the server share.
struct Member {
    settings: AgentArgs,
    names: Names,
    ordinal: Ordinal,
    volume: volume::Volume,
    state: Mutex<AgentState>,
    /// Cancelled once the member has voted in a quorum and held every acknowledged write.
    proven: CancellationToken,
}

impl Member {
    fn set(&self, activity: Activity) {
        let mut state = self.state.lock();
        if state.activity != activity {
            tracing::info!(?activity);
            state.activity = activity;
        }
    }

    async fn keep_volume_tidy(self: Arc<Self>) -> Result<()> {
        loop {
            let (member, is_proven) = (self.clone(), self.proven.is_cancelled());
            let kept = tokio::task::spawn_blocking(move || member.volume.tidy(is_proven)).await?;
            self.state.lock().other_data =
                kept.inspect_err(|error| tracing::warn!(%error, "cannot read the volume")).ok();
            tokio::select! {
                () = tokio::time::sleep(TIDY_EVERY) => {}
                () = self.proven.cancelled(), if !is_proven => {}
            }
        }
    }
}

impl AgentArgs {
    pub async fn run(self) -> Result<()> {
        let names = Names(Key::new(&self.namespace, &self.database));
        let ordinal = Ordinal::all()
            .find(|ordinal| *names.member(*ordinal).name == self.pod_name)
            .context("this pod is no member")?;
        let state = AgentState::new(&self.pod_uid, &self.engine_image);
        let volume = volume::Volume {
            root: names::DATA_DIRECTORY.into(),
            incarnation: self.incarnation.clone(),
            replaced: self.replaced.clone(),
            discard_list: [names::POD_DIRECTORY, names::DISCARD_FILE].iter().collect(),
        };
        let (state, proven) = (Mutex::new(state), CancellationToken::new());
        let member = Arc::new(Member { settings: self, names, ordinal, volume, state, proven });

        let mut terminate = signal(SignalKind::terminate())?;
        let stop = CancellationToken::new();
        let on_signal = async {
            terminate.recv().await;
            member.state.lock().stopping = true;
            stop.cancel();
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = supervisor::supervise(&member, &stop) => Ok(()),
            served = server::serve(member.clone()) => served,
            tidied = member.clone().keep_volume_tidy() => tidied,
            never = on_signal => never,
        }
    }
}
