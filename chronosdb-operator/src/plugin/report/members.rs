//! What the agents, the archiver and etcd itself say at this moment.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use chronosdb_etcd::{ctl, ports::METRICS_PORT};
use chronosdb_protocol::{Ordinal, pod::AGENT_PORT};
use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::{Resource, ResourceExt, core::Request};

use super::{
    bundle::Bundle,
    request::{AT_ONCE, answer},
    resources::is_member,
};
use crate::{
    plugin::{
        ctl::{etcdctl_command, exec},
        session::Session,
    },
    render::worker::Component,
    state::names::{COMPONENT_LABEL, Names},
};

pub async fn collect(session: &Session, names: &Names, pods: &[Pod], bundle: &mut Bundle) {
    let mut questions: Vec<(String, LocalBoxFuture<'_, Result<String>>)> = Vec::new();
    let is_archiver = |pod: &Pod| pod.labels().get(COMPONENT_LABEL) == Some(&Component::Archiver.to_string());
    for pod in pods.iter().filter(|pod| is_member(*pod) || is_archiver(pod)) {
        let name = pod.name_any();
        if pod.status.as_ref().is_none_or(|status| status.pod_ip.is_none()) {
            bundle.miss(&format!("state/{name}"), "its pod has not started");
            continue;
        }
        questions.push((format!("state/{name}/state.json"), get(session, pod, AGENT_PORT, "state").boxed_local()));
        if let Some(ordinal) = names.addresses().ordinal_of_pod(&name) {
            questions.extend([
                (format!("state/{name}/metrics.txt"), get(session, pod, METRICS_PORT, "metrics").boxed_local()),
                (format!("state/{name}/status.json"), etcdctl(session, names, ordinal, &ctl::STATUS).boxed_local()),
                (format!("state/{name}/members.json"), etcdctl(session, names, ordinal, &ctl::MEMBERS).boxed_local()),
            ]);
        }
    }
    let ask = async |(path, question): (String, LocalBoxFuture<'_, _>)| (path, answer(question).await);
    let mut answers = stream::iter(questions).map(ask).buffered(AT_ONCE);
    while let Some((path, text)) = answers.next().await {
        bundle.add_answer(&path, text);
    }
}

/// Through the API server's proxy.
async fn get(session: &Session, pod: &Pod, port: u16, path: &str) -> Result<String> {
    let pods = Request::new(Pod::url_path(&(), Some(&session.namespace)));
    let request = pods.get_subresource(&format!("proxy/{path}"), &format!("{}:{port}", pod.name_any()))?;
    Ok(session.client.request_text(request).await?)
}

async fn etcdctl(session: &Session, names: &Names, ordinal: Ordinal, arguments: &[&str]) -> Result<String> {
    let mut kubectl = exec(session, names, ordinal, false);
    kubectl.args(etcdctl_command(names, &[ordinal])).args(arguments).stdin(Stdio::null()).kill_on_drop(true);
    let output = kubectl.output().await.context("cannot run kubectl")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
