//! The cases whose effect needs running members, on kind.
//!
//! A start takes long there, so one database and its user get all the changes, one after another. Each good value
//! stays, and each bad one is taken back. At the end they are compared with new ones that have the resulting specs.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use e2e::{EndState, Namespace, Object, Operator, kind};
use serde_json::{Value, json};

use crate::{
    cases::{Cases, Class},
    details,
    oracles::{Case, Verdict, has_effect},
    selection::Selection,
    spec,
    stage::Stage,
};

const DEADLINE: Duration = Duration::from_secs(240);
/// The keys by which the user's access shows.
const KEYS: [&str; 2] = ["/a/key", "/b/key"];

pub(crate) async fn run(cases: &Cases, selection: &Selection) {
    let fields = selection.fields(&cases.fields);
    let all: Vec<_> = fields.iter().flat_map(|field| Case::all(field, &field.running)).collect();
    let stages = ["runningDatabase", "runningUser"].map(|title| &*cases.stages[title]);
    let specs = stages.iter().map(|stage| (stage.kind.clone(), stage.spec.clone())).collect();
    let mut site = Running::start(kind::namespace(&[]).await, stages, specs).await;
    let again = selection.all_again();

    for case in &all {
        let started = Instant::now();
        site.try_out(*case).await.unwrap_or_else(|fault| panic!("{case}: {fault}\n  run it again: {again}"));
        eprintln!("{case}: {:.0?}", started.elapsed());
    }
    let fresh = Running::start(site.ns.sibling().await, stages, site.specs.clone()).await;
    let is_equal = async |state: &EndState| {
        let expected = fresh.state().await.without(&site.history());
        state.clone().without(&site.history()).diff(&expected).map_or(Ok(()), Err)
    };
    let verdict = site.until(is_equal).await;
    verdict.unwrap_or_else(|diff| panic!("it differs from a new database:\n{diff}\n  run it again: {again}"));
}

struct Running<'a> {
    ns: Namespace,
    database: kind::Database,
    /// The database's, and its user's.
    stages: [&'a Stage; 2],
    /// By kind.
    specs: BTreeMap<String, Value>,
    /// The exceptions of the fields that were changed.
    exceptions: Vec<String>,
}

impl<'a> Running<'a> {
    async fn start(ns: Namespace, stages: [&'a Stage; 2], specs: BTreeMap<String, Value>) -> Self {
        ns.install(Operator::ChronosDb, json!({})).await;
        for stage in stages {
            ns.apply(stage.manifest(&specs[&stage.kind])).await;
        }
        let database = ns.database(&stages[0].name).await;
        let site = Self { ns, database, stages, specs, exceptions: Vec::new() };
        site.ready().await;
        site
    }

    async fn try_out(&mut self, case: Case<'_>) -> Verdict {
        let stage = *self.stages.iter().find(|it| it.kind == case.field.stage.kind).expect("a database or a user");
        let (earlier, before) = (self.specs[&stage.kind].clone(), self.state().await);
        let changed = spec::with(&earlier, &case.field.path, case.value);
        self.exceptions.extend_from_slice(&case.field.exceptions);
        self.ns.try_apply(stage.manifest(&changed)).await?;
        if case.class == Class::Good {
            self.specs.insert(stage.kind.clone(), changed);
            self.ready().await;
            // What is inert without members is not so here.
            let judge = async |state: &EndState| match has_effect(state, &before) {
                true => case.judge_effect(state, &before),
                false => Err("it has no effect".into()),
            };
            return self.until(judge).await;
        }
        self.ns.wait(&stage.kind, &stage.name, "to be observed", Object::is_observed).await;
        self.until(async |state| case.judge_effect(state, &before)).await?;
        self.ns.try_apply(stage.manifest(&earlier)).await?;
        self.ready().await;
        let before = before.without(&self.history());
        self.until(async |state| case.judge_healing(&state.clone().without(&self.history()), &before)).await
    }

    /// What tells that something has happened. It counts as an effect, and as no difference between end states.
    fn history(&self) -> Vec<String> {
        [&self.exceptions[..], &self.stages[0].history].concat()
    }

    async fn ready(&self) {
        for stage in self.stages {
            self.ns.within(DEADLINE.as_secs()).wait_ready(&stage.kind, &stage.name).await;
        }
    }

    async fn until(&self, judge: impl AsyncFn(&EndState) -> Verdict) -> Verdict {
        let started = Instant::now();
        loop {
            match judge(&self.state().await).await {
                Err(_) if started.elapsed() < DEADLINE => tokio::time::sleep(Duration::from_secs(1)).await,
                verdict => return verdict,
            }
        }
    }

    /// The namespace's objects, with what the user may do in the place of its spec.
    async fn state(&self) -> EndState {
        let mut objects = self.ns.objects(&["ChronosDB", "ChronosDBUser", "ChronosDBBackup"]).await;
        for object in &mut objects {
            *object = details::revealed(object);
            if object["kind"] == "ChronosDBUser" {
                object["access"] = self.access(object).await;
                object["instance"] = format!("{:?}", object["status"]["username"].text().as_bytes()).into();
            } else if object["kind"] == "Pod" {
                object["instance"] = object.uid().replace('-', "/").into();
            }
            if self.stages.iter().any(|stage| object["kind"] == stage.kind) {
                object["spec"].take();
            }
        }
        EndState::new(self.ns.name(), &objects).without(&self.stages[0].exceptions)
    }

    /// Whether etcd lets the user read and write each of [`KEYS`], or null while that cannot be asked.
    async fn access(&self, user: &Value) -> Value {
        let database = self.ns.get("ChronosDB", &self.stages[0].name).await;
        if !(database.is("Ready") && user.is("Ready")) {
            return Value::Null;
        }
        let secret = self.ns.get("Secret", user["status"]["secret"].text()).await;
        let database = self.database.with_login(secret, "");
        let Ok(mut client) = database.connect(database.tls().await).await else { return Value::Null };
        let mut access = json!({});
        for key in KEYS {
            let (reads, writes) = (client.get(key, None).await.is_ok(), client.put(key, "", None).await.is_ok());
            access[key] = json!({"reads": reads, "writes": writes});
        }
        access
    }
}
