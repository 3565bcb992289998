//! A Deployment as a WebApp's spec.

use serde_json::{Value, json};

use super::{
    fields::Fields,
    input::Document,
    server::{self, Part},
};
use crate::{
    api::{ContainerSettings, PodSettings, PortSettings},
    names::{APP_LABEL, CONTAINER},
};

const POD: &str = "initContainers volumes imagePullSecrets serviceAccountName automountServiceAccountToken nodeSelector \
    tolerations affinity topologySpreadConstraints priorityClassName terminationGracePeriodSeconds";
const MAIN_CONTAINER: &str = "image imagePullPolicy command args env envFrom resources readinessProbe livenessProbe \
    startupProbe lifecycle volumeMounts securityContext";

pub(super) struct Workload {
    /// Without the ports.
    pub(super) spec: Value,
    /// The first container's, each as an entry of `extraPorts`.
    pub(super) ports: Vec<Value>,
    /// The paths of the fields that have no place.
    pub(super) left: Vec<String>,
    /// The paths of those that have no effect in a Deployment either.
    pub(super) idle: Vec<String>,
}

impl Workload {
    pub(super) fn of(document: &Document) -> Self {
        let Part { mut value, spec: mut deployment, mut left, .. } = Part::of(document, document.name());
        let mut spec =
            json!({"deploymentLabels": value["labels"].take(), "deploymentAnnotations": value["annotations"].take()});
        match deployment.take("replicas") {
            count if count == 0 => spec["suspended"] = true.into(),
            count if count == 1 => {}
            count => spec["replicas"] = count,
        }
        deployment.skip("paused", false);
        deployment.carry("selector strategy minReadySeconds progressDeadlineSeconds revisionHistoryLimit", &mut spec);

        let mut template = deployment.take_object("template");
        let (mut metadata, mut pod) = (template.take_object("metadata"), template.take_object("spec"));
        let mut labels = metadata.take_object("labels").into_value();
        if spec["selector"].is_null() {
            // Older versions of the API had this default.
            spec["selector"] = json!({"matchLabels": labels});
        }
        if let Some(labels) = labels.as_object_mut() {
            labels.retain(|key, value| key != APP_LABEL && spec["selector"]["matchLabels"][key] != *value);
        }
        (spec["podLabels"], spec["podAnnotations"]) = (labels, server::annotations(&mut metadata));

        pod.skip("restartPolicy", "Always");
        pod.carry_as("serviceAccount", "serviceAccountName", &mut spec);
        pod.carry(POD, &mut spec);
        pod.carry_as("securityContext", "podSecurityContext", &mut spec);
        pod.carry_as("resources", "podResources", &mut spec);
        pod.carry_all_of::<PodSettings>(&mut spec);

        let mut containers = pod.take_list("containers").into_iter();
        let ports = containers.next().map(|first| container(first, &mut spec, &mut left)).unwrap_or_default();
        spec["extraContainers"] = containers.map(Fields::into_value).collect();
        left.extend([deployment, template, pod].into_iter().flat_map(Fields::finish));
        let (misshapen, idle): (Vec<_>, _) =
            metadata.finish().into_iter().partition(|it| it.ends_with("labels") || it.ends_with("annotations"));
        Self { spec, ports, left: [left, misshapen].concat(), idle }
    }
}

/// Returns its ports.
fn container(mut container: Fields, spec: &mut Value, left: &mut Vec<String>) -> Vec<Value> {
    container.skip("name", CONTAINER);
    container.carry_as("name", "containerName", spec);
    container.carry(MAIN_CONTAINER, spec);
    container.carry_all_of::<ContainerSettings>(spec);
    let port = |mut given: Fields| {
        let mut port = json!({});
        given.skip("protocol", "TCP");
        given.skip("hostPort", 0);
        given.carry("name", &mut port);
        given.carry_as("containerPort", "port", &mut port);
        given.carry_all_of::<PortSettings>(&mut port);
        left.extend(given.finish());
        port
    };
    let ports = container.take_list("ports").into_iter().map(port).collect();
    left.extend(container.finish());
    ports
}
