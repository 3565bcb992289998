//! Reads Kubernetes' objects into the lifecycle's plain values.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use chronosdb_api::time_of;
use chronosdb_protocol::pod::{BINARY_ON_VOLUME, UNFIT_VOLUME};
use k8s_openapi::{
    api::{apps::v1::StatefulSet, core::v1 as core},
    apimachinery::pkg::api::resource::Quantity,
};
use kube::ResourceExt;
use operator_core::{
    Object, Summary, Time,
    pod::{Phase, PodState, Trouble, reasons},
    quantity,
};

use crate::{
    lifecycle::{AgentFault, Claim, Pod, Resize, StatefulSetState},
    render::member::{self, AGENT_VOLUME, INSTALL_CONTAINER},
    state::{
        labels::{self, StringMap},
        names::{
            AGENT_IMAGE_ANNOTATION, CLASS_ANNOTATION, COMPONENT_LABEL, DATABASE_LABEL, DISCARD_ANNOTATION,
            DRAINED_ANNOTATION, ENGINE_CONTAINER, ENGINE_IMAGE_ANNOTATION, EVICTABLE_ANNOTATION, INCARNATION_LABEL,
            MEMBER_COMPONENT, MOVED_ANNOTATION, NUDGED_ANNOTATION, Names, RESIZED_ANNOTATION, REVISION_LABEL,
            SERVING_LABEL,
        },
        record::{Record, copies::RECORD_COPY_ANNOTATION},
    },
};

/// A member's pod and its IP address. `None` for any other pod.
pub fn pod(object: &Object) -> serde_json::Result<Option<(Pod, Option<String>)>> {
    let json: Box<serde_json::value::RawValue> = object.decode()?;
    let (found, state): (core::Pod, _) = (serde_json::from_str(json.get())?, PodState::summarize(json.get())?);
    let label = |name| found.labels().get(name).cloned().unwrap_or_default();
    let annotation = |name| found.annotations().get(name).cloned();
    let moment = |name| annotation(name).and_then(|text| text.parse::<Time>().ok());
    if label(COMPONENT_LABEL) != MEMBER_COMPONENT {
        return Ok(None);
    }
    let mut volumes = found.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    let has_agent_volume = volumes.any(|volume| volume.name == AGENT_VOLUME);
    let created = object.meta.created;
    let moved = moment(MOVED_ANNOTATION).unwrap_or(created);
    let deadline = found.metadata.deletion_timestamp.as_ref().map(time_of);
    let pod = Pod {
        uid: object.meta.uid.to_string(),
        created,
        owner: object.meta.owner.as_ref().map(|owner| owner.uid.to_string()),
        // Our own deletion may not show in the watch yet.
        deleted_by: deadline.or(object.meta.deleting.then_some(Time::MAX_UTC)),
        node: state.node.map(Into::into),
        running: state.phase == Phase::Running,
        has_process: etcd_container_status(&found)
            .is_some_and(|it| it.state.as_ref().is_some_and(|it| it.running.is_some())),
        ready: state.ready,
        has_been_ready: state.ready || has_been_ready(&found, state.ready_changed),
        memory_limit: memory_limit(&found),
        is_out_of_memory: (containers(&found).filter(|it| !it.ready).filter_map(last_termination))
            .any(|end| end.reason.as_deref() == Some("OOMKilled")),
        moved,
        changed: state.ready_changed.map_or(moved, |flipped| flipped.max(moved)),
        trouble: without_false_crash(&found, state.trouble.map(|boxed| *boxed)),
        incarnation: label(INCARNATION_LABEL).parse().ok(),
        revision: label(REVISION_LABEL),
        // Admission may rewrite a container's image, so the annotations say what we asked for.
        image: annotation(ENGINE_IMAGE_ANNOTATION).unwrap_or_default(),
        agent_image: annotation(AGENT_IMAGE_ANNOTATION).unwrap_or_default(),
        flags: (found.spec.iter().flat_map(|spec| &spec.containers).find(|it| it.name == ENGINE_CONTAINER))
            .and_then(|engine| engine.args.clone())
            .unwrap_or_default(),
        drained: (label(SERVING_LABEL) != "true").then(|| moment(DRAINED_ANNOTATION).unwrap_or(created)),
        nudged: moment(NUDGED_ANNOTATION),
        discards: annotation(DISCARD_ANNOTATION).unwrap_or_default().split(',').flat_map(str::parse).collect(),
        agent: None,
        engine: None,
        engine_error: None,
        agent_fault: agent_fault(&found),
        holds_node: has_agent_volume && annotation(EVICTABLE_ANNOTATION).is_none(),
    };
    Ok(Some((pod, found.status.and_then(|status| status.pod_ip))))
}

