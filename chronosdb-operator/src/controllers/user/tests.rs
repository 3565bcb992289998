use chrono::{TimeDelta, Utc};
use chronosdb_api::ChronosDBUser;
use chronosdb_etcd::{ClusterId, auth::accounts::Password, tls};
use chronosdb_storage::fixtures::from;
use k8s_openapi::api::core::v1::Secret;
use operator_core::{Key, Time, digest};
use serde_json::{Value, json};

use super::{
    context::Identity,
    observe::Observed,
    plan::{Plan, plan},
};
use crate::{
    config::Config,
    controllers::shared::fixtures,
    pki::{Authority, secret},
    state::user_list::{StoredUserList, UserEntry, UserList},
};

/// The user `team-a/app`, whom `shop/orders` has added to etcd.
struct Scenario {
    user: ChronosDBUser,
    observed: Observed,
    now: Time,
}

impl Scenario {
    fn new() -> Self {
        let permissions = json!([{"prefix": "/a/", "access": "Read"}]);
        let spec = json!({"database": "orders", "databaseNamespace": "shop", "permissions": permissions});
        let user = from(json!({"metadata": {"namespace": "team-a", "name": "app", "uid": "u"}, "spec": spec}));
        let auth = json!({"enabled": true, "tenants": [{"namespace": "team-a", "prefix": "/a/"}]});
        let database = from(json!({"metadata": fixtures::metadata("orders", fixtures::UID), "spec": {"auth": auth}}));
        let mut record = fixtures::database_info(json!({})).record;
        (record.settings.auth, record.auth_since) = (true, Some(Time::default()));
        let observed = Observed { database: Some(database), record: Some(record), ..Observed::default() };
        let mut scenario = Self { user, observed, now: Utc::now() };
        scenario.replace_ca();
        scenario.list(|_| {});
        scenario
    }

    fn replace_ca(&mut self) {
        let ca = Authority::generate("users", TimeDelta::days(3650), self.now).unwrap();
        self.observed.leaves.set(tls::USERS_ISSUER, &ca.certificate);
        self.observed.authorities.set("users.crt", ca.certificate);
        self.observed.authorities.set("users.key", ca.key);
    }

    fn list(&mut self, change: impl FnOnce(&mut UserEntry)) {
        let applied = Some(digest(&self.user.spec.permissions));
        let mut entry = UserEntry { uid: "u".into(), username: "name".into(), applied, ..UserEntry::default() };
        change(&mut entry);
        let users = [("team-a/app".into(), entry)].into();
        let list = UserList { cluster_id: Some(ClusterId(0xc1)), users, ..UserList::default() };
        self.observed.list = Some(StoredUserList { list, ..StoredUserList::default() }.into());
    }

    fn plan(&self) -> Plan {
        plan(&Config::default(), &self.user, &self.observed, self.now)
    }

    /// Returns whether a certificate was due.
    fn issue(&mut self) -> bool {
        let Some(step) = self.plan().steps.pop() else { return false };
        let issued = step.authority.issue(&step.subject, self.now).unwrap();
        self.observed.stored = Some(Identity { username: step.username, issued });
        assert!(self.plan().steps.is_empty());
        true
    }

    fn secret(&self) -> Value {
        let secret: Secret = from(self.plan().children.unwrap()[0].manifest().clone());
        json!(secret::files_of(&secret).0)
    }

    fn common_name(&self) -> String {
        self.observed.stored.as_ref().unwrap().issued.leaf().unwrap().common_name
    }
}

#[test]
fn a_certificate_names_its_user_unless_it_goes_with_a_password() {
    let mut scenario = Scenario::new();
    assert!(scenario.issue() && scenario.plan().health.is_ready());
    assert!(scenario.common_name() == "name" && scenario.secret()["password"].is_null());
    assert_eq!(scenario.secret()["endpoint"], "https://orders-client.shop.svc.cluster.local:2379");
    assert_eq!(scenario.secret()["endpoints"].as_str().unwrap().split(',').count(), 3);

    scenario.user.spec.login = chronosdb_api::user::Login::Password;
    scenario.user.spec.secret.keys = from(json!({"password": "username", "username": "USER"}));
    for name in ["second", "third"] {
        scenario.list(|entry| (entry.username, entry.password) = (name.into(), Some(Password("word".into()))));
        assert!(scenario.issue() && scenario.common_name().is_empty());
        assert_eq!([&scenario.secret()["USER"], &scenario.secret()["username"]], [name, "word"]);
    }
}

