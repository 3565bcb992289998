//! The plan of a database: the lifecycle's decision, the certificates' needs, the children and the status, put together.

use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use operator_core::{Child, Health, Key, Meta, Plan, Time, digest};

use super::{Observed, children, metrics, status};
use crate::{
    api::{
        database::{ChronosDB, WhenDeleted},
        database_status::DatabaseStatus,
    },
    backup::upkeep::{self, Upkeep},
    config::Config,
    lifecycle::{self, Step, View, Wanted, World},
    names::Names,
    pki::{self, Files},
    record::{Record, Settings, Slot},
    seed,
    worker::pod::Site,
};

/// No watch shows a lost leader or a full database, so the members are asked this often.
const LOOK_EVERY: Duration = Duration::from_secs(10);
const DEFAULT_QUOTA_LIMIT: u64 = 2 << 30;

/// Each chain stops at its first failure, and the others go on: a stuck learner must not hold up backups, nor a
/// refused Secret the healing.
#[derive(Debug)]
pub(super) struct Chains(pub(super) Vec<Vec<Action>>);

#[derive(Debug)]
pub(super) enum Action {
    Lifecycle(Step),
    Upkeep(upkeep::Step),
    /// `over` is the Secret that the order was made from.
    Certificates {
        order: pki::Order,
        over: Option<Meta>,
    },
    /// Make the record or the CA Secret go with the resource, or outlive it.
    SetOwner {
        of: Kept,
        meta: Meta,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Kept {
    Record,
    Authorities,
}

pub(super) fn plan(
    config: &Config,
    database: &ChronosDB,
    observed: &Observed,
    now: Time,
) -> Plan<Chains, DatabaseStatus> {
    let world = &observed.world;
    let wanted = wanted(config, database, world);
    let decision = lifecycle::decide(&wanted, world, now);
    let view = View::new(&wanted, world, now).filter(|view| view.record.owner == wanted.uid);
    let certificates = view.map(|view| certificates(config, database, observed, &view)).unwrap_or_default();

    let health = certificates.problem.as_ref().filter(|_| !decision.health.is_stalled());
    let health = health.map_or(decision.health.clone(), |problem| Health::stalled("InvalidCA", problem));
    let mut plan = Plan::new(status::status(config, database, view.as_ref(), decision.phase), health);
    plan.conditions = status::conditions(&wanted, view.as_ref(), &decision, &certificates);
    plan.events = status::events(database.status.as_ref(), &plan.status, &plan.conditions);
    plan.gauges = metrics::gauges(database, view.as_ref(), &plan.status, &decision, &certificates);
    plan.wake_within(decision.wake.unwrap_or(LOOK_EVERY));
    let upkeep = report_backups(&mut plan, database, observed, now);
    let mut chains: Vec<Vec<Action>> = vec![decision.steps.into_iter().map(Action::Lifecycle).collect()];
    chains.extend(view.map(|_| ownership(&wanted, observed).collect()));
    if !wanted.paused {
        plan.children =
            view.and_then(|view| children::render(config, database, observed, &view)).map(|mut children| {
                children.extend(seed_job(config, database, world).map(|job| Child::new(&job).once()));
                children.extend(upkeep.children);
                children
            });
        let order = certificates.order.map(|order| {
            let is_for_leaves = matches!(order.target, pki::Target::Leaves { .. });
            let over = if is_for_leaves { &observed.leaves } else { &observed.authorities };
            Action::Certificates { order, over: over.as_ref().map(|secret| secret.meta.clone()) }
        });
        chains.insert(0, order.into_iter().collect());
        chains.extend(upkeep.steps.into_iter().map(|step| vec![Action::Upkeep(step)]));
    }
    chains.retain(|chain| !chain.is_empty());
    plan.steps.extend((!chains.is_empty()).then_some(Chains(chains)));
    plan
}

/// Adds what there is to say of the backups, and returns what there is to do for them.
fn report_backups(
    plan: &mut Plan<Chains, DatabaseStatus>,
    database: &ChronosDB,
    observed: &Observed,
    now: Time,
) -> Upkeep {
    let Some((subject, observed)) = &observed.upkeep else { return Upkeep::default() };
    let before = database.status.as_ref().and_then(|status| status.backup.clone()).unwrap_or_default();
    let mut upkeep = upkeep::plan(subject, &before, observed, now);
    plan.status.backup = Some(upkeep.summary.clone()).filter(|summary| *summary != Default::default());
    plan.conditions.append(&mut upkeep.conditions);
    plan.gauges.append(&mut upkeep.gauges);
    plan.wake_within(upkeep.wake.unwrap_or(LOOK_EVERY));
    if let Some(stall) = upkeep.stall.take() {
        plan.health = stall;
    }
    upkeep
}

fn wanted(config: &Config, database: &ChronosDB, world: &World) -> Wanted {
    let spec = &database.spec;
    let record = world.newer_copy.as_ref().or(world.record.as_ref()).filter(|record| record.cluster.is_some());
    let upgrading =
        record.and_then(Record::active_upgrade).into_iter().flat_map(|upgrade| [&upgrade.to, &upgrade.from]);
    let pinned = upgrading.chain(record.map(|record| &record.engine));
    // A volume that has not grown to the size must still hold the quota.
    let capacities = world.claims.values().filter(|claim| claim.bound).map(|claim| claim.capacity);
    let default_quota = (capacities.fold(spec.storage.size.bytes(), u64::min) / 4).min(DEFAULT_QUOTA_LIMIT);
    Wanted {
        names: Names(Key::of(database)),
        uid: database.uid().unwrap_or_default(),
        generation: database.metadata.generation.unwrap_or_default(),
        replicas: spec.replicas.clamp(1, Slot::MOST.into()) as u8,
        paused: spec.paused,
        hibernated: spec.hibernated,
        restores_first: spec.restore_from.is_some(),
        engine: config.catalog.resolve(
            &spec.version,
            spec.image_repository.as_deref(),
            &config.engine_repository,
            pinned,
        ),
        agent_image: config.agent_image.clone(),
        settings: Settings {
            resources: spec.resources.clone(),
            placement: spec.placement.clone(),
            pod_labels: spec.pod_labels.clone(),
            pod_annotations: spec.pod_annotations.clone(),
            image_pull_secrets: spec.image_pull_secrets.clone(),
            quota_bytes: spec.engine.quota.as_ref().map_or(default_quota, |quota| quota.bytes()),
            compact_after_seconds: spec.engine.compact_after.duration().map(|after| after.as_secs()),
            extra_flags: spec.engine.extra_flags.clone(),
            restarted_at: spec.restarted_at.clone(),
        },
        volume_size: spec.storage.size.clone(),
        volume_class: spec.storage.storage_class_name.clone(),
        owns_volumes: spec.storage.when_deleted == WhenDeleted::Delete,
        backup_first: spec.upgrade.backup_first,
        member_timeout: spec.upgrade.member_timeout.duration(),
        replace_after: spec.healing.replace_after.duration(),
    }
}

fn certificates(config: &Config, database: &ChronosDB, observed: &Observed, view: &View<'_>) -> pki::Outlook {
    let none = Files::default();
    let (authorities, leaves) = (observed.authorities.as_ref(), observed.leaves.as_ref());
    // A pod that is not running yet will start with the files as they are then.
    let is_in_step = |pod: &lifecycle::Pod| match pod.agent.as_ref().zip(view.world.certificates.as_ref()) {
        Some((agent, wanted)) => {
            agent.mounted == wanted.files && agent.loaded_trust.as_ref().is_none_or(|it| *it == wanted.trust)
        }
        None => pod.node.is_none(),
    };
    let situation = pki::Situation {
        names: &view.wanted.names,
        spec: &database.spec.tls,
        cluster_domain: &config.cluster_domain,
        incarnation: view.record.cluster.as_ref().map(|cluster| &cluster.incarnation),
        authorities: authorities.map_or(&none, |secret| &secret.files),
        rotated_at: authorities.and_then(|secret| secret.rotation.as_deref()),
        leaves: leaves.map_or(&none, |secret| &secret.files),
        staged_at: leaves.and_then(|secret| secret.rotation.as_ref()?.parse().ok()),
        brought: observed.brought.as_ref(),
        members_are_in_step: view.world.pods.values().all(is_in_step),
        now: view.now,
    };
    situation.outlook()
}

fn ownership(wanted: &Wanted, observed: &Observed) -> impl Iterator<Item = Action> {
    let authorities = observed.authorities.as_ref().map(|secret| (Kept::Authorities, &secret.meta));
    let kept = observed.record_meta.as_ref().map(|meta| (Kept::Record, meta)).into_iter().chain(authorities);
    let owner = wanted.owns_volumes.then_some(wanted.uid.as_str());
    let may_change = !wanted.paused || owner.is_none();
    kept.filter(move |(_, meta)| may_change && super::objects::database_owner(meta) != owner)
        .map(|(of, meta)| Action::SetOwner { of, meta: meta.clone() })
}

/// What the pods that back up, restore and seed need to know.
pub fn site(config: &Config, database: &ChronosDB, record: &Record) -> Site {
    Site {
        namespace: database.namespace().unwrap_or_default(),
        database: database.name_any(),
        engine_image: record.engine.image.clone(),
        // These pods take orders that an older agent may not understand.
        agent_image: config.agent_image.clone(),
        agent_pull_policy: Some(config.agent_pull_policy.clone()),
        image_pull_secrets: record.settings.image_pull_secrets.clone(),
        member_placement: record.settings.placement.clone(),
        policy: database.spec.backup.clone().unwrap_or_default(),
    }
}

/// The Job that gives a new database its first volume. Its name covers all that it depends on, so that a corrected
/// spec starts another, and a result is never taken for that of another claim.
pub(super) fn seed_job(config: &Config, database: &ChronosDB, world: &World) -> Option<Job> {
    let record = world.record.as_ref().filter(|record| record.cluster.is_none() && record.restore.is_none())?;
    let claim =
        world.claims.get(&Slot::FIRST).filter(|claim| !claim.deleting && database.spec.restore_from.is_none())?;
    let attempt = digest(&(&record.owner, &claim.uid, &record.engine.image, &config.agent_image, &record.revision));
    Some(seed::empty_job(&site(config, database, record), &format!("{}-seed-{attempt:.8}", database.name_any()), 1))
}
