//! The canary and the `preDeploy` Job: a revision's pods outside the app's own Deployment.

use operator_core::Child;
use serde_json::{Value, json};

use crate::{
    api::{PreDeploy, WebApp},
    manifest::{items, overlay},
    names::{self, APP_LABEL, CANARY_LABEL, DEPLOYMENT, GUEST_OF, JOB, SERVICE, TRIAL_NUMBER},
    observed::{Deployment, StoredRevision},
    plan::{deployment::all_at_once, metadata::child, pull_policy},
    release::facts::CanarySize,
};

/// A proxy can learn of a new weight before it learns of the pod that earned it.
const SETTLE_SECONDS: u32 = 2;
/// No controller sets this condition, so a Job's pod is never ready, and no Service of anybody's sends to it.
const NEVER_READY: &str = "web.novacraft.com/serves-requests";
/// What only a container that serves has.
const OF_SERVERS: [&str; 5] = ["ports", "readinessProbe", "livenessProbe", "startupProbe", "lifecycle"];

pub(super) fn canary(app: &WebApp, revision: &StoredRevision, size: CanarySize, live: Option<&Deployment>) -> Child {
    let mut template = template(app, revision, size.is_isolated);
    pull_policy::follow_images(&mut template, live);
    template["metadata"]["labels"][CANARY_LABEL] = names::app(app).into();
    template["metadata"]["annotations"][TRIAL_NUMBER] = revision.entry.number.to_string().into();
    let spec = json!({
        "replicas": size.replicas,
        "selector": {"matchLabels": {CANARY_LABEL: names::app(app)}},
        "strategy": all_at_once(),
        "minReadySeconds": app.spec.min_ready_seconds.unwrap_or(0).max(SETTLE_SECONDS),
        "progressDeadlineSeconds": app.spec.progress_deadline().saturating_add(SETTLE_SECONDS).min(i32::MAX.cast_unsigned()),
        "revisionHistoryLimit": 0,
        "template": template,
    });
    child(DEPLOYMENT, app, &names::canary(app), (&app.spec.deployment_labels, &None), spec)
}

/// It has the ports of `main`, the app's first Service as the revision would have it, and its labels, by which a
/// monitor may find the pods.
pub(super) fn canary_service(app: &WebApp, main: &Child) -> Child {
    let port = |port: &Value| overlay(port.clone(), &json!({"nodePort": null}));
    let ports: Value = items(&main.manifest()["spec"]["ports"]).iter().map(port).collect();
    let headless = items(&ports).is_empty().then_some("None");
    let spec = json!({"selector": {CANARY_LABEL: names::app(app)}, "ports": ports, "clusterIP": headless});
    let labels = names::services(app).next().and_then(|(_, service)| service.labels.clone());
    child(SERVICE, app, &names::canary(app), (&labels, &None), spec)
}

pub(super) fn job(app: &WebApp, revision: &StoredRevision, pre_deploy: &PreDeploy, timeout_seconds: i64) -> Child {
    let mut template = template(app, revision, true);
    let pod = &mut template["spec"];
    let mut containers = items(&pod["containers"]).to_vec().into_iter();
    let mut main = containers.next().unwrap_or_default();
    OF_SERVERS.iter().for_each(|field| main[field] = Value::Null);
    if let Some(command) = &pre_deploy.command {
        main["command"] = json!(command);
    }
    (main["args"], main["terminationMessagePolicy"]) = (json!(pre_deploy.args), "FallbackToLogsOnError".into());
    // The other containers, such as a database's proxy, run beside it and end with it.
    let sidecars = containers.map(|container| overlay(container, &json!({"restartPolicy": "Always"})));
    let mut others: Vec<_> = items(&pod["initContainers"]).iter().cloned().chain(sidecars).collect();
    for port in others.iter_mut().filter_map(|it| it.get_mut("ports")?.as_array_mut()).flatten() {
        port["hostPort"] = Value::Null;
    }
    let own = json!({"containers": [main], "initContainers": others, "restartPolicy": "Never", "readinessGates": [{"conditionType": NEVER_READY}]});
    *pod = overlay(pod.take(), &own);
    let spec = json!({"backoffLimit": 0, "activeDeadlineSeconds": timeout_seconds, "template": template});
    child(JOB, app, &names::job(app, revision.entry.number), (&None, &None), spec).once()
}

/// The pods keep all of the user's labels, so that the same policies apply to them.
fn template(app: &WebApp, revision: &StoredRevision, is_isolated: bool) -> Value {
    let mut template = revision.content.template.clone();
    template["metadata"]["annotations"][GUEST_OF] = names::app(app).into();
    if is_isolated {
        template["metadata"]["labels"][APP_LABEL] = names::isolated(app).into();
    }
    template
}
