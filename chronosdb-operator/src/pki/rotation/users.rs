//! The certificates that only a database with users or a plaintext port has.
//!
//! The users' CA exists only while the members trust it. So once authentication is turned off, no certificate that a
//! user ever had works again.

use chrono::TimeDelta;
use chronosdb_etcd::tls::{self, ALL_CLIENTS_BUNDLE, Chain, USERS_BUNDLE, USERS_ISSUER};
use chronosdb_protocol::certificate::{Certificate, leads_to};

use super::{CertificatePlan, CertificateState, SecretUpdate};
use crate::pki::{
    authority::{Authority, Issued, Subject, to_pem},
    users_ca::{CURRENT, PREVIOUS, issuer, signing_role},
};

impl CertificateState<'_> {
    /// Adds the users' CA to the CA Secret, or leaves it out. A replaced one is kept for as long as it signs, since new
    /// users cannot wait until the members trust its successor.
    pub(super) fn plan_users_authority(&self, is_due: bool, lifetime: TimeDelta, update: &mut SecretUpdate) {
        // The members' Secret loses it first. Otherwise a spec that is taken back midway would begin a rotation.
        if !self.access.users && !is_due && self.leaves.0.contains_key(USERS_BUNDLE) {
            return;
        }
        let (current, previous) = (tls::pair(CURRENT), tls::pair(PREVIOUS));
        for name in [&current.certificate, &current.key, &previous.certificate, &previous.key] {
            update.kept.0.remove(name);
        }
        if !self.access.users {
            return;
        }
        let is_replaced = is_due || Authority::stored(self.authorities, CURRENT).is_none();
        if is_replaced {
            update.authorities.push((CURRENT, lifetime));
        } else {
            update.keep(self.authorities, &[&current.certificate, &current.key]);
        }
        if let Some(role) = signing_role(self.authorities, self.leaves).filter(|role| is_replaced || *role == PREVIOUS)
        {
            let signing = tls::pair(role);
            update.kept.set(previous.certificate, self.authorities.get(&signing.certificate));
            update.kept.set(previous.key, self.authorities.get(&signing.key));
        }
    }

    /// The three stages, as for the other chains. The users' controller reissues their certificates in the second.
    pub(super) fn plan_users_trust(&self, update: &mut SecretUpdate, plan: &mut CertificatePlan) {
        update.keep(self.leaves, &[USERS_BUNDLE, USERS_ISSUER]);
        let Some(Authority { signer: newest, .. }) = Authority::stored(self.authorities, CURRENT) else { return };
        let bundle = Certificate::all(self.leaves.get(USERS_BUNDLE));
        let signing = issuer(self.leaves).filter(|signing| bundle.contains(signing));
        if signing.is_none() {
            update.kept.set(USERS_ISSUER, to_pem([&newest]));
        }
        // If the old key is lost, no certificate can be issued until the second stage, so that skips the grace.
        let cannot_wait = signing_role(self.authorities, self.leaves).is_none() && self.members_are_in_step;
        if !bundle.contains(&newest) {
            update.kept.set(USERS_BUNDLE, to_pem(bundle.iter().chain([&newest])));
            if !bundle.is_empty() {
                update.begin_stage(CURRENT, "the new CA is now trusted as well as the old one", self.now);
            }
        } else if let Some(waiting) = self.waits_for().filter(|_| bundle.len() > 1 && !cannot_wait) {
            plan.rotation = Some(waiting);
        } else if signing.is_some_and(|signing| signing != newest) {
            update.kept.set(USERS_ISSUER, to_pem([&newest]));
            update.begin_stage(CURRENT, "certificates are now issued by the new CA", self.now);
        } else if bundle.len() > 1 {
            update.kept.set(USERS_BUNDLE, to_pem([&newest]));
            update.notes.push(format!("{CURRENT} CA: the old one is no longer trusted"));
        }
        let both = [tls::bundle(Chain::Client), USERS_BUNDLE].map(|name| update.kept.get(name)).concat();
        update.kept.set(ALL_CLIENTS_BUNDLE, both);
    }

    /// The certificate without a name is issued whenever root's is, and so follows its renewals and rotations.
    pub(super) fn plan_anonymous(&self, authority: Option<&Authority>, update: &mut SecretUpdate) {
        let pair = tls::anonymous();
        update.keep(self.leaves, &[&pair.certificate, &pair.key]);
        let stored =
            Issued { certificate: self.leaves.get(&pair.certificate).into(), key: self.leaves.get(&pair.key).into() };
        let trusted = Certificate::all(self.leaves.get(tls::bundle(Chain::Client)));
        let is_usable = stored.leaf().is_some() && leads_to(&Certificate::all(&stored.certificate), &trusted);
        let follows_root = update.leaves.iter().any(|(_, subject, _)| subject.chain == Chain::Client);
        if let Some(authority) = authority.filter(|_| follows_root || !is_usable) {
            update.leaves.push((pair, Subject::client("", self.spec), authority.clone()));
        }
    }
}
