//! The agent: the entrypoint of every member's container. It decides at each start whether etcd may run, keeps it
//! running, answers the readiness probe, and tells the operator what only the pod can know.

mod crashes;
mod etcd_client;
mod etcdctl;
mod install;
mod member;
mod plaintext;
mod server;
mod start_checks;
mod supervisor;
mod volume;

use std::sync::Arc;

use anyhow::{Context, Result};
use chronosdb_protocol::{agent_args::AgentArgs, agent_state::AgentState, pod};
use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use self::member::Member;
pub use self::{etcdctl::EtcdctlAs, install::Install};

pub async fn run(args: AgentArgs) -> Result<()> {
    let ordinal = args.addresses().ordinal_of_pod(&args.pod_name).context("this pod's name is not that of a member")?;
    let state = AgentState { trusts_users: args.users, ..AgentState::new(&args.pod_uid, &args.engine_image) };
    let volume = volume::Volume {
        root: pod::DATA_DIRECTORY.into(),
        incarnation: args.incarnation.clone(),
        replaced: args.replaced.clone(),
        discard_list: [pod::POD_DIRECTORY, pod::DISCARD_FILE].iter().collect(),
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
        relayed = plaintext::serve(&member.settings), if member.settings.plaintext => relayed,
        tidied = member.clone().keep_volume_tidy() => tidied,
        never = on_signal => never,
    }
}
