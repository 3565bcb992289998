//! The certificates' renewal and rotation, on a model of their Secrets.

mod users;

use std::{process::Command, time::Duration};

use chrono::{TimeDelta, Utc};
use chronosdb_api::database::Tls;
use chronosdb_etcd::{
    Incarnation,
    tls::{self, Chain, ClientAccess},
};
use chronosdb_protocol::{
    certificate::{Certificate, leads_to},
    tls_files::{TlsFiles, distrusts},
};
use operator_core::{Key, Time};

use super::{
    authority::Authority,
    rotation::{CertificatePlan, CertificateState, TargetSecret},
};
use crate::state::names::Names;

/// A model of the two Secrets, and of what the operator does to them.
struct Secrets {
    spec: Tls,
    incarnation: Incarnation,
    access: ClientAccess,
    user_ca: Option<Result<Authority, String>>,
    authorities: TlsFiles,
    rotated_at: Option<String>,
    leaves: TlsFiles,
    staged_at: Option<Time>,
    in_step: bool,
    now: Time,
}

impl Secrets {
    fn issued() -> Self {
        let mut secrets = Self {
            spec: Tls::default(),
            incarnation: Incarnation::random(1),
            access: ClientAccess::default(),
            user_ca: None,
            authorities: TlsFiles::default(),
            rotated_at: None,
            leaves: TlsFiles::default(),
            staged_at: None,
            in_step: true,
            now: Utc::now(),
        };
        secrets.settle();
        secrets
    }

    fn certificate_plan(&self) -> CertificatePlan {
        let state = CertificateState {
            names: &Names(Key::new("ns", "db")),
            spec: &self.spec,
            cluster_domain: "example.org",
            incarnation: Some(&self.incarnation),
            access: self.access,
            authorities: &self.authorities,
            rotated_at: self.rotated_at.as_deref(),
            leaves: &self.leaves,
            staged_at: self.staged_at,
            user_ca: self.user_ca.as_ref(),
            members_are_in_step: self.in_step,
            now: self.now,
        };
        state.certificate_plan()
    }

    /// Applies all updates that are due, and returns the earlier leaves.
    fn settle(&mut self) -> TlsFiles {
        let before = self.leaves.clone();
        for _ in 0..4 {
            let plan = self.certificate_plan();
            let is_rotating = self.trusted(Chain::Peer).len() > 1;
            assert!(!is_rotating || plan.rotation.is_some(), "a rotation looks ended between two stages");
            let Some(update) = plan.update else { return before };
            let files = update.fill(self.now).unwrap();
            match update.target {
                TargetSecret::Authorities { rotated_at } => (self.authorities, self.rotated_at) = (files, rotated_at),
                TargetSecret::Leaves { staged_at } => (self.leaves, self.staged_at) = (files, staged_at),
            }
        }
        panic!("the certificates never settle");
    }

    fn after_days(&mut self, days: i64) -> TlsFiles {
        self.now += TimeDelta::days(days);
        self.settle()
    }

    fn leaf(&self, chain: Chain) -> Vec<Certificate> {
        Certificate::all(self.leaves.get(&tls::leaf(chain, Some(&self.incarnation)).certificate))
    }

    fn trusted(&self, chain: Chain) -> Vec<Certificate> {
        Certificate::all(self.leaves.get(tls::bundle(chain)))
    }

    /// Asserts that a rotation takes three stages, and that the files of each stage and the next trust each other.
    fn assert_rotates(&mut self) {
        let original = self.leaves.clone();
        for (days, trusted) in [(0, 2), (1, 2), (1, 1)] {
            let before = self.after_days(days);
            assert_ne!(before, self.leaves);
            assert_eq!(self.trusted(Chain::Peer).len(), trusted);
            assert!(
                !distrusts(&before, &self.leaves, &self.incarnation)
                    && !distrusts(&self.leaves, &before, &self.incarnation)
            );
        }
        assert!(distrusts(&self.leaves, &original, &self.incarnation));
    }
}

