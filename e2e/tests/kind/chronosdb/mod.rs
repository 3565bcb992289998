//! A ChronosDB's life with real members, while a client writes throughout.

mod certificates;
mod changes;
mod corrections;
mod healing;
mod maintenance;
mod membership;
mod memory;
mod upgrades;

use std::{collections::BTreeMap, ops::Deref};

use e2e::{Namespace, Object, Operator, kind};
use serde_json::{Value, json};

const KIND: &str = "ChronosDB";
const NAME: &str = "db";
const MEMBERS: &str = "db.novacraft.com/database=db,db.novacraft.com/component=member";

/// A namespace with one database, named `db`.
pub(crate) struct Site(pub(crate) Namespace);

impl Deref for Site {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.0
    }
}

impl Site {
    async fn new() -> Self {
        Self::restricted(kind::namespace(&[Operator::ChronosDb]).await).await
    }

    pub(crate) async fn restricted(namespace: Namespace) -> Self {
        namespace.restrict().await;
        Self(namespace)
    }

    /// Creates the database. Many run at once on a small machine, so its members reserve little.
    async fn declare(&self, mut spec: Value) {
        spec["resources"] = json!({"requests": {"cpu": "10m"}});
        kind::choose_auth(&mut spec);
        let metadata = json!({"name": NAME});
        self.create(
            json!({"apiVersion": "db.novacraft.com/v1alpha1", "kind": KIND, "metadata": metadata, "spec": spec}),
        )
        .await;
    }

    pub(crate) async fn start(&self, spec: Value) -> kind::Writer {
        self.declare(spec).await;
        self.ready().await;
        self.database(NAME).await.writer().await
    }

    pub(crate) async fn change(&self, spec: Value) {
        self.patch(KIND, NAME, json!({"spec": spec})).await;
    }

    /// The status, once the database is Ready.
    pub(crate) async fn ready(&self) -> Value {
        self.wait_ready(KIND, NAME).await["status"].take()
    }

    pub(crate) async fn until(&self, what: &str, check: impl Fn(&Value) -> bool) -> Value {
        self.wait(KIND, NAME, what, |database| database.is_observed() && check(&database["status"])).await["status"]
            .take()
    }

    /// The message, once the database is stalled for this reason.
    async fn stalled(&self, reason: &str) -> String {
        let stalled = self.wait(KIND, NAME, reason, |it| it.is_observed() && it.is_stalled_by(reason)).await;
        stalled.condition("Stalled").expect("it was waited for")["message"].text().into()
    }

    /// Waits until the database is whole again with another member in this one's place.
    pub(crate) async fn replaced(&self, before: &Value, member: &str) -> Value {
        let old = &member_ids(before)[member];
        self.until("the member to be replaced", |status| member_ids(status).get(member).is_some_and(|new| new != old))
            .await;
        self.ready().await
    }

    /// The UIDs of the members' pods.
    async fn pods(&self) -> BTreeMap<String, String> {
        self.list("Pod", MEMBERS).await.iter().map(|pod| (pod.name().into(), pod.uid().into())).collect()
    }

    async fn reasons(&self) -> Vec<String> {
        self.events(NAME).await.iter().map(|event| event["reason"].text().into()).collect()
    }
}

pub(crate) fn member_ids(status: &Value) -> BTreeMap<String, String> {
    status["members"].items().iter().map(|member| (member["name"].text().into(), member["id"].text().into())).collect()
}

fn followers(status: &Value) -> Vec<String> {
    member_ids(status).into_keys().filter(|name| status["leader"] != *name).collect()
}

/// Times are for people to read, never asserted.
pub(crate) async fn note_pause(writer: &kind::Writer, operation: &str) {
    eprintln!("longest pause during {operation}: {} ms", writer.take_longest_pause().await.as_millis());
}
