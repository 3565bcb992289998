//! Who is in etcd, and which credentials end.

use chrono::TimeDelta;
use chronosdb_etcd::ClusterId;

use super::*;
use crate::{controllers::shared::user_cache::Visibility, state::user_list::MAX_USERS};

const APP: &str = "team-a/app";
const READS_A: [(&str, Right); 1] = [("/a/", Right::Read)];

/// With the user `team-a/app`, whose name in etcd is returned.
fn with_app() -> (Model, String) {
    let mut model = Model::with_auth();
    model.declare(APP, "first", reading(&["/a/"]));
    model.settle();
    let name = model.username(APP);
    assert_eq!(model.rights(&name), READS_A);
    (model, name)
}

#[test]
fn a_user_gets_the_widest_access_that_it_lists_for_each_prefix() {
    let mut model = Model::with_auth();
    let [wide, narrow] = ["ReadWrite", "Read"].map(|access| json!({"prefix": "/a/x/", "access": access}));
    let spec = model.declare(APP, "u", json!({"permissions": [wide, narrow]})).spec.clone();
    model.settle();
    assert_eq!(model.rights(&model.username(APP)), [("/a/x/", Right::ReadWrite)]);
    assert!(model.entry(APP).unwrap().has_permissions_of(&spec) && model.events == ["AuthEnabled"]);
}

#[test]
fn a_tenant_gets_nothing_beyond_its_prefix_and_the_own_namespace_anything() {
    let mut model = Model::with_auth();
    for (nth, prefix) in ["", "/", "/a", "/b/", "/A/", " /a/"].into_iter().enumerate() {
        model.declare(&format!("team-a/app-{nth}"), "u", reading(&["/a/", prefix]));
    }
    model.declare("team-b/app", "u", reading(&[]));
    assert!(model.settle().is_empty() && model.observed.list.is_none());
    model.declare("shop/root", "u", reading(&[""]));
    model.settle();
    assert_eq!(model.rights(&model.username("shop/root")), [("", Right::Read)]);
}

#[test]
fn a_mistyped_prefix_shuts_the_user_out_until_it_is_corrected() {
    let (mut model, name) = with_app();
    model.declare(APP, "first", reading(&["a/"]));
    model.settle();
    assert!(model.rights(&name).is_empty() && model.entry(APP).unwrap().applied.is_none());
    model.declare(APP, "first", reading(&["/a/"]));
    model.settle();
    assert_eq!(model.rights(&name), READS_A);
}

#[test]
fn a_credential_ends_with_its_resource_its_rotation_its_login_and_its_tenant() {
    let endings: [fn(&mut Model); 6] = [
        |model| model.observed.users.clear(),
        |model| _ = model.declare(APP, "second", reading(&["/a/"])),
        |model| model.declare(APP, "second", reading(&["/a/"])).restored_username = Some(new_name("app")),
        |model| model.observed.users[0].spec.rotated_at = Some("now".into()),
        |model| model.observed.users[0].spec.login = chronosdb_api::user::Login::Password,
        |model| {
            model.database.spec.auth.as_mut().unwrap().tenants.clear();
            model.observed.users.clear();
        },
    ];
    for end in endings {
        let (mut model, old) = with_app();
        end(&mut model);
        model.settle();
        assert!(!model.accounts.managed().contains(&*old));

        // Not even the old Secret brings it back.
        model.database.spec = Model::with_auth().database.spec;
        model.declare(APP, "third", reading(&["/a/"])).restored_username = Some(old.clone());
        model.settle();
        assert!(model.rights(&old).is_empty() && model.rights(&model.username(APP)) == READS_A);
    }
}

#[test]
fn a_tenant_cannot_claim_another_users_name() {
    let (mut model, name) = with_app();
    model.declare("shop/app", "u", reading(&[""])).restored_username = Some(name.clone());
    model.declare("team-a/other", "u", reading(&["/a/"])).restored_username = Some("root".into());
    model.settle();
    assert!(model.username("shop/app") != name && model.username("team-a/other") != "root");
    assert_eq!(model.rights(&name), READS_A);
}

