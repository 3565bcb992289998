//! Brings pods up to date with the record by deleting them: broken ones at once, healthy ones one at a time.

use std::time::Duration;

use chronosdb_api::database_status::Phase;
use chronosdb_protocol::{Ordinal, agent_state::Activity};
use operator_core::{digest, pod::reasons};

use super::{
    observed::{AgentFault, Pod},
    quorate::Quorate,
    step::{Decision, Step},
    view::View,
    volumes,
};
use crate::{config::catalog::Engine, state::record::Settings};

/// A member that has not answered for this long is taken to hang.
const HANG_TIME: Duration = Duration::from_secs(20);

fn desired_settings(view: &View<'_>) -> Settings {
    let restarted_at = view.desired.settings.restarted_at.clone().or_else(|| view.record.settings.restarted_at.clone());
    Settings { restarted_at, ..view.desired.settings.clone() }
}

/// The running etcd release, under the name and repository that the spec now gives it. Changing those is no upgrade.
pub fn same_engine<'a>(view: &View<'a>) -> &'a Engine {
    let record = view.record;
    (view.desired.engine.as_ref().ok())
        .filter(|engine| record.active_upgrade().is_none() && engine.version == record.engine.version)
        .filter(|engine| engine.name == record.engine.name || engine.image == record.engine.image)
        .unwrap_or(&record.engine)
}

/// Whether the spec has changed in a way that takes a restart.
pub fn has_changed_settings(view: &View<'_>) -> bool {
    let lacks_image =
        |pod: &Pod| pod.trouble.as_ref().is_some_and(|trouble| trouble.reason == reasons::IMAGE_UNAVAILABLE);
    let agent_is_gone =
        view.desired.agent_image != view.record.agent_image && view.observed.pods.values().any(lacks_image);
    desired_settings(view) != view.record.settings
        || same_engine(view).image != view.record.engine.image
        || agent_is_gone
}

/// Copies changed settings into the record. The agent is updated too, since the pods restart anyway.
pub fn adopt_settings(view: &View<'_>) -> Option<Decision> {
    let (settings, engine, restarts) = (desired_settings(view), same_engine(view), has_changed_settings(view));
    if if restarts { view.holds_settings() } else { *engine == view.record.engine } {
        return None;
    }
    let adopted = view.record.with(|it| {
        if settings != it.settings {
            it.revision = digest(&settings);
        }
        if restarts {
            it.move_agent(&view.desired.agent_image);
        }
        it.template.workers_follow_members |= settings.placement != it.settings.placement;
        it.template.user_has_changed |= settings.pod_security_context != it.settings.pod_security_context;
        (it.settings, it.engine, it.held_change) = (settings, engine.clone(), None);
    });
    Some(Decision::busy(view.phase_or(Phase::Updating), "Restarting", "applying the changed spec").write(adopted))
}

/// The outdated members that hang while there is no quorum. Their agents cannot confirm that the data is on the
/// volumes, so a Job checks that before they are restarted.
pub fn to_inspect<'a>(view: &View<'a>) -> impl Iterator<Item = Ordinal> + use<'a> {
    let view = *view;
    let hangs =
        move |pod: &Pod| pod.has_process && pod.agent.is_none() && !pod.ready && view.age(pod.changed) >= HANG_TIME;
    let is_stuck = move |pod: &Pod| view.is_outdated(pod) && !view.is_fenced(pod) && pod.deleted_by.is_none();
    let pods =
        view.observed.pods.iter().filter(move |_| view.observed.quorum.is_none() && view.record.restore.is_none());
    pods.filter(move |(_, pod)| hangs(pod) && is_stuck(pod)).map(|(ordinal, _)| *ordinal)
}

/// Repairs a pod whose agent cannot start from the member's volume. etcd is not running there, so nothing is lost.
pub fn reinstall_agent(view: &View<'_>) -> Option<Decision> {
    let restarting = |message: String| Decision::busy(view.phase_or(Phase::Updating), "Restarting", message);
    view.observed.pods.iter().find_map(|(&ordinal, pod)| match pod.agent_fault? {
        AgentFault::UnfitVolume if view.record.template.has_agent_on_volume() => {
            let note = "A volume is full or mounted with noexec, so the agent moves to an emptyDir";
            let record = view.record.with(|record| {
                record.template.agent_needs_empty_dir = true;
                record.revision = digest(&(&record.revision, record.template));
            });
            Some(restarting(note.into()).write(record).emit("AgentMoved", note))
        }
        // Init containers run again only in a new pod.
        AgentFault::Missing if view.has_lasted(pod.created) && view.is_stateful_set_current() => {
            let message = format!("restarting {}, whose volume has lost the agent", view.name(ordinal));
            Some(restarting(message).then(view.delete_pod_step(ordinal, pod).filter(|_| pod.deleted_by.is_none())?))
        }
        AgentFault::UnfitVolume | AgentFault::Missing => None,
    })
}

