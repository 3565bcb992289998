//! The users' CA, and the certificate without a name.

use super::*;
use crate::pki::{Subject, users_ca};

fn with_users() -> Secrets {
    let mut secrets = Secrets::issued();
    secrets.access.users = true;
    secrets.settle();
    secrets
}

impl Secrets {
    /// A user's certificate, as it would be issued now.
    fn issue_user(&self) -> Vec<Certificate> {
        let authority = users_ca::authority(&self.authorities, &self.leaves).unwrap();
        Certificate::all(&authority.issue(&Subject::client("app", &self.spec), self.now).unwrap().certificate)
    }
}

fn is_let_in(certificate: &[Certificate], leaves: &TlsFiles) -> bool {
    leads_to(certificate, &Certificate::all(leaves.get(tls::ALL_CLIENTS_BUNDLE)))
}

#[test]
fn trusting_users_changes_nothing_for_other_clients_and_gives_users_no_other_access() {
    let mut secrets = Secrets::issued();
    secrets.access.users = true;
    let before = secrets.settle();
    assert_eq!(before.for_clients(), secrets.leaves.for_clients());
    assert!(secrets.certificate_plan().rotation.is_none() && before.digests().trust != secrets.leaves.digests().trust);

    let (user, anonymous) = (secrets.issue_user(), Certificate::all(secrets.leaves.get("anonymous.crt")));
    assert!([&user, &anonymous, &secrets.leaf(Chain::Client)].iter().all(|it| is_let_in(it, &secrets.leaves)));
    assert_eq!(anonymous[0].common_name, "");
    // The server of a backup volume trusts this bundle.
    assert!(!leads_to(&user, &secrets.trusted(Chain::Client)));
}

#[test]
fn a_new_user_is_let_in_at_every_stage_of_a_rotation_and_an_old_certificate_not_after_it() {
    let mut secrets = with_users();
    let first = secrets.issue_user();
    secrets.spec.rotated_at = Some("now".into());
    for days in [0, 1, 1] {
        let earlier = secrets.issue_user();
        let loaded = secrets.after_days(days);
        assert!(is_let_in(&secrets.issue_user(), &loaded), "a member that has not restarted yet refuses it");
        assert!(is_let_in(&earlier, &secrets.leaves), "a client that has not reloaded yet is refused");
        assert!(is_let_in(&Certificate::all(secrets.leaves.get("anonymous.crt")), &loaded));
    }
    assert!(!is_let_in(&first, &secrets.leaves) && secrets.certificate_plan().rotation.is_none());
    assert!(!secrets.authorities.0.contains_key("users-previous.key"));
}

#[test]
fn users_do_not_wait_out_the_grace_if_the_key_of_their_ca_is_lost() {
    let mut secrets = with_users();
    (secrets.authorities, secrets.in_step) = (TlsFiles::default(), false);
    secrets.settle();
    assert!(users_ca::authority(&secrets.authorities, &secrets.leaves).is_none());
    secrets.in_step = true;
    let loaded = secrets.settle();
    assert!(is_let_in(&secrets.issue_user(), &loaded));
}

#[test]
fn no_certificate_of_a_user_comes_back_with_authentication() {
    let mut secrets = with_users();
    let (old, trusting) = (secrets.issue_user(), secrets.leaves.digests().trust);
    secrets.access.users = false;
    secrets.settle();
    assert!(!users_ca::exists(&secrets.authorities, &secrets.leaves) && secrets.leaves.digests().trust != trusting);
    secrets.access.users = true;
    secrets.settle();
    assert!(!is_let_in(&old, &secrets.leaves));
}

#[test]
fn distrusting_users_and_taking_that_back_midway_begins_no_rotation() {
    let mut secrets = with_users();
    secrets.access.users = false;
    let update = secrets.certificate_plan().update.unwrap();
    assert!(matches!(update.target, TargetSecret::Leaves { .. }));
    (secrets.leaves, secrets.access.users) = (update.fill(secrets.now).unwrap(), true);
    secrets.settle();
    assert!(secrets.certificate_plan().rotation.is_none() && is_let_in(&secrets.issue_user(), &secrets.leaves));
}
