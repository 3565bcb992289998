//! What the agent tells the operator. Either may be the newer one, so fields are only ever added, with defaults.

use chrono::{DateTime, Utc};
use chronosdb_etcd::{Incarnation, MemberId};
use serde::{Deserialize, Serialize};

use crate::out_of_memory::OutOfMemory;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AgentState {
    /// A pod's address may have passed to another pod by the time that it is asked.
    pub pod_uid: String,
    /// The image of this very container, which lags behind the pod's spec while it is changed in place.
    pub engine_image: String,
    pub activity: Activity,
    /// The volume holds a log of the present incarnation.
    pub has_data: bool,
    pub stopping: bool,
    /// The digest of the certificate files.
    pub mounted: String,
    /// The digest of the CAs that the running engine has read.
    pub loaded_trust: Option<String>,
    /// What the volume holds beside the member's own data, and must keep. Absent until the agent has looked.
    pub other_data: Option<Vec<OtherData>>,
    /// False of the first release's agent, which never looks, and keeps nothing.
    pub lists_other_data: bool,
    /// Present if etcd's last end was for lack of memory, also while it runs again.
    pub oom_kill: Option<OomKill>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct OomKill {
    pub at: DateTime<Utc>,
    #[serde(flatten)]
    pub memory: OutOfMemory,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OtherData {
    pub incarnation: Incarnation,
    pub directory: String,
    pub bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is")]
pub enum Activity {
    /// There is no data, and the agent waits to be announced as a learner.
    Empty,
    /// There is no data, though the cluster counts on this member's. Starting would break its promises to Raft.
    Lost {
        member: MemberId,
    },
    Running,
    Crashing {
        cause: String,
    },
    /// The engine has found its files broken, or they have vanished under it.
    Damaged {
        cause: String,
    },
    #[default]
    #[serde(other)]
    Starting,
}

impl AgentState {
    pub fn new(pod_uid: &str, engine_image: &str) -> Self {
        Self { pod_uid: pod_uid.into(), engine_image: engine_image.into(), lists_other_data: true, ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_state_of_a_newer_agent_is_understood() {
        let state: AgentState = serde_json::from_str(r#"{"podUid":"a","activity":{"is":"Novel"},"novel":1}"#).unwrap();
        assert_eq!(state, AgentState { pod_uid: "a".into(), ..AgentState::default() });
    }

    #[test]
    fn a_kill_for_lack_of_memory_is_a_field_of_its_own() {
        let json = r#"{"oomKill":{"at":"2030-01-01T00:00:00Z","limitBytes":5}}"#;
        let state: AgentState = serde_json::from_str(json).unwrap();
        assert_eq!(state.oom_kill.unwrap().memory.limit_bytes, Some(5));
        assert_eq!(serde_json::from_str::<AgentState>(&serde_json::to_string(&state).unwrap()).unwrap(), state);
    }
}
