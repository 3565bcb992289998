//! Keeps the default backup claim in step with `destination.volume`, as far as that loses no backup.

use chronosdb_api::{conditions::BACKUP_VOLUME_DIFFERS, destination::Destination, values::Size};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use operator_core::{Condition, quantity};

use super::steps::{PolicyPlan, PolicyStep};
use crate::{
    controllers::{database::observe::backups::ObservedBackups, shared::database_info::DatabaseInfo},
    lifecycle::LEAST_GROWTH,
    render::backup_volume,
};

pub fn plan(plan: &mut PolicyPlan, database: &DatabaseInfo, observed: &ObservedBackups) {
    let Some(claim) = &observed.default_claim else { return };
    let own = Some(database.destination()).filter(Destination::is_default_volume);
    if is_empty(claim) {
        let unfinished = observed.backups.iter().filter(|backup| !backup.phase().is_final());
        let asked = unfinished.filter_map(|it| it.own_destination.as_deref()).filter(|it| it.is_default_volume());
        let desired: Vec<_> = own
            .iter()
            .chain(asked)
            .map(|it| backup_volume::default_claim(&database.pod_config, &database.storage, it))
            .collect();
        // The next backup or the archiver creates the claim again.
        if !desired.is_empty() && !desired.iter().any(|desired| was_made_as(claim, desired)) {
            plan.steps.push(PolicyStep::DeleteEmptyClaim { version: claim.resource_version().unwrap_or_default() });
        }
        return;
    }
    let Some(volume) = own.map(|it| it.volume.unwrap_or_default()) else { return };
    let capacity = claim.status.as_ref().and_then(|status| status.capacity.as_ref()?.get("storage")).map(|it| &*it.0);
    let (name, bytes) = (claim.name_any(), capacity.and_then(quantity::units));
    let remedy = "create another claim, and name it in spec.backup.destination.volume.claimName";
    let mut difference = volume.storage_class_name.filter(|it| Some(it.as_str()) != class(claim)).map(|desired| {
        ("OtherClass", format!("{name} may hold backups, so it keeps its class. To move to {desired:?}, {remedy}"))
    });
    let refusal = |size: &Size| observed.resize_refusal.as_ref().filter(|it| it.0 == size.bytes()).map(|it| &it.1);
    let desired = volume.size.as_ref().unwrap_or(&database.storage.size).bytes();
    // This also lowers the request after a larger size could not be provided.
    if let Some(size) = volume.size.filter(|size| bytes.is_some_and(|bytes| bytes < size.bytes())) {
        let has = format!("{name} has {}, and not {}", capacity.unwrap_or_default(), size.as_str());
        match refusal(&size) {
            _ if request(claim) == Some(size.bytes()) => {
                difference = Some(("Resizing", format!("{has}{}", resize_messages(claim))))
            }
            Some(refusal) => {
                difference = Some(("ResizeRefused", format!("{has}: {refusal}. Allow the resize, or {remedy}")))
            }
            None => plan.steps.push(PolicyStep::ResizeClaim(size)),
        }
    } else if let Some(size) = bytes.and_then(|capacity| lowered_request(claim, capacity, desired)) {
        match refusal(&size) {
            Some(refusal) => {
                let text = format!("{name} still asks for an earlier, larger size: {refusal}. To fix that, {remedy}");
                difference = Some(("ResizeRefused", text));
            }
            None => plan.steps.push(PolicyStep::ResizeClaim(size)),
        }
    }
    plan.conditions.extend(difference.map(|(why, text)| Condition::new(BACKUP_VOLUME_DIFFERS, true, why, text)));
}

/// Takes back growth that the spec no longer wants. Growth that somebody else asked for is left to go on.
fn lowered_request(claim: &PersistentVolumeClaim, capacity: u64, desired: u64) -> Option<Size> {
    let ours = claim.annotations().get(backup_volume::RESIZED_TO)?.parse::<u64>().ok()?;
    let least = desired.max(capacity.saturating_add(LEAST_GROWTH));
    Size::try_from(least.to_string()).ok().filter(|_| request(claim) == Some(ours) && ours > least)
}

/// Whether the claim was never bound, and is not waiting for a volume with data, as it is when a namespace is restored.
fn is_empty(claim: &PersistentVolumeClaim) -> bool {
    claim.spec.as_ref().is_some_and(|spec| {
        spec.volume_name.as_deref().unwrap_or_default().is_empty()
            && spec.selector.is_none()
            && spec.data_source.is_none()
            && spec.data_source_ref.is_none()
    })
}

/// Admission may have set a class, so the original request is noted in an annotation. The first release noted nothing.
fn was_made_as(claim: &PersistentVolumeClaim, desired: &PersistentVolumeClaim) -> bool {
    match claim.annotations().get(backup_volume::REQUESTED) {
        Some(noted) => desired.annotations().get(backup_volume::REQUESTED) == Some(noted),
        None => request(claim) == request(desired) && class(claim) == class(desired),
    }
}

fn class(claim: &PersistentVolumeClaim) -> Option<&str> {
    claim.spec.as_ref()?.storage_class_name.as_deref()
}

fn request(claim: &PersistentVolumeClaim) -> Option<u64> {
    quantity::units(&claim.spec.as_ref()?.resources.as_ref()?.requests.as_ref()?.get("storage")?.0)
}

/// The resizer's or the kubelet's messages about the claim.
fn resize_messages(claim: &PersistentVolumeClaim) -> String {
    let conditions = claim.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.filter_map(|it| it.message.as_deref()).map(|message| format!(": {message}")).collect()
}
