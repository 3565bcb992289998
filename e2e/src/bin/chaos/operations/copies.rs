//! Restores what the bucket holds into a second database, as after the loss of the first.

use e2e::Object;
use etcd_client::GetOptions;
use serde_json::{Value, json};

use crate::{
    history::{PREFIX, Pairs, Revision},
    run::Run,
    site::{KIND, NAME, resource},
    workload::pairs,
};

/// The data of a restored database, and the revision that it should be of.
pub(crate) struct Restored {
    pub(crate) revision: Revision,
    pub(crate) pairs: Pairs,
}

/// A revision that the status calls restorable. Each call chooses from what the archive has gained since the last.
pub(crate) async fn point_in_archive(run: &mut Run<'_>, pick: usize) -> Revision {
    let (site, (first, latest)) = (run.site, run.checker.revisions());
    let window = |it: &Value| {
        let window = &it["status"]["backup"]["window"];
        let (from, to) = (window["fromRevision"].as_i64()?, window["toRevision"].as_i64()?.min(latest));
        (it.is("Archiving") && first <= from).then_some((from, to))
    };
    let database = site.tend_until("a restore window", |it| window(it).is_some()).await;
    let proof = database.condition("ArchiveProven");
    assert!(proof.is_none_or(|proof| proof["status"] != "False"), "the archive is defective: {proof:?}");
    let (from, to) = window(&database).expect("it was just there");
    let from = from.max(std::mem::replace(&mut run.archive_checked_to, to).min(to));
    from + Revision::try_from(pick).expect("a small number") % ((to - from).max(0) + 1)
}

pub(crate) async fn of_archive(run: &mut Run<'_>, pick: usize) -> Restored {
    let revision = point_in_archive(run, pick).await;
    restore(run, json!({"path": format!("{}/{NAME}", run.site.name()), "revision": revision}), revision).await
}

pub(crate) async fn of_backup(run: &Run<'_>, status: &Value) -> Restored {
    restore(run, json!({"path": status["path"]}), status["revision"].as_i64().expect("a revision")).await
}

async fn restore(run: &Run<'_>, mut source: Value, revision: Revision) -> Restored {
    let site = run.site;
    let spec = site.get(KIND, NAME).await["spec"].take();
    for field in ["destination", "encryption"] {
        source[field] = spec["backup"][field].clone();
    }
    let (name, storage) = (format!("copy-{}-{revision}", run.round), json!({"whenDeleted": "Delete"}));
    site.create(resource(KIND, &name, json!({"replicas": 1, "storage": storage, "restoreFrom": source}))).await;
    let has_ended = |it: &Value| it.is("Ready") || it.is_stalled_by("RestoreFailed");
    let (copy, database) = tokio::join!(site.wait(KIND, &name, "the restore to end", has_ended), site.database(&name));
    assert!(copy.is("Ready"), "{source} cannot be restored: {}", copy["status"]["conditions"]);
    let mut client = database.client().await.kv_client().max_decoding_message_size(usize::MAX);
    let all = client.get(PREFIX, Some(GetOptions::new().with_prefix())).await.expect("a read of all keys");
    site.delete(KIND, &name).await;
    site.close_tunnel(&format!("{name}-client"), 2379).await;
    Restored { revision, pairs: pairs(all.kvs()) }
}
