//! Detects OOM kills from the container's cgroup.
//!
//! Under cgroup v1, and under v2 with the kubelet's `singleProcessOOMKill`, only the largest process dies. That is etcd,
//! our child, so the container lives on and the kubelet reports nothing.

use std::{
    fs,
    path::{Path, PathBuf},
};

use chronosdb_protocol::out_of_memory::OutOfMemory;

/// Where a container sees its own cgroup.
const ROOT: &str = "/sys/fs/cgroup";
/// The files with the count of kills and with the limit, in v2 and in v1.
const FILES: [(&str, &str); 2] =
    [("memory.events", "memory.max"), ("memory/memory.oom_control", "memory/memory.limit_in_bytes")];
/// v1 writes "no limit" as a number just under 2^63.
const UNLIMITED: u64 = 1 << 62;

/// Counts OOM kills from when it is started. Start it before the work, and check it if the work fails.
pub(crate) struct OomWatch {
    root: PathBuf,
    kills: u64,
}

impl OomWatch {
    pub(crate) fn start() -> Self {
        Self::under(Path::new(ROOT))
    }

    fn under(root: &Path) -> Self {
        Self { root: root.into(), kills: read(root).map_or(0, |(kills, _)| kills) }
    }

    /// Whether a process of this container was killed since the start. A cgroup that cannot be read shows none.
    pub(crate) fn killed(&self) -> Option<OutOfMemory> {
        read(&self.root).filter(|(kills, _)| *kills > self.kills).map(|(_, limit_bytes)| OutOfMemory { limit_bytes })
    }
}

/// The count of kills, and the limit.
fn read(root: &Path) -> Option<(u64, Option<u64>)> {
    let text = |file| fs::read_to_string(root.join(file)).ok();
    FILES.into_iter().find_map(|(events, limit)| {
        let kills = text(events)?.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())?;
        Some((kills, text(limit)?.trim().parse().ok().filter(|bytes| *bytes < UNLIMITED)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a watch says when the count of kills goes from 2 to `kills`.
    fn verdict(version: u8, kills: u8, limit: &str) -> Option<String> {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("memory")).unwrap();
        let write = |file: &str, text: String| fs::write(root.path().join(file), text).unwrap();
        let show = |kills: u8| {
            if version == 1 {
                write("memory/memory.oom_control", format!("oom_kill_disable 0\nunder_oom 0\noom_kill {kills}\n"));
                write("memory/memory.limit_in_bytes", format!("{limit}\n"));
            } else {
                write("memory.events", format!("low 0\nhigh 0\nmax 70\noom 9\noom_kill {kills}\noom_group_kill 0\n"));
                write("memory.max", format!("{limit}\n"));
            }
        };
        show(2);
        let watch = OomWatch::under(root.path());
        show(kills);
        watch.killed().map(|kill| kill.to_string())
    }

    #[test]
    fn a_new_kill_is_named_with_the_limit_in_both_versions() {
        for (version, unlimited) in [(1, "9223372036854771712"), (2, "max")] {
            assert_eq!(verdict(version, 2, "67108864"), None);
            assert_eq!(verdict(version, 3, "67108864").unwrap(), "ran out of memory, with a limit of 64Mi");
            assert!(verdict(version, 3, "2147483648").unwrap().ends_with("of 2Gi"));
            assert!(verdict(version, 3, unlimited).unwrap().ends_with("no limit of its own"));
        }
    }

    #[test]
    fn without_a_cgroup_nothing_is_claimed() {
        assert_eq!(OomWatch::under(tempfile::tempdir().unwrap().path()).killed(), None);
    }
}
