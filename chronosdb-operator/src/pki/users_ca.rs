//! Finds the CA that signs ChronosDBUsers' certificates, in the CA Secret and the members' Secret.

use chronosdb_etcd::tls::{self, USERS_BUNDLE, USERS_ISSUER};
use chronosdb_protocol::{certificate::Certificate, tls_files::TlsFiles};

use super::authority::Authority;

/// The names of the newest users' CA in the CA Secret, and of the one before it.
pub(super) const CURRENT: &str = "users";
pub(super) const PREVIOUS: &str = "users-previous";

/// The certificate of the CA that signs now.
pub fn issuer(leaves: &TlsFiles) -> Option<Certificate> {
    Certificate::all(leaves.get(USERS_ISSUER)).into_iter().next()
}

/// That CA with its key, unless the key is lost.
pub fn authority(authorities: &TlsFiles, leaves: &TlsFiles) -> Option<Authority> {
    Authority::stored(authorities, signing_role(authorities, leaves)?)
}

pub(super) fn signing_role(authorities: &TlsFiles, leaves: &TlsFiles) -> Option<&'static str> {
    let issuer = issuer(leaves)?;
    [CURRENT, PREVIOUS]
        .into_iter()
        .find(|role| Authority::stored(authorities, role).is_some_and(|it| it.signer == issuer))
}

/// Whether either Secret still has a users' CA.
pub fn exists(authorities: &TlsFiles, leaves: &TlsFiles) -> bool {
    authorities.0.contains_key(&tls::pair(CURRENT).certificate) || leaves.0.contains_key(USERS_BUNDLE)
}
