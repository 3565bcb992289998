//! The cases of one large set that grows and shrinks, and of many small ones.

use e2e::Object;
use serde_json::{Value, json};

use crate::cluster::{BenchCluster, Kind, PODS, PODSETS, REPLICASETS, each, uid};
use crate::process::Process;
use crate::report::{Measurement, Measurements, Report, delays};
use crate::target::Target;

const SMALL: usize = 5;
const SAMPLES: usize = 100;

/// A target and the sets that it keeps. All get the same pod template.
pub(crate) struct Sets<'a> {
    cluster: &'a BenchCluster,
    kind: Kind,
    pub(crate) process: Option<Process>,
}

pub(crate) async fn run(target: &Target, count: usize, report: &mut Report) {
    let cluster = BenchCluster::new().await;
    let sets = Sets::start(&cluster, target).await;
    if *target == Target::WatchingCeiling {
        cluster.drain_watch(PODS).await;
    }
    let idle = sets.process.as_ref().map(|process| (Measurement::Idle, process.memory()));
    let large = sets.create("large", 0).await;

    let growth = sets.scale("large", &large, 0, count).await;
    report.add(&format!("0 to {count} pods"), target, growth.into_iter().chain(idle));
    report.add(&format!("{count} to 0 pods"), target, sets.scale("large", &large, count, 0).await);

    let mut measurements = sets.create_small(count / SMALL).await;
    if sets.process.is_some() {
        let mut samples = Vec::new();
        for index in 0..SAMPLES.min(count / SMALL) {
            samples.push(sets.add_pod(&small(index), SMALL + 1).await);
        }
        measurements.extend(delays(samples));
    }
    report.add(&format!("{} sets of {SMALL} pods", count / SMALL), target, measurements);
}

fn small(index: usize) -> String {
    format!("small-{index}")
}

impl<'a> Sets<'a> {
    /// Returns when a first set has shown that the target works.
    pub(crate) async fn start(cluster: &'a BenchCluster, target: &Target) -> Self {
        let kind =
            if matches!(target, Target::TunedReplicaSet | Target::ShippedReplicaSet) { REPLICASETS } else { PODSETS };
        let sets = Self { cluster, kind, process: target.start(&cluster.kubeconfig()) };
        let mut watch = cluster.watch(kind, "").await;
        let uid = sets.create("first", 1).await;
        tokio::join!(sets.play_operator("first", &uid, 0, 1), watch.until(1, has(1)));
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        sets
    }

    /// Returns the set's UID.
    pub(crate) async fn create(&self, name: &str, replicas: usize) -> String {
        let mut set = json!({"metadata": {"name": name}, "spec": {"replicas": replicas, "template": template(name)}});
        if self.kind == REPLICASETS {
            set["spec"]["selector"] = json!({"matchLabels": {"app": name}});
        } else {
            (set["apiVersion"], set["kind"]) = ("app.example.com/v1alpha1".into(), "PodSet".into());
        }
        uid(&self.cluster.create(self.kind, set).await)
    }

    pub(crate) async fn scale(&self, name: &str, uid: &str, from: usize, to: usize) -> Measurements {
        let mut watch = self.cluster.watch(self.kind, &format!("fieldSelector=metadata.name%3D{name}")).await;
        let work = async {
            self.cluster.patch(self.kind, name, json!({"spec": {"replicas": to}})).await;
            tokio::join!(self.play_operator(name, uid, from, to), watch.until(1, has(to)));
        };
        self.cluster.measure(self.process.as_ref(), work).await
    }

    /// Milliseconds from asking for one pod more until it exists.
    pub(crate) async fn add_pod(&self, name: &str, replicas: usize) -> f64 {
        let mut watch = self.cluster.watch(PODS, &format!("labelSelector=app%3D{name}")).await;
        watch.delay(self.cluster.patch(self.kind, name, json!({"spec": {"replicas": replicas}})), |_| true).await
    }

    async fn create_small(&self, count: usize) -> Measurements {
        let mut watch = self.cluster.watch(self.kind, "").await;
        let work = async {
            let create = each(count, async |index| {
                let (name, uid) = (small(index), self.create(&small(index), SMALL).await);
                if self.process.is_none() {
                    for pod in 0..SMALL {
                        self.create_pod(&name, &uid, pod).await;
                    }
                    self.write_status(&name, SMALL).await;
                }
            });
            tokio::join!(create, watch.until(count, has(SMALL)));
        };
        self.cluster.measure(self.process.as_ref(), work).await
    }

    /// The ceiling's part.
    async fn play_operator(&self, name: &str, uid: &str, from: usize, to: usize) {
        if self.process.is_none() {
            each(to.saturating_sub(from), |index| self.create_pod(name, uid, from + index)).await;
            each(from.saturating_sub(to), async |index| self.cluster.delete(PODS, &pod_name(name, to + index)).await)
                .await;
            self.write_status(name, to).await;
        }
    }

    async fn create_pod(&self, set: &str, uid: &str, index: usize) {
        let mut pod = template(set);
        pod["metadata"]["name"] = pod_name(set, index).into();
        pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "app.example.com/v1alpha1", "kind": "PodSet", "name": set, "uid": uid, "controller": true}]);
        (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
        self.cluster.create(PODS, pod).await;
    }

    async fn write_status(&self, name: &str, replicas: usize) {
        let names: Vec<_> = (0..replicas).map(|index| pod_name(name, index)).collect();
        let conditions = ["Ready", "Reconciling", "Stalled"].map(|type_| {
            json!({"type": type_, "status": "False", "reason": "Starting", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"})
        });
        let status =
            json!({"observedGeneration": null, "replicas": replicas, "podNames": names, "conditions": conditions});
        self.cluster.patch(self.kind, &format!("{name}/status"), json!({"status": status})).await;
    }
}

fn pod_name(set: &str, index: usize) -> String {
    format!("{set}-{index:05}")
}

pub(crate) fn template(set: &str) -> Value {
    let container = json!({"name": "busybox", "image": "busybox", "command": ["sleep", "3600"]});
    json!({"metadata": {"labels": {"app": set, "version": "v0.1"}}, "spec": {"containers": [container]}})
}

fn has(replicas: usize) -> impl Fn(&Value) -> bool {
    move |set| set["spec"]["replicas"] == replicas && set["status"]["replicas"] == replicas && set.is_observed()
}
