//! Signals the processes of pods. It asks the node's runtime, since a pod's status lags behind the last fault.

use e2e::Object;

use crate::site::Site;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scope {
    /// The agent starts it again.
    Etcd,
    /// The kubelet starts them again, after its back-off.
    Containers,
    /// With its sandbox, so that it comes back at another address.
    Pod,
}

pub(super) struct Member<'a> {
    site: &'a Site,
    pub(super) name: String,
    node: String,
    volume: String,
}

impl<'a> Member<'a> {
    pub(super) async fn find(site: &'a Site, name: &str) -> Option<Self> {
        let claim = site.find("PersistentVolumeClaim", &format!("data-{name}")).await?;
        let volume = site.find("PersistentVolume", claim["spec"]["volumeName"].as_str()?).await?;
        let node = site.find("Pod", name).await?["spec"]["nodeName"].as_str()?.into();
        Some(Self { site, name: name.into(), node, volume: volume["spec"]["local"]["path"].text().into() })
    }

    pub(super) async fn signal(&self, scope: Scope, name: &str) -> bool {
        signal(self.site, &self.node, &self.name, scope, name).await
    }

    /// Runs a shell script at the top of its volume, and returns whether that succeeded.
    pub(super) async fn on_volume(&self, script: &str) -> bool {
        let tolerant = r#"if cd "$1" && sh -ec "$2"; then echo done; fi"#;
        self.site.on_node(&self.node, &["sh", "-c", tolerant, "sh", &self.volume, script]).await.trim() == "done"
    }
}

/// Signals all at once. `pods` is a regular expression. Returns whether there was any process.
pub(super) async fn signal(site: &Site, node: &str, pods: &str, scope: Scope, signal: &str) -> bool {
    let mut filter =
        format!(r#"labels."io.kubernetes.pod.namespace"=={},labels."io.kubernetes.pod.name"~="^{pods}$""#, site.name());
    if scope != Scope::Pod {
        filter.push_str(r#",labels."io.cri-containerd.kind"==container"#);
    }
    // Any container or process may end on its own meanwhile.
    let script = r#"
        for id in $(ctr -n k8s.io containers ls -q "$1"); do
          for pid in $(ctr -n k8s.io tasks ps $id | grep -o '^[0-9]\+'); do
            if grep -qx "$2" /proc/$pid/comm; then pids="$pids $pid"; fi
          done
        done
        kill -$3 $pids
        echo $pids"#;
    let program = if scope == Scope::Etcd { "etcd" } else { ".*" };
    !site.on_node(node, &["sh", "-c", script, "sh", &filter, program, signal]).await.trim().is_empty()
}
