//! An OOM kill, as agents and Jobs report it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Displays as "ran out of memory ...", to follow the name of what was killed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct OutOfMemory {
    /// The container's memory limit. Without one, it was the node that ran out.
    pub limit_bytes: Option<u64>,
}

impl fmt::Display for OutOfMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.limit_bytes {
            Some(bytes) if bytes.is_multiple_of(1 << 30) => {
                write!(f, "ran out of memory, with a limit of {}Gi", bytes >> 30)
            }
            Some(bytes) => write!(f, "ran out of memory, with a limit of {}Mi", bytes >> 20),
            None => f.write_str("ran out of memory on its node, with no limit of its own"),
        }
    }
}