fn etcd_container_status(pod: &core::Pod) -> Option<&core::ContainerStatus> {
    pod.status.as_ref()?.container_statuses.as_ref()?.iter().find(|container| container.name == ENGINE_CONTAINER)
}

fn containers(pod: &core::Pod) -> impl Iterator<Item = &core::ContainerStatus> {
    pod.status
        .iter()
        .flat_map(|status| [&status.init_container_statuses, &status.container_statuses])
        .flatten()
        .flatten()
}

/// If readiness changed after the container started, the pod was ready at some point.
fn has_been_ready(pod: &core::Pod, ready_changed: Option<Time>) -> bool {
    let started = etcd_container_status(pod).and_then(|it| it.state.as_ref()?.running.as_ref()?.started_at.as_ref());
    started.is_some_and(|started| ready_changed > Some(time_of(started) + TimeDelta::seconds(1)))
}

fn memory_limit(pod: &core::Pod) -> Option<String> {
    let engine = pod.spec.as_ref()?.containers.iter().find(|container| container.name == ENGINE_CONTAINER)?;
    Some(engine.resources.as_ref()?.limits.as_ref()?.get("memory")?.0.clone())
}

fn last_termination(container: &core::ContainerStatus) -> Option<&core::ContainerStateTerminated> {
    [&container.state, &container.last_state].into_iter().find_map(|state| state.as_ref()?.terminated.as_ref())
}

fn agent_fault(pod: &core::Pod) -> Option<AgentFault> {
    let install = containers(pod).find(|container| container.name == INSTALL_CONTAINER).and_then(last_termination);
    if install.is_some_and(|end| end.exit_code == i32::from(UNFIT_VOLUME)) {
        return Some(AgentFault::UnfitVolume);
    }
    // Each container runtime words a missing executable differently, but all of them name its path.
    let engine =
        etcd_container_status(pod).filter(|it| it.state.as_ref().is_some_and(|state| state.running.is_none()))?;
    let waiting = engine.state.as_ref().and_then(|state| state.waiting.as_ref()?.message.as_ref());
    let mut messages = waiting.into_iter().chain(last_termination(engine).and_then(|end| end.message.as_ref()));
    messages.any(|message| message.contains(BINARY_ON_VOLUME)).then_some(AgentFault::Missing)
}

/// The agent exits with code 0 only when it is told to, which is not a crash. While a pod's new image cannot be pulled,
/// the kubelet alternates between showing the failed pull and that exit.
fn without_false_crash(pod: &core::Pod, shown: Option<Trouble>) -> Option<Trouble> {
    let end = etcd_container_status(pod).and_then(last_termination);
    if shown.as_ref().is_none_or(|shown| shown.reason != reasons::CRASHING) || end.is_none_or(|end| end.exit_code != 0)
    {
        return shown;
    }
    let is_moving = pod.annotations().contains_key(MOVED_ANNOTATION) && pod.metadata.deletion_timestamp.is_none();
    let image = pod.annotations().get(ENGINE_IMAGE_ANNOTATION).filter(|_| is_moving)?;
    let message = format!("image {image} has not started; the pod's Events say whether it can be pulled");
    Some(Trouble { reason: reasons::IMAGE_UNAVAILABLE, message })
}

pub fn claim(object: &Object, record_copy_serial: Option<u64>) -> serde_json::Result<Claim> {
    let found: core::PersistentVolumeClaim = object.decode()?;
    let annotations = found.metadata.annotations.unwrap_or_default();
    let (spec, status) = (found.spec.unwrap_or_default(), found.status.unwrap_or_default());
    Ok(Claim {
        uid: object.meta.uid.to_string(),
        created: object.meta.created,
        deleting: object.meta.deleting,
        bound: spec.volume_name.is_some(),
        owner: database_owner(&object.meta).map(Into::into),
        record_copy_serial,
        requested: requested(&spec),
        // The status shows a volume a moment later than the spec.
        capacity: storage(status.capacity.as_ref()).unwrap_or(requested(&spec)),
        resized: (annotations.get(RESIZED_ANNOTATION).and_then(|text| text.split_once(' ')))
            .filter(|(bytes, _)| bytes.parse() == Ok(requested(&spec)))
            .and_then(|(_, at)| at.parse().ok()),
        resize: resize(&status),
        names_class: annotations.contains_key(CLASS_ANNOTATION),
        class: spec.storage_class_name,
    })
}

