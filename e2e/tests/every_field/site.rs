//! A namespace with one resource on its stage.

use std::{
    cell::{Cell, OnceCell, RefCell},
    rc::Rc,
    sync::atomic::{AtomicU16, Ordering},
    time::{Duration, Instant},
};

use e2e::{EndState, Namespace, Object, control_plane::Process, fixture};
use futures::future::join_all;
use serde_json::{Value, json};

use crate::{details, mirror::Mirror, spec, stage::Stage};

/// A namespace is at rest once its resource's status is current, and nothing has changed for this long.
const QUIET: Duration = Duration::from_millis(300);
/// Likewise, if that status says that the operator is still at work.
const QUIET_WHILE_RECONCILING: Duration = Duration::from_secs(3);
const DATABASE: &str = "orders";

/// What all sites share.
pub(crate) struct Ground {
    pub(crate) home: Namespace,
    pub(crate) mirror: Mirror,
    pub(crate) server_port: u16,
    pub(crate) operators: Vec<Process>,
}

impl Ground {
    pub(crate) async fn are_operators_idle(&self) -> bool {
        let all = join_all(self.operators.iter().map(Process::metrics)).await;
        all.iter().all(|it| it.sum("workqueue_depth", &[]) + it.sum("controller_runtime_active_workers", &[]) == 0.0)
    }
}

pub(crate) struct Site<'a> {
    pub(crate) ground: &'a Ground,
    stage: &'a Stage,
    ns: Namespace,
    /// The spec that was last written, and the API server's answer.
    spec: RefCell<Value>,
    written: RefCell<Value>,
    /// Decides its node port and its cluster IP, which no two Services may share.
    number: OnceCell<u16>,
    state: RefCell<Rc<EndState>>,
    state_is_of: Cell<Option<Instant>>,
}

impl<'a> Site<'a> {
    pub(crate) async fn create(ground: &'a Ground, stage: &'a Stage, spec: &Value) -> Self {
        let site = Self::vacant(ground, stage).await;
        for object in &stage.before {
            site.ns.create(site.fill(object)).await;
        }
        if stage.database.is_object() && stage.kind != "ChronosDB" {
            site.add_database(&stage.database["spec"]).await;
        }
        let mut first = spec.clone();
        spec::merge(&mut first, &stage.first);
        site.add(&first).await;
        if stage.database.is_object() && stage.kind == "ChronosDB" {
            let uid = site.written.borrow().uid().to_owned();
            site.add_data(&uid).await;
        } else if first != *spec {
            site.ns.wait_ready(&stage.kind, &stage.name).await;
        }
        if first != *spec {
            site.patch(spec).await.unwrap_or_else(|refusal| panic!("the stage {} is refused: {refusal}", stage.title));
        }
        for object in stage.after.iter().chain(&stage.renewed) {
            site.ns.create(site.fill(object)).await;
        }
        site
    }

    /// A new namespace with nothing in it.
    pub(crate) async fn vacant(ground: &'a Ground, stage: &'a Stage) -> Self {
        Self::empty(ground, stage, ground.home.sibling().await)
    }

    fn empty(ground: &'a Ground, stage: &'a Stage, ns: Namespace) -> Self {
        let (spec, written, number, state, state_is_of) = Default::default();
        Self { ground, stage, ns, spec, written, number, state, state_is_of }
    }

    /// The API server's answer to creating the resource. Nothing is stored.
    pub(crate) async fn admits(ground: &'a Ground, stage: &'a Stage, spec: &Value) -> Result<(), String> {
        let site = Self { number: 0.into(), ..Self::empty(ground, stage, ground.home.clone()) };
        site.dry_run(spec).await.map(drop)
    }

    pub(crate) async fn dry_run(&self, spec: &Value) -> Result<Value, String> {
        self.ns.try_dry_run(&self.manifest(spec)).await
    }

    /// A server-side apply. Returns the resource once the operator has seen it.
    pub(crate) async fn apply(&self, spec: &Value) -> Result<Value, String> {
        self.written.replace(self.ns.try_apply(self.manifest(spec)).await?);
        self.spec.replace(spec.clone());
        Ok(self.ns.wait(&self.stage.kind, &self.stage.name, "to be observed", Object::is_observed).await)
    }

    pub(crate) async fn change(&self, spec: &Value) -> Result<(), String> {
        self.patch(spec).await?;
        for object in &self.stage.renewed {
            self.ns.delete(object["kind"].text(), object.name()).await;
            self.ns.wait(&self.stage.kind, &self.stage.name, "to be observed", Object::is_observed).await;
            self.ns.create(self.fill(object)).await;
        }
        Ok(())
    }

    /// Deletes the resource, and creates it with this spec.
    pub(crate) async fn replace(&self, spec: &Value) {
        self.ns.delete(&self.stage.kind, &self.stage.name).await;
        self.add(spec).await;
    }

    async fn add(&self, spec: &Value) {
        self.written.replace(self.ns.create(self.manifest(spec)).await);
        self.spec.replace(spec.clone());
    }

    /// As `kubectl apply` does it.
    async fn patch(&self, spec: &Value) -> Result<(), String> {
        let patch = self.fill(&json!({"spec": spec::patch(&self.spec.borrow(), spec)}));
        self.written.replace(self.ns.try_patch(&self.stage.kind, &self.stage.name, patch).await?);
        self.spec.replace(spec.clone());
        Ok(())
    }

    /// Deletes what would keep an operator busy. Deleting the namespace would cost as much as a case.
    pub(crate) async fn close(&self) {
        self.ns.delete(&self.stage.kind, &self.stage.name).await;
        if self.stage.database.is_object() {
            self.ns.delete("ChronosDB", DATABASE).await;
        }
        for object in &self.stage.renewed {
            self.ns.delete(object["kind"].text(), object.name()).await;
        }
    }

