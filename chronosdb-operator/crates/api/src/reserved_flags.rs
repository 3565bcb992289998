//! The flags of etcd that `spec.engine.extraFlags` may not set.

/// Flags that we set, or that would undo what ours do.
const RESERVED: [&str; 12] = [
    "name|data-dir|wal-dir|config-file|help|version",
    "listen-.*|advertise-.*|initial-advertise-.*",
    "initial-cluster.*|discovery.*|proxy.*|force-new-cluster|strict-reconfig-check",
    "unsafe-no-fsync",
    "quota-backend-bytes|auto-compaction-.*",
    // Only in JSON logs can the agent tell etcd's own messages from a client's keys.
    "logger|log-outputs|log-format|enable-log-rotation",
    "(peer-)?(client-)?cert-.*",
    "(peer-)?(client-)?key-file",
    "(peer-)?trusted-ca-file",
    "(peer-)?auto-tls",
    "(experimental-)?peer-skip-.*",
    "pre-vote",
];

/// The CEL rule that refuses reserved flags.
pub(crate) fn not_reserved_rule() -> String {
    format!("self.all(flag, !flag.matches('^--({})(=|$)'))", RESERVED.join("|"))
}
