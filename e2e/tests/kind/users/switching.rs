//! Turning authentication on and off under a running database.

use etcd_client::{Client, ConnectOptions, WatchOptions};

use super::http::{Port, is_ok};
use super::*;

/// The base64 of `/a/key`.
const OWN_KEY: &str = "L2Eva2V5";
const OTHER_KEY: &str = "L2Iva2V5";

#[tokio::test]
async fn authentication_comes_on_under_a_writer_and_goes_off_without_ever_opening_up_to_a_user() {
    let platform = Platform::start(json!({})).await;
    let (ns, [team, _]) = (&platform.ns, &platform.teams);
    let (alarms, writer) = (ns.watch_alarms(NAME).await, platform.root.writer().await);
    team.create(platform.user("app", "/a/", json!({}))).await;
    team.create(platform.user("gateway", "/a/", json!({"login": "Password"}))).await;
    team.wait(USER, "app", "to be refused", |user| user.is_stalled_by("AuthOff")).await;
    assert!(team.find("Secret", "app-credentials").await.is_none());

    platform.change(json!({"auth": {"enabled": true}})).await;
    ns.wait_ready(KIND, NAME).await;
    assert!(platform.is_auth_on().await);
    let (app, gateway) = (secret_of(team, "app").await, secret_of(team, "gateway").await);
    let report = writer.verify().await;
    // A member that stops closes its connections, as in any restart.
    assert!(
        report.errors.iter().all(|error| !error.contains("auth") && !is_denial(&Err::<(), _>(error))),
        "{report:?}"
    );
    let restarts = ns.events(NAME).await.iter().filter(|event| event["reason"] == "MemberRestarted").count();
    assert_eq!(restarts, 3);
    alarms.assert_none().await;
    assert_gateway_needs_a_password(&Port { address: platform.root.address(), tls: Some(gateway.clone()) }, &gateway)
        .await;

    // Neither a field that is dropped nor a command turns it off.
    platform.change(json!({"auth": {"enabled": null}})).await;
    ns.wait_ready(KIND, NAME).await;
    plugin_says(ns, &["ctl", "--", "auth", "disable"]).await;
    eventually("authentication to be back", 60, async || platform.is_auth_on().await.then_some(())).await;

    let app = platform.root.with_login(app, "/a/");
    let forbidden = ForbiddenRead::start(app.clone(), "/b/key");
    platform.change(json!({"auth": {"enabled": false}})).await;
    ns.wait_ready(KIND, NAME).await;
    assert!(!platform.is_auth_on().await);
    team.wait_gone("Secret", "app-credentials").await;
    forbidden.assert_never_succeeded().await;
    assert!(read(&app, "/a/key").await.is_err() && read(&platform.root, "/a/key").await.is_ok());
}

#[tokio::test]
async fn the_plaintext_port_warns_while_it_is_open_and_then_answers_nothing_without_a_password() {
    let platform = Platform::start(json!({"replicas": 1, "service": {"plaintext": true}})).await;
    let (ns, [team, _]) = (&platform.ns, &platform.teams);
    assert_eq!(ns.wait_condition(KIND, NAME, "UnwiseSettings", "True").await["reason"], "PlaintextWithoutAuth");
    let port = Port { address: ns.tunnel("db-client", 2383).await, tls: None };
    let url = format!("http://{}", port.address);
    let put = async |options| Client::connect([&url], options).await?.put("/a/key", "value", None).await;
    eventually("a write without TLS", 60, async || put(None).await.ok()).await;

    let watcher = tokio::spawn(watch_until_denied(url.clone()));
    platform.change(json!({"auth": {"enabled": true}})).await;
    assert!(!ns.wait_ready(KIND, NAME).await.is("UnwiseSettings"));
    team.create(platform.user("app", "/a/", json!({"login": "Password"}))).await;
    let secret = secret_of(team, "app").await;
    let login = ConnectOptions::new().with_user(secret.entry("username"), secret.entry("password"));
    eventually("a write with a password", 60, async || put(Some(login.clone())).await.ok()).await;
    eventually("the watch without a password to end", 60, async || watcher.is_finished().then_some(())).await;
    assert_gateway_needs_a_password(&port, &secret).await;

    let mut user = Client::connect([&url], Some(login)).await.unwrap();
    let mut watch = user.watch("/a/watched", None).await.unwrap();
    user.put("/a/watched", "value", None).await.unwrap();
    while watch.message().await.unwrap().expect("an event").events().is_empty() {}

    let mut nobody = Client::connect([&url], None).await.unwrap();
    let refused = [
        is_denial(&nobody.get("/a/key", None).await),
        is_denial(&nobody.lease_grant(60, None).await),
        is_denial(&nobody.leases().await),
        is_denial(&nobody.member_list().await),
        is_denial(&nobody.status().await),
        is_denial(&nobody.user_list().await),
        is_denial(&nobody.compact(2, None).await),
    ];
    assert_eq!(refused, [true; 7]);
    for (path, body) in [("/v3/lease/grant", json!({"TTL": 60})), ("/v3/cluster/member/list", json!({}))] {
        let response = port.post(path, None, &body).await;
        assert!(response.contains("user name is empty"), "{response}");
    }

    let metrics = Port { address: ns.tunnel("db-0.db-peers", 2381).await, tls: None };
    let agent = Port { address: ns.tunnel("db-0.db-peers", 2382).await, tls: None };
    for (port, public) in [(&port, "/version"), (&port, "/health"), (&metrics, "/metrics"), (&agent, "/state")] {
        assert!(is_ok(&port.get(public).await), "{public}");
        for path in ["/debug/vars", "/v3/../debug/vars", "/v3/%2e%2e/debug/vars", "/v2/members", "/debug/pprof/"] {
            assert!(!is_ok(&port.get(path).await), "{path}");
        }
        assert!(!is_ok(&port.post("/v3/kv/range", None, &json!({"key": OWN_KEY})).await));
    }
}

/// Watches all keys without credentials, and resumes at once whenever the connection breaks.
async fn watch_until_denied(url: String) {
    let watch = async || {
        let all = Some(WatchOptions::new().with_all_keys());
        let mut stream = Client::connect([&url], None).await.ok()?.watch("", all).await.ok()?;
        while !stream.message().await.ok()??.canceled() {}
        Some(())
    };
    while watch().await.is_none() {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

async fn assert_gateway_needs_a_password(port: &Port, secret: &Value) {
    for (path, body) in [("/v3/kv/range", json!({"key": OWN_KEY})), ("/v3/auth/user/list", json!({}))] {
        let response = port.post(path, None, &body).await;
        assert!(is_denial(&Err::<(), _>(&response)), "{response}");
    }
    let login = json!({"name": secret.entry("username"), "password": secret.entry("password")});
    let response = port.post("/v3/auth/authenticate", None, &login).await;
    let token = response.split_once(r#""token":"#).and_then(|(_, rest)| rest.split('"').nth(1));
    assert!(is_ok(&port.post("/v3/kv/range", token, &json!({"key": OWN_KEY})).await), "{response}");
    assert!(port.post("/v3/kv/range", token, &json!({"key": OTHER_KEY})).await.contains("permission denied"));
}
