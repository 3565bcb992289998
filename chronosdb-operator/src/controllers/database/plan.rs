//! Puts a ChronosDB's plan together from the lifecycle's decision, the certificates, the users, the backup policy, the
//! children and the status. Pure.

pub mod backup_policy;

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::Duration,
};

use chronosdb_api::{ChronosDB, conditions, database_status::DatabaseStatus};
use chronosdb_protocol::tls_files::TlsFiles;
use kube::ResourceExt;
use operator_core::{Child, Health, Meta, Plan, Time};

use self::backup_policy::steps::{PolicyPlan, PolicyStep};
use super::{
    auth::{self, AuthStep},
    desired, external, jobs,
    observe::{Observed, objects},
    relabel::{self, Relabel},
    report::{advice, headline, metrics},
};
use crate::{
    config::Config,
    controllers::database,
    lifecycle::{self, Decision, DesiredState, OwnerChange, Pod, Step, View},
    pki::{CertificatePlan, CertificateState, SecretUpdate, TargetSecret},
    render,
    state::job_names::archiver_name,
};

/// No watch shows a lost leader or a full database, so the members are asked this often.
const POLL_EVERY: Duration = Duration::from_secs(10);

/// Independent lists of actions. Each chain stops at its first failure while the others go on: a stuck learner must not
/// hold up backups, and a refused Secret must not hold up healing.
#[derive(Debug)]
pub struct Chains(pub Vec<Vec<Action>>);