#[test]
fn removing_rotated_at_keeps_the_credential() {
    let (mut model, _) = with_app();
    model.observed.users[0].spec.rotated_at = Some("now".into());
    model.settle();
    model.observed.users[0].spec.rotated_at = None;
    assert_eq!(model.settle(), []);
}

#[test]
fn a_restored_namespace_keeps_its_credentials() {
    let (mut model, name) = with_app();
    model.declare(APP, "restored", reading(&["/a/"])).restored_username = Some(name.clone());
    assert_eq!(model.settle(), []);
    model.declare(APP, "restored", reading(&["/a/"]));
    assert_eq!((model.settle(), model.username(APP)), (Vec::new(), name));
}

#[test]
fn tenants_that_are_restored_after_their_database_keep_their_credentials_for_a_week() {
    for (days, is_kept) in [(6, true), (8, false)] {
        let (mut model, name) = with_app();
        model.database.metadata.uid = Some("restored".into());
        model.observed.users.clear();
        model.now += TimeDelta::days(days);
        model.settle();
        assert!(model.rights(&name).is_empty());
        model.declare(APP, "restored", reading(&["/a/"])).restored_username = Some(name.clone());
        model.settle();
        assert_eq!(model.rights(&name) == READS_A, is_kept);
    }
}

#[test]
fn users_that_cannot_be_seen_keep_what_their_tenant_still_may_have() {
    let (mut model, name) = with_app();
    model.observed.users.clear();
    model.observed.unseen_tenants.insert("team-a".into(), Visibility::NotListedYet);
    assert_eq!(model.settle(), []);
    model.database.spec.auth.as_mut().unwrap().tenants[0].prefix = "/a/less/".into();
    model.settle();
    assert!(model.rights(&name).is_empty() && model.username(APP) == name);
}

#[test]
fn a_new_cluster_gets_the_same_users_without_an_alarm_and_drift_raises_one() {
    let (mut model, name) = with_app();
    model.accounts.removal_of(&name).iter().for_each(|change| model.accounts.apply(change));
    model.record().cluster.as_mut().unwrap().cluster_id = ClusterId(2);
    model.settle();
    assert!(model.rights(&name) == READS_A && !model.events.contains(&"DriftCorrected"));
    assert_eq!(model.observed.list.as_ref().unwrap().list.cluster_id, Some(ClusterId(2)));

    model.accounts.apply(&AuthChange::GrantRole { user: name.clone(), role: "root".into() });
    assert_eq!(model.settle(), [AuthChange::RevokeRole { user: name, role: "root".into() }]);
    assert!(model.events.contains(&"DriftCorrected"));
}

#[test]
fn a_deleted_user_does_not_wait_behind_new_ones_and_a_full_list_keeps_the_users_that_it_has() {
    let (mut model, name) = with_app();
    for nth in 0..MAX_USERS {
        model.declare(&format!("shop/app-{nth}"), "u", reading(&[]));
    }
    model.settle();
    assert_eq!((model.accounts.managed().len(), model.rights(&name)), (MAX_USERS, READS_A.into()));

    model.observed.users[0].spec.rotated_at = Some("now".into());
    model.observed.users.rotate_left(1);
    model.settle();
    let name = model.username(APP);
    model.observed.users.rotate_right(1);

    model.accounts.roles.retain(|role, _| *role == name);
    model.observed.users.remove(0);
    assert_eq!(model.settle()[0], AuthChange::DeleteUser(name));
}

#[test]
fn a_lost_list_replaces_every_credential_and_says_so() {
    let (mut model, old) = with_app();
    model.observed.list = None;
    model.settle();
    assert!(model.rights(&old).is_empty() && model.rights(&model.username(APP)) == READS_A);
    assert_eq!(model.events, ["AuthEnabled", "UserListLost"]);
}

#[test]
fn taking_back_a_false_midway_brings_no_credential_back_and_is_no_drift() {
    let (mut model, old) = with_app();
    model.record().settings.auth = false;
    model.pass();
    model.record().settings.auth = true;
    model.settle();
    assert!(model.rights(&old).is_empty() && model.events == ["AuthEnabled"]);
}
