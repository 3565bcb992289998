//! The operators and their resources under a company's rules.

use e2e::kind::Database;
use e2e::kind::strict::{self, Strict, USER, resource, team};
use e2e::{Object, Operator, kind};
use serde_json::{Value, json};

const DATABASE: &str = "ChronosDB";
const BACKUP: &str = "ChronosDBBackup";
const RESTORE: &str = "ChronosDBRestore";
const CLAIM: &str = "PersistentVolumeClaim";
const NAME: &str = "orders";
/// Nothing listens there, so whatever takes this proxy fails.
const PROXY: &str = "http://127.0.0.1:9";

async fn change(ns: &Strict, spec: Value) {
    ns.patch(DATABASE, NAME, json!({"spec": spec})).await;
    ns.wait(DATABASE, NAME, "to see the change", Object::is_observed).await;
}

async fn complete(ns: &Strict, kind: &str, name: &str, mut spec: Value) -> Value {
    spec["database"] = NAME.into();
    ns.create(resource(kind, name, spec)).await;
    let has_ended = |it: &Value| ["Completed", "Failed"].contains(&it["status"]["phase"].text());
    let status = ns.wait(kind, name, "to end", has_ended).await["status"].take();
    assert_eq!(status["phase"], "Completed", "{kind} {name}: {status:#}");
    status
}

/// Returns the write's revision.
async fn put(database: &Database, key: &str) -> i64 {
    let answer = database.client().await.put(key, "value", None).await.expect("a write");
    answer.header().expect("a header").revision()
}

async fn keys(database: &Database) -> Vec<String> {
    database.dump("").await.into_keys().map(|key| String::from_utf8_lossy(&key).into()).collect()
}

/// Something that was refused, and then got by another way, would leave only an Event.
async fn assert_nothing_was_refused(ns: &Strict) {
    let events = ns.list("Event", "").await;
    let is_refusal =
        |it: &&str| ["denied request", "failed quota", "PodSecurity"].iter().any(|words| it.contains(words));
    let refusals: Vec<_> = events.iter().map(|event| event["message"].text()).filter(is_refusal).collect();
    assert!(refusals.is_empty(), "{refusals:#?}");
}

#[tokio::test]
async fn a_webapp_and_a_podset_run_from_charts_with_their_optional_objects() {
    let operators = [Operator::WebApp, Operator::PodSet];
    let ns = strict::namespace(&[]).await;
    let on = json!({"enabled": true});
    let values = json!({"replicas": 2, "leaderElection": true, "networkPolicy": on, "metrics": {"dashboard": on}});
    futures::future::join_all(operators.map(|operator| ns.install(operator, values.clone()))).await;

    let mut app = strict::webapp_spec();
    app["disruptionBudget"] = json!({});
    ns.apply(resource("WebApp", "shop", app)).await;
    ns.apply(resource("PodSet", "workers", json!({"replicas": 2, "template": {"metadata": {"labels": team()}}}))).await;
    ns.wait_ready("WebApp", "shop").await;
    assert_eq!(ns.outside.fetch(&format!("shop.{}", ns.name()), 80, "/").await.trim(), "hello");
    let pod = ns.wait_ready("PodSet", "workers").await["status"]["podNames"][0].take();
    assert_eq!(ns.kubectl(&["exec", pod.text(), "--", "id", "-u"]).await.trim(), USER.to_string());
    assert_nothing_was_refused(&ns).await;
}

