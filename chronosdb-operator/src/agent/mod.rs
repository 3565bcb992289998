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
use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub use self::{
    install::Install,
    state::{Activity, AgentState, OomKill, OtherData},
};
use crate::{
    addresses::Addresses,
    engine::Version,
    names,
    record::{ClusterId, Incarnation, Ordinal},
};

const TIDY_EVERY: Duration = Duration::from_secs(2);

pub const NAMESPACE_ENV: &str = "CHRONOSDB_NAMESPACE";
pub const DATABASE_ENV: &str = "CHRONOSDB_DATABASE";
pub const POD_NAME_ENV: &str = "CHRONOSDB_POD_NAME";
pub const POD_UID_ENV: &str = "CHRONOSDB_POD_UID";
pub const INCARNATION_ENV: &str = "CHRONOSDB_INCARNATION";
pub const CLUSTER_ID_ENV: &str = "CHRONOSDB_CLUSTER_ID";
pub const ENGINE_IMAGE_ENV: &str = "CHRONOSDB_ENGINE_IMAGE";
pub const ENGINE_VERSION_ENV: &str = "CHRONOSDB_ENGINE_VERSION";
pub const QUOTA_BYTES_ENV: &str = "CHRONOSDB_QUOTA_BYTES";
pub const COMPACT_AFTER_SECONDS_ENV: &str = "CHRONOSDB_COMPACT_AFTER_SECONDS";
pub const REPLACED_ENV: &str = "CHRONOSDB_REPLACED";

/// A pod may run an older agent than the operator that made its template, so settings come as variables, which an
/// agent that does not know them ignores.
#[derive(clap::Args, Debug)]
pub struct AgentArgs {
    #[arg(long, env = NAMESPACE_ENV)]
    pub namespace: String,
    #[arg(long, env = DATABASE_ENV)]
    pub database: String,
    #[arg(long, env = POD_NAME_ENV)]
    pub pod_name: String,
    #[arg(long, env = POD_UID_ENV)]
    pub pod_uid: String,
    #[arg(long, env = INCARNATION_ENV)]
    pub incarnation: Incarnation,
    #[arg(long, env = CLUSTER_ID_ENV)]
    pub cluster_id: ClusterId,
    #[arg(long, env = ENGINE_IMAGE_ENV)]
    pub engine_image: String,
    #[arg(long, env = ENGINE_VERSION_ENV)]
    pub engine_version: Version,
    #[arg(long, env = QUOTA_BYTES_ENV)]
    pub quota_bytes: u64,
    #[arg(long, env = COMPACT_AFTER_SECONDS_ENV)]
    pub compact_after_seconds: Option<u64>,
    #[arg(long, env = REPLACED_ENV, value_delimiter = ',')]
    pub replaced: Vec<Incarnation>,
    #[arg(last = true)]
    pub extra_flags: Vec<String>,
}

/// What the supervisor and the server share.
struct Member {
    settings: AgentArgs,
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
    pub fn addresses(&self) -> Addresses<'_> {
        Addresses { namespace: &self.namespace, database: &self.database }
    }
}

pub async fn run(args: AgentArgs) -> Result<()> {
    let ordinal = args.addresses().ordinal_of_pod(&args.pod_name).context("this pod is no member")?;
    let state = AgentState::new(&args.pod_uid, &args.engine_image);
    let volume = volume::Volume {
        root: names::DATA_DIRECTORY.into(),
        incarnation: args.incarnation.clone(),
        replaced: args.replaced.clone(),
        discard_list: [names::POD_DIRECTORY, names::DISCARD_FILE].iter().collect(),
    };
    let (state, proven) = (Mutex::new(state), CancellationToken::new());
    let member = Arc::new(Member { settings: args, ordinal, volume, state, proven });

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
