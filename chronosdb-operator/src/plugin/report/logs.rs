//! The logs of a database's pods, and the operator's log lines about that database.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::{AsyncReadExt, StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    api::{ListParams, LogParams},
};
use serde_json::json;

use super::{
    bundle::Bundle,
    request::{AT_ONCE, answer},
};
use crate::{plugin::session::Session, state::names::OPERATOR};

const MOST_PODS: usize = 30;
const MOST_OPERATOR_PODS: u32 = 10;
const POD_LINES: i64 = 5000;
/// Most of the operator's lines are about other databases.
const OPERATOR_LINES: i64 = 100_000;
const MOST_BYTES_READ: i64 = 32 << 20;

pub async fn of_pods(session: &Session, pods: &[Pod], bundle: &mut Bundle) {
    if pods.len() > MOST_PODS {
        bundle.miss("logs", format!("only those of {MOST_PODS} of {} pods are here", pods.len()));
    }
    let logs = pods.iter().take(MOST_PODS).flat_map(Log::all_of);
    let read = async |log: Log<'_>| (format!("logs/{}", log.path()), log.read(session, POD_LINES).await);
    let mut answers = stream::iter(logs).map(read).buffered(AT_ONCE);
    while let Some((path, text)) = answers.next().await {
        bundle.add_answer(&path, text);
    }
}

/// `names` are those of the database's resources.
pub async fn of_operator(session: &Session, namespace: Option<&str>, names: &BTreeSet<String>, bundle: &mut Bundle) {
    let api = |namespace: Option<&str>| match namespace {
        Some(namespace) => Api::<Pod>::namespaced(session.client.clone(), namespace),
        None => Api::all(session.client.clone()),
    };
    let selector =
        ListParams::default().labels(&format!("app.kubernetes.io/name={OPERATOR}")).limit(MOST_OPERATOR_PODS);
    let pods = match answer(api(namespace).list(&selector)).await {
        Ok(pods) if !pods.items.is_empty() => pods.items,
        Ok(_) => return bundle.miss("operator", "it has no pod"),
        Err(error) => {
            return bundle.miss("operator", format!("{error:#}; name its namespace with --operator-namespace"));
        }
    };
    for pod in &pods {
        bundle.add_json(&format!("operator/{}/pod.json", pod.name_any()), json!(pod));
        for log in Log::all_of(pod) {
            let is_ours = |line: &&str| is_about(line, &session.namespace, names);
            let text = log.read(session, OPERATOR_LINES).await;
            let ours = text.map(|text| text.split_inclusive('\n').filter(is_ours).collect());
            bundle.add_answer(&format!("operator/{}", log.path()), ours);
        }
    }
}

/// Matches the fields of a reconcile's span, in both the text and the JSON log format.
fn is_about(line: &str, namespace: &str, names: &BTreeSet<String>) -> bool {
    let words: Vec<_> = line.split([' ', '"', '=', ':', ',', '{', '}', '\n']).filter(|word| !word.is_empty()).collect();
    let values = |field| words.array_windows().filter(move |[name, _]| *name == field).map(|[_, value]| *value);
    values("namespace").any(|value| value == namespace) && values("name").any(|value| names.contains(value))
}

struct Log<'a> {
    pod: &'a Pod,
    container: &'a str,
    is_previous: bool,
}

impl<'a> Log<'a> {
    /// The log of each container that has started, and its previous log if it was restarted.
    fn all_of(pod: &'a Pod) -> Vec<Self> {
        let statuses = pod.status.iter().flat_map(|it| [&it.init_container_statuses, &it.container_statuses]);
        let logs = statuses.flatten().flatten().flat_map(|container| {
            let is_started = container.state.as_ref().is_some_and(|state| state.waiting.is_none());
            let has_ended_before = container.last_state.as_ref().is_some_and(|state| state.terminated.is_some());
            let log = |is_previous| Self { pod, container: &container.name, is_previous };
            [is_started.then(|| log(false)), has_ended_before.then(|| log(true))]
        });
        logs.flatten().collect()
    }

    fn path(&self) -> String {
        format!("{}/{}{}.log", self.pod.name_any(), self.container, if self.is_previous { ".previous" } else { "" })
    }

    async fn read(&self, session: &Session, lines: i64) -> Result<String> {
        let pods = Api::<Pod>::namespaced(session.client.clone(), &self.pod.namespace().unwrap_or_default());
        let params = LogParams {
            container: Some(self.container.into()),
            previous: self.is_previous,
            tail_lines: Some(lines),
            limit_bytes: Some(MOST_BYTES_READ),
            ..LogParams::default()
        };
        answer(async {
            let mut bytes = Vec::new();
            std::pin::pin!(pods.log_stream(&self.pod.name_any(), &params).await?).read_to_end(&mut bytes).await?;
            anyhow::Ok(String::from_utf8_lossy(&bytes).into_owned())
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_databases_lines_are_taken_from_the_operator() {
        let is_taken = |namespace: &str, name: &str| {
            let text =
                format!("WARN reconcile{{controller=\"chronosdb\" namespace={namespace} name={name}}}: refused\n");
            let json = json!({"message": "refused", "span": {"name": name, "namespace": namespace}}).to_string();
            [text, json].map(|line| is_about(&line, "shop", &["orders".into(), "nightly".into()].into()))
        };
        assert_eq!([is_taken("shop", "orders"), is_taken("shop", "nightly")], [[true; 2]; 2]);
        assert_eq!([is_taken("shop", "orders-eu"), is_taken("shop-2", "orders")], [[false; 2]; 2]);
    }
}
