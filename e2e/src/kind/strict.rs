//! A namespace under the rules of `deploy/strict-namespace.yaml`, and the values and specs that meet them.

use std::ops::Deref;

use serde_json::{Value, json};

use super::environment::foreign_kubeconfig;
use super::{Database, Image, engines, image};
use crate::generate::read;
use crate::programs::{checkout, command, run};
use crate::{Namespace, Object, Operator, Release, documents, eventually};

pub const REGISTRY: &str = "registry.example.com";
/// The first of the namespace's user and group IDs.
pub const USER: u32 = 1_000_710_000;
/// An image for workloads, and the name under which the namespace may run it.
const BUSYBOX: &str = "docker.io/library/busybox:stable";
pub const MIRRORED_BUSYBOX: &str = "registry.example.com/library/busybox:stable";

/// Dereferences to the strict namespace.
pub struct Strict {
    namespace: Namespace,
    /// An ordinary namespace beside it, for relays and other fixtures.
    pub outside: Namespace,
}

impl Deref for Strict {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.namespace
    }
}

/// A new strict namespace, with these operators installed in it under its rules.
pub async fn namespace(operators: &[Operator]) -> Strict {
    let namespace = super::namespace(&[]).await;
    let strict = Strict { outside: namespace.sibling().await, namespace };
    strict.make_strict().await;
    futures::future::join_all(operators.iter().map(|operator| strict.install(*operator, json!({})))).await;
    strict
}

impl Strict {
    /// Installs or upgrades an operator with [`chart_values`], and `values` over those.
    pub async fn install(&self, operator: Operator, values: Value) {
        mirror(operator).await;
        let mut own = chart_values(operator);
        if operator == Operator::ChronosDb {
            own["catalog"] = engines::catalog().await;
            // `imageRegistry` leaves alone the images that a catalog names itself.
            let releases = own["catalog"].as_object_mut().into_iter().flat_map(|catalog| catalog.values_mut());
            releases.filter_map(|it| it.get_mut("image")).for_each(|image| *image = mirrored(image.text()).into());
        }
        self.install_chart(operator, Release::Checkout, &[own, values]).await;
    }

    pub async fn database(&self, name: &str) -> Database {
        let address = self.outside.tunnel(&format!("{name}-client.{}", self.name()), 2379).await;
        Database::at(address, &self.namespace, name)
    }

    /// A database through one of its members, for as long as that pod lasts.
    pub async fn member(&self, database: &str, member: &str) -> Database {
        let pod = self.get("Pod", member).await;
        Database::at(self.outside.tunnel(pod["status"]["podIP"].text(), 2379).await, &self.namespace, database)
    }
}

impl Namespace {
    /// Puts this namespace under the rules, on kind or on a control plane, and waits until all are in force.
    pub async fn make_strict(&self) {
        for object in documents(&read("deploy/strict-namespace.yaml")) {
            self.apply(object).await;
        }
        let labels = json!({"strict.novacraft.com/first-id": USER.to_string()});
        self.patch("Namespace", self.name(), json!({"metadata": {"labels": labels}})).await;
        self.restrict().await;
        self.wait("ResourceQuota", "strict", "to be in force", |quota| quota["status"]["used"].is_object()).await;

        // The API server takes policies and bindings in the order of their writes, and this is the last.
        let role = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role",
            "metadata": {"generateName": "probe-", "labels": team()},
            "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["*"]}],
        });
        let is_refused = async || self.try_dry_run(&role).await.err().filter(|error| error.contains("strict-roles"));
        eventually("the policies to be in force", 60, is_refused).await;
    }
}

/// The label that every object must have.
pub fn team() -> Value {
    json!({"team": "blue"})
}

pub fn security_context() -> Value {
    json!({"runAsUser": USER, "runAsGroup": USER, "fsGroup": USER})
}

/// Many pods run at once on a small machine, so they reserve little.
pub fn resources() -> Value {
    json!({
        "requests": {"cpu": "10m", "memory": "64Mi", "ephemeral-storage": "16Mi"},
        "limits": {"cpu": "1", "memory": "512Mi", "ephemeral-storage": "256Mi"},
    })
}

/// What a chart needs in order to meet the rules.
pub fn chart_values(operator: Operator) -> Value {
    let mut values = json!({
        "imageRegistry": REGISTRY, "commonLabels": team(), "podSecurityContext": security_context(), "resources": resources(),
    });
    if operator == Operator::PodSet {
        values["defaultImage"] = BUSYBOX.into();
        values["defaultPod"] = json!({"securityContext": {"runAsUser": USER}, "resources": resources()});
    }
    values
}

/// What a database's spec needs in order to meet them.
pub fn database_spec() -> Value {
    json!({"labels": team(), "podSecurityContext": {"runAsUser": USER}, "resources": resources()})
}

/// Likewise for a WebApp, which serves the page `hello`.
pub fn webapp_spec() -> Value {
    json!({
        "image": MIRRORED_BUSYBOX, "port": 8080,
        "command": ["sh", "-c", "echo hello >/www/index.html && exec httpd -f -p 8080 -h /www"],
        "volumes": [{"name": "www", "emptyDir": {}}], "volumeMounts": [{"name": "www", "mountPath": "/www"}],
        "terminationGracePeriodSeconds": 0,
        "labels": team(), "podLabels": team(), "resources": resources(), "automountServiceAccountToken": false,
        "restricted": true, "podSecurityContext": security_context(), "securityContext": {"readOnlyRootFilesystem": true},
    })
}

/// One of the operators' resources, with the team's label.
pub fn resource(kind: &str, name: &str, spec: Value) -> Value {
    let own = Operator::ALL.into_iter().find(|operator| operator.kind() == kind).unwrap_or(Operator::ChronosDb);
    json!({"apiVersion": own.sample()["apiVersion"], "kind": kind, "metadata": {"name": name, "labels": team()}, "spec": spec})
}

fn mirrored(image: &str) -> String {
    format!("{REGISTRY}/{}", image.split_once('/').expect("an image with its registry").1)
}

/// Puts an operator's image, and those that its resources run, into the one registry.
async fn mirror(operator: Operator) {
    assert!(foreign_kubeconfig().is_none(), "this test loads images, so it needs the cluster of `make cluster`");
    let Image { repository, tag } = image(operator).await;
    let others =
        if operator == Operator::ChronosDb { engines::images().await.into() } else { vec![BUSYBOX.to_owned()] };
    let mut script = command(checkout().join("e2e/scripts/mirror-images"));
    run(script.arg(REGISTRY).arg(format!("{repository}:{tag}")).args(others)).await;
}