#[test]
fn a_certificate_is_renewed_in_time_and_by_a_new_ca_also_while_a_change_waits() {
    let mut scenario = Scenario::new();
    scenario.issue();
    let wake = TimeDelta::from_std(scenario.plan().wake.unwrap()).unwrap();
    assert_eq!(wake.num_days(), 243);
    scenario.user.spec.permissions.clear();
    assert!(!scenario.issue() && !scenario.plan().health.is_ready());
    scenario.now += wake;
    assert!(scenario.issue());
    scenario.replace_ca();
    assert!(scenario.issue());
}

#[test]
fn no_certificate_is_issued_unless_etcd_is_known_to_confine_it() {
    let doubts: [fn(&mut Scenario); 7] = [
        |it| it.observed.record.as_mut().unwrap().auth_since = None,
        |it| it.observed.record.as_mut().unwrap().settings.auth = false,
        |it| it.observed.record = None,
        |it| it.list(|entry| entry.applied = None),
        |it| it.list(|entry| entry.uid = "earlier".into()),
        |it| it.user.spec.rotated_at = Some("now".into()),
        |it| it.observed.secret_reserved_by = Some(Key::new("team-a", "app")),
    ];
    for doubt in doubts {
        let mut scenario = Scenario::new();
        doubt(&mut scenario);
        let plan = scenario.plan();
        assert!(plan.steps.is_empty() && plan.children.unwrap_or_default().is_empty() && !plan.health.is_ready());
    }
}

#[test]
fn another_namespace_cannot_tell_why_it_is_refused() {
    let refusals: [fn(&mut Observed); 3] = [
        |it| *it = Observed { stored: it.stored.take(), ..Observed::default() },
        |it| it.database.as_mut().unwrap().spec.auth = None,
        |it| it.database.as_mut().unwrap().spec.auth.as_mut().unwrap().tenants[0].prefix = "/a/less/".into(),
    ];
    let plans = refusals.map(|refuse| {
        let mut scenario = Scenario::new();
        scenario.issue();
        scenario.list(|entry| entry.applied = None);
        refuse(&mut scenario.observed);
        let plan = scenario.plan();
        assert_eq!((plan.health.reason, &plan.children), ("NotAllowed", &Some(Vec::new())));
        format!("{plan:?}")
    });
    assert!(plans[0] == plans[1] && plans[1] == plans[2]);
}

#[test]
fn the_secret_outlasts_a_database_that_may_come_back_or_cannot_be_seen() {
    let mut scenario = Scenario::new();
    scenario.observed.database = None;
    assert_eq!(scenario.plan().children, None);
    scenario.observed = Observed { is_database_unwatched: true, ..Observed::default() };
    assert_eq!((scenario.plan().health.reason, scenario.plan().children), ("NamespaceUnwatched", None));
}

#[test]
fn a_user_is_not_shown_as_shut_out_before_it_is() {
    let mut scenario = Scenario::new();
    scenario.observed.database.as_mut().unwrap().spec.auth = None;
    assert_eq!((scenario.plan().health.reason, scenario.plan().children), ("AwaitingDatabase", None));
}

#[test]
fn a_renamed_secret_replaces_the_earlier_one_only_once_it_exists() {
    let mut scenario = Scenario::new();
    scenario.issue();
    scenario.observed.owned_secrets = vec!["earlier".into()];
    let outcome = |plan: Plan| (plan.children.unwrap().len(), plan.status.secret);
    assert_eq!(outcome(scenario.plan()), (1, Some("app-credentials".into())));
    scenario.observed.fresh = scenario.observed.stored.take();
    assert_eq!(outcome(scenario.plan()), (2, None));
}
