//! A real etcd, kube-apiserver and kube-controller-manager on loopback. No scheduler or kubelet runs.

mod kubeconfig;
mod kubelet;
mod ports;
mod process;
mod proxy;
mod webhook;

use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::{fs, io::Write};

pub use kubeconfig::write_kubeconfig;
pub use kubelet::{Kubelet, running};
pub use ports::free_port;
pub use process::{Launch, Process};
pub use proxy::{Fate, Proxy, Request, Writes};
use serde_json::json;
use tokio::sync::OnceCell;

use crate::programs::{checkout, command};
use crate::{Cluster, Namespace, Operator, diagnostics, eventually};

const CONTROLLERS: &str = "namespace,serviceaccount,garbagecollector,resourcequota,clusterrole-aggregation,\
    deployment,replicaset,statefulset,job,disruption,pvc-protection";

/// A new namespace in the control plane that the whole suite shares. That has the CRDs of every operator that is built.
pub async fn namespace() -> Namespace {
    static SHARED: OnceCell<ControlPlane> = OnceCell::const_new();
    let built: Vec<_> = Operator::ALL.into_iter().filter(|operator| operator.binary().exists()).collect();
    SHARED.get_or_init(|| ControlPlane::start(&built)).await.namespace().await
}

/// It ends when dropped, or with the process that started it.
pub struct ControlPlane {
    folder: PathBuf,
    script: Child,
    pub etcd_url: String,
}

impl ControlPlane {
    /// Starts a control plane with these operators' CRDs.
    pub async fn start(operators: &[Operator]) -> Self {
        Self::start_with(operators, CONTROLLERS, &[]).await
    }

    /// Likewise, with a comma-separated list of kube-controller-manager's controllers, and more flags for it.
    pub async fn start_with(operators: &[Operator], controllers: &str, flags: &[&str]) -> Self {
        Self::spawn(controllers, flags, "").ready(operators).await
    }

    /// One whose API server compacts its etcd this often, and not every five minutes.
    pub async fn compacting_every(interval: &str) -> Self {
        Self::spawn(CONTROLLERS, &[], interval).ready(&[]).await
    }

    async fn ready(self, operators: &[Operator]) -> Self {
        let mut plane = self;
        let cluster = Cluster::connect(&plane.kubeconfig()).await;
        eventually("kube-apiserver to be ready", 180, async || cluster.text("/readyz").await.ok()).await;
        // The garbage collector takes some 40 s to notice a kind that appears after its start.
        for operator in operators {
            cluster.install_crds(&operator.crds().await).await;
        }
        writeln!(plane.script.stdin.as_mut().expect("stdin is piped")).expect("the control plane's script runs");
        plane
    }

    fn spawn(controllers: &str, flags: &[&str], compaction_interval: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("control-plane-").tempdir().expect("a temporary folder").keep();
        let ports = [free_port(), free_port(), free_port()];
        let (url, token) = (format!("https://127.0.0.1:{}", ports[2]), format!("{:032x}", rand::random::<u128>()));
        // rcgen's default is P-384, which clusters seldom use, and whose handshakes cost far more.
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("a key");
        let names = rcgen::CertificateParams::new(["127.0.0.1".into()]);
        let certificate = names.and_then(|names| names.self_signed(&key)).expect("a certificate");
        let server = json!({"server": url, "certificate-authority": folder.join("tls.crt")});
        write_kubeconfig(&folder.join("kubeconfig"), &server, &json!({"token": token}), "default");
        for (name, content) in [
            ("tls.crt", certificate.pem()),
            ("tls.key", key.serialize_pem()),
            ("tokens.csv", format!("{token},admin,admin,system:masters\n")),
        ] {
            fs::write(folder.join(name), content).expect("a writable temporary folder");
        }
        let mut script = command(checkout().join("e2e/scripts/control-plane"));
        script.arg(&folder).args(ports.map(|port| port.to_string())).arg(controllers).args(flags);
        script.env("COMPACTION_INTERVAL", compaction_interval);
        let script = script.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).as_std_mut().spawn();
        let etcd_url = format!("http://127.0.0.1:{}", ports[0]);
        Self { folder, script: script.expect("the control plane's script starts"), etcd_url }
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.join("kubeconfig")
    }

    pub async fn namespace(&self) -> Namespace {
        Namespace::generate(Cluster::connect(&self.kubeconfig()).await, 60, None).await
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for log in ["etcd.log", "kube-apiserver.log", "kube-controller-manager.log"] {
                diagnostics::section(log, &fs::read_to_string(self.folder.join(log)).unwrap_or_default(), 5);
            }
        }
        // Waiting closes the script's input, on which it ends.
        self.script.wait().ok();
    }
}
