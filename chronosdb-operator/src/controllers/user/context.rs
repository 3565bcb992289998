//! What the controller keeps between reconciles.

use std::collections::HashMap;

use operator_core::Key;
use parking_lot::Mutex;

use crate::{controllers::shared::caches::Caches, pki::Issued};

pub struct Users {
    pub caches: Caches,
    /// Certificates that were just issued, until their Secrets have them. A plan is pure, and so cannot make a key.
    pub fresh: Mutex<HashMap<Key, Identity>>,
}

/// A certificate, and the name in etcd that it was issued for. One for a password does not show that name itself.
#[derive(Clone, PartialEq)]
pub struct Identity {
    pub username: String,
    pub issued: Issued,
}