#[test]
fn no_chain_trusts_another_or_another_databases() {
    let (ours, theirs) = (Secrets::issued(), Secrets::issued());
    for (leaf, bundle) in Chain::ALL.into_iter().flat_map(|leaf| Chain::ALL.map(|bundle| (leaf, bundle))) {
        assert_eq!(leads_to(&ours.leaf(leaf), &ours.trusted(bundle)), leaf == bundle);
        assert!(!leads_to(&theirs.leaf(leaf), &ours.trusted(bundle)));
    }
    assert!(ours.leaf(Chain::Server)[0].names.contains("db-client.ns.svc.example.org"));
}

#[test]
fn leaves_renew_with_a_third_left_and_need_no_restart() {
    let mut secrets = Secrets::issued();
    assert_eq!(secrets.after_days(240), secrets.leaves);
    let before = secrets.after_days(5);
    assert_ne!(before, secrets.leaves);
    assert_eq!(before.digests().trust, secrets.leaves.digests().trust);
}

#[test]
fn a_ca_rotates_in_stages_when_asked_lost_or_old() {
    let causes: [fn(&mut Secrets); 3] = [
        |secrets| secrets.spec.rotated_at = Some("now".into()),
        |secrets| secrets.authorities = TlsFiles::default(),
        |secrets| {
            secrets.after_days(2919);
            secrets.now += TimeDelta::days(2);
        },
    ];
    for cause in causes {
        let mut secrets = Secrets::issued();
        cause(&mut secrets);
        secrets.assert_rotates();
    }
}

#[test]
fn a_stage_waits_for_the_members_and_for_the_clients() {
    let mut secrets = Secrets::issued();
    (secrets.spec.rotated_at, secrets.spec.rotation_grace) = (Some("now".into()), Duration::from_hours(72).into());
    secrets.settle();
    assert_eq!(secrets.after_days(2), secrets.leaves);
    secrets.in_step = false;
    assert_eq!(secrets.after_days(2), secrets.leaves);
    secrets.in_step = true;
    assert_ne!(secrets.settle(), secrets.leaves);
}

#[test]
fn a_new_incarnation_removes_the_old_peer_key() {
    let mut secrets = Secrets::issued();
    let old = std::mem::replace(&mut secrets.incarnation, Incarnation::random(2));
    secrets.settle();
    assert!(secrets.leaves.are_complete(Some(&secrets.incarnation)) && !secrets.leaves.are_complete(Some(&old)));
}

#[test]
fn no_key_is_ever_printed() {
    let secrets = Secrets::issued();
    let authority = Authority::read(secrets.authorities.get("peer.crt"), secrets.authorities.get("peer.key"), "");
    assert!(!format!("{:?} {:?}", secrets.leaves, authority.unwrap()).contains("BEGIN"));
}

/// Runs openssl commands in a new directory, and returns the files that it then holds.
fn openssl(given: &[(&str, &str)], commands: &[&str]) -> TlsFiles {
    let directory = tempfile::tempdir().unwrap();
    given.iter().for_each(|(name, text)| std::fs::write(directory.path().join(name), text).unwrap());
    for command in commands {
        let output = Command::new("openssl").args(command.split(' ')).current_dir(&directory).output().unwrap();
        assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    }
    TlsFiles::read(&directory)
}

const SELF_SIGN: &str =
    "req -x509 -key tls.key -subj /O=Team/CN=own -addext basicConstraints=critical,CA:TRUE -out tls.crt";

fn assert_signs(user_ca: &TlsFiles) -> Secrets {
    let mut secrets = Secrets::issued();
    (secrets.user_ca, secrets.leaves) =
        (Some(Ok(Authority::from_secret(user_ca, secrets.now).unwrap())), TlsFiles::default());
    secrets.settle();
    let given = ["server.crt", "server-ca.crt"].map(|name| (name, secrets.leaves.get(name)));
    openssl(&given, &["verify -purpose sslserver -CAfile server-ca.crt -untrusted server.crt server.crt"]);
    assert!(!leads_to(&secrets.leaf(Chain::Client), &secrets.trusted(Chain::Server)));
    secrets
}

#[test]
fn a_user_ca_signs_in_every_usual_encoding() {
    let keys = [
        "genrsa -traditional -out tls.key 2048",
        "genpkey -algorithm RSA -out tls.key",
        "ecparam -genkey -name prime256v1 -out tls.key",
        "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-384 -out tls.key",
        "genpkey -algorithm ED25519 -out tls.key",
    ];
    for key in keys {
        let mut user_ca = openssl(&[], &[key, SELF_SIGN]);
        user_ca.0.values_mut().for_each(|text| *text = text.replace('\n', "\r\n"));
        assert_signs(&user_ca);
    }
}

