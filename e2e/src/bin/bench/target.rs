//! What is measured: our operators, and what they are compared with.

use std::fmt;
use std::fs::File;
use std::path::Path;

use e2e::Operator;
use e2e::programs::command;

use crate::process::Process;

#[derive(Clone, PartialEq)]
pub(crate) enum Target {
    /// The benchmark itself, sending only the writes that are needed.
    Ceiling,
    /// The same with a watch of its pods open, as every controller needs one.
    WatchingCeiling,
    WebApp,
    PodSet,
    ChronosDb,
    /// It runs only on kind, from its chart.
    FirstChronosDb,
    TunedReplicaSet,
    ShippedReplicaSet,
    Peer {
        name: String,
        command: String,
    },
}

impl Target {
    pub(crate) fn peer(text: &str) -> Result<Self, &'static str> {
        let (name, command) = text.split_once('=').ok_or("write NAME=COMMAND")?;
        Ok(Self::Peer { name: name.into(), command: command.into() })
    }

    /// Starts it with its default flags, but for the addresses at which it listens. The ceiling has no process.
    pub(crate) fn start(&self, kubeconfig: &Path) -> Option<Process> {
        let port = e2e::control_plane::free_port();
        let mut program = match self {
            Self::Ceiling | Self::WatchingCeiling | Self::FirstChronosDb => return None,
            Self::ChronosDb => command(Operator::ChronosDb.binary()),
            Self::WebApp => command(Operator::WebApp.binary()),
            Self::PodSet => command(Operator::PodSet.binary()),
            Self::TunedReplicaSet | Self::ShippedReplicaSet => command("kube-controller-manager"),
            Self::Peer { .. } => command("sh"),
        };
        match self {
            Self::Peer { command, .. } => program.args(["-c", &format!("exec {command}")]),
            Self::TunedReplicaSet | Self::ShippedReplicaSet => program
                .args(["--controllers=replicaset", "--leader-elect=false", "--secure-port=0", "--kubeconfig"])
                .arg(kubeconfig),
            _ => program
                .arg(format!("--health-probe-bind-address=127.0.0.1:{port}"))
                .arg(format!("--metrics-bind-address=127.0.0.1:{}", e2e::control_plane::free_port())),
        };
        if *self == Self::ChronosDb {
            program.env("OPERATOR_AGENT_IMAGE", "ghcr.io/novacraft/chronosdb-operator:test");
        }
        if *self == Self::TunedReplicaSet {
            program.args(["--kube-api-qps=100000", "--kube-api-burst=100000", "--concurrent-replicaset-syncs=16"]);
        }
        let log = File::create(kubeconfig.with_file_name("target.log")).expect("a log file");
        program.env("KUBECONFIG", kubeconfig).stdout(log.try_clone().expect("a file handle")).stderr(log);
        let child = program.spawn().unwrap_or_else(|error| panic!("cannot start {self}: {error}; run `make bench`"));
        Some(Process { child, port })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ceiling => "ceiling",
            Self::WatchingCeiling => "ceiling, watching",
            Self::WebApp => Operator::WebApp.name(),
            Self::PodSet => Operator::PodSet.name(),
            Self::ChronosDb => Operator::ChronosDb.name(),
            Self::FirstChronosDb => "its first release",
            Self::TunedReplicaSet => "ReplicaSet, tuned",
            Self::ShippedReplicaSet => "ReplicaSet, as shipped",
            Self::Peer { name, .. } => name,
        })
    }
}
