//! Decides what the certificate Secrets need next. No key is generated until [`SecretUpdate::fill`].
//!
//! A CA is rotated in three stages, and the Secrets alone show which one is due: the new CA is added to the trust
//! bundle; it issues the leaves; the old CA is removed from the bundle. Each stage waits until all members have loaded
//! the previous one, and clients have had time to do so.

mod users;

use std::{collections::BTreeSet, net::IpAddr};

use chrono::TimeDelta;
use chronosdb_api::database::Tls;
use chronosdb_etcd::{
    Incarnation,
    auth::accounts::ROOT,
    tls::{self, Chain, ClientAccess, KeyPairNames},
};
use chronosdb_protocol::{
    certificate::{Certificate, leads_to},
    tls_files::TlsFiles,
};
use operator_core::Time;

use super::authority::{Authority, BACKDATE, Subject, is_pair, leaf_lifetime, renewal_time, to_pem};
use crate::state::names::Names;

const CA_LIFETIME: TimeDelta = TimeDelta::days(3650);
/// A rotation away from a CA that has less than this left does not wait for a maintenance window.
const CA_NOTICE: TimeDelta = TimeDelta::days(45);

pub struct CertificateState<'a> {
    pub names: &'a Names,
    pub spec: &'a Tls,
    pub cluster_domain: &'a str,
    pub incarnation: Option<&'a Incarnation>,
    pub access: ClientAccess,
    /// The CA Secret, and the `rotatedAt` that it was made for.
    pub authorities: &'a TlsFiles,
    pub rotated_at: Option<&'a str>,
    /// The members' Secret, and when its last stage of a rotation began.
    pub leaves: &'a TlsFiles,
    pub staged_at: Option<Time>,
    pub user_ca: Option<&'a Result<Authority, String>>,
    /// Every member has mounted `leaves` as they are, and runs with their CAs.
    pub members_are_in_step: bool,
    pub now: Time,
}

#[derive(Debug, Default)]
pub struct CertificatePlan {
    pub update: Option<SecretUpdate>,
    /// Why the user's CA cannot be used.
    pub problem: Option<String>,
    /// What a rotation waits for.
    pub rotation: Option<String>,
    /// The earliest expiry of any certificate.
    pub expiry: Option<Time>,
    /// A certificate that a rotation will replace, or its CA, expires soon, so restarts cannot wait for the window.
    pub is_ending: bool,
}

