//! The pod template, with defaults under which a rollout drops no request.

use operator_core::{INSTANCE, digest};
use serde_json::{Value, json};

use super::metadata::{default_selector, selector};
use crate::{
    api::WebApp,
    manifest::overlay,
    names::{self, APP_LABEL, CONFIGURATION, TEMPLATE},
    observed::Observed,
};

/// Proxies learn late that a pod is terminating, so it keeps serving for this many seconds.
const PRE_STOP_SLEEP: u32 = 5;
/// With this policy, the status can quote the last line of a container that fails.
const QUOTE_LOG: &str = "FallbackToLogsOnError";

#[derive(Clone)]
pub(super) struct Template {
    pub(super) manifest: Value,
    pub(super) hash: String,
}

impl Template {
    pub(super) fn of(app: &WebApp, observed: &Observed) -> Self {
        let mut manifest = manifest(app, observed);
        // Fields that are unset stay out of the hash, so that a release which adds one restarts no app.
        operator_core::drop_nulls(&mut manifest);
        let mut hash = digest(&manifest);
        // Init containers of the first release lack this policy. They get it with the app's next rollout.
        let is_running = observed.deployment.as_ref().is_some_and(|it| it.pod_annotation(TEMPLATE) == Some(&hash))
            || observed.release.revisions.iter().any(|revision| revision.entry.hash == hash);
        if let Some(containers) = manifest["spec"].get_mut("initContainers").filter(|_| !is_running) {
            quote_logs(containers);
            hash = digest(&manifest);
        }
        manifest["metadata"]["annotations"][TEMPLATE] = hash.as_str().into();
        Self { manifest, hash }
    }

    pub(super) fn labels(&self) -> &Value {
        &self.manifest["metadata"]["labels"]
    }

    pub(super) fn pod(&self) -> &Value {
        &self.manifest["spec"]
    }
}

fn manifest(app: &WebApp, observed: &Observed) -> Value {
    let spec = &app.spec;
    let pod = json!({
        "initContainers": other_containers(app, spec.init_containers.as_deref()),
        "volumes": spec.volumes,
        "resources": spec.pod_resources,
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
    });
    let mut manifest = json!({"metadata": {"labels": labels(app, observed), "annotations": spec.pod_annotations}});
    manifest["spec"] = overlay(pod, &json!(spec.pod_settings));
    let mut containers = vec![container(app)];
    let mut extra = other_containers(app, spec.extra_containers.as_deref());
    quote_logs(&mut extra);
    containers.extend(extra.as_array_mut().map(std::mem::take).unwrap_or_default());
    manifest["spec"]["containers"] = containers.into();
    // Keep the last hash in two cases: the operator's watch was switched off, which would otherwise restart every such
    // app; or a required object is missing, so that no new pod could start.
    let last = match observed.release.revisions.last() {
        Some(newest) => newest.content.template["metadata"]["annotations"][CONFIGURATION].as_str(),
        None => observed.deployment.as_ref().and_then(|deployment| deployment.pod_annotation(CONFIGURATION)),
    };
    let present = observed.configuration.as_ref().filter(|it| it.is_complete || last.is_none()).map(|it| &*it.hash);
    let configuration = present.or(last).filter(|_| spec.restart_on_config_change == Some(true));
    manifest["metadata"]["annotations"][CONFIGURATION] = configuration.into();
    manifest
}

/// Pods with a selector of their own get no common label that they lack, since other objects may select by it.
fn labels(app: &WebApp, observed: &Observed) -> Value {
    let defaults = match app.spec.selector {
        Some(_) => json!({}),
        None => overlay(json!({INSTANCE: app.metadata.name}), &default_selector(app)["matchLabels"]),
    };
    let mut labels = overlay(overlay(defaults, &json!(app.spec.pod_labels)), &selector(app, observed)["matchLabels"]);
    labels[APP_LABEL] = names::app(app).into();
    labels
}

/// How others refer to the app's port: by its name, if it has one.
pub(super) fn port_reference(app: &WebApp) -> Value {
    match names::port(app) {
        "" => app.spec.port.into(),
        name => name.into(),
    }
}

