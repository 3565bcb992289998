//! Damaged arguments, results and states. They are only read: no address or path in them is opened.

use std::fmt::Debug;

use chronosdb_storage::fixtures::{INCARNATION, TestStore, at, manifest};
use fuzzing::{Fuzz, json_round_trip};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    agent_state::AgentState,
    jobs::{
        archive::ArchiveArgs,
        backup::{BackupArgs, BackupResult},
        export::ExportArgs,
        find::FindArgs,
        inspect::{InspectArgs, InspectResult},
        probe::{ProbeArgs, ProbeState},
        prove::{Proof, ProveArgs},
        prune::{NotRemoved, PruneArgs},
        seed::{SeedArgs, SeedResult},
        serve::ServeArgs,
    },
};

/// Whether the JSON is of one type.
type Reader = fn(&[u8]) -> bool;

fn of<T: Serialize + DeserializeOwned + PartialEq + Debug>(sample: Value) -> (String, Reader) {
    T::deserialize(&sample).unwrap();
    (sample.to_string(), |json| json_round_trip::<T>(json).is_some())
}

fn run(kinds: &[(String, Reader)]) {
    let samples = kinds.iter().map(|(sample, _)| sample.as_str());
    Fuzz::json(samples).cases(1500).run(|json| (kinds.iter().filter(|(_, read)| read(json)).count() > 0).then_some(()));
}

#[test]
fn arguments() {
    let (path, database, listen) = (TestStore::backup(1), TestStore::database(), "[::1]:2382");
    let secret = json!({"name": "key", "directory": "/key"});
    let remote = json!({"endpoints": ["https://orders-0:2379"], "clusterId": "c1", "tls": "/tls"});
    let bucket = json!({"s3": {"bucket": "b", "prefix": "p", "secrets": "/secrets"}});
    let store = json!({"encrypted": {"store": bucket, "keys": {"present": secret, "others": [secret]}}});
    let (volume, scope) = (json!({"directory": "/backups"}), json!({"database": database}));
    run(&[
        of::<ArchiveArgs>(json!({
            "remote": remote, "store": store, "database": database, "incarnation": INCARNATION, "listen": listen,
        })),
        of::<BackupArgs>(json!({
            "remote": remote, "freshness": "Quorum", "store": volume, "path": path, "scratch": "/s",
            "origin": manifest(INCARNATION, 1, 1).origin,
        })),
        of::<ExportArgs>(json!({"store": volume, "scope": scope, "target": {"revision": 7}, "scratch": "/s"})),
        of::<FindArgs>(json!({"store": volume, "path": path})),
        of::<InspectArgs>(json!({"volume": "/data", "scratch": "/s", "incarnation": INCARNATION})),
        of::<ProbeArgs>(json!({
            "id": "a", "endpoints": ["http://etcd:2379"], "secrets": {"tls": secret}, "writesAfter": 7, "listen": listen,
        })),
        of::<ProveArgs>(json!({
            "store": volume, "database": database, "incarnation": INCARNATION, "fromRevision": 7, "scratch": "/s",
        })),
        of::<PruneArgs>(json!({
            "store": volume, "database": database, "backups": [path], "histories": {INCARNATION: 7}, "moved": [0],
        })),
        of::<SeedArgs>(json!({
            "attempt": {"id": "a", "generation": 2, "serial": 7}, "member": "orders-0", "peerUrl": "https://orders-0",
            "volume": "/data", "scratch": "/s", "previous": {"remote": remote, "revision": 7},
            "content": {"stored": {"store": volume, "scope": {"backup": path}, "target": {"time": at(7)}, "quota": 9}},
        })),
        of::<ServeArgs>(json!({"directory": "/backups", "listen": listen, "tls": "/tls"})),
    ]);
}

#[test]
fn results_and_states() {
    run(&[
        of::<BackupResult>(json!(manifest(INCARNATION, 1, 1))),
        of::<InspectResult>(json!({"incarnation": INCARNATION, "log": {"term": 2, "index": 9}, "revision": 7})),
        of::<Proof>(json!({"proven": {"revision": 7, "time": at(7)}, "defect": {"time": at(8), "message": "differs"}})),
        of::<Vec<NotRemoved>>(json!([[0, 1_798_271_999], [1, null], 2])),
        of::<SeedResult>(json!({
            "incarnation": INCARNATION, "clusterId": "c1", "memberId": "a", "revision": 7, "sourceRevision": 7,
            "keyCount": 3, "otherUsers": ["root"],
        })),
        of::<AgentState>(json!({
            "podUid": "u", "activity": {"is": "Lost", "member": "a"}, "oomKill": {"at": at(7), "limitBytes": 1024},
            "otherData": [{"incarnation": INCARNATION, "directory": "d", "bytes": 7}],
        })),
        of::<ProbeState>(json!({
            "source": {"clusterId": "c1", "version": "3.5.30", "sizeBytes": 9, "lastWrite": 7, "quietSeconds": 3},
        })),
    ]);
}
