//! Brings pods up to date with the record by deleting them: broken ones at once, healthy ones one at a time.

use operator_core::digest;

use super::{AgentFault, Decision, Pod, Quorate, Step, View};
use crate::{
    agent::Activity,
    api::database_status::Phase,
    record::{Settings, Slot},
};

/// Takes changed settings into the record. The agent moves along, since the pods restart anyway.
pub(super) fn adopt_settings(view: &View<'_>) -> Option<Decision> {
    let View { wanted, record, .. } = *view;
    let restarted_at = wanted.settings.restarted_at.clone().or_else(|| record.settings.restarted_at.clone());
    let settings = Settings { restarted_at, ..wanted.settings.clone() };
    // Another name or repository for the version that runs is no upgrade.
    let engine = (wanted.engine.as_ref().ok())
        .filter(|engine| record.active_upgrade().is_none() && engine.version == record.engine.version)
        .filter(|engine| engine.name == record.engine.name || engine.image == record.engine.image)
        .unwrap_or(&record.engine);
    let lacks_image = |pod: &Pod| pod.trouble.as_ref().is_some_and(|trouble| trouble.reason == "ImageUnavailable");
    let agent_is_gone = wanted.agent_image != record.agent_image && view.world.pods.values().any(lacks_image);

    let restarts = settings != record.settings || engine.image != record.engine.image || agent_is_gone;
    (restarts || *engine != record.engine).then(|| {
        Decision::busy(view.phase_or(Phase::Updating), "Restarting", "taking in the changed spec").write(record.with(
            |it| {
                if settings != it.settings {
                    it.revision = digest(&settings);
                }
                if restarts {
                    it.move_agent(&wanted.agent_image);
                }
                it.template.workers_follow_members |= settings.placement != it.settings.placement;
                (it.settings, it.engine) = (settings, engine.clone());
            },
        ))
    })
}

/// Mends a pod whose agent cannot start from the member's volume. Its engine does not run, so nothing is lost.
pub(super) fn reinstall_agent(view: &View<'_>) -> Option<Decision> {
    let restarting = |message: String| Decision::busy(view.phase_or(Phase::Updating), "Restarting", message);
    view.world.pods.iter().find_map(|(&slot, pod)| match pod.agent_fault? {
        AgentFault::Forbidden if view.record.template.has_agent_on_volume() => {
            let note = "The volumes are mounted with noexec, so the agent moves to an emptyDir";
            let record = view.record.with(|record| {
                record.template.volumes_forbid_programs = true;
                record.revision = digest(&(&record.revision, record.template));
            });
            Some(restarting(note.into()).write(record).tell("AgentMoved", note))
        }
        // Init containers run again only in a new pod.
        AgentFault::Missing if view.has_lasted(pod.created) && view.pods_come_back_right() => {
            let message = format!("restarting {}, whose volume has lost the agent", view.name(slot));
            Some(restarting(message).then(view.discard(slot, pod).filter(|_| pod.deleted_by.is_none())?))
        }
        AgentFault::Forbidden | AgentFault::Missing => None,
    })
}

/// Deletes an outdated pod that does nothing for the cluster. This is how a corrected spec mends what it broke, so it
/// must work without a quorum too; but then only on pods whose engine does not answer, and whose data is on disk.
pub(super) fn repair(view: &View<'_>) -> Option<Decision> {
    let is_idle = |slot: Slot, pod: &Pod| match view.activity(slot) {
        _ if view.is_fenced(pod) => true,
        _ if view.may_hold_last_copy(slot) => false,
        // One that has crashed lately may be serving again.
        _ if pod.engine.is_some() => view.world.quorum.is_some() && view.is_down(slot),
        Some(Activity::Crashing { .. } | Activity::Empty | Activity::Lost { .. }) => !pod.ready,
        // A quorum that the others alone do not make up has this member in it, however it looks.
        _ if let Some(view) = view.quorate() => view.is_down(slot) && view.has_quorum_without(slot),
        Some(Activity::Running) => !pod.ready && view.has_lasted(pod.changed),
        _ => !pod.running || pod.trouble.is_some(),
    };
    let is_stale =
        |pod: &Pod| view.is_outdated(pod) || (pod.trouble.is_some() && pod.agent_image != view.record.agent_image);
    let (&slot, pod) = (view.world.pods.iter())
        .filter(|(slot, pod)| slot.0 < view.record.slots && is_stale(pod) && is_idle(**slot, pod))
        .find(|(_, pod)| pod.deleted_by.is_none() || (view.is_fenced(pod) && view.is_overdue(pod)))?;
    let step = view.discard(slot, pod).filter(|_| view.pods_come_back_right())?;
    let message = format!("restarting {}, which is not healthy, with the present settings", view.name(slot));
    Some(Decision::busy(view.phase_or(Phase::Updating), "Restarting", message).then(step))
}

pub(super) fn roll(view: &Quorate<'_>) -> Option<Decision> {
    let stale = view.members().filter(|slot| view.pod(*slot).is_some_and(|pod| view.needs_restart(pod)));
    let slot = view.leader_last(stale)?;
    let (name, pod) = (view.name(slot), view.pod(slot)?);
    let decision = Decision::busy(view.phase_or(Phase::Updating), "Restarting", format!("restarting {name}"));
    if !view.is_steady() {
        return Some(decision.watchful());
    }
    // A deleted pod leaves the Service by itself, and its agent waits for that.
    Some(view.hand_over(slot, &decision).unwrap_or_else(|| {
        let delete = Step::DeletePod { slot, uid: pod.uid.clone(), force: false };
        decision.then(delete).tell("MemberRestarted", format!("Restarting {name} to bring it up to date"))
    }))
}

impl View<'_> {
    /// It is outdated, or its engine has yet to load the CAs that its kubelet has mounted.
    pub(super) fn needs_restart(&self, pod: &Pod) -> bool {
        let lacks_trust = pod.agent.as_ref().zip(self.world.certificates.as_ref()).is_some_and(|(agent, wanted)| {
            agent.mounted == wanted.files && agent.loaded_trust.as_ref().is_some_and(|loaded| *loaded != wanted.trust)
        });
        self.is_outdated(pod) || lacks_trust
    }
}
