//! chronosdb-operator on kind: how soon a database is ready, what an idle one costs, and what stuck ones cost others.

use std::time::{Duration, Instant};

use e2e::{Namespace, Object, Operator, kind};
use serde_json::{Value, json};

use crate::report::{Measurement, Measurements, Report, delays};
use crate::target::Target;

const KIND: &str = "ChronosDB";
const MEMBERS: &str = "db.novacraft.com/component=member";
/// Long enough for several health checks of each database.
const IDLE_TIME: Duration = Duration::from_secs(40);
/// Of each of the two kinds.
const STUCK: usize = 25;
const SAMPLES: usize = 20;

struct Installation {
    ns: Namespace,
    operator: Value,
}

pub(crate) async fn run(rounds: usize, report: &mut Report) {
    let ns = kind::exclusive_namespace(&[Operator::ChronosDb]).await.within(900);
    let installation = Installation { operator: ns.operator_pods(Operator::ChronosDb).await.remove(0), ns };
    let mut add = |case: &str, measurements: Measurements| report.add(case, &Target::ChronosDb, measurements);

    eprintln!("Databases: starting and idling");
    // The first also pulls the images, and pages in the operator's code.
    start(&installation.ns, "first").await;
    let one = installation.idle().await;
    for round in 0..rounds {
        add("A database of three, until Ready", start(&installation.ns, &format!("db-{round}")).await);
    }
    let many = installation.idle().await;
    add("One idle database", one.measurements(1.0));
    add(&format!("{} idle databases", rounds + 1), many.measurements(1.0));
    let more = Usage {
        cores: many.cores - one.cores,
        memory: many.memory - one.memory,
        connections: many.connections - one.connections,
    };
    add("Each further idle database", more.measurements(rounds as f64));
    for (measurement, field) in
        [(Measurement::Idle, "VmRSS"), (Measurement::Other("not backed by its file, MiB"), "RssAnon")]
    {
        add(
            "A member's agent",
            installation.agents_memory(field).await.into_iter().map(|size| (measurement.clone(), size)).collect(),
        );
    }
    add("A change of spec, until observed", installation.changes().await);

    eprintln!("Databases: stuck ones");
    for round in 0..rounds {
        installation.ns.delete(KIND, &format!("db-{round}")).await;
    }
    installation.create_stuck_databases().await;
    let beside = format!("beside {} stuck ones", 2 * STUCK);
    add(&format!("A change of spec, until observed, {beside}"), installation.changes().await);
    for round in 0..rounds {
        let name = format!("late-{round}");
        add(&format!("A database of three, until Ready, {beside}"), start(&installation.ns, &name).await);
        installation.ns.delete(KIND, &name).await;
    }
    add(&format!("One database {beside}"), vec![(Measurement::Idle, installation.memory().await)]);
}

/// What the operator takes while nothing happens.
struct Usage {
    cores: f64,
    memory: f64,
    connections: f64,
}

impl Usage {
    fn measurements(&self, shared_by: f64) -> Measurements {
        vec![
            (Measurement::Idle, self.memory / shared_by),
            (Measurement::Other("CPU, thousandths of a core"), self.cores * 1000.0 / shared_by),
            (Measurement::Other("connections opened"), self.connections / shared_by),
        ]
    }
}

/// Many run at once on a small machine, so they reserve little.
async fn declare(ns: &Namespace, name: &str, mut spec: Value) {
    (spec["resources"], spec["storage"]) = (json!({"requests": {"cpu": "1m"}}), json!({"whenDeleted": "Delete"}));
    let metadata = json!({"name": name});
    ns.create(json!({"apiVersion": "db.novacraft.com/v1alpha1", "kind": KIND, "metadata": metadata, "spec": spec}))
        .await;
}

/// Creates a database of three, and measures the time until it is Ready.
pub(crate) async fn start(ns: &Namespace, name: &str) -> Measurements {
    let started = Instant::now();
    declare(ns, name, json!({"replicas": 3})).await;
    ns.wait_ready(KIND, name).await;
    vec![(Measurement::Time, started.elapsed().as_secs_f64())]
}