#[test]
fn a_user_intermediate_is_sent_with_the_leaf_also_after_its_renewal() {
    let (root, sign) =
        (SELF_SIGN.replace("tls.", "ca.").replace("own", "root"), format!("{SELF_SIGN} -CA ca.crt -CAkey ca.key"));
    let keys = ["ca", "tls"].map(|name| format!("ecparam -genkey -name prime256v1 -out {name}.key"));
    let mut user_ca = openssl(&[], &[&keys[0], &keys[1], &root, &sign, &sign.replace("tls.crt", "renewed.crt")]);
    let mut secrets = assert_signs(&user_ca);

    user_ca.set("tls.crt", user_ca.get("renewed.crt").to_owned());
    secrets.user_ca = Some(Authority::from_secret(&user_ca, secrets.now));
    secrets.settle();
    assert_eq!(secrets.leaf(Chain::Server)[1..], Certificate::all(user_ca.get("renewed.crt")));
}

#[test]
fn a_ca_that_we_cannot_sign_with_is_refused_before_it_is_trusted() {
    let sign = SELF_SIGN.replace("/O=Team", "/DC=com/DC=example");
    let user_ca = openssl(&[], &["ecparam -genkey -name prime256v1 -out tls.key", &sign]);
    assert!(Authority::from_secret(&user_ca, Utc::now()).unwrap_err().contains("repeats an attribute"));
}

#[test]
fn an_unusable_ca_is_refused_with_the_cause() {
    let (own, other) = (Secrets::issued(), Secrets::issued());
    let refusal = |certificate: &str, key: &str, years: i64| {
        let files = TlsFiles([("tls.crt".into(), certificate.into()), ("tls.key".into(), key.into())].into());
        Authority::from_secret(&files, own.now + TimeDelta::days(365 * years)).unwrap_err()
    };
    let (certificate, key) = (own.authorities.get("server.crt"), own.authorities.get("server.key"));
    assert!(refusal("", key, 0).contains("no certificate"));
    assert!(refusal(certificate, "", 0).contains("no unencrypted"));
    assert!(refusal(certificate, other.authorities.get("server.key"), 0).contains("not the key"));
    assert!(refusal(own.leaves.get("server.crt"), own.leaves.get("server.key"), 0).contains("not a CA"));
    assert!(refusal(certificate, key, 11).contains("expired"));
}

#[test]
fn a_rotation_is_urgent_only_when_the_old_certificate_or_its_ca_expires_soon() {
    let mut renewing = Secrets::issued();
    renewing.now += TimeDelta::days(250);
    assert!(!renewing.certificate_plan().is_ending, "a renewal takes no restart");

    let is_urgent = |ca_days, days_later| {
        let mut secrets = Secrets::issued();
        let user_ca = |days, now| {
            let issued = Authority::generate("server", TimeDelta::days(days), now).unwrap();
            Some(Authority::read(&issued.certificate, &issued.key, ""))
        };
        (secrets.user_ca, secrets.leaves) = (user_ca(ca_days, secrets.now), TlsFiles::default());
        secrets.settle();
        secrets.now += TimeDelta::days(days_later);
        (secrets.user_ca, secrets.in_step) = (user_ca(3650, secrets.now), false);
        secrets.settle();
        secrets.certificate_plan().is_ending
    };
    assert_eq!([is_urgent(3650, 80), is_urgent(3650, 250), is_urgent(90, 80)], [false, true, true]);
}

#[test]
fn new_keys_are_p256() {
    let secrets = Secrets::issued();
    let all = secrets.authorities.0.iter().chain(&secrets.leaves.0);
    let keys = all.filter(|(name, _)| name.ends_with(".key")).map(|(_, pem)| rcgen::KeyPair::from_pem(pem).unwrap());
    assert_eq!(keys.map(|key| key.algorithm()).collect::<Vec<_>>(), [&rcgen::PKCS_ECDSA_P256_SHA256; 6]);
}