/// Deletes an outdated pod that is not serving. This is how a corrected spec repairs what a wrong one broke, so it must
/// also work without a quorum. In that case it deletes only pods whose data is on disk, and never a survivor that
/// answers.
pub fn repair(view: &View<'_>) -> Option<Decision> {
    let has_hung = |pod: &Pod| !pod.ready && view.has_lasted(pod.changed);
    // If enough members run to form a quorum, their settings may be what prevents one.
    let answering =
        view.record.members.iter().filter(|(ordinal, member)| !member.learner && view.report(**ordinal).is_some());
    let are_deadlocked = answering.count() > view.record.members.len() / 2;
    let is_idle = |ordinal: Ordinal, pod: &Pod| match view.activity(ordinal) {
        _ if view.is_fenced(pod) => true,
        _ if view.may_hold_last_copy(ordinal) => false,
        // A member that crashed recently may be serving again.
        _ if pod.engine.is_some() => {
            view.is_down(ordinal) && (view.observed.quorum.is_some() || are_deadlocked && has_hung(pod))
        }
        Some(Activity::Crashing { .. } | Activity::Empty | Activity::Lost { .. }) => !pod.ready,
        // If the others alone are too few for the quorum that exists, this member is part of it, even if it seems down.
        _ if let Some(view) = view.quorate() => view.is_down(ordinal) && view.has_quorum_without(ordinal),
        _ if !pod.running || pod.trouble.is_some() => true,
        Some(Activity::Running | Activity::Starting | Activity::Damaged { .. }) => has_hung(pod),
        None => view.has_data_on_volume(ordinal),
    };
    let is_stale =
        |pod: &Pod| view.is_outdated(pod) || (pod.trouble.is_some() && pod.agent_image != view.record.agent_image);
    let (&ordinal, pod) = (view.observed.pods.iter())
        .filter(|(ordinal, pod)| ordinal.0 < view.record.replicas && is_stale(pod) && is_idle(**ordinal, pod))
        .find(|(_, pod)| pod.deleted_by.is_none() || (view.is_fenced(pod) && view.is_overdue(pod)))?;
    let step = view.delete_pod_step(ordinal, pod).filter(|_| view.is_stateful_set_current())?;
    let message = format!("restarting {}, which is not healthy, with the current settings", view.name(ordinal));
    Some(Decision::busy(view.phase_or(Phase::Updating), "Restarting", message).then(step))
}

pub fn roll(view: &Quorate<'_>) -> Option<Decision> {
    let stale = view.members().filter(|ordinal| view.needs_restart(*ordinal) && !view.holds_restart(*ordinal));
    let ordinal = view.leader_last(stale)?;
    let (name, pod) = (view.name(ordinal), view.pod(ordinal)?);
    let decision = Decision::busy(view.phase_or(Phase::Updating), "Restarting", format!("restarting {name}"));
    if !view.all_healthy() {
        return Some(decision.poll_soon());
    }
    if let Some(refusal) = &view.observed.change_refusal {
        let message = format!("no member is restarted, since a new pod would be refused: {refusal}. Correct the spec");
        return Some(Decision::stalled(decision.phase, "ChangeFailed", message));
    }
    // A deleted pod leaves the Service by itself, and its agent waits for that.
    Some(view.move_leadership(ordinal, &decision).unwrap_or_else(|| {
        let delete = Step::DeletePod { ordinal, uid: pod.uid.clone(), force: false };
        decision.then(delete).emit("MemberRestarted", format!("Restarting {name} to bring it up to date"))
    }))
}

impl View<'_> {
    /// Whether the pod is outdated, etcd has yet to load the CAs that the kubelet has mounted, or the volume must be
    /// mounted again.
    pub fn needs_restart(&self, ordinal: Ordinal) -> bool {
        let Some(pod) = self.pod(ordinal) else { return false };
        let lacks_trust =
            pod.agent.as_ref().zip(self.observed.certificates.as_ref()).is_some_and(|(agent, desired)| {
                agent.mounted == desired.files
                    && agent.loaded_trust.as_ref().is_some_and(|loaded| *loaded != desired.trust)
            });
        self.is_outdated(pod) || lacks_trust || volumes::needs_remount(self, ordinal, pod)
    }
}
