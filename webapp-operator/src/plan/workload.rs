//! The Deployment, with defaults under which a rollout drops no request.

use operator_core::{Child, INSTANCE, digest};
use serde_json::{Value, json};

use super::metadata::{child, legacy_selector, selector};
use crate::{
    api::WebApp,
    observed::{APP_LABEL, CONFIGURATION, CONTAINER, DEPLOYMENT, Observed, TEMPLATE},
};

pub(super) const PORT_NAME: &str = "http";
/// Proxies learn late that a pod is terminating, so it keeps serving for this many seconds.
const PRE_STOP_SLEEP: u32 = 5;
const PROGRESS_DEADLINE: u32 = 600;

pub(super) struct Template {
    pub(super) manifest: Value,
    pub(super) hash: String,
}

pub(super) fn deployment(app: &WebApp, observed: &Observed, template: Value, replicas: u32) -> Child {
    // A selector cannot be changed, and deleting the Deployment for its sake would stop the app.
    let live = observed.deployment.as_ref().map(|deployment| &deployment.spec.selector.match_labels);
    let is_legacy = live.is_some_and(|labels| !labels.contains_key(APP_LABEL));
    let surge_first = || json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": 0}});
    let mut spec = json!({
        "replicas": replicas,
        "selector": {"matchLabels": if is_legacy { legacy_selector(app) } else { selector(app) }},
        "strategy": app.spec.strategy.as_deref().cloned().unwrap_or_else(surge_first),
        "minReadySeconds": app.spec.min_ready_seconds,
        "progressDeadlineSeconds": app.spec.min_ready_seconds.map(|seconds| PROGRESS_DEADLINE + seconds),
    });
    spec["template"] = template;
    child(DEPLOYMENT, app, None, spec)
}

pub(super) fn template(app: &WebApp, observed: &Observed) -> Template {
    let spec = &app.spec;
    let labels = overlay(json!({INSTANCE: app.metadata.name}), Some(&json!(spec.pod_labels)));
    let mut manifest = json!({
        "metadata": {"labels": overlay(labels, Some(&selector(app))), "annotations": spec.pod_annotations},
        "spec": {
            "initContainers": init_containers(app),
            "volumes": spec.volumes,
            "imagePullSecrets": spec.image_pull_secrets,
            "serviceAccountName": spec.service_account_name,
            // The API server fills each of these two from the other, so both must be ours for the account to be removed.
            "serviceAccount": spec.service_account_name,
            "automountServiceAccountToken": spec.automount_service_account_token,
            "securityContext": pod_security(app),
            "nodeSelector": spec.node_selector,
            "tolerations": spec.tolerations,
            "affinity": spec.affinity,
            "topologySpreadConstraints": spread(app),
            "priorityClassName": spec.priority_class_name,
            "terminationGracePeriodSeconds": spec.termination_grace_period_seconds,
        },
    });
    manifest["spec"]["containers"] = vec![container(app)].into();
    // Keep the last hash in two cases: the operator's watch was switched off, which would otherwise restart every such
    // app; or a required object is missing, so that no new pod could start.
    let last = observed.deployment.as_ref().and_then(|deployment| deployment.pod_annotation(CONFIGURATION));
    let present = observed.configuration.as_ref().filter(|it| it.is_complete || last.is_none()).map(|it| &*it.hash);
    let configuration = present.or(last).filter(|_| spec.restart_on_config_change == Some(true));
    manifest["metadata"]["annotations"][CONFIGURATION] = configuration.into();

    // Fields that are unset stay out of the hash, so that a release which adds one restarts no app.
    operator_core::drop_nulls(&mut manifest);
    let hash = digest(&manifest);
    manifest["metadata"]["annotations"][TEMPLATE] = hash.as_str().into();
    Template { manifest, hash }
}

fn container(app: &WebApp) -> Value {
    let spec = &app.spec;
    let requests = || json!({"requests": {"cpu": "50m", "memory": "64Mi"}});
    let port_is_open =
        || json!({"tcpSocket": {"port": PORT_NAME}, "periodSeconds": 2, "timeoutSeconds": 2, "failureThreshold": 5});
    json!({
        "name": CONTAINER,
        "image": spec.image,
        "imagePullPolicy": spec.image_pull_policy,
        "command": spec.command,
        "args": spec.args,
        "env": spec.env,
        "envFrom": spec.env_from,
        "ports": [{"name": PORT_NAME, "containerPort": spec.port, "protocol": "TCP"}],
        "resources": spec.resources.as_deref().cloned().unwrap_or_else(requests),
        "readinessProbe": spec.readiness_probe.as_deref().cloned().unwrap_or_else(port_is_open),
        "livenessProbe": spec.liveness_probe,
        "startupProbe": spec.startup_probe,
        "lifecycle": lifecycle(app),
        "volumeMounts": spec.volume_mounts,
        "securityContext": container_security(app, spec.security_context.as_deref()),
        // So that the status can quote the last line of a container that crashes.
        "terminationMessagePolicy": "FallbackToLogsOnError",
    })
}

fn lifecycle(app: &WebApp) -> Value {
    // Half of a short grace period is left for the app itself.
    let seconds = app.spec.termination_grace_period_seconds.map_or(PRE_STOP_SLEEP, |all| PRE_STOP_SLEEP.min(all / 2));
    let pause = if seconds > 0 { json!({"preStop": {"sleep": {"seconds": seconds}}}) } else { Value::Null };
    overlay(pause, app.spec.lifecycle.as_deref())
}

fn init_containers(app: &WebApp) -> Option<Value> {
    let mut containers = app.spec.init_containers.as_deref()?.clone();
    for container in containers.as_array_mut()? {
        container["securityContext"] = container_security(app, container.get("securityContext"));
    }
    Some(containers)
}

fn pod_security(app: &WebApp) -> Value {
    let restricted = || json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    let base = if app.spec.restricted == Some(true) { restricted() } else { Value::Null };
    overlay(base, app.spec.pod_security_context.as_deref())
}

fn container_security(app: &WebApp, given: Option<&Value>) -> Value {
    if app.spec.restricted != Some(true) {
        return given.cloned().unwrap_or_default();
    }
    let mut context = overlay(json!({"allowPrivilegeEscalation": false}), given);
    context["capabilities"]["drop"] = json!(["ALL"]);
    context
}

fn spread(app: &WebApp) -> Value {
    // Not over zones too: the scheduler gives no score at all to a node that lacks one of the keys. Only pods of one
    // version are compared, or the old ones would decide where the new ones go.
    let over_nodes = || {
        json!([{
            "topologyKey": "kubernetes.io/hostname",
            "maxSkew": 1,
            "whenUnsatisfiable": "ScheduleAnyway",
            "matchLabelKeys": ["pod-template-hash"],
        }])
    };
    let mut constraints = app.spec.topology_spread_constraints.as_deref().cloned().unwrap_or_else(over_nodes);
    for constraint in constraints.as_array_mut().into_iter().flatten().filter(|it| it["labelSelector"].is_null()) {
        constraint["labelSelector"] = json!({"matchLabels": {APP_LABEL: app.metadata.name}});
    }
    constraints
}

/// `base`, with the fields of `given` in place of its own.
fn overlay(mut base: Value, given: Option<&Value>) -> Value {
    for (name, value) in given.and_then(Value::as_object).into_iter().flatten() {
        base[name] = value.clone();
    }
    base
}