/// One write of a Secret.
#[derive(Debug)]
pub struct SecretUpdate {
    pub target: TargetSecret,
    /// The rotation stages that this write begins, to report to the user.
    pub notes: Vec<String>,
    kept: TlsFiles,
    authorities: Vec<(&'static str, TimeDelta)>,
    leaves: Vec<(KeyPairNames, Subject, Authority)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TargetSecret {
    Authorities { rotated_at: Option<String> },
    Leaves { staged_at: Option<Time> },
}

impl SecretUpdate {
    fn new(target: TargetSecret) -> Self {
        Self { target, notes: Vec::new(), kept: TlsFiles::default(), authorities: Vec::new(), leaves: Vec::new() }
    }

    fn keep(&mut self, files: &TlsFiles, names: &[&str]) {
        let found = names.iter().filter_map(|name| files.0.get_key_value(*name));
        self.kept.0.extend(found.map(|(name, text)| (name.clone(), text.clone())));
    }

    fn begin_stage(&mut self, role: &str, note: &str, now: Time) {
        self.target = TargetSecret::Leaves { staged_at: Some(now) };
        self.notes.push(format!("{role} CA: {note}"));
    }

    /// Makes the keys, and returns the Secret's new content.
    pub fn fill(&self, now: Time) -> Result<TlsFiles, String> {
        let mut files = self.kept.clone();
        for (role, lifetime) in &self.authorities {
            let issued = Authority::generate(role, *lifetime, now).map_err(|error| error.to_string())?;
            let pair = tls::pair(role);
            files.set(pair.certificate, issued.certificate);
            files.set(pair.key, issued.key);
        }
        for (pair, subject, authority) in &self.leaves {
            let issued = authority.issue(subject, now)?;
            files.set(&pair.certificate, issued.certificate);
            files.set(&pair.key, issued.key);
        }
        Ok(files)
    }
}

impl CertificateState<'_> {
    pub fn certificate_plan(&self) -> CertificatePlan {
        let own = Chain::ALL.map(|chain| (chain, Authority::stored(self.authorities, chain.name())));
        let mut plan = CertificatePlan {
            problem: self.user_ca.and_then(|user_ca| user_ca.as_ref().err()).cloned(),
            ..CertificatePlan::default()
        };
        let mut update = SecretUpdate::new(TargetSecret::Leaves { staged_at: self.staged_at });
        for (chain, own) in &own {
            let is_users = *chain == Chain::Server || (*chain == Chain::Client && self.spec.ca_signs_clients);
            let authority = self.user_ca.filter(|_| is_users).map_or(own.as_ref(), |user_ca| user_ca.as_ref().ok());
            self.plan_chain(*chain, authority, &mut update, &mut plan);
            if *chain == Chain::Client && self.access.needs_anonymous_certificate() {
                self.plan_anonymous(authority, &mut update);
            }
        }
        if self.access.users {
            self.plan_users_trust(&mut update, &mut plan);
        }
        if !update.notes.is_empty() {
            plan.rotation = Some("moving to the next stage".into());
        }
        let has_changes = !update.leaves.is_empty() || update.kept != *self.leaves;
        plan.update = self.renew_authorities(&own).or(has_changes.then_some(update));
        plan
    }

    /// All CAs are replaced together, which saves restarts, and early enough that no leaf outlives its CA.
    fn renew_authorities(&self, own: &[(Chain, Option<Authority>)]) -> Option<SecretUpdate> {
        let is_asked = self.spec.rotated_at.is_some() && self.spec.rotated_at.as_deref() != self.rotated_at;
        let lasts_long_enough =
            |authority: &Authority| authority.signer.not_after - self.now > leaf_lifetime(self.spec) * 2;
        let is_due = is_asked || !own.iter().all(|(_, authority)| authority.as_ref().is_some_and(lasts_long_enough));
        let lifetime = CA_LIFETIME.max(leaf_lifetime(self.spec) * 5);
        let rotated_at = if is_due { self.spec.rotated_at.as_deref() } else { self.rotated_at };
        let mut update = SecretUpdate::new(TargetSecret::Authorities { rotated_at: rotated_at.map(Into::into) });
        if is_due {
            update.authorities.extend(Chain::ALL.map(|chain| (chain.name(), lifetime)));
        } else {
            update.kept = self.authorities.clone();
        }
        self.plan_users_authority(is_due, lifetime, &mut update);
        (!update.authorities.is_empty() || update.kept != *self.authorities).then_some(update)
    }

    /// Adds to `update` what one chain needs. Without an authority, the existing files are kept.
    fn plan_chain(
        &self,
        chain: Chain,
        authority: Option<&Authority>,
        update: &mut SecretUpdate,
        plan: &mut CertificatePlan,
    ) {
        let (pair, bundle_name) = (tls::leaf(chain, self.incarnation), tls::bundle(chain));
        update.keep(self.leaves, &[&pair.certificate, &pair.key, bundle_name]);
        let bundle = Certificate::all(self.leaves.get(bundle_name));
        let presented = Certificate::all(self.leaves.get(&pair.certificate));
        let has_key = |leaf: &&Certificate| is_pair(leaf, self.leaves.get(&pair.key));
        let leaf = presented.first().filter(has_key).filter(|_| leads_to(&presented, &bundle));
        let ends = leaf.into_iter().chain(authority.map(|authority| &authority.signer)).map(|it| it.not_after);
        plan.expiry = ends.chain(plan.expiry).min();
        let Some(authority) = authority else { return };

        let subject = self.subject(chain);
        let untrusted: Vec<_> = authority.anchors.iter().filter(|anchor| !bundle.contains(anchor)).collect();
        let is_by_authority = leaf.is_some_and(|leaf| leaf.is_signed_by(&authority.signer));
        let has_other_cas = bundle.iter().any(|trusted| !authority.anchors.contains(trusted));
        if let Some(leaf) = leaf.filter(|_| !is_by_authority) {
            let mut issuers =
                presented.iter().skip(1).chain(bundle.iter().filter(|it| !authority.anchors.contains(it)));
            let is_ending =
                |issuer: &Certificate| !self.has_time_left(issuer) && issuer.not_after - self.now < CA_NOTICE;
            plan.is_ending |= !self.has_time_left(leaf) || issuers.any(is_ending);
        }
        let waits_for = self.waits_for();
        let stage = |update: &mut SecretUpdate, note| update.begin_stage(chain.name(), note, self.now);

        let mut issues = subject.as_ref().is_some_and(|subject| match leaf {
            // An intermediate that is renewed with its old key changes only the chain that is sent with the leaf.
            Some(leaf) if is_by_authority => {
                !subject.is_met_by(leaf, self.now) || presented.get(1..) != Some(&authority.intermediates)
            }
            // A certificate that is about to expire cannot wait for its stage.
            Some(leaf) => leaf.not_after - self.now < (leaf.not_after - leaf.not_before - BACKDATE) / 10,
            None => true,
        });
        if !untrusted.is_empty() {
            update.kept.set(bundle_name, to_pem(bundle.iter().chain(untrusted)));
            if !bundle.is_empty() {
                stage(update, "the new CA is now trusted as well as the old one");
            }
        } else if has_other_cas && waits_for.is_some() {
            plan.rotation = waits_for;
        } else if has_other_cas && (is_by_authority || subject.is_none()) {
            update.kept.set(bundle_name, to_pem(&authority.anchors));
            update.notes.push(format!("{} CA: the old one is no longer trusted", chain.name()));
        } else if !is_by_authority && leaf.is_some() {
            issues = true;
        }
        if let Some(subject) = subject.filter(|_| issues) {
            if leaf.is_some() && !is_by_authority {
                stage(update, "the certificate is now issued by the new CA");
            }
            update.leaves.push((pair, subject, authority.clone()));
        }
    }

    fn has_time_left(&self, leaf: &Certificate) -> bool {
        self.now < renewal_time(leaf)
    }

    fn waits_for(&self) -> Option<String> {
        let grace = TimeDelta::from_std(self.spec.rotation_grace.duration()).unwrap_or(TimeDelta::MAX);
        let due = self.staged_at.map(|at| at.checked_add_signed(grace).unwrap_or(Time::MAX_UTC));
        match due.filter(|due| self.now < *due) {
            Some(due) => Some(format!(
                "clients have until {} to read Secret {} again",
                due.to_rfc3339_opts(chrono::SecondsFormat::Secs, true),
                self.names.client_secret().name,
            )),
            None => (!self.members_are_in_step).then(|| "waiting for all members to load the new certificates".into()),
        }
    }

    fn subject(&self, chain: Chain) -> Option<Subject> {
        let (name, namespace, domain) = (self.names.database(), self.names.namespace(), self.cluster_domain);
        let members = [format!("*.{name}-peers.{namespace}.svc"), format!("*.{name}-peers.{namespace}.svc.{domain}")];
        let (common_name, names) = match chain {
            // With authentication on, this name keeps the operator's admin access.
            Chain::Client => (ROOT.into(), BTreeSet::new()),
            Chain::Peer => (tls::peer_name(self.incarnation?), members.into()),
            Chain::Server => {
                let client =
                    ["", &format!(".{namespace}"), &format!(".{namespace}.svc"), &format!(".{namespace}.svc.{domain}")]
                        .map(|suffix| format!("{name}-client{suffix}"));
                let others =
                    [format!("{name}-backups.{namespace}.svc"), "localhost".into(), "127.0.0.1".into(), "::1".into()];
                let normalize =
                    |name: &String| name.parse::<IpAddr>().map_or(name.to_ascii_lowercase(), |ip| ip.to_string());
                let names =
                    client.into_iter().chain(members).chain(others).chain(self.spec.extra_names.iter().map(normalize));
                (format!("{name}-client"), names.collect())
            }
        };
        Some(Subject { chain, common_name, names, lifetime: leaf_lifetime(self.spec) })
    }
}
