//! The flags that a member's etcd is started with.

use std::{fmt, path::Path};

use crate::{
    incarnation::Incarnation,
    ports::{CLIENT_PORT, METRICS_PORT, PEER_PORT},
    series::Series,
    tls::{self, Chain, ClientAccess},
    version::Version,
};

/// The flag that makes the leader compare the members' hashes periodically, unless the user's flags already set it. It
/// is kept out of [`MemberFlags`] so that members with the first release's agent get it too.
///
/// The initial corruption check stays off: it stops whichever member is starting, even if another member is the corrupt
/// one.
pub fn corruption_check(version: Version, extra: &[String]) -> Option<String> {
    let is_set = extra.iter().any(|flag| flag.contains("corrupt-check-time"));
    (!is_set).then(|| format!("--{}corrupt-check-time=10m", Series::of(version).experimental_prefix))
}

/// The `--experimental-*` switches that have become feature gates. The others have only lost that prefix.
const FEATURE_GATES: [(&str, &str); 6] = [
    ("compact-hash-check-enabled", "CompactHashCheck"),
    ("enable-lease-checkpoint", "LeaseCheckpoint"),
    ("enable-lease-checkpoint-persist", "LeaseCheckpointPersist"),
    ("initial-corrupt-check", "InitialCorruptCheck"),
    ("stop-grpc-service-on-defrag", "StopGRPCServiceOnDefrag"),
    ("txn-mode-write-with-shared-buffer", "TxnModeWriteWithSharedBuffer"),
];

/// A flag that an earlier series had. Displays as advice on how to replace or remove it.
pub struct RemovedFlag<'a> {
    name: &'a str,
    successor: Option<String>,
}

impl fmt::Display for RemovedFlag<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.successor {
            Some(successor) => write!(f, "replace {} with {successor}", self.name),
            None => write!(f, "remove {}", self.name),
        }
    }
}

/// Whether `version` has dropped this flag, and so would not start with it.
pub fn removed(version: Version, flag: &str) -> Option<RemovedFlag<'_>> {
    let (name, value) = flag.split_once('=').unwrap_or((flag, "true"));
    if matches!(name, "--enable-v2" | "--experimental-enable-v2v3") {
        return (!Series::of(version).has_v2_flags).then_some(RemovedFlag { name, successor: None });
    }
    let rest = name.strip_prefix("--experimental-").filter(|_| !Series::of(version).has_experimental_flags)?;
    let gate = FEATURE_GATES.iter().find(|(switch, _)| *switch == rest);
    let successor = gate.map_or_else(|| format!("--{rest}"), |(_, gate)| format!("--feature-gates={gate}={value}"));
    Some(RemovedFlag { name, successor: Some(successor) })
}

/// Everything that a member's flags are computed from.
pub struct MemberFlags<'a> {
    pub version: Version,
    pub name: &'a str,
    pub host: &'a str,
    pub incarnation: &'a Incarnation,
    pub data: &'a Path,
    pub tls: &'a Path,
    /// The names and peer URLs of all members. etcd uses them only at its first start.
    pub cluster: &'a [(String, String)],
    pub quota_bytes: u64,
    pub compact_after_seconds: Option<u64>,
    pub access: ClientAccess,
    pub extra: &'a [String],
}