impl Installation {
    async fn idle(&self) -> Usage {
        let cpu = async || self.count("cut -d ' ' -f 1 /proc/$pid/schedstat").await / 1e9;
        let (connections, before, started) = (self.connections_opened().await, cpu().await, Instant::now());
        tokio::time::sleep(IDLE_TIME).await;
        let cores = (cpu().await - before) / started.elapsed().as_secs_f64();
        Usage { cores, memory: self.memory().await, connections: self.connections_opened().await - connections }
    }

    async fn changes(&self) -> Measurements {
        let mut samples = Vec::new();
        for sample in 0..SAMPLES {
            let started = Instant::now();
            self.ns
                .patch(KIND, "first", json!({"spec": {"healing": {"replaceAfter": format!("{}m", 40 + sample)}}}))
                .await;
            self.ns.wait(KIND, "first", "to be observed", Object::is_observed).await;
            samples.push(started.elapsed().as_secs_f64() * 1000.0);
        }
        delays(samples)
    }

    /// Some cannot be scheduled. The others run, but drop all that the operator sends them.
    async fn create_stuck_databases(&self) {
        for index in 0..STUCK {
            declare(&self.ns, &format!("silent-{index}"), json!({"replicas": 1})).await;
        }
        for index in 0..STUCK {
            let name = format!("silent-{index}");
            self.ns.wait_ready(KIND, &name).await;
            let address = self.ns.get("Pod", &format!("{name}-0")).await["status"]["podIP"].take();
            let rule = format!(
                "table ip bench {{ chain cut {{ type filter hook output priority 0; ip daddr {} drop; }}; }}",
                address.text()
            );
            // The rule is in the operator's own network namespace, and so ends with its pod.
            self.in_operator("echo \"$1\" | nsenter --net --target \"$pid\" nft -f -", &rule).await;
        }
        for index in 0..STUCK {
            declare(&self.ns, &format!("homeless-{index}"), json!({"nodeSelector": {"no": "such-node"}})).await;
        }
        let are_stuck = |all: &[Value]| all.iter().filter(|database| database.is("Stalled")).count() == 2 * STUCK;
        self.ns.wait_list(KIND, "", "the stuck ones to say so", are_stuck).await;
    }

    async fn memory(&self) -> f64 {
        self.count("grep VmRSS /proc/$pid/status | tr -dc 0-9").await / 1024.0
    }

    async fn connections_opened(&self) -> f64 {
        self.count("grep '^Tcp: [0-9]' /proc/$pid/net/snmp | cut -d ' ' -f 6").await
    }

    async fn count(&self, script: &str) -> f64 {
        self.in_operator(script, "").await.trim().parse().expect("a number")
    }

    /// Runs a script on the operator's node, with its process in `$pid` and `argument` in `$1`.
    async fn in_operator(&self, script: &str, argument: &str) -> String {
        let script = format!(
            "pid=$(grep -las -- '--namespace[=]{}' /proc/[0-9]*/cmdline | cut -d/ -f3); {script}",
            self.ns.name()
        );
        self.ns.on_node(self.operator["spec"]["nodeName"].text(), &["sh", "-c", &script, "sh", argument]).await
    }

    /// A measure of the memory of the agents on one member's node, in MiB.
    async fn agents_memory(&self, field: &str) -> Vec<f64> {
        let node = self.ns.list("Pod", MEMBERS).await.remove(0)["spec"]["nodeName"].take();
        let script = "grep -h $1 $(grep -las '^/var/lib/chronosdb/.chronosdb-agent' /proc/[0-9]*/cmdline | sed s/cmdline/status/)";
        let lines = self.ns.on_node(node.text(), &["sh", "-c", script, "sh", field]).await;
        let kibibytes: Vec<f64> = lines.split_whitespace().filter_map(|word| word.parse().ok()).collect();
        assert!(!kibibytes.is_empty(), "no agent runs on {node}");
        kibibytes.into_iter().map(|size| size / 1024.0).collect()
    }
}
