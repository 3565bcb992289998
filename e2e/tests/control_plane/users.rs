//! What ChronosDBUsers and `spec.auth` promise that needs no pods.

use e2e::{Namespace, Object, Operator, control_plane};
use serde_json::{Value, json};

const USER: &str = "ChronosDBUser";

fn manifest(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "db.novacraft.com/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn user(name: &str, database: &str, namespace: &str, prefix: &str) -> Value {
    let permissions = json!([{"prefix": prefix, "access": "Read"}]);
    manifest(USER, name, json!({"database": database, "databaseNamespace": namespace, "permissions": permissions}))
}

async fn stall(ns: &Namespace, kind: &str, name: &str, reason: &str) -> String {
    let stalled = ns.wait(kind, name, reason, |it| it.is_observed() && it.is_stalled_by(reason)).await;
    stalled.condition("Stalled").expect("it was waited for")["message"].text().into()
}

#[tokio::test]
async fn bad_users_and_tenants_are_refused_in_plain_words() {
    let ns = control_plane::namespace().await;
    let with = |field: &str, value: Value| {
        let mut user = user("app", "db", "", "/a/");
        user["spec"][field] = value;
        user
    };
    let database = |spec| manifest("ChronosDB", "db", spec);
    let tenants = |namespace, prefix| json!({"tenants": [{"namespace": namespace, "prefix": prefix}]});
    let own_ca = json!({"caSecret": "ca", "caSignsClients": true});
    let refusals = [
        (user(&"a".repeat(64), "db", "", "/a/"), "63 characters"),
        (with("database", json!("shop/db")), "databaseNamespace"),
        (with("databaseNamespace", json!("Shop")), "the name of a namespace"),
        (with("permissions", json!([{"prefix": "/a/", "access": "Write"}])), "ReadWrite"),
        (with("permissions", json!([{"access": "Read"}])), "prefix: Required"),
        (with("secret", json!({"name": "My_Secret"})), "in lower case"),
        (with("secret", json!({"keys": {"my-ca.crt": "ca.crt"}})), "old: new"),
        (with("secret", json!({"keys": {"ca.crt": "a/b"}})), "letters, digits"),
        (with("secret", json!({"keys": {"ca.crt": "tls.crt"}})), "the same name"),
        (with("secret", json!({"keys": {"ca.crt": "a", "tls.crt": "a"}})), "the same name"),
        (with("secret", json!({"labels": {"db.novacraft.com/user": "other"}})), "the operator sets"),
        (database(json!({"auth": tenants("team-*", "/a/")})), "one namespace"),
        (database(json!({"auth": tenants("team-a", "")})), "all keys"),
        (database(json!({"auth": tenants("team-a", "/a/"), "tls": own_ca})), "caSignsClients"),
        (database(json!({"auth": {"enabled": true}, "engine": {"extraFlags": ["--enable-v2"]}})), "v2 API"),
    ];
    for (object, words) in refusals {
        let refusal = ns.try_create(&object).await.expect_err(&object.to_string());
        assert!(refusal.contains(words), "{object}: {refusal}");
    }
    let swapped = ns.create(with("secret", json!({"keys": {"ca.crt": "tls.crt", "tls.crt": "ca.crt"}}))).await;
    assert_eq!(swapped["spec"]["login"], "Certificate");
    let plain = ns.create(database(json!({"auth": {}, "service": {}}))).await["spec"].take();
    assert_eq!((&plain["auth"], &plain["service"]), (&json!({}), &json!({"type": "ClusterIP"})));
}

#[tokio::test]
async fn a_refused_user_learns_nothing_and_each_side_says_what_the_operator_cannot_see() {
    let ns = control_plane::namespace().await;
    let team = ns.sibling().await;
    let watched = format!("{},{}", ns.name(), team.name());
    let operator = ns.operator(Operator::ChronosDb).env("OPERATOR_NAMESPACE", &watched).start().await;
    let tenants = json!([{"namespace": team.name(), "prefix": "/a/"}, {"namespace": "elsewhere", "prefix": "/b/"}]);
    ns.create(manifest("ChronosDB", "shared", json!({"auth": {"tenants": tenants}}))).await;
    ns.create(manifest("ChronosDB", "private", json!({}))).await;

    let mut messages = Vec::new();
    for (database, prefix) in [("shared", "/b/"), ("private", "/a/"), ("absent", "/a/")] {
        team.create(user(database, database, ns.name(), prefix)).await;
        messages.push(stall(&team, USER, database, "NotAllowed").await.replace(&format!("/{database} "), "/NAME "));
    }
    assert!(messages[0] == messages[1] && messages[1] == messages[2], "{messages:?}");

    team.create(user("early", "shared", ns.name(), "/a/")).await;
    stall(&team, USER, "early", "AuthOff").await;
    team.create(user("far", "shared", "elsewhere", "/a/")).await;
    assert!(stall(&team, USER, "far", "NamespaceUnwatched").await.contains("watchNamespaces"));
    let unwatched = ns.wait_condition("ChronosDB", "shared", "TenantsUnwatched", "True").await;
    assert!(unwatched["message"].text().ends_with("watchNamespaces: elsewhere"), "{unwatched}");
    assert_eq!(operator.metrics().await.sum("chronosdb_unwatched_tenants", &[("name", "shared")]), 1.0);
    assert_eq!(team.list("Secret", "").await.len(), 0);
}

#[tokio::test]
async fn a_new_database_does_not_start_on_an_engine_that_cannot_confine_users() {
    let ns = control_plane::namespace().await;
    let _operator = ns.operator(Operator::ChronosDb).start().await;
    ns.create(manifest("ChronosDB", "db", json!({"version": "3.6.10", "auth": {"enabled": true}}))).await;
    assert!(stall(&ns, "ChronosDB", "db", "VersionRefused").await.contains("choose 3.6.11"));
    assert_eq!(ns.list("Job", "").await.len(), 0);

    ns.patch("ChronosDB", "db", json!({"spec": {"version": "3.6.11"}})).await;
    let seed = ns.wait_list("Job", "", "the seed Job", |jobs| jobs.len() == 1).await.remove(0);
    assert!(seed["spec"]["template"]["spec"]["containers"][0]["command"][3].text().contains(r#""enableAuth":true"#));
    assert!(ns.get("ConfigMap", "db-record").await["data"]["record.json"].text().contains(r#""format":2"#));
}