#[tokio::test]
async fn a_database_lives_its_whole_life() {
    let ns = strict::namespace(&[]).await;
    let values = json!({"databases": {"networkPolicy": true}, "proxy": {"httpProxy": PROXY, "httpsProxy": PROXY}});
    ns.install(Operator::ChronosDb, values).await;
    // The database's own NetworkPolicy lets in no client from another namespace.
    let from_outside = json!({"podSelector": {}, "ingress": [{"ports": [{"port": 2379}]}]});
    let metadata = json!({"name": "clients", "labels": team()});
    ns.apply(json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": from_outside})).await;

    let ([_, older, newer], mut spec) = (kind::etcd_versions(), strict::database_spec());
    (spec["version"], spec["replicas"], spec["storage"]) = (older.into(), 1.into(), json!({"size": "1Gi"}));
    spec["backup"] = json!({"continuous": {"enabled": true}});
    let alarms = ns.watch_alarms(NAME).await;
    ns.apply(resource(DATABASE, NAME, spec)).await;
    let orders = ns.database(NAME).await;
    ns.wait_ready(DATABASE, NAME).await;
    put(&orders, "created").await;

    // An upgrade begins with a backup.
    change(&ns, json!({"version": newer})).await;
    assert_eq!(ns.wait_ready(DATABASE, NAME).await["status"]["members"][0]["version"], newer);
    ns.wait_condition(DATABASE, NAME, "Archiving", "True").await;
    let archiver = ns.get("Deployment", "orders-archiver").await["spec"]["template"]["spec"].take();
    assert!(archiver["containers"][0]["env"].items().contains(&json!({"name": "HTTPS_PROXY", "value": PROXY})));

    complete(&ns, BACKUP, "by-hand", json!({})).await;
    let revision = put(&orders, "archived").await;
    put(&orders, "undone").await;
    complete(&ns, RESTORE, "undo", json!({"source": {"revision": revision}})).await;
    assert_eq!(keys(&orders).await, ["archived", "created"]);

    change(&ns, json!({"replicas": 3})).await;
    assert_eq!(ns.wait_ready(DATABASE, NAME).await["status"]["readyReplicas"], 3);
    put(&orders, "scaled").await;
    // A linearizable read shows that the survivor has that write.
    let survivor = ns.member(NAME, "orders-0").await;
    assert_eq!(keys(&survivor).await.len(), 3);
    alarms.assert_none().await;

    // Paused, so that no loss is healed before the next.
    change(&ns, json!({"paused": true})).await;
    let lose = async |member: &str| {
        let claim = ns.get(CLAIM, &format!("data-{member}")).await;
        ns.delete(CLAIM, claim.name()).await;
        ns.kill_pod(member).await;
        let is_gone =
            async || ns.find(CLAIM, claim.name()).await.is_none_or(|it| it.uid() != claim.uid()).then_some(());
        e2e::eventually("the claim to be gone", 180, is_gone).await;
    };
    tokio::join!(lose("orders-1"), lose("orders-2"));
    change(&ns, json!({"paused": false, "replicas": 1})).await;
    assert_eq!(complete(&ns, RESTORE, "rescue", json!({"source": {"survivor": true}})).await["member"], "orders-0");
    ns.wait_ready(DATABASE, NAME).await;
    assert_eq!(keys(&orders).await, ["archived", "created", "scaled"]);
    assert_nothing_was_refused(&ns).await;
}

#[tokio::test]
async fn a_database_names_each_rule_that_it_breaks_and_heals_when_corrected() {
    let ns = strict::namespace(&[Operator::ChronosDb]).await;
    let refused = async |words: &str| {
        let has_words = |it: &Value| it.condition("Stalled").is_some_and(|it| it["message"].text().contains(words));
        ns.wait(DATABASE, NAME, words, |it| it.is_observed() && it.is("Stalled") && has_words(it)).await;
    };
    ns.apply(resource(DATABASE, NAME, json!({"replicas": 1, "storage": {"size": "1Gi"}}))).await;
    refused("the label team is required").await;
    change(&ns, json!({"labels": team()})).await;
    refused("must be from 1000710000").await;
    let limits = json!({"limits": {"ephemeral-storage": "256Mi"}});
    change(&ns, json!({"podSecurityContext": {"runAsUser": USER}, "resources": limits})).await;
    refused("must specify limits.cpu").await;
    change(&ns, strict::database_spec()).await;
    ns.wait_ready(DATABASE, NAME).await;
    let orders = ns.database(NAME).await;
    put(&orders, "kept").await;

    // The same mistake in a running database.
    let member = async || ns.get("Pod", &format!("{NAME}-0")).await.uid().to_owned();
    let before = member().await;
    change(&ns, json!({"resources": {"limits": {"memory": null}}})).await;
    refused("must specify limits.memory").await;
    change(&ns, strict::database_spec()).await;
    ns.wait_ready(DATABASE, NAME).await;
    assert_eq!(member().await, before, "a healthy member was stopped for a pod that could not come");
    assert_eq!(keys(&orders).await, ["kept"]);
}