fn resize(status: &core::PersistentVolumeClaimStatus) -> Option<Resize> {
    let condition = |name: &str| status.conditions.iter().flatten().find(|it| it.type_ == name && it.status == "True");
    let error = condition("ControllerResizeError").or(condition("NodeResizeError")).and_then(|it| it.message.clone());
    let mut states = status.allocated_resource_statuses.iter().flatten();
    let is_infeasible = states.any(|(_, state)| state.ends_with("Infeasible"));
    match error.or(is_infeasible.then(|| "its driver finds that size infeasible".into())) {
        Some(cause) => Some(Resize::Failed { cause }),
        None => Some(Resize::AwaitsMount {
            since: time_of(condition("FileSystemResizePending")?.last_transition_time.as_ref()?),
        }),
    }
}

/// The UID of the ChronosDB with which an object is deleted.
pub fn database_owner(meta: &operator_core::Meta) -> Option<&str> {
    meta.owner.as_ref().filter(|owner| &*owner.kind == "ChronosDB").map(|owner| &*owner.uid)
}

/// The StatefulSet's state, and the claim template that it was created with.
pub fn set(
    object: &Object,
    record: Option<&Record>,
    labels: &StringMap,
) -> serde_json::Result<(StatefulSetState, Option<core::PersistentVolumeClaim>)> {
    let found: StatefulSet = object.decode()?;
    let nudged = found.annotations().get(NUDGED_ANNOTATION).and_then(|text| text.parse().ok());
    let spec = found.spec.unwrap_or_default();
    let template = spec.template.metadata.unwrap_or_default();
    let holds = |found: &Option<BTreeMap<String, String>>, desired: BTreeMap<String, String>| {
        desired.iter().all(|(name, value)| found.as_ref().and_then(|found| found.get(name)) == Some(value))
    };
    let is_as_recorded = record.is_some_and(|record| {
        spec.replicas == Some(record.pod_count().into())
            && holds(&template.labels, member::record_labels(record))
            && holds(&template.annotations, member::record_annotations(record))
    });
    let is_seen = found.status.and_then(|status| status.observed_generation) == Some(object.meta.generation);
    let claim_template = spec.volume_claim_templates.into_iter().flatten().next();
    let claim = claim_template.as_ref().and_then(|claim| claim.spec.as_ref());
    let set = StatefulSetState {
        uid: object.meta.uid.to_string(),
        created: object.meta.created,
        owner: database_owner(&object.meta).map(Into::into),
        follows_record: is_as_recorded && is_seen && !object.meta.deleting,
        deleting: object.meta.deleting,
        nudged: nudged.unwrap_or(object.meta.created),
        volume_bytes: claim.map_or(0, requested),
        volume_class: claim.and_then(|claim| claim.storage_class_name.clone()),
        has_other_labels: claim_template
            .iter()
            .any(|it| labels::patch(labels, &StringMap::new(), &it.metadata).is_some()),
    };
    // A deleted StatefulSet may be recreated before the next observation, and must then get the new template.
    Ok((set, claim_template.filter(|_| !object.meta.deleting)))
}

fn requested(claim: &core::PersistentVolumeClaimSpec) -> u64 {
    storage(claim.resources.as_ref().and_then(|resources| resources.requests.as_ref())).unwrap_or(0)
}

fn storage(amounts: Option<&BTreeMap<String, Quantity>>) -> Option<u64> {
    quantity::units(&amounts?.get("storage")?.0)
}

/// Whether the claim's labels or annotations show that the operator created it for a database of this name.
pub fn was_made_for(claim: &core::PersistentVolumeClaim, names: &Names) -> bool {
    claim.annotations().contains_key(RECORD_COPY_ANNOTATION)
        || claim.labels().get(DATABASE_LABEL).is_some_and(|name| name == names.database())
}
