//! A corrected spec takes effect, whatever the wrong one left behind.

use chronosdb_api::values::Size;
use chronosdb_protocol::agent_state::{Activity, AgentState};

use super::*;
use crate::lifecycle::{observed::LiveClaims, volumes};

const GI: u64 = 1 << 30;

/// Every member is outdated, and has not been ready for long.
fn without_a_quorum(replicas: u8, change: impl FnOnce(&mut ObservedState)) -> Decision {
    let model = running(replicas).after(&[Event::Wait { long: false }]);
    model.decide_with(|observed| {
        (observed.quorum, observed.unavailable_since) = (None, Some(Time::default()));
        for pod in observed.pods.values_mut() {
            (pod.ready, pod.revision) = (false, "wrong".into());
            pod.engine.iter_mut().for_each(|status| status.current = false);
        }
        change(observed);
    })
}

fn restarts(decision: &Decision) -> bool {
    decision.steps.iter().any(|step| matches!(step, Step::DeletePod { .. }))
}

#[test]
fn a_member_that_hangs_is_restarted_once_a_job_has_found_its_data() {
    let hung = |inspection: Option<TaskProgress<bool>>| {
        without_a_quorum(1, |observed| {
            observed.pods.values_mut().for_each(|pod| (pod.agent, pod.engine) = (None, None));
            observed.inspections.extend(inspection.map(|work| (Ordinal::FIRST, work)));
        })
    };
    assert!(restarts(&hung(Some(TaskProgress::Done(true)))));
    for (inspection, words) in [(None, "as soon as a Job"), (Some(TaskProgress::Done(false)), "Do not restart db-0")] {
        let decision = hung(inspection);
        assert!(!restarts(&decision) && decision.health.message.contains(words), "{decision:?}");
    }
}

#[test]
fn members_that_run_and_cannot_agree_are_restarted_and_a_lone_survivor_is_not() {
    assert!(restarts(&without_a_quorum(3, |_| {})));
    assert!(!restarts(&without_a_quorum(3, |observed| observed.pods.retain(|ordinal, _| ordinal.0 == 0))));
}

#[test]
fn settings_are_applied_while_a_restore_holds_the_lock() {
    let model = running(1).after(&[Event::Configure { variant: 1, breaks: false }]);
    let steps =
        model.decide_with(|observed| observed.record.as_mut().unwrap().restore = Some(Default::default())).steps;
    assert!(matches!(&steps[..], [Step::Record(it)] if it.settings == model.desired.settings && it.restore.is_some()));
}

#[test]
fn a_claim_that_never_bound_is_replaced_when_its_size_or_class_is_corrected() {
    let mut desired = Model::new(1).desired;
    desired.volume_size = Size::gibibytes(1);
    let fit = Claim { requested: GI, class: Some("default".into()), ..Claim::default() };
    assert!(!volumes::is_outdated_claim(&desired, &fit));
    for claim in [Claim { requested: 5000 * GI, ..fit.clone() }, Claim { names_class: true, ..fit }] {
        assert!(
            volumes::is_outdated_claim(&desired, &claim)
                && !volumes::is_outdated_claim(&desired, &Claim { bound: true, ..claim })
        );
    }
}

/// Decides for a database with one volume of 1Gi, which was asked long ago to grow to 5000Gi.
fn resizing(size: u64, change: impl FnOnce(&mut Claim)) -> Decision {
    let mut model = running(1).after(&[Event::Wait { long: true }]);
    model.now += Duration::from_hours(1);
    model.desired.volume_size = Size::gibibytes(size);
    model.decide_with(|observed| {
        observed.stateful_set.as_mut().unwrap().volume_bytes = size * GI;
        let claim = observed.claims.get_mut(&Ordinal::FIRST).unwrap();
        (claim.capacity, claim.requested, claim.resized) = (GI, 5000 * GI, Some(Time::default()));
        change(claim);
    })
}

#[test]
fn a_resize_that_cannot_end_is_reported_and_can_be_reverted() {
    let infeasible = |claim: &mut Claim| claim.resize = Some(Resize::Failed { cause: "out of range".into() });
    let health = resizing(5000, infeasible).health;
    assert!(health.is_stalled() && health.message.contains("out of range. Set storage.size back"), "{health:?}");
    assert!(resizing(5000, |_| {}).health.is_stalled());

    let request = |decision: Decision| match decision.steps[..] {
        [Step::ResizeClaim { bytes, .. }] => Some(bytes),
        _ => None,
    };
    assert_eq!(request(resizing(2, infeasible)), Some(2 * GI));
    assert_eq!(request(resizing(1, infeasible)), Some(GI + (1 << 20)));
    assert!(resizing(1, |claim| claim.requested = GI + (1 << 20)).health.is_ready());
    assert_eq!(request(resizing(1, |claim| claim.resized = None)), None, "somebody else asked for that");
}

