//! Runs the archiver, gives it the base backups that it needs, and reports its window.

use chrono::TimeDelta;
use chronosdb_api::{
    backup::BackupPhase,
    conditions::ARCHIVING,
    policy::{DatabaseBackupStatus, Window},
    time_of,
};
use chronosdb_protocol::jobs::archive::ArchiverState;
use chronosdb_storage::{archive::run::RestorableSpan, layout::RunName, manifest::Trigger};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
use operator_core::{Child, Condition, Event, Metric, Time};

use super::{
    retention::NEW_BASE_EVERY,
    steps::{PolicyPlan, PolicyStep},
};
use crate::{
    controllers::{
        database::observe::backups::ObservedBackups,
        shared::{
            database_info::DatabaseInfo,
            job_progress::{blocked_reason, oom_reason},
        },
    },
    render::{archiver, pod_config::PodConfig},
    state::{backup_summary::BackupSummary, cluster_info::ClusterInfo},
};

static LAG: Metric = Metric::new("archive_lag_seconds", "Age of the newest moment up to which every change is stored.");
pub static LAST_GAP: Metric = Metric::new(
    "archive_last_gap_timestamp_seconds",
    "When the archive last had a gap that no restore can cross, or 0.",
);

const POLL_WHILE_WELL: TimeDelta = TimeDelta::seconds(10);
const POLL_WHILE_UNWELL: TimeDelta = TimeDelta::seconds(1);
/// The window's end always moves, and each move is a write.
const WINDOW_STEP: TimeDelta = TimeDelta::minutes(1);
const START_TIME: TimeDelta = TimeDelta::minutes(2);
const TOLERATED_LAG: TimeDelta = TimeDelta::seconds(30);
/// Far longer than the archiver takes to find a new base.
const TRUST_BASE_FOR: TimeDelta = TimeDelta::minutes(5);
/// So many bases a day are taken at once, if each is for a new need.
const PROMPT_BASES: usize = 3;
const FIRST_RETRY: TimeDelta = TimeDelta::seconds(30);

pub fn plan(
    policy_plan: &mut PolicyPlan,
    info: &DatabaseInfo,
    before: &DatabaseBackupStatus,
    observed: &ObservedBackups,
    now: Time,
) {
    let (true, Some(cluster)) = (info.pod_config.policy.is_continuous(), &info.cluster) else { return };
    policy_plan.summary.window = before.window;
    // From the record, so that it outlives the archiver and the operator.
    let last_gap = info.record.archive_run.as_deref().and_then(|run| RunName::parse(run)?.since);
    policy_plan.gauges.push(LAST_GAP.at(last_gap.map_or(0.0, |time| time.timestamp() as f64)));
    if info.hibernated {
        return policy_plan.conditions.push(Condition::new(
            ARCHIVING,
            false,
            "Hibernated",
            "the database is hibernated",
        ));
    }
    let state = observed.archiver.as_ref().filter(|state| state.incarnation.as_ref() == Some(&cluster.incarnation));
    let mut condition = condition(state, observed, now);
    match info.provide(&info.destination(), observed.claim) {
        Ok(claim) => {
            policy_plan.steps.extend(claim.map(Box::new).map(PolicyStep::CreateClaim));
            let image =
                image(policy_plan, info, observed, must_leave_first_release(info, cluster, observed, &condition));
            policy_plan.children.extend(image.map(|image| Child::new(&deployment(info, cluster, image))));
        }
        Err(cause) => condition = Condition::new(ARCHIVING, false, "NoVolume", cause),
    }
    // No watch shows when the archiver has started, or has found a base that was just completed.
    let is_fresh =
        |backup: &BackupSummary| backup.phase() == BackupPhase::Completed && now - backup.time() < POLL_WHILE_WELL;
    let is_brief = condition.reason == "Starting" || (!condition.holds && observed.backups.iter().any(is_fresh));
    policy_plan.wake_at(now + if is_brief { POLL_WHILE_UNWELL } else { POLL_WHILE_WELL }, now);
    policy_plan.conditions.push(condition);

    if let Some(it) = state
        .and_then(|state| state.after_break.as_ref())
        .filter(|it| info.record.archive_run.as_ref() != Some(&it.run))
    {
        let record = info.record.with(|record| record.archive_run = Some(it.run.clone())).into();
        policy_plan.steps.push(PolicyStep::NoteBreak { record, event: broken(&it.cause) });
    }

    let known = state.and_then(|state| state.archived_until).or(before.window.map(|window| window.to_time));
    policy_plan.gauges.push(LAG.at((now - known.unwrap_or(info.created)).as_seconds_f64().max(0.0)));
    if let Some(window) = state.and_then(|state| state.window).map(window) {
        policy_plan.summary.window = before.window.filter(|old| is_close(old, &window)).or(Some(window));
    }
    if state.is_some_and(|state| wants_base(state, info, observed, now)) && policy_plan.may_request(info, observed) {
        let name = format!("{}-base-{}", info.pod_config.database, now.format("%Y%m%d-%H%M%S"));
        policy_plan.request(info, &name, Trigger::Archive);
        // An archiver of the first release shows a gap only by asking for a base beyond the window that it had.
        let resumed = state.filter(|state| !state.notices_breaks).and_then(|state| state.needs_base_from);
        if let Some((resumed, _)) = resumed.zip(before.window).filter(|(resumed, window)| *resumed > window.to_revision)
        {
            let event = broken(&format!("no backup leads to the changes after revision {resumed}"));
            policy_plan.steps.push(PolicyStep::Publish(event));
        }
    }
}

