//! Those who are measured, and what the kernel says that their processes use.

use std::fmt;
use std::fs::{self, File};

use e2e::Operator;
use e2e::programs::command;
use tokio::process::Child;

use crate::stage::Stage;

/// `/proc` counts CPU time in ticks of this length on every Linux.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Clone, PartialEq)]
pub(crate) enum Contender {
    /// The benchmark itself, sending only the writes that are needed.
    Ceiling,
    /// The same with a watch of its pods open, as every controller needs one.
    WatchingCeiling,
    WebApp,
    PodSet,
    /// It runs in a pod.
    ChronosDb,
    TunedReplicaSet,
    ShippedReplicaSet,
    Peer {
        name: String,
        command: String,
    },
}

impl Contender {
    pub(crate) fn peer(text: &str) -> Result<Self, &'static str> {
        let (name, command) = text.split_once('=').ok_or("write NAME=COMMAND")?;
        Ok(Self::Peer { name: name.into(), command: command.into() })
    }

    /// Starts it with its default flags, but for the addresses at which it listens. The ceiling has no process.
    pub(crate) fn start(&self, stage: &Stage) -> Option<Process> {
        let port = e2e::control_plane::free_port();
        let mut program = match self {
            Self::Ceiling | Self::WatchingCeiling | Self::ChronosDb => return None,
            Self::WebApp => command(Operator::WebApp.binary()),
            Self::PodSet => command(Operator::PodSet.binary()),
            Self::TunedReplicaSet | Self::ShippedReplicaSet => command("kube-controller-manager"),
            Self::Peer { .. } => command("sh"),
        };
        match self {
            Self::Peer { command, .. } => program.args(["-c", &format!("exec {command}")]),
            Self::TunedReplicaSet | Self::ShippedReplicaSet => program
                .args(["--controllers=replicaset", "--leader-elect=false", "--secure-port=0", "--kubeconfig"])
                .arg(stage.kubeconfig()),
            _ => program
                .arg(format!("--health-probe-bind-address=127.0.0.1:{port}"))
                .arg(format!("--metrics-bind-address=127.0.0.1:{}", e2e::control_plane::free_port())),
        };
        if *self == Self::TunedReplicaSet {
            program.args(["--kube-api-qps=100000", "--kube-api-burst=100000", "--concurrent-replicaset-syncs=16"]);
        }
        let log = File::create(stage.kubeconfig().with_file_name("contender.log")).expect("a log file");
        program.env("KUBECONFIG", stage.kubeconfig()).stdout(log.try_clone().expect("a file handle")).stderr(log);
        let child = program.spawn().unwrap_or_else(|error| panic!("cannot start {self}: {error}; run `make bench`"));
        Some(Process { child, port })
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ceiling => "ceiling",
            Self::WatchingCeiling => "ceiling, watching",
            Self::WebApp => Operator::WebApp.name(),
            Self::PodSet => Operator::PodSet.name(),
            Self::ChronosDb => Operator::ChronosDb.name(),
            Self::TunedReplicaSet => "ReplicaSet, tuned",
            Self::ShippedReplicaSet => "ReplicaSet, as shipped",
            Self::Peer { name, .. } => name,
        })
    }
}

/// It is killed when dropped.
pub(crate) struct Process {
    child: Child,
    port: u16,
}

impl Process {
    /// Waits until one of our operators has filled its caches.
    pub(crate) async fn wait_ready(&self) {
        let (client, url) = (e2e::http_client(), format!("http://127.0.0.1:{}/readyz", self.port));
        let ready = async {
            while !client.get(&url).send().await.is_ok_and(|answer| answer.status().is_success()) {
                tokio::time::sleep(std::time::Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(crate::stage::PATIENCE, ready).await.expect("the operator gets ready");
    }

    pub(crate) fn cpu_seconds(&self) -> f64 {
        let stat = self.proc("stat");
        let after_name = stat.rsplit(')').next().unwrap_or_default();
        let user_and_system = after_name.split_whitespace().skip(11).take(2);
        user_and_system.map(|ticks| ticks.parse::<f64>().expect("a number of ticks")).sum::<f64>() / TICKS_PER_SECOND
    }

    /// Resident memory in MiB.
    pub(crate) fn memory(&self) -> f64 {
        self.mebibytes("VmRSS:")
    }

    /// The most resident memory since its start, in MiB.
    pub(crate) fn peak_memory(&self) -> f64 {
        self.mebibytes("VmHWM:")
    }

    fn mebibytes(&self, field: &str) -> f64 {
        let status = self.proc("status");
        let value =
            status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse::<f64>().ok());
        value.expect("the contender runs") / 1024.0
    }

    fn proc(&self, file: &str) -> String {
        let id = self.child.id().expect("the contender runs");
        fs::read_to_string(format!("/proc/{id}/{file}")).expect("the benchmark needs Linux's /proc")
    }
}
