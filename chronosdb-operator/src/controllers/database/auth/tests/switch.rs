//! When authentication goes on and off, and what the members are started with.

use chronosdb_etcd::{ClusterId, tls::ClientAccess};

use super::*;
use crate::{controllers::database::auth::report, lifecycle};

impl Model {
    fn access(&mut self) -> (bool, bool) {
        self.adopt_settings();
        let ClientAccess { users, plaintext } = self.record().settings.access();
        (users, plaintext)
    }

    fn ask<T>(&self, question: impl FnOnce(&View<'_>) -> T) -> T {
        let desired = desired_state(&Config::default(), &self.database, &self.state, self.now);
        question(&View::new(&desired, &self.state, self.now).unwrap())
    }
}

#[test]
fn authentication_comes_on_after_the_restart_and_after_all_other_changes() {
    let mut model = Model::without_auth();
    model.spec(json!({"auth": {"enabled": true}}));
    model.declare("shop/app", "u", reading(&["/a/"]));
    model.adopt_settings();
    model.settle();
    assert!(!model.accounts.enabled && model.entry("shop/app").unwrap().applied.is_none());
    assert_eq!(
        model.ask(|view| report::health(&model.database, view, &model.observed)).unwrap().reason,
        "EnablingAuth"
    );
    model.restart();
    assert_eq!(model.settle(), [AuthChange::Enable]);
    assert!(model.entry("shop/app").unwrap().applied.is_some());
}

#[test]
fn authentication_stays_on_unless_the_spec_says_false() {
    let mut model = Model::with_auth();
    model.declare("shop/app", "u", reading(&["/a/"]));
    model.settle();
    model.spec(json!({}));
    assert_eq!((model.access(), model.settle()), ((true, false), Vec::new()));

    // Not even a rollout holds it up.
    model.state.stateful_set = None;
    model.accounts.apply(&AuthChange::Disable);
    assert_eq!(model.settle(), [AuthChange::Enable]);
    assert!(model.events.contains(&"DriftCorrected"));
}

#[test]
fn authentication_goes_off_only_once_no_member_trusts_a_user() {
    for (has_restarted, has_users_ca) in [(false, false), (true, true), (true, false)] {
        let mut model = Model::with_auth();
        model.declare("shop/app", "u", reading(&["/a/"]));
        model.settle();
        model.spec(json!({"auth": {"enabled": false}}));
        model.adopt_settings();
        model.state.has_users_ca = has_users_ca;
        if has_restarted {
            model.restart();
        }
        model.settle();
        assert!(model.accounts.managed().is_empty() && model.observed.list.is_none());
        assert_eq!(model.accounts.enabled, !has_restarted || has_users_ca);
    }
}

#[test]
fn authentication_that_was_turned_on_by_hand_restarts_nothing_until_a_user_is_declared() {
    let mut model = Model::without_auth();
    model.state.has_users = true;
    assert_eq!(model.access(), (false, false));
    model.accounts.enabled = true;
    model.state.has_users = false;
    assert_eq!((model.settle(), model.access()), (Vec::new(), (false, false)));
    model.state.has_users = true;
    assert_eq!(model.access(), (true, false));
}

#[test]
fn the_plaintext_port_waits_for_the_authentication_that_was_asked_for_with_it() {
    let mut model = Model::without_auth();
    model.spec(json!({"auth": {"enabled": true}, "service": {"plaintext": true}}));
    assert_eq!([model.access(), model.access()], [(true, false); 2]);
    model.restart();
    model.settle();
    assert_eq!(model.access(), (true, true));
}

#[test]
fn nothing_changes_under_a_restore() {
    let mut model = Model::without_auth();
    model.record().restore = Some(Default::default());
    model.spec(json!({"auth": {"enabled": true}}));
    assert_eq!(model.access(), (false, false));
}

#[test]
fn an_engine_whose_transactions_bypass_permissions_is_refused_wherever_it_comes_in() {
    let spec = json!({"version": "3.5.16", "auth": {"enabled": true}, "service": {"plaintext": true}});
    let mut running = Model::without_auth();
    running.record().engine.version = "3.5.16".parse().unwrap();
    running.spec(spec.clone());
    assert_eq!(running.access(), (false, false));
    let stall = running.ask(|view| report::health(&running.database, view, &running.observed)).unwrap();
    assert!(stall.is_stalled() && stall.message.contains("choose 3.5.30"), "{stall:?}");

    let new = desired_state(&Config::default(), &running.database, &ObservedState::default(), running.now);
    assert!(new.engine.unwrap_err().contains("choose 3.5.30"));

    let mut downgraded = Model::with_auth();
    downgraded.spec(spec);
    assert!(downgraded.ask(lifecycle::refusal).unwrap().contains("choose 3.5.30"));
}

#[test]
fn leaking_watches_are_reported_while_any_member_has_them() {
    let mut model = Model::with_auth();
    let leaks = |model: &Model| {
        let conditions = model.ask(|view| report::conditions(&model.database, view, &model.observed));
        conditions.into_iter().find(|it| it.name == "WatchesLeak").map(|it| it.message)
    };
    assert!(leaks(&model).unwrap().contains("3.5.33 or later"));
    model.record().engine.version = "3.5.33".parse().unwrap();
    assert_eq!(leaks(&model), None);
    model.state.pods.values_mut().flat_map(|pod| &mut pod.engine).for_each(|it| it.version = "3.5.32".parse().ok());
    assert!(leaks(&model).is_some());
}

#[test]
fn a_user_that_changes_before_every_pass_holds_up_neither_the_switch_nor_a_restore() {
    let mut model = Model::without_auth();
    model.spec(json!({"auth": {"enabled": true}}));
    model.declare("shop/steady", "u", reading(&["/a/"]));
    model.adopt_settings();
    model.restart();
    let churn = |model: &mut Model| {
        for nth in 0..5 {
            model.declare("shop/restless", "u", reading(&[&format!("/{nth}/")]));
            model.pass();
        }
    };
    model.now = Time::default();
    churn(&mut model);
    assert!(!model.accounts.enabled);
    model.now = at(60);
    churn(&mut model);
    assert!(model.accounts.enabled);

    (model.accounts.roles, model.record().cluster.as_mut().unwrap().cluster_id) = (Default::default(), ClusterId(2));
    model.accounts.users.retain(|name, _| name == "root");
    churn(&mut model);
    assert_eq!(model.observed.list.unwrap().list.cluster_id, Some(ClusterId(2)));
}

#[test]
fn taking_over_gives_no_credential_before_the_members_trust_it() {
    let mut model = Model::without_auth();
    model.accounts.enabled = true;
    model.spec(json!({"auth": {"enabled": true}}));
    model.declare("shop/app", "u", reading(&["/a/"]));
    model.adopt_settings();
    model.settle();
    assert!(model.entry("shop/app").unwrap().applied.is_none());
    model.restart();
    model.settle();
    assert!(model.entry("shop/app").unwrap().applied.is_some());
}

#[test]
fn a_database_that_comes_back_without_its_record_keeps_its_users_and_an_empty_one_has_none() {
    let has_users = |(spec, rescue_is_waiting)| {
        let mut model = Model::without_auth();
        model.spec(spec);
        let state = ObservedState { rescue_is_waiting, has_users_ca: true, ..ObservedState::default() };
        desired_state(&Config::default(), &model.database, &state, model.now).settings.auth
    };
    let cases = [(json!({}), true), (json!({"restoreFrom": {"backupName": "b"}}), false), (json!({}), false)];
    assert_eq!(cases.map(has_users), [true, true, false]);
}

#[test]
fn a_switch_that_waits_for_the_end_of_hibernation_leaves_the_database_ready() {
    let mut model = Model::without_auth();
    model.spec(json!({"auth": {"enabled": true}, "hibernated": true}));
    assert_eq!(model.ask(|view| report::health(&model.database, view, &model.observed)), None);
}
