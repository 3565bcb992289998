//! Many users of one database on kind: how soon they are ready, and what they cost afterwards.

use std::time::{Duration, Instant};

use e2e::{Metrics, Namespace, Object, Operator, eventually, kind};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::report::{Measurement, Report};
use crate::target::Target;

const USERS: usize = 500;
const TENANTS: usize = 5;
const CREATES_AT_ONCE: usize = 16;
/// Long enough for several health checks of the database.
const IDLE_TIME: Duration = Duration::from_secs(30);

fn manifest(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "db.novacraft.com/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// Each round has a new operator and a new database of three.
pub(crate) async fn run(login: &str, report: &mut Report) {
    let ns = kind::exclusive_namespace(&[]).await;
    let teams: Vec<_> = stream::iter(0..TENANTS).then(|_| ns.sibling()).collect().await;
    let watched: Vec<_> = teams.iter().chain([&ns]).map(Namespace::name).collect();
    ns.install(Operator::ChronosDb, json!({"watchNamespaces": watched})).await;
    let tenants: Vec<_> =
        teams.iter().map(|team| json!({"namespace": team.name(), "prefix": format!("/{}/", team.name())})).collect();
    ns.create(manifest("ChronosDB", "db", json!({"auth": {"enabled": true, "tenants": tenants}}))).await;
    ns.wait_ready("ChronosDB", "db").await;

    let create = async |(nth, team): (usize, &Namespace)| {
        let permissions = json!([{"prefix": format!("/{}/{nth}/", team.name()), "access": "ReadWrite"}]);
        let spec =
            json!({"database": "db", "databaseNamespace": ns.name(), "login": login, "permissions": permissions});
        team.create(manifest("ChronosDBUser", &format!("app-{nth}"), spec)).await;
    };
    let operator = ns.operator_pods(Operator::ChronosDb).await.remove(0);
    let path = format!("/api/v1/namespaces/{}/pods/{}:8080/proxy/metrics", ns.name(), operator.name());
    let metrics = async || Metrics(ns.cluster().text(&path).await.expect("metrics"));
    let started = Instant::now();
    stream::iter(teams.iter().cycle().enumerate().take(USERS)).for_each_concurrent(CREATES_AT_ONCE, create).await;
    // Listing them again and again would take the API server's time.
    let are_ready = async || (metrics().await.sum("chronosdbuser_ready", &[]) >= USERS as f64).then_some(());
    eventually("the users to be ready", 600, are_ready).await;
    for team in &teams {
        team.wait_list("ChronosDBUser", "", "to be ready", |users| users.iter().all(|user| user.is("Ready"))).await;
    }
    let time = started.elapsed().as_secs_f64();

    let mut root = ns.database("db").await.client().await;
    let mut writes = async || {
        let metrics = metrics().await;
        let [all, reads] =
            [&[][..], &[("method", "GET")]].map(|labels| metrics.sum("rest_client_requests_total", labels));
        (all - reads, root.status().await.expect("a status").raft_index())
    };
    let before = writes().await;
    tokio::time::sleep(IDLE_TIME).await;
    let after = writes().await;
    let measurements = vec![
        (Measurement::Time, time),
        (Measurement::Idle, metrics().await.sum("process_resident_memory_bytes", &[]) / f64::from(1 << 20)),
        (Measurement::Other("writes to Kubernetes while idle"), after.0 - before.0),
        (Measurement::Other("Raft entries while idle"), (after.1 - before.1) as f64),
    ];
    report.add(
        &format!("{USERS} users with a {}, until Ready", login.to_lowercase()),
        &Target::ChronosDb,
        measurements,
    );
}
