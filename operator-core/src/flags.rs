//! The flags that every operator takes.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, SocketAddr, ToSocketAddrs},
    num::NonZeroUsize,
};

use clap::{ArgAction, Args, ValueEnum, builder::BoolishValueParser};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

/// The flags that every operator takes.
#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct Flags {
    /// The address that serves /metrics; 0 turns it off
    #[arg(long, env = "OPERATOR_METRICS_BIND_ADDRESS", default_value = ":8080", value_name = "ADDRESS")]
    pub(crate) metrics_bind_address: BindAddress,

    /// The address that serves /healthz and /readyz; 0 turns them off
    #[arg(long, env = "OPERATOR_HEALTH_PROBE_BIND_ADDRESS", default_value = ":8081", value_name = "ADDRESS")]
    pub(crate) health_probe_bind_address: BindAddress,

    /// Use leader election, so that several replicas can run and only one of them works
    #[arg(long, env = "OPERATOR_LEADER_ELECT", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true")]
    pub(crate) leader_elect: bool,

    /// The Lease's namespace [default: the pod's, or that of the kubeconfig's context]
    #[arg(long, env = "OPERATOR_LEADER_ELECTION_NAMESPACE", value_name = "NAME", value_parser = label)]
    pub(crate) leader_election_namespace: Option<String>,

    /// The Lease's name. Set it if replicas with different --namespace flags must elect a single leader [default: the
    /// operator's name, with a hash of the namespaces]
    #[arg(long, env = "OPERATOR_LEADER_ELECTION_ID", value_name = "NAME", value_parser = label)]
    pub(crate) leader_election_id: Option<String>,

    /// A namespace to watch; repeat it or use commas for several [default: all]
    #[arg(long, env = "OPERATOR_NAMESPACE", value_name = "NAME", value_delimiter = ',', value_parser = label)]
    namespace: Vec<String>,

    /// How many resources of a kind are reconciled at once [default: 32 or more, depending on the kind]
    #[arg(long, env = "OPERATOR_CONCURRENCY", value_name = "COUNT")]
    pub(crate) concurrency: Option<NonZeroUsize>,

    /// The format of log lines
    #[arg(long, env = "OPERATOR_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    log_format: LogFormat,

    /// The lowest level that is logged: error, warn, info, debug or trace
    #[arg(long, env = "OPERATOR_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    log_level: LevelFilter,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Flags {
    /// The namespaces to watch. None means all.
    pub(crate) fn namespaces(&self) -> BTreeSet<&str> {
        self.namespace.iter().map(String::as_str).filter(|name| !name.is_empty()).collect()
    }

    pub(crate) fn start_logging(&self) {
        // These libraries log each failed request, which we report ourselves. At debug level they also log whole
        // payloads.
        let quiet =
            ["kube_client", "h2", "hyper_util", "rustls", "tonic", "tower"].map(|name| (name, LevelFilter::OFF));
        let filter = Targets::new().with_default(self.log_level).with_targets(quiet);
        let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
        let lines = match self.log_format {
            LogFormat::Text => lines.boxed(),
            LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
        };
        tracing_subscriber::registry().with(lines).with(filter).init();
    }
}

/// A name that is a DNS label, as those of namespaces are.
fn label(text: &str) -> Result<String, String> {
    let name = text.trim();
    let allowed = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '-';
    if name.len() <= 63 && name.chars().all(allowed) {
        Ok(name.into())
    } else {
        Err("the name may have at most 63 lowercase letters, digits and hyphens".into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum BindAddress {
    Off,
    /// A port on all addresses, IPv6 ones too where the host has them.
    Port(u16),
    Exact(SocketAddr),
}

impl BindAddress {
    /// The addresses to try, in order.
    pub(crate) fn candidates(self) -> Vec<SocketAddr> {
        match self {
            Self::Off => Vec::new(),
            Self::Port(port) => {
                vec![(std::net::Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()]
            }
            Self::Exact(address) => vec![address],
        }
    }
}

impl std::str::FromStr for BindAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let address = match text.strip_prefix(':') {
            _ if text == "0" => Some(Self::Off),
            Some(port) => port.parse().ok().map(Self::Port),
            None => text.to_socket_addrs().ok().and_then(|mut found| found.next()).map(Self::Exact),
        };
        address.ok_or("write :PORT, HOST:PORT, or 0 to turn it off")
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Cli {
        #[command(flatten)]
        flags: Flags,
    }

    fn parse(arguments: &str) -> Result<Flags, clap::Error> {
        Cli::try_parse_from(["operator"].into_iter().chain(arguments.split(' '))).map(|cli| cli.flags)
    }

    #[test]
    fn flags_are_taken_as_controller_runtime_users_write_them() {
        let flags = parse("--leader-elect --metrics-bind-address=0 --namespace b,a --namespace a").unwrap();
        assert!(flags.leader_elect);
        assert_eq!(flags.metrics_bind_address, BindAddress::Off);
        assert_eq!(flags.health_probe_bind_address, BindAddress::Port(8081));
        assert_eq!(flags.namespaces(), ["a", "b"].into());
        assert!(!parse("--leader-elect=false").unwrap().leader_elect);
    }

    #[test]
    fn bad_values_are_refused() {
        for arguments in ["--concurrency 0", "--namespace A/b", "--metrics-bind-address :99999", "--log-level loud"] {
            assert!(parse(arguments).is_err(), "{arguments}");
        }
    }
}
