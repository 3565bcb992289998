//! Warns of settings that are valid but unwise.

use std::time::Duration;

use chronosdb_api::{
    conditions::UNWISE_SETTINGS,
    database::DatabaseSpec,
    values::{Size, in_binary_units},
};
use k8s_openapi::api::core::v1::ResourceRequirements;
use operator_core::{Condition, quantity};

use crate::{lifecycle::ObservedState, state::record::Record};

/// The most that etcd's write-ahead log takes on a volume.
const LOG_BYTES: u64 = 400_000_000;
const LEAST_MEMORY: u64 = 64 << 20;

pub fn condition(spec: &DatabaseSpec, state: &ObservedState) -> Option<Condition> {
    let shorter = |time: Duration, minutes| time < Duration::from_mins(minutes);
    let found = [
        ("InvalidResources", invalid_resources("resources", spec.resources.as_ref())),
        (
            "InvalidResources",
            invalid_resources("backup.resources", spec.backup.as_ref().and_then(|it| it.resources.as_ref())),
        ),
        ("PlaintextWithoutAuth", plaintext(state)),
        ("ExternalUnprotected", unprotected(spec)),
        ("QuotaExceedsVolume", quota(spec, state)),
        ("LittleMemory", memory(spec)),
        (
            "HastyHealing",
            (spec.healing.replace_after.duration().is_some_and(|after| shorter(after, 1)))
                .then(|| "with healing.replaceAfter under 1m, a slow restart gets a member's volume deleted".into()),
        ),
        (
            "ShortCertificates",
            shorter(spec.tls.certificate_lifetime.duration(), 10)
                .then(|| "with tls.certificateLifetime under 10m, clients may not get each renewal in time".into()),
        ),
        ("VolumesLarger", larger_volumes(spec, state)),
    ];
    let (reasons, messages): (Vec<_>, Vec<String>) =
        found.into_iter().filter_map(|(reason, message)| Some((reason, message?))).unzip();
    Some(Condition::new(UNWISE_SETTINGS, true, reasons.first()?, messages.join("; ")))
}

/// Admission sees only amounts of memory. A worker's pod would be refused no sooner than the next backup.
fn invalid_resources(field: &str, resources: Option<&ResourceRequirements>) -> Option<String> {
    let ResourceRequirements { requests, limits, .. } = resources?;
    let amount = |text: &str| quantity::thousandths(text).filter(|amount| *amount >= 0);
    let mut all = [("requests", requests), ("limits", limits)]
        .into_iter()
        .flat_map(|(part, amounts)| amounts.iter().flatten().map(move |(name, given)| (part, name, &given.0)));
    all.find_map(|(part, name, given)| {
        let limit = limits.as_ref().and_then(|limits| limits.get(name)).map(|limit| &limit.0);
        let mistake = match (amount(given.trim()), limit) {
            (None, _) => "is no amount such as 500m or 512Mi".into(),
            (Some(asked), Some(limit)) if amount(limit.trim()).is_some_and(|limit| limit < asked) => {
                format!("is above its limit, {limit}")
            }
            _ => return None,
        };
        Some(format!("{field}.{part}.{name}, {given:.63}, {mistake}, so no pod can be made with it"))
    })
}

fn unprotected(spec: &DatabaseSpec) -> Option<String> {
    let has_backups = spec.backup.as_ref().is_some_and(|it| it.schedule.is_some() || it.is_continuous());
    (spec.external.as_ref().is_some_and(|it| !it.take_over) && !has_backups)
        .then(|| "nothing backs up the external etcd: set backup.schedule or backup.continuous".into())
}

fn plaintext(state: &ObservedState) -> Option<String> {
    // A new database that asks for authentication has it from its first start.
    let is_closed =
        |record: &&Record| record.auth_since.is_some() || (record.settings.auth && record.starting.is_some());
    state.record.as_ref().filter(|record| record.settings.plaintext && !is_closed(record))?;
    Some(
        "anyone who reaches the plaintext port has full control of the database, until auth.enabled is in effect"
            .into(),
    )
}

/// Reaching the quota only stops writes, and can be repaired. A full volume crashes the member.
fn quota(spec: &DatabaseSpec, state: &ObservedState) -> Option<String> {
    let in_force = state.record.as_ref().map(|record| record.settings.quota_bytes);
    let quota = spec.engine.quota.as_ref().map(Size::bytes).or(in_force)?;
    let capacities = state.claims.values().filter(|claim| claim.bound).map(|claim| claim.capacity);
    let volume = capacities.fold(spec.storage.size.bytes(), u64::min);
    let needed = quota.saturating_mul(2).saturating_add(LOG_BYTES);
    (quota > volume / 4 && needed > volume).then(|| {
        format!(
            "a volume of {} fills up before the quota of {} is reached and defragmented: lower engine.quota, or raise \
             storage.size to {}Gi",
            in_binary_units(volume),
            in_binary_units(quota),
            needed.div_ceil(1 << 30),
        )
    })
}

fn memory(spec: &DatabaseSpec) -> Option<String> {
    let limit = &spec.resources.as_ref()?.limits.as_ref()?.get("memory")?.0;
    (quantity::units(limit)? < LEAST_MEMORY).then(|| {
        format!("a memory limit of {limit} is too little for etcd, which then hangs or is killed; give it 256Mi")
    })
}

fn larger_volumes(spec: &DatabaseSpec, state: &ObservedState) -> Option<String> {
    let sizes = state.claims.values().filter(|claim| claim.bound).map(|claim| claim.requested.min(claim.capacity));
    // Taking a size back leaves a request a little above it.
    let largest = sizes.max().filter(|size| *size > spec.storage.size.bytes().saturating_add(1 << 30))?;
    Some(format!(
        "volumes do not shrink, so storage.size applies only to new ones, and one still has {}; with three or more \
         members, delete one claim at a time to have it replaced",
        in_binary_units(largest),
    ))
}
