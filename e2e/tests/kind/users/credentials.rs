//! How a credential begins, changes and ends.

use super::*;

async fn start() -> Platform {
    Platform::start(json!({"replicas": 1, "auth": {"enabled": true}})).await
}

#[tokio::test]
async fn a_user_has_what_it_declares_until_it_is_rotated_deleted_or_no_longer_a_tenant() {
    let platform = start().await;
    let (ns, [team, other_team]) = (&platform.ns, &platform.teams);
    for arguments in [
        "user add legacy:word",
        "role add old",
        "role grant-permission old read --prefix /old/",
        "user grant-role legacy old",
    ] {
        plugin_says(ns, &["ctl", "--"].into_iter().chain(arguments.split(' ')).collect::<Vec<_>>()).await;
    }
    let app = platform.add_user(team, "root", "/a/", json!({})).await;
    let namesake = platform.add_user(other_team, "root", "/b/", json!({"login": "Password"})).await;
    assert!(read(&app, "/a/key").await.is_ok() && is_denial(&read(&app, "/b/key").await));

    let odd = "/a/$(x) *\"\u{e9}\n";
    team.patch(USER, "root", json!({"spec": {"permissions": [may("Read", odd)]}})).await;
    team.wait_ready(USER, "root").await;
    assert!(read(&app, &format!("{odd}key")).await.is_ok() && is_denial(&read(&app, "/a/$(x) key").await));
    assert!(is_denial(&app.connect(app.tls().await).await.unwrap().put(odd, "value", None).await));
    team.patch(USER, "root", json!({"spec": {"permissions": [may("ReadWrite", "/a/")], "rotatedAt": "now"}})).await;
    let rotated = platform.root.with_login(secret_of(team, "root").await, "/a/");
    assert!(read(&rotated, "/a/key").await.is_ok() && is_denial(&read(&app, "/a/key").await));

    let listed = plugin_says(ns, &["users"]).await;
    let has_row = |words: &str| listed.lines().any(|line| line.split_whitespace().eq(words.split(' ')));
    assert!(has_row(&format!(r#"{}/root Certificate Ready ReadWrite prefix "/a/""#, team.name())), "{listed}");
    assert!(has_row(r#"legacy - MadeByHand Read prefix "/old/""#), "{listed}");
    for (team, own, foreign) in [(team, "/a/tried", "/b/tried"), (other_team, "/b/tried", "/a/tried")] {
        let user = format!("{}/root", team.name());
        assert_eq!(plugin_says(ns, &["ctl", "--as", &user, "--", "put", own, "value"]).await, "OK");
        let refused = plugin(ns, &["ctl", "--as", &user, "--", "get", foreign]).await;
        assert!(String::from_utf8_lossy(&refused.stderr).contains("permission denied"), "{refused:?}");
    }

    // The operator does not see the deletion.
    platform.run_operators(0).await;
    team.delete(USER, "root").await;
    team.wait_gone("Secret", "root-credentials").await;
    team.create(platform.user("root", "/a/", json!({"rotatedAt": "now"}))).await;
    platform.run_operators(1).await;
    let again = platform.root.with_login(secret_of(team, "root").await, "/a/");
    assert!(read(&again, "/a/key").await.is_ok() && is_denial(&read(&rotated, "/a/key").await));

    read(&namesake, "/b/key").await.unwrap();
    platform.change(json!({"auth": {"tenants": [tenant(team, "/a/")]}})).await;
    wait_until_denied(&namesake, "/b/key").await;
    other_team.wait_gone("Secret", "root-credentials").await;
    assert!(plugin_says(ns, &["ctl", "--", "user", "get", "legacy"]).await.contains("Roles: old"));
}

#[tokio::test]
async fn a_restored_namespace_locks_nobody_out_and_converged_users_cost_no_write() {
    let platform = start().await;
    let (ns, [team, _]) = (&platform.ns, &platform.teams);
    let app = platform.add_user(team, "app", "/a/", json!({"login": "Password"})).await;
    let as_velero_keeps_it = async |kind: &str, name: &str| {
        let mut object = team.get(kind, name).await;
        let metadata = object["metadata"].take();
        object["metadata"] =
            json!({"name": name, "labels": metadata["labels"], "annotations": metadata["annotations"]});
        object.as_object_mut().expect("an object").remove("status");
        object
    };
    let saved = [as_velero_keeps_it("Secret", "app-credentials").await, as_velero_keeps_it(USER, "app").await];
    let restore = async || {
        team.wait_gone("Secret", "app-credentials").await;
        for object in &saved {
            team.create(object).await;
        }
    };

    platform.run_operators(0).await;
    team.delete(USER, "app").await;
    restore().await;
    platform.run_operators(1).await;
    assert_eq!(secret_of(team, "app").await["data"], saved[0]["data"]);
    read(&app, "/a/key").await.unwrap();

    // Once the deletion was seen, the restored Secret gets a new credential.
    team.delete(USER, "app").await;
    wait_until_denied(&app, "/a/key").await;
    restore().await;
    read(&platform.root.with_login(secret_of(team, "app").await, "/a/"), "/a/key").await.unwrap();
    assert!(is_denial(&read(&app, "/a/key").await));

    let operator = ns.operator_pods(Operator::ChronosDb).await.remove(0);
    let metrics = async || {
        let path = format!("/api/v1/namespaces/{}/pods/{}:8080/proxy/metrics", ns.name(), operator.name());
        e2e::Metrics(ns.cluster().text(&path).await.expect("metrics"))
    };
    let reconciles = async || metrics().await.sum("controller_runtime_reconcile_total", &[("controller", "chronosdb")]);
    let writes_after_a_reconcile = async || {
        let before = reconciles().await;
        eventually("a reconcile", 60, async || (reconciles().await > before).then_some(())).await;
        let metrics = metrics().await;
        let [all, reads] =
            [&[][..], &[("method", "GET")]].map(|labels| metrics.sum("rest_client_requests_total", labels));
        (all - reads, platform.root.client().await.status().await.expect("a status").raft_index())
    };
    ns.wait_ready(KIND, NAME).await;
    assert_eq!(writes_after_a_reconcile().await, writes_after_a_reconcile().await);
}

#[tokio::test]
async fn a_change_to_one_user_reconciles_no_other() {
    const OTHERS: usize = 20;
    let platform = Platform::start(json!({"replicas": 1, "auth": {"enabled": true}})).await;
    let (ns, [team, _]) = (&platform.ns, &platform.teams);
    for nth in 0..=OTHERS {
        team.create(platform.user(&format!("app-{nth}"), "/a/", json!({}))).await;
    }
    team.wait_list(USER, "", "to be ready", |users| users.iter().all(|user| user.is("Ready"))).await;
    let operator = ns.operator_pods(Operator::ChronosDb).await.remove(0);
    let path = format!("/api/v1/namespaces/{}/pods/{}:8080/proxy/metrics", ns.name(), operator.name());
    let reconciles_when_idle = async || {
        let metrics = eventually("the queue to drain", 60, async || {
            let metrics = e2e::Metrics(ns.cluster().text(&path).await.expect("metrics"));
            (metrics.sum("workqueue_depth", &[("controller", "chronosdbuser")]) == 0.0).then_some(metrics)
        });
        metrics.await.sum("controller_runtime_reconcile_total", &[("controller", "chronosdbuser")])
    };

    let before = reconciles_when_idle().await;
    team.patch(USER, "app-0", json!({"spec": {"permissions": [{"prefix": "/a/less/", "access": "Read"}]}})).await;
    team.wait_ready(USER, "app-0").await;
    let reconciles = reconciles_when_idle().await - before;
    assert!((1.0..OTHERS as f64).contains(&reconciles), "{reconciles} reconciles");
}

#[tokio::test]
async fn a_secret_follows_renewals_and_a_rotation_and_overwrites_no_other() {
    let tls = json!({"certificateLifetime": "1m", "rotationGrace": "1s"});
    let platform = Platform::start(json!({"replicas": 1, "auth": {"enabled": true}, "tls": tls})).await;
    let (ns, [team, _]) = (&platform.ns, &platform.teams);
    team.create(platform.user("app", "/a/", json!({}))).await;
    let first = secret_of(team, "app").await;

    let theirs =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "theirs"}, "stringData": {"a": "b"}});
    team.create(theirs).await;
    for (namespace, user, secret) in
        [(team, "thief", "theirs"), (team, "rival", "app-credentials"), (ns, NAME, "db-ca")]
    {
        let before = namespace.get("Secret", secret).await;
        namespace.create(platform.user(user, "/a/", json!({"secret": {"name": secret}}))).await;
        namespace.wait(USER, user, "to be refused", |user| user.is_stalled_by("NameTaken")).await;
        let after = namespace.get("Secret", secret).await;
        assert_eq!(after["metadata"]["ownerReferences"], before["metadata"]["ownerReferences"]);
        assert_eq!(after["data"]["username"], before["data"]["username"]);
    }
    let borrowed = plugin(ns, &["ctl", "--as", &format!("{}/rival", team.name()), "--", "get", "/a/key"]).await;
    assert!(String::from_utf8_lossy(&borrowed.stderr).contains("has no credential"), "{borrowed:?}");
    let secret = json!({"name": "renamed", "keys": {"ca.crt": "etcd-client-ca.crt"}, "labels": {"team": "a"}});
    team.patch(USER, "thief", json!({"spec": {"secret": secret}})).await;
    let renamed = secret_of(team, "thief").await;
    assert!(renamed["data"]["ca.crt"].is_null() && renamed["data"]["etcd-client-ca.crt"] == first["data"]["ca.crt"]);
    assert_eq!(renamed["metadata"]["labels"]["team"], "a");
    team.patch(USER, "thief", json!({"spec": {"secret": {"name": "theirs"}}})).await;
    team.wait(USER, "thief", "to be refused again", |user| user.is_stalled_by("NameTaken")).await;
    assert_eq!(team.get("Secret", "renamed").await.uid(), renamed.uid());

    let is_renewed = |secret: &Value| secret["data"]["tls.crt"] != first["data"]["tls.crt"];
    team.wait("Secret", "app-credentials", "a renewal", is_renewed).await;
    platform.change(json!({"tls": {"certificateLifetime": "1h"}})).await;
    let lasts = |user: &Value| {
        *user["status"]["certificateExpiry"].text() > *(chrono::Utc::now() + Duration::from_mins(30)).to_rfc3339()
    };
    team.wait(USER, "app", "a longer certificate", lasts).await;
    let old = secret_of(team, "app").await;
    platform.root.with_login(old.clone(), "/a/").client().await;

    platform.change(json!({"tls": {"rotatedAt": "now"}})).await;
    ns.wait_condition(KIND, NAME, "RotatingCA", "True").await;
    ns.within(300).wait(KIND, NAME, "the rotation to end", |it| !it.is("RotatingCA") && it.is("Ready")).await;
    let after = secret_of(team, "app").await;
    assert_eq!(after["data"]["username"], first["data"]["username"]);
    let mut outdated = after.clone();
    platform.root.with_login(after, "/a/").client().await;
    (outdated["data"]["tls.crt"], outdated["data"]["tls.key"]) =
        (old["data"]["tls.crt"].clone(), old["data"]["tls.key"].clone());
    assert!(read(&platform.root.with_login(outdated, "/a/"), "/a/key").await.is_err());
}