impl MemberFlags<'_> {
    /// The user's flags come first, so that ours win if a flag is given twice.
    pub fn flags(&self) -> Vec<String> {
        let Self { host, version, .. } = self;
        let file = |name: &str| self.tls.join(name).display().to_string();
        let leaf = |chain| tls::leaf(chain, Some(self.incarnation));
        let (server, peer) = (leaf(Chain::Server), leaf(Chain::Peer));
        // etcd takes the gateway's own certificate as the user of a request that has no `Accept` header.
        let gateway = if self.access.needs_anonymous_certificate() { tls::anonymous() } else { leaf(Chain::Client) };
        let clients = if self.access.users { tls::ALL_CLIENTS_BUNDLE } else { tls::bundle(Chain::Client) };
        let cluster: Vec<_> = self.cluster.iter().map(|(name, url)| format!("{name}={url}")).collect();
        let skip_peer_address_check =
            format!("{}peer-skip-client-san-verification", Series::of(*version).experimental_prefix);

        let mut ours = vec![
            ("name", self.name.into()),
            ("data-dir", self.data.display().to_string()),
            // Go listens on IPv6 too for this address.
            ("listen-client-urls", format!("https://0.0.0.0:{CLIENT_PORT}")),
            ("listen-peer-urls", format!("https://0.0.0.0:{PEER_PORT}")),
            ("listen-metrics-urls", format!("http://0.0.0.0:{METRICS_PORT}")),
            ("advertise-client-urls", format!("https://{host}:{CLIENT_PORT}")),
            ("initial-advertise-peer-urls", format!("https://{host}:{PEER_PORT}")),
            ("initial-cluster", cluster.join(",")),
            // Never `new`: an empty directory must not bootstrap a new cluster.
            ("initial-cluster-state", "existing".into()),
            ("client-cert-auth", "true".into()),
            ("cert-file", file(&server.certificate)),
            ("key-file", file(&server.key)),
            ("trusted-ca-file", file(clients)),
            ("peer-client-cert-auth", "true".into()),
            ("peer-cert-file", file(&peer.certificate)),
            ("peer-key-file", file(&peer.key)),
            ("peer-trusted-ca-file", file(tls::bundle(Chain::Peer))),
            ("peer-cert-allowed-cn", tls::peer_name(self.incarnation)),
            // Peers are authenticated by the peer CA and that common name. Also checking their IP address against DNS
            // would only lock a restarted member out until the DNS caches expire.
            (&skip_peer_address_check, "true".into()),
            // Without it, a member that comes back can depose a healthy leader.
            ("pre-vote", "true".into()),
            ("logger", "zap".into()),
            ("log-outputs", "stderr".into()),
            ("quota-backend-bytes", self.quota_bytes.to_string()),
        ];
        if Series::of(*version).has_gateway_certificate {
            ours.extend([("client-cert-file", file(&gateway.certificate)), ("client-key-file", file(&gateway.key))]);
        } else {
            ours.push(("enable-grpc-gateway", "false".into()));
        }
        // The v2 API has users of its own, and without them lets any client remove members.
        if self.access.users && Series::of(*version).has_v2_flags {
            ours.push(("enable-v2", "false".into()));
        }
        if let Some(seconds) = self.compact_after_seconds {
            ours.extend([
                ("auto-compaction-mode", "periodic".into()),
                ("auto-compaction-retention", format!("{seconds}s")),
            ]);
        }
        // A non-boolean flag without a value would take the next flag as its value.
        let extra =
            self.extra.iter().map(|flag| if flag.contains('=') { flag.clone() } else { format!("{flag}=true") });
        extra.chain(ours.into_iter().map(|(name, value)| format!("--{name}={value}"))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(version: &str) -> Vec<String> {
        flags_with(version, ClientAccess::default())
    }

    fn flags_with(version: &str, access: ClientAccess) -> Vec<String> {
        let launch = MemberFlags {
            version: version.parse().unwrap(),
            name: "db-1",
            host: "db-1.db-peers.ns.svc",
            incarnation: &"1-abcdef".parse().unwrap(),
            data: Path::new("/data"),
            tls: Path::new("/tls"),
            cluster: &[("db-1".into(), "https://db-1.db-peers.ns.svc:2380".into())],
            quota_bytes: 1 << 30,
            compact_after_seconds: Some(3600),
            access,
            extra: &["--snapshot-count=1".into(), "--cors".into()],
        };
        launch.flags()
    }

    #[test]
    fn no_member_ever_starts_as_new() {
        for version in ["3.4.23", "3.5.16", "3.6.1", "3.7.1"] {
            assert!(flags(version).contains(&"--initial-cluster-state=existing".into()));
        }
    }

    #[test]
    fn a_users_flag_cannot_swallow_one_of_ours() {
        assert_eq!(flags("3.5.16")[..3], ["--snapshot-count=1", "--cors=true", "--name=db-1"]);
    }

    #[test]
    fn a_member_that_trusts_users_never_lends_its_gateway_the_root_certificate() {
        let flags = flags_with("3.5.30", ClientAccess { users: true, plaintext: false });
        assert!(flags.contains(&"--trusted-ca-file=/tls/all-clients-ca.crt".into()));
        assert!(flags.contains(&"--client-cert-file=/tls/anonymous.crt".into()));
    }

    #[test]
    fn flags_follow_the_version() {
        let has = |version, flag: &str| flags(version).iter().any(|given| given.starts_with(flag));
        assert!(!has("3.4.23", "--client-cert-file") && has("3.5.16", "--client-cert-file"));
        assert!(has("3.5.16", "--experimental-") && !has("3.6.1", "--experimental-"));
    }

    #[test]
    fn no_series_gets_a_flag_of_ours_that_it_has_dropped() {
        for text in ["3.6.1", "3.7.1"] {
            let version = text.parse().unwrap();
            let access = ClientAccess { users: true, plaintext: true };
            let mut ours = flags_with(text, access).into_iter().chain(corruption_check(version, &[]));
            assert_eq!(ours.find(|flag| removed(version, flag).is_some()), None);
        }
    }
}