#[test]
fn a_file_system_that_grows_only_at_a_mount_gets_one_restart() {
    let since = |minutes| Some(Resize::AwaitsMount { since: Time::default() + Duration::from_mins(minutes) });
    assert!(restarts(&resizing(5000, |claim| claim.resize = since(30))));
    assert!(!restarts(&resizing(5000, |claim| claim.resize = since(0))), "its pod is from after that");
}

#[test]
fn a_noexec_volume_moves_the_agent_to_an_empty_dir() {
    let fault = |observed: &mut ObservedState| {
        observed.pods.get_mut(&Ordinal(1)).unwrap().agent_fault = Some(AgentFault::UnfitVolume)
    };
    let model = running(3);
    let Step::Record(moved) = model.decide_with(fault).steps.remove(0) else { panic!() };
    assert!(!moved.template.has_agent_on_volume() && moved.revision != model.record.unwrap().revision);
}

#[test]
fn a_claim_whose_agent_cannot_list_it_is_not_known() {
    let model = running(1);
    let knows = |lists_other_data| {
        let mut observed = model.observe(Default::default()).unwrap();
        let agent = AgentState { lists_other_data, activity: Activity::Empty, ..AgentState::default() };
        let pod = Pod { agent: Some(agent), ..observed.pods[&Ordinal::FIRST].clone() };
        observed.pods.insert(Ordinal(1), pod);
        let claim = Claim { uid: "unseen".into(), bound: true, ..Claim::default() };
        View::new(&model.desired, &observed, model.now).unwrap().knows_contents(Ordinal(1), &claim)
    };
    assert_eq!([knows(true), knows(false)], [false, true]);
}

#[test]
fn a_change_that_would_be_refused_stops_no_healthy_member() {
    let decision = running(1).decide_with(|observed| {
        observed.pods.values_mut().for_each(|pod| pod.revision = "earlier".into());
        observed.change_refusal = Some("no such user".into());
    });
    assert!(decision.steps.is_empty() && decision.health.message.contains("no such user"), "{decision:?}");
}

#[test]
fn a_stateful_set_is_recreated_only_long_after_it_has_adopted_its_pods() {
    let model = running(3).after(&[Event::Wait { long: false }]);
    let renews = |age, owner: &str| {
        let decision = model.decide_with(|observed| {
            let set = observed.stateful_set.as_mut().unwrap();
            (set.uid, set.created, set.volume_bytes) = ("set".into(), model.now - Duration::from_secs(age), GI);
            observed.pods.values_mut().for_each(|pod| pod.owner = Some(owner.into()));
        });
        decision.steps.contains(&Step::RecreateStatefulSet { uid: "set".into() })
    };
    assert_eq!([renews(40, "set"), renews(2, "set"), renews(40, "earlier")], [true, false, false]);
}

#[test]
fn a_stateful_set_of_somebody_else_is_left_alone() {
    let model = running(3).after(&[Event::Wait { long: false }]);
    let decision = model.decide_with(|observed| {
        let set = observed.stateful_set.as_mut().unwrap();
        (set.owner, set.volume_bytes, set.nudged) = (None, GI, Default::default());
        observed.pods.clear();
    });
    assert!(
        !decision
            .steps
            .iter()
            .any(|it| matches!(it, Step::RecreateStatefulSet { .. } | Step::ResyncStatefulSet { .. })),
        "{decision:?}"
    );
}

#[test]
fn a_database_begins_only_when_the_api_server_has_shown_no_claim() {
    let decide = |live_claims| Model::new(3).decide_with(|observed| observed.live_claims = live_claims);
    let found = |was_ours| LiveClaims::Found { ordinal: Ordinal(1), uid: "claim".into(), was_ours };
    assert!(matches!(decide(LiveClaims::None).steps[..], [Step::Begin(_)]));
    assert_eq!(decide(LiveClaims::NotAsked).steps, []);
    assert_eq!(decide(found(true)).steps, [Step::LabelClaim { ordinal: Ordinal(1), uid: "claim".into() }]);
    let taken = decide(found(false));
    assert_eq!((taken.steps, taken.health.reason), (vec![], "NameTaken"));
}

#[test]
fn a_claim_that_does_not_bind_is_named_with_its_class() {
    let model = Model::new(1).after(&[Event::Reconcile(Default::default()), Event::Reconcile(Default::default())]);
    let decision = model.decide_with(|observed| {
        observed.claims.values_mut().for_each(|claim| claim.class = Some("standrd".into()));
        let blocked_reason = Some("pod has unbound immediate PersistentVolumeClaims".into());
        observed.seed = Some(TaskProgress::Underway { since: model.now, blocked_reason });
    });
    assert!(decision.health.message.contains("data-db-0 has no volume of StorageClass standrd"), "{decision:?}");
}
