//! What the agent's tasks share: the member's settings, its volume and its state.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use chronosdb_protocol::{
    Ordinal,
    agent_args::AgentArgs,
    agent_state::{Activity, AgentState},
};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::volume;

const TIDY_EVERY: Duration = Duration::from_secs(2);

/// What the supervisor and the server share.
pub(crate) struct Member {
    pub settings: AgentArgs,
    pub ordinal: Ordinal,
    pub volume: volume::Volume,
    pub state: Mutex<AgentState>,
    /// Cancelled once the member has passed a readiness check: it was a voter in a quorum, with every acknowledged
    /// write.
    pub proven: CancellationToken,
}

impl Member {
    pub(super) fn set(&self, activity: Activity) {
        let mut state = self.state.lock();
        if state.activity != activity {
            tracing::info!(?activity);
            state.activity = activity;
        }
    }

    pub(super) async fn keep_volume_tidy(self: Arc<Self>) -> Result<()> {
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
