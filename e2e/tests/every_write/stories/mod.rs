//! The operations of each operator.

mod database;
mod members;
mod podset;
mod release;
mod webapp;

use e2e::Namespace;
use serde_json::json;

use crate::story::Story;

/// The longest come first.
pub(crate) fn all() -> Vec<Story> {
    [database::STORIES, release::STORIES, webapp::STORIES, podset::STORIES, members::STORIES].concat()
}

/// Deletes a resource, and waits until it has taken all objects of these kinds with it.
async fn delete(ns: &Namespace, kind: &str, name: &str, children: &[&str]) {
    ns.delete(kind, name).await;
    for kind in children {
        ns.wait_list(kind, "", "none", <[_]>::is_empty).await;
    }
}

async fn orphan(ns: &Namespace, kind: &str, name: &str) {
    ns.delete_with(kind, name, json!({"propagationPolicy": "Orphan"})).await;
    ns.wait_gone(kind, name).await;
}

/// Deletes a child, and waits until there is a new one.
async fn lose(ns: &Namespace, kind: &str, name: &str) {
    let old = ns.get(kind, name).await;
    ns.delete(kind, name).await;
    ns.wait(kind, name, "to come back", |new| new["metadata"]["uid"] != old["metadata"]["uid"]).await;
}
