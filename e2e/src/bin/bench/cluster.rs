//! A control plane in which only the measured target runs, and the means to measure it.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use e2e::control_plane::ControlPlane;
use e2e::{Metrics, Namespace, Object, Operator};
use futures::stream::BoxStream;
use futures::{AsyncBufReadExt, StreamExt, stream};
use http::Method;
use serde_json::{Value, json};

use crate::process::{Process, TIMEOUT};
use crate::report::{Measurement, Measurements};

/// How many requests the ceiling has under way.
const CONCURRENCY: usize = 32;

/// A group's path, and a plural.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Kind(pub(crate) &'static str, pub(crate) &'static str);

pub(crate) const WEBAPPS: Kind = Kind("/apis/web.novacraft.com/v1", "webapps");
pub(crate) const PODSETS: Kind = Kind("/apis/app.example.com/v1alpha1", "podsets");
pub(crate) const REPLICASETS: Kind = Kind("/apis/apps/v1", "replicasets");
pub(crate) const DEPLOYMENTS: Kind = Kind("/apis/apps/v1", "deployments");
pub(crate) const SERVICES: Kind = Kind("/api/v1", "services");
pub(crate) const PODS: Kind = Kind("/api/v1", "pods");

pub(crate) struct BenchCluster {
    pub(crate) ns: Namespace,
    plane: ControlPlane,
}

impl BenchCluster {
    pub(crate) async fn new() -> Self {
        Self::with(&[Operator::WebApp, Operator::PodSet], "serviceaccount", &[WEBAPPS, PODSETS]).await
    }

    /// With these operators' CRDs and these of Kubernetes' controllers, for measuring `kinds`.
    pub(crate) async fn with(operators: &[Operator], controllers: &str, kinds: &[Kind]) -> Self {
        let plane = ControlPlane::start_with(operators, controllers, &[]).await;
        let cluster = Self { ns: plane.namespace().await, plane };
        // The API server starts its cache of a custom kind at the first request, and refuses watches until it is full.
        for &kind in kinds {
            let path = cluster.path(kind, "?watch=true");
            let watch = async || {
                cluster
                    .ns
                    .client()
                    .request_stream(http::Request::get(&path).body(Vec::new()).ok()?)
                    .await
                    .ok()
                    .map(drop)
            };
            e2e::eventually("the kind to be watchable", 60, watch).await;
        }
        cluster
    }

    pub(crate) fn kubeconfig(&self) -> PathBuf {
        self.plane.kubeconfig()
    }

    /// Creates an object, and returns the answer undecoded.
    pub(crate) async fn create(&self, kind: Kind, body: impl ToString) -> String {
        self.send(Method::POST, kind, "", "application/json", body.to_string()).await
    }

    pub(crate) async fn post(&self, kind: Kind, subresource: &str, body: impl ToString) {
        self.send(Method::POST, kind, &format!("/{subresource}"), "application/json", body.to_string()).await;
    }

    /// Sends a merge patch. `name` may end in a subresource.
    pub(crate) async fn patch(&self, kind: Kind, name: &str, body: impl ToString) {
        self.send(Method::PATCH, kind, &format!("/{name}"), "application/merge-patch+json", body.to_string()).await;
    }

    /// Deletes one object, or all of the kind if the name is empty.
    pub(crate) async fn delete(&self, kind: Kind, name: &str) {
        let rest = if name.is_empty() { String::new() } else { format!("/{name}") };
        self.send(Method::DELETE, kind, &rest, "application/json", String::new()).await;
    }

    async fn send(&self, method: Method, kind: Kind, rest: &str, type_: &str, body: String) -> String {
        let request = http::Request::builder().method(method).uri(self.path(kind, rest)).header("content-type", type_);
        let answer = self.ns.client().request_text(request.body(body.into_bytes()).expect("a valid path")).await;
        answer.unwrap_or_else(|error| panic!("a request for {}{rest} failed: {error}", kind.1))
    }

    fn path(&self, Kind(group, plural): Kind, rest: &str) -> String {
        format!("{group}/namespaces/{}/{plural}{rest}", self.ns.name())
    }

    /// Follows a kind from now on. `selector` is a query parameter, or empty.
    pub(crate) async fn watch(&self, kind: Kind, selector: &str) -> Watch {
        let list = self.send(Method::GET, kind, "?limit=1", "application/json", String::new()).await;
        let list: Value = serde_json::from_str(&list).expect("a list");
        let (client, path) = (self.ns.client(), self.path(kind, &format!("?watch=true&{selector}")));
        let version = list["metadata"]["resourceVersion"].text().to_owned();
        let mut watch = Watch { client, path, version, lines: stream::empty().boxed() };
        watch.open().await;
        watch
    }

    /// Opens a watch that lasts as long as the cluster, and throws its events away undecoded.
    pub(crate) async fn drain_watch(&self, kind: Kind) {
        let request = http::Request::get(self.path(kind, "?watch=true")).body(Vec::new()).expect("a valid path");
        let events = self.ns.client().request_stream(request).await.expect("a watch");
        tokio::spawn(async { futures::io::copy_buf(events, &mut futures::io::sink()).await });
    }