fn container(app: &WebApp) -> Value {
    let spec = &app.spec;
    let requests = || json!({"requests": {"cpu": "50m", "memory": "64Mi"}});
    let container = json!({
        "name": names::container(app),
        "image": spec.image,
        "imagePullPolicy": spec.image_pull_policy,
        "command": spec.command,
        "args": spec.args,
        "env": spec.env,
        "envFrom": spec.env_from,
        "ports": ports(app),
        "resources": spec.resources.as_deref().cloned().unwrap_or_else(requests),
        "readinessProbe": unless_empty(spec.readiness_probe.as_deref().cloned().unwrap_or_else(|| port_is_open(app))),
        "livenessProbe": spec.liveness_probe,
        "startupProbe": spec.startup_probe,
        "lifecycle": lifecycle(app),
        "volumeMounts": spec.volume_mounts,
        "securityContext": container_security(app, spec.security_context.as_deref()),
        "terminationMessagePolicy": QUOTE_LOG,
    });
    overlay(container, &json!(spec.container_settings))
}

fn ports(app: &WebApp) -> Option<Vec<Value>> {
    let spec = &app.spec;
    let first = (spec.port > 0).then(|| (names::port(app), spec.port, &spec.port_settings));
    let extra =
        spec.extra_ports.iter().flatten().map(|it| (it.name.as_deref().unwrap_or_default(), it.port, &it.settings));
    let port = |(name, number, settings): (&str, u16, _)| {
        let name = Some(name).filter(|name| !name.is_empty());
        overlay(json!({"name": name, "containerPort": number, "protocol": "TCP"}), &json!(settings))
    };
    Some(first.into_iter().chain(extra).map(port).collect()).filter(|ports: &Vec<_>| !ports.is_empty())
}

fn port_is_open(app: &WebApp) -> Value {
    if app.spec.port == 0 || app.spec.port_settings.protocol.as_deref().is_some_and(|protocol| protocol != "TCP") {
        return Value::Null;
    }
    json!({"tcpSocket": {"port": port_reference(app)}, "periodSeconds": 2, "timeoutSeconds": 2, "failureThreshold": 5})
}

fn lifecycle(app: &WebApp) -> Value {
    // Half of a short grace period is left for the app itself.
    let seconds = app.spec.termination_grace_period_seconds.map_or(PRE_STOP_SLEEP, |all| PRE_STOP_SLEEP.min(all / 2));
    let serves = app.spec.port > 0 || names::services(app).next().is_some();
    let pause = if seconds > 0 && serves { json!({"preStop": {"sleep": {"seconds": seconds}}}) } else { Value::Null };
    let mut hooks = overlay(pause, app.spec.lifecycle.as_deref().unwrap_or(&Value::Null));
    hooks.as_object_mut().into_iter().for_each(|hooks| hooks.retain(|_, hook| *hook != json!({})));
    unless_empty(hooks)
}

/// `{}` switches a default off.
fn unless_empty(value: Value) -> Value {
    if value == json!({}) { Value::Null } else { value }
}

fn other_containers(app: &WebApp, given: Option<&Value>) -> Value {
    let mut containers = given.cloned().unwrap_or_default();
    for container in containers.as_array_mut().into_iter().flatten() {
        container["securityContext"] = container_security(app, container.get("securityContext"));
    }
    containers
}

fn quote_logs(containers: &mut Value) {
    for container in containers.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        container.entry("terminationMessagePolicy").or_insert(QUOTE_LOG.into());
    }
}

fn pod_security(app: &WebApp) -> Value {
    let restricted = || json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    let base = if app.spec.restricted == Some(true) { restricted() } else { Value::Null };
    overlay(base, app.spec.pod_security_context.as_deref().unwrap_or(&Value::Null))
}

fn container_security(app: &WebApp, given: Option<&Value>) -> Value {
    if app.spec.restricted != Some(true) {
        return given.cloned().unwrap_or_default();
    }
    let mut context = overlay(json!({"allowPrivilegeEscalation": false}), given.unwrap_or(&Value::Null));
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