fn deployment(info: &DatabaseInfo, cluster: &ClusterInfo, image: &str) -> Deployment {
    let mut pod_config = PodConfig { agent_image: image.into(), ..info.pod_config.clone() };
    // One that the first release made took nothing from the members or the operator, and an upgrade does not restart it.
    let is_of_first_release = !info.record.template.renewed && image == info.record.agent_image;
    if is_of_first_release {
        (pod_config.members.pod_labels, pod_config.members.resources) = Default::default();
        pod_config.policy.env.clone_from(&info.own_env);
    }
    archiver::archiver(&pod_config, cluster, !is_of_first_release)
}

fn broken(cause: &str) -> Event {
    let note = format!("The restorable window has ended, and another begins with the next backup: {cause}");
    Event::warning("ArchiveBroken", note)
}

/// The first release ignores `serverSideEncryption`, and cannot write to every bucket that this one can. So its archiver
/// is replaced when it does not work, or restarts anyway for another destination or new variables.
fn must_leave_first_release(
    info: &DatabaseInfo,
    cluster: &ClusterInfo,
    observed: &ObservedBackups,
    condition: &Condition,
) -> bool {
    let record = &info.record;
    if record.template.renewed || record.archiver_image.is_some() {
        return false;
    }
    let desired =
        deployment(info, cluster, &record.agent_image).spec.and_then(|spec| spec.template.spec?.containers.pop());
    // Only what the API server and admission leave as it was written is compared.
    let restarts = observed.archiver_container.as_ref().zip(desired).is_some_and(|(live, desired)| {
        let has = |name: &str| live.env.iter().flatten().any(|it| it.name == name);
        live.command != desired.command
            || !info.own_env.iter().all(|it| has(&it.name))
            // It has been moved, and the record was not written.
            || live.image.as_ref() == Some(&info.pod_config.agent_image)
    });
    let encrypts = info.destination().asks_for_encryption();
    encrypts || restarts || matches!(condition.reason, "Failing" | "Blocked")
}

/// A new operator does not restart the archiver. It moves along with the members' agents, or when it is made anew,
/// which waits until the record has the image.
fn image<'a>(
    policy_plan: &mut PolicyPlan,
    info: &'a DatabaseInfo,
    observed: &ObservedBackups,
    must_move: bool,
) -> Option<&'a str> {
    let (record, newest) = (&info.record, &info.pod_config.agent_image);
    let own = match &record.archiver_image {
        _ if record.agent_image == *newest => None,
        _ if !observed.has_archiver || must_move => Some(newest),
        noted => noted.as_ref(),
    };
    let is_noted = own == record.archiver_image.as_ref();
    if !is_noted {
        policy_plan.steps.push(PolicyStep::Record(record.with(|record| record.archiver_image = own.cloned()).into()));
    }
    (is_noted || observed.has_archiver).then_some(own.unwrap_or(&record.agent_image))
}

fn window(RestorableSpan { from_time, to_time, from_revision, to_revision }: RestorableSpan) -> Window {
    Window { from_time, to_time, from_revision, to_revision }
}