#[derive(Debug)]
pub enum Action {
    Lifecycle(Step),
    BackupPolicy(PolicyStep),
    /// Writes a Secret. `over` is the existing Secret that the update was planned from.
    Certificates {
        update: SecretUpdate,
        over: Option<Meta>,
    },
    Auth(AuthStep),
    Relabel(Relabel),
    /// Sets whether the record, the CA Secret or the user list is deleted with the ChronosDB.
    SetOwner {
        of: Kept,
        meta: Meta,
        owner: OwnerChange,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Kept {
    Record,
    Secret,
}

pub fn plan(config: &Config, database: &ChronosDB, observed: &Observed, now: Time) -> Plan<Chains, DatabaseStatus> {
    let state = &observed.state;
    let mut desired = desired::desired_state(config, database, state, now);
    let is_ours = |view: &View<'_>| view.record.owner == view.desired.uid;
    // An external database gets certificates and Services when it first begins a take-over.
    let has_no_members = |view: &View<'_>| view.is_external() && state.claims.is_empty();
    let certificates = View::new(&desired, state, now).filter(|view| is_ours(view) && !has_no_members(view));
    let certificates =
        certificates.map(|view| self::certificates(config, database, observed, &view)).unwrap_or_default();
    desired.certificate_is_ending = certificates.is_ending;
    let decision = lifecycle::decide(&desired, state, now);
    let view = View::new(&desired, state, now).filter(is_ours);

    let mut plan = report(config, database, &desired, view.as_ref(), &decision, &certificates);
    plan.wake_within(next_poll(&desired.uid, now));
    view.iter().for_each(|view| external::report(&mut plan, database, view));
    let mut policy = report_backups(&mut plan, database, observed, now);
    // A restore's lock stops the lifecycle, so the lifecycle must apply a corrected spec first.
    if policy.begins_restore && !decision.steps.is_empty() {
        policy.children.retain(|child| child.name() == archiver_name(desired.names.database()));
    }
    if let Some(view) = view.as_ref().filter(|view| !view.is_external()) {
        plan.conditions.extend(auth::report::conditions(database, view, &observed.auth));
        plan.gauges.extend(auth::report::gauges(view, &observed.auth));
        let unready =
            auth::report::health(database, view, &observed.auth).filter(|_| plan.health.is_ready() && !desired.paused);
        plan.health = unready.unwrap_or(plan.health);
    }
    plan.conditions.extend(advice::condition(&database.spec, state));
    headline::complete(&mut plan.health, &plan.status, &plan.conditions, view.as_ref());
    plan.events = database::report::events(database.status.as_ref(), &plan.status, &plan.conditions);

    let mut chains: Vec<Vec<Action>> = vec![decision.steps.into_iter().map(Action::Lifecycle).collect()];
    chains.extend(view.map(|_| ownership(&desired, observed).collect()));
    if !desired.paused {
        let members = view.and_then(|view| match &observed.leaves {
            Some(leaves) => {
                render::database::render(config, database, &leaves.files, observed.claim_template.as_ref(), &view)
            }
            None => view
                .is_external()
                .then(|| Vec::from_iter(render::database::for_workers(config, database, &desired.names))),
        });
        policy.children.extend(view.and_then(|view| external::probe(config, database, &view)));
        let inspections = view.iter().flat_map(|view| {
            lifecycle::to_inspect(view).filter_map(move |ordinal| jobs::inspection(config, database, view, ordinal))
        });
        let jobs = jobs::first_volume_job(config, database, state).into_iter().chain(inspections);
        let jobs =
            jobs.filter(|job| !observed.collected_jobs.contains(&job.name_any())).map(|job| Child::new(&job).once());
        plan.children = members.map(|members| members.into_iter().chain(jobs).chain(policy.children).collect());
        chains.insert(0, certificates.update.map(|update| issue(update, observed)).into_iter().collect());
        // Labels go first: an admission policy that demands a label refuses every other change to an object without it.
        let pod_labels = view.map_or(&desired.settings.pod_labels, |view| &view.record.settings.pod_labels);
        let relabels = relabel::plan(&database.spec.labels, pod_labels, &observed.labelled);
        chains.splice(0..0, relabels.into_iter().map(|relabel| vec![Action::Relabel(relabel)]));
        let users = view.iter().flat_map(|view| auth::plan(database, view, &observed.auth));
        chains.extend(users.map(|chain| chain.into_iter().map(Action::Auth).collect()));
        chains.extend(policy.steps.into_iter().map(|step| vec![Action::BackupPolicy(step)]));
    }
    chains.retain(|chain| !chain.is_empty());
    plan.steps.extend((!chains.is_empty()).then_some(Chains(chains)));
    plan
}

/// Each database has its own moment in the period. Otherwise those that started together, as all do after a restart,
/// would stay together, and a change would have to wait behind them.
fn next_poll(uid: &str, now: Time) -> Duration {
    let period = POLL_EVERY.as_secs() * 1000;
    let offset = BuildHasherDefault::<DefaultHasher>::default().hash_one(uid) % period;
    POLL_EVERY - Duration::from_millis((now.timestamp_millis().unsigned_abs() + offset) % period)
}

/// A plan with the members' status, conditions and gauges, and no steps yet.
fn report(
    config: &Config,
    database: &ChronosDB,
    desired: &DesiredState,
    view: Option<&View<'_>>,
    decision: &Decision,
    certificates: &CertificatePlan,
) -> Plan<Chains, DatabaseStatus> {
    let health = match &certificates.problem {
        Some(problem) if !decision.health.is_stalled() => Health::stalled("InvalidCA", problem),
        _ => decision.health.clone(),
    };
    let mut plan = Plan::new(database::report::status(config, database, view, decision.phase), health);
    plan.conditions = database::report::conditions(desired, view, decision, certificates);
    plan.unknown.extend(view.is_some_and(View::is_quorum_unknown).then_some(conditions::AVAILABLE));
    plan.gauges = metrics::gauges(database, view, &plan.status, decision, certificates);
    plan.wake = decision.wake;
    plan
}

/// Adds the backups' status, conditions and gauges to `plan`, and returns the backup policy's steps and children.
fn report_backups(
    plan: &mut Plan<Chains, DatabaseStatus>,
    database: &ChronosDB,
    observed: &Observed,
    now: Time,
) -> PolicyPlan {
    let Some((info, observed)) = &observed.backups else { return PolicyPlan::default() };
    let before = database.status.as_ref().and_then(|status| status.backup.clone()).unwrap_or_default();
    let mut policy = backup_policy::plan(info, &before, observed, now);
    plan.status.backup = Some(policy.summary.clone()).filter(|summary| *summary != Default::default());
    plan.conditions.append(&mut policy.conditions);
    plan.unknown.append(&mut policy.unknown);
    plan.gauges.append(&mut policy.gauges);
    policy.wake.inspect(|delay| plan.wake_within(*delay));
    if let Some(stall) = policy.stall.take() {
        plan.health = stall;
    }
    policy
}

fn certificates(config: &Config, database: &ChronosDB, observed: &Observed, view: &View<'_>) -> CertificatePlan {
    let none = TlsFiles::default();
    let (authorities, leaves) = (observed.authorities.as_ref(), observed.leaves.as_ref());
    // A pod that is not running yet will start with the files as they are then.
    let is_in_step = |pod: &Pod| match pod.agent.as_ref().zip(view.observed.certificates.as_ref()) {
        Some((agent, desired)) => {
            agent.mounted == desired.files && agent.loaded_trust.as_ref().is_none_or(|it| *it == desired.trust)
        }
        None => pod.node.is_none(),
    };
    let state = CertificateState {
        names: &view.desired.names,
        spec: &database.spec.tls,
        cluster_domain: &config.cluster_domain,
        incarnation: view.record.cluster.as_ref().map(|cluster| &cluster.incarnation),
        access: view.record.settings.access(),
        authorities: authorities.map_or(&none, |secret| &secret.files),
        rotated_at: authorities.and_then(|secret| secret.rotation.as_deref()),
        leaves: leaves.map_or(&none, |secret| &secret.files),
        staged_at: leaves.and_then(|secret| secret.rotation.as_ref()?.parse().ok()),
        user_ca: observed.user_ca.as_ref(),
        members_are_in_step: view.observed.pods.values().all(is_in_step),
        now: view.now,
    };
    state.certificate_plan()
}

fn issue(update: SecretUpdate, observed: &Observed) -> Action {
    let over = match update.target {
        TargetSecret::Authorities { .. } => &observed.authorities,
        TargetSecret::Leaves { .. } => &observed.leaves,
    };
    Action::Certificates { update, over: over.as_ref().map(|secret| secret.meta.clone()) }
}

fn ownership(desired: &DesiredState, observed: &Observed) -> impl Iterator<Item = Action> {
    let secrets = observed.authorities.iter().map(|it| &it.meta).chain(observed.auth.list.iter().map(|it| &it.meta));
    let kept =
        observed.record_meta.iter().map(|meta| (Kept::Record, meta)).chain(secrets.map(|meta| (Kept::Secret, meta)));
    // Owners are removed even while paused: a user who has asked to keep the data must not lose it.
    let may_change = !desired.paused || !desired.owns_volumes;
    kept.filter(move |_| may_change).filter_map(|(of, meta)| {
        Some(Action::SetOwner {
            of,
            meta: meta.clone(),
            owner: OwnerChange::of(desired, objects::database_owner(meta))?,
        })
    })
}