    pub(crate) fn changed(&self) -> Instant {
        self.ground.mirror.read(self.ns.name(), |contents| contents.changed)
    }

    pub(crate) fn is_at_rest(&self) -> bool {
        let written = self.written.borrow();
        let generation = |resource: &Value| resource["metadata"]["generation"].as_i64();
        self.ground.mirror.read(self.ns.name(), |contents| {
            contents.objects.get(&(self.stage.kind.clone(), self.stage.name.clone())).is_some_and(|it| {
                let is_current = it.uid() == written.uid() && generation(it) >= generation(&written);
                let is_busy = self.stage.gets_ready && it.is("Reconciling");
                let quiet = if is_busy { QUIET_WHILE_RECONCILING } else { QUIET };
                is_current && it.is_observed() && contents.changed.elapsed() >= quiet
            })
        })
    }

    /// All in the namespace but the resource's own spec.
    pub(crate) fn state(&self) -> Rc<EndState> {
        if self.state_is_of.get() != Some(self.changed()) {
            let contents = self.ground.mirror.read(self.ns.name(), Clone::clone);
            let objects: Vec<_> = contents.objects.values().map(|object| self.comparable(object)).collect();
            self.state.replace(EndState::new(self.ns.name(), &objects).without(&self.stage.exceptions).into());
            self.state_is_of.set(Some(contents.changed));
        }
        self.state.borrow().clone()
    }

    /// An end state hides node ports and cluster IPs, so this notes where a Service has the ones that were asked for.
    fn comparable(&self, object: &Value) -> Value {
        let mut object = details::revealed(object);
        if object["kind"] == self.stage.kind && object.name() == self.stage.name {
            object["spec"].take();
        } else if object["kind"] == "Service" && self.number.get().is_some() {
            let (spec, port) = (&object["spec"], self.node_port());
            let ports: Vec<_> =
                spec["ports"].items().iter().map(|it| (it["nodePort"] == port).then_some(true)).collect();
            let check = (spec["healthCheckNodePort"] == port).then_some(true);
            let address = (spec["clusterIP"] == self.cluster_ip()).then_some(true);
            object["asAskedFor"] = json!({"nodePorts": ports, "healthCheck": check, "address": address});
        }
        object
    }

    async fn add_database(&self, spec: &Value) {
        let (metadata, spec) = (json!({"name": DATABASE}), spec::with(spec, "paused", &true.into()));
        let database =
            json!({"apiVersion": "db.novacraft.com/v1alpha1", "kind": "ChronosDB", "metadata": metadata, "spec": spec});
        self.add_data(self.ns.create(database).await.uid()).await;
        self.ns.patch("ChronosDB", DATABASE, json!({"spec": {"paused": false}})).await;
        self.ns.wait("StatefulSet", DATABASE, "to exist", |_| true).await;
    }

    /// Gives a database the data of the first release's fixture, on one member. It must be paused until then, or it
    /// would begin anew.
    async fn add_data(&self, owner: &str) {
        let (mut claim, mut config_map) = (stored("claim"), stored("record"));
        spec::merge(&mut claim, &json!({"metadata": {"annotations": {"db.novacraft.com/record": null}}}));
        let uid = self.ns.create(&claim).await["metadata"]["uid"].take();
        self.ns.patch_status("PersistentVolumeClaim", claim.name(), &claim["status"]).await;

        let mut record = serde_json::from_str(config_map["data"]["record.json"].text()).expect("a record");
        let members = json!({"0": {"claim": uid}, "1": null, "2": null});
        spec::merge(&mut record, &json!({"owner": owner, "members": members, "slots": 1}));
        spec::merge(&mut record, &self.stage.database["record"]);
        config_map["data"]["record.json"] = record.to_string().into();
        self.ns.create(config_map).await;
        self.ns.wait("ChronosDB", DATABASE, "its record", |it| it["status"]["clusterId"].is_string()).await;
    }

    fn manifest(&self, spec: &Value) -> Value {
        self.fill(&self.stage.manifest(spec))
    }

    fn fill(&self, object: &Value) -> Value {
        let mut text = object.to_string().replace("$NAMESPACE", self.ns.name());
        text = text.replace("$UID", self.written.borrow().uid());
        text = text.replace("\"$SERVER_PORT\"", &self.ground.server_port.to_string());
        if text.contains("$NODE_PORT") || text.contains("$CLUSTER_IP") {
            text = text.replace("\"$NODE_PORT\"", &self.node_port().to_string());
            text = text.replace("$CLUSTER_IP", &self.cluster_ip());
        }
        serde_json::from_str(&text).expect("JSON")
    }

    /// Kubernetes assigns the lowest 86 node ports, and the lowest 256 addresses, only when no others are left.
    fn number(&self) -> u16 {
        static NEXT: AtomicU16 = AtomicU16::new(0);
        *self.number.get_or_init(|| NEXT.fetch_add(1, Ordering::Relaxed) % 86)
    }

    fn node_port(&self) -> u16 {
        30_000 + self.number()
    }

    fn cluster_ip(&self) -> String {
        format!("10.96.0.{}", 10 + self.number())
    }
}

fn stored(name: &str) -> Value {
    let file = std::fs::read(fixture(&format!("objects/{name}.json"))).expect("a fixture");
    let mut object: Value = serde_json::from_slice(&file).expect("JSON");
    let metadata = object["metadata"].as_object_mut().expect("metadata");
    metadata.retain(|key, _| ["name", "labels", "annotations"].contains(&key.as_str()));
    object
}
