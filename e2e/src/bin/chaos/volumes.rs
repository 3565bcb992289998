//! Volumes that can really be full. Those of kind are folders on the host's disk, so each of these is a tmpfs.

use e2e::{Namespace, Object};
use serde_json::json;

pub(crate) const CLASS: &str = "chaos";
pub(crate) const SIZE: &str = "1g";
const FOLDER: &str = "/var/chaos";
const LABEL: &str = "e2e.novacraft.com/chaos";
/// On each node, and enough for a round.
const SPARE: usize = 5;

/// Frees the volumes that have been released, and adds new ones.
pub(crate) async fn provide(ns: &Namespace) {
    ns.apply(json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": CLASS},
        "provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer",
    }))
    .await;
    for node in ns.list("Node", "").await {
        let (node, volumes) = (node.name(), ns.list("PersistentVolume", &format!("{LABEL}={}", node.name())).await);
        let in_phase = |phase| volumes.iter().filter(move |it| it["status"]["phase"] == phase && !it.is_terminating());
        for released in in_phase("Released") {
            ns.delete("PersistentVolume", released.name()).await;
            ns.on_node(node, &["umount", "--lazy", released["spec"]["local"]["path"].text()]).await;
        }
        for _ in in_phase("Available").count()..SPARE {
            add(ns, node).await;
        }
    }
}

async fn add(ns: &Namespace, node: &str) {
    let name = format!("{CLASS}-{:08x}", rand::random::<u32>());
    let path = format!("{FOLDER}/{name}");
    ns.on_node(node, &["mount", "--mkdir", "-t", "tmpfs", "-o", &format!("size={SIZE}"), "tmpfs", &path]).await;
    let on_node = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node]});
    ns.create(json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name, "labels": {LABEL: node}},
        "spec": {
            "storageClassName": CLASS, "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"],
            "local": {"path": path},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
        },
    }))
    .await;
}

/// Those that are in use go with their pods.
pub(crate) async fn remove_all(ns: &Namespace) {
    ns.kubectl(&["delete", "persistentvolumes", "--selector", LABEL, "--wait=false"]).await;
    ns.delete("StorageClass", CLASS).await;
    let script = format!("for it in {FOLDER}/*; do if mountpoint -q $it; then umount --lazy $it; fi; done");
    for node in ns.list("Node", "").await {
        ns.on_node(node.name(), &["sh", "-ec", &script]).await;
    }
}