    /// Measures `work`, which ends when the cluster is as it should be.
    pub(crate) async fn measure(&self, process: Option<&Process>, work: impl Future<Output = ()>) -> Measurements {
        let baseline = self.baseline(process).await;
        work.await;
        self.read(baseline, process).await
    }

    pub(crate) async fn baseline(&self, process: Option<&Process>) -> Baseline {
        let metrics = self.metrics().await;
        Baseline { metrics, cpu: process.map_or(0.0, Process::cpu_seconds), started: Instant::now() }
    }

    pub(crate) async fn read(&self, baseline: Baseline, process: Option<&Process>) -> Measurements {
        let mut measurements = vec![(Measurement::Time, baseline.started.elapsed().as_secs_f64())];
        if let Some(process) = process {
            // What it still does with the echoes of its writes is part of its cost.
            tokio::time::sleep(Duration::from_secs(1)).await;
            measurements.extend([
                (Measurement::Cpu, process.cpu_seconds() - baseline.cpu),
                (Measurement::Peak, process.peak_memory()),
            ]);
        }
        let metrics = self.metrics().await;
        let server = |metrics: &Metrics| metrics.sum("process_cpu_seconds_total", &[]);
        measurements.push((Measurement::ServerCpu, server(&metrics) - server(&baseline.metrics)));
        let (before, mut writes) = (writes(&baseline.metrics), writes(&metrics));
        writes.iter_mut().for_each(|(what, count)| *count -= before.get(what).unwrap_or(&0.0));
        writes.retain(|_, count| *count > 0.0);
        measurements.push((Measurement::Writes, writes.values().sum::<f64>() + 0.0));
        measurements.extend(writes.into_iter().map(|(what, count)| (Measurement::WritesOf(what), count)));
        measurements
    }

    async fn metrics(&self) -> Metrics {
        Metrics(self.ns.cluster().text("/metrics").await.expect("the API server's metrics"))
    }
}

/// The API server's own count of writes to children, statuses and Events.
fn writes(Metrics(metrics): &Metrics) -> BTreeMap<String, f64> {
    let mut writes = BTreeMap::new();
    for (labels, count) in
        metrics.lines().filter_map(|line| line.strip_prefix("apiserver_request_total{")?.split_once("} "))
    {
        let label = |name: &str| {
            labels.split(',').find_map(|pair| pair.strip_prefix(name)).unwrap_or_default().trim_matches('"')
        };
        let (verb, resource, part) = (label("verb="), label("resource="), label("subresource="));
        let counts = match resource {
            "pods" | "deployments" | "services" | "events" => true,
            "webapps" | "podsets" | "replicasets" => part == "status",
            _ => false,
        };
        if counts && !matches!(verb, "GET" | "LIST" | "WATCH") {
            let what = format!("{verb} {} {}", if part.is_empty() { resource } else { part }, label("code="));
            *writes.entry(what).or_default() += count.parse::<f64>().expect("a count");
        }
    }
    writes
}

pub(crate) struct Baseline {
    metrics: Metrics,
    cpu: f64,
    pub(crate) started: Instant,
}

pub(crate) struct Watch {
    client: kube::Client,
    path: String,
    version: String,
    lines: BoxStream<'static, std::io::Result<String>>,
}

impl Watch {
    async fn open(&mut self) {
        let request = http::Request::get(format!("{}&resourceVersion={}", self.path, self.version)).body(Vec::new());
        self.lines = self.client.request_stream(request.expect("a valid path")).await.expect("a watch").lines().boxed();
    }

    pub(crate) async fn next(&mut self) -> Value {
        loop {
            match tokio::time::timeout(TIMEOUT, self.lines.next()).await.expect("the target converges") {
                Some(Ok(line)) => {
                    let mut event: Value = serde_json::from_str(&line).expect("a watch event");
                    assert_ne!(event["type"], json!("ERROR"), "the watch failed: {event}");
                    self.version = event["object"]["metadata"]["resourceVersion"].text().into();
                    return event["object"].take();
                }
                // The API server closes a watch that falls behind.
                _ => self.open().await,
            }
        }
    }

    /// Waits until `count` different objects have passed `check`.
    pub(crate) async fn until(&mut self, count: usize, check: impl Fn(&Value) -> bool) {
        let mut passed = HashSet::new();
        while passed.len() < count {
            let object = self.next().await;
            passed.extend(check(&object).then(|| object.name().to_owned()));
        }
    }

    /// Milliseconds from the start of `change` until an object passes `check`.
    pub(crate) async fn delay(&mut self, change: impl Future<Output = ()>, check: impl Fn(&Value) -> bool) -> f64 {
        let started = Instant::now();
        let seen = async {
            self.until(1, check).await;
            started.elapsed().as_secs_f64() * 1000.0
        };
        tokio::join!(change, seen).1
    }
}

/// Runs `work` for the numbers below `count`, 32 at a time, and returns the results in order.
pub(crate) async fn each<T, F: Future<Output = T>>(count: usize, work: impl Fn(usize) -> F) -> Vec<T> {
    let numbered = stream::iter(0..count).map(async |index| (index, work(index).await));
    numbered.buffer_unordered(CONCURRENCY).collect::<BTreeMap<_, _>>().await.into_values().collect()
}

pub(crate) fn uid(answer: &str) -> String {
    serde_json::from_str::<Value>(answer).expect("an object").uid().into()
}