fn is_close(old: &Window, new: &Window) -> bool {
    old.from_time == new.from_time && new.to_time - old.to_time < WINDOW_STEP
}

fn condition(state: Option<&ArchiverState>, observed: &ObservedBackups, now: Time) -> Condition {
    let unhealthy = |reason, message: &str| Condition::new(ARCHIVING, false, reason, message);
    let is_old = |Pod { metadata, .. }: &Pod| {
        metadata.deletion_timestamp.is_none()
            && metadata.creation_timestamp.as_ref().is_some_and(|it| now - time_of(it) > START_TIME)
    };
    let killed = observed.archiver_pods.iter().find_map(oom_reason);
    let Some(state) = state else {
        return match observed.archiver_pods.iter().find_map(blocked_reason) {
            Some(_) if let Some(killed) = killed => unhealthy("OutOfMemory", &killed),
            Some(blocked_reason) => unhealthy("Blocked", &blocked_reason),
            None if let Some(refusal) = &observed.archiver_refusal => {
                unhealthy("Blocked", &format!("the archiver's pod is refused: {refusal}"))
            }
            // After a restore, the archiver of the data from before answers until it has been replaced.
            None if observed.archiver.is_none() && observed.archiver_pods.iter().any(is_old) => {
                unhealthy("Unreachable", "the archiver does not answer: let the operator reach port 2382 of its pod")
            }
            None => unhealthy("Starting", "the archiver does not answer yet"),
        };
    };
    let is_behind = state.archived_until.is_none_or(|until| now - until > TOLERATED_LAG);
    match (&state.error, state.window) {
        (Some(error), _) if is_behind => unhealthy("Failing", error),
        // It would be killed again by what it has to catch up on.
        _ if is_behind && let Some(killed) = killed => unhealthy("OutOfMemory", &killed),
        _ if state.needs_base_from.is_some() => {
            let cause = state.after_break.as_ref().map_or("no backup leads to the present", |it| &it.cause);
            unhealthy(
                "AwaitingBase",
                &format!("{cause}; changes are stored, and can be restored from the next backup on"),
            )
        }
        (_, None) => unhealthy("Starting", "the archiver is looking for its base backup"),
        _ if is_behind => unhealthy("Behind", "the archiver is catching up"),
        _ if state.notices_breaks => Condition::new(ARCHIVING, true, "Current", "every change is archived"),
        _ => {
            let message = "every change is archived, by an archiver of an earlier release, which would not notice a \
                           volume that is put back in time; delete its Deployment to have it replaced";
            Condition::new(ARCHIVING, true, "Current", message)
        }
    }
}

fn wants_base(state: &ArchiverState, info: &DatabaseInfo, observed: &ObservedBackups, now: Time) -> bool {
    let mut ours: Vec<&BackupSummary> =
        observed.backups.iter().filter(|backup| backup.recurs_for(info.record.lineage())).collect();
    ours.sort_by_key(|backup| backup.time());
    let failures = ours.iter().rev().take_while(|backup| backup.phase() == BackupPhase::Failed).count().min(5);
    if failures > 0 && ours.last().is_some_and(|last| now - last.time() < FIRST_RETRY * (1 << (failures - 1))) {
        return false;
    }
    let (incarnation, destination) = (state.incarnation.as_ref().map(ToString::to_string), info.destination());
    let is_base = |backup: &&BackupSummary| {
        backup.phase() == BackupPhase::Completed
            && backup.status.incarnation == incarnation
            && backup.status.destination.as_ref() == Some(&destination)
    };
    let today: Vec<_> = ours.into_iter().filter(is_base).filter(|base| now - base.time() < NEW_BASE_EVERY).collect();
    let Some(last) = today.last() else {
        return state.needs_base_from.is_some()
            || (state.window.is_some() && info.pod_config.policy.schedule.is_none());
    };
    // Whatever makes the archiver ask again and again, it gets its bases ever more seldom.
    let asked_for = today.iter().filter(|base| base.trigger == Trigger::Archive).count();
    let is_new_need = state.needs_base_since > last.status.start_time.or(Some(last.time()));
    let pause = TRUST_BASE_FOR * 4_i32.pow(asked_for.saturating_sub(1).min(4) as u32);
    state.needs_base_from.is_some() && ((is_new_need && asked_for < PROMPT_BASES) || now - last.time() >= pause)
}
