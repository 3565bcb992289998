//! What the agent tells the operator. Either may be the newer one, so fields are only ever added, with defaults.

use chrono::{DateTime, Utc};
use chronosdb_etcd::{Incarnation, MemberId};
use serde::{Deserialize, Serialize};

use crate::out_of_memory::OutOfMemory;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AgentState {
    /// Lets the operator check which pod answered, since a pod's IP address may be reused by another.
    pub pod_uid: String,
    /// The image that this container runs. It lags behind the pod's spec during an in-place image change.
    pub engine_image: String,
    pub activity: Activity,
    /// The volume holds a write-ahead log of the current incarnation.
    pub has_data: bool,
    pub stopping: bool,
    /// The digest of the certificate files.
    pub mounted: String,
    /// The digest of the CAs that the running etcd loaded at its start.
    pub loaded_trust: Option<String>,
    /// Data of other incarnations that the volume holds and must keep. Absent until the agent has scanned the volume.
    pub other_data: Option<Vec<OtherData>>,
    /// False for the first release's agent, which neither lists nor keeps such data.
    pub lists_other_data: bool,
    /// Present if etcd's last exit was an OOM kill, even after etcd has been restarted.
    pub oom_kill: Option<OomKill>,
    /// It starts etcd with the users' CAs, and with a gateway that has no rights of its own.
    pub trusts_users: bool,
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
    /// There is no data, and the agent waits for the member to be added as a learner.
    Empty,
    /// There is no data, but the cluster lists this member as one that has some. Starting it empty would lose votes and
    /// log entries that Raft relies on.
    Lost {
        member: MemberId,
    },
    Running,
    Crashing {
        cause: String,
    },
    /// etcd has found its files corrupt, or they were deleted while it ran.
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
