//! A changed spec reaches the members one at a time, and a broken change can be corrected.

use super::*;

#[test]
fn a_new_operator_restarts_nothing_and_its_agent_comes_with_the_next_roll() {
    let mut model = running(3);
    model.desired.agent_image = "newer".into();
    assert_eq!(model.turn().unwrap().steps, []);
    let mut model = model.after(&[Event::Configure { variant: 1, breaks: false }]);
    model.settle().unwrap();
    assert!(model.pods.values().all(|process| process.pod.agent_image == "newer"));
}

#[test]
fn a_rollout_spares_healthy_members_while_another_is_down() {
    let mut model =
        running(3).after(&[Event::NodeDies(1), Event::Tick, Event::Configure { variant: 1, breaks: false }]);
    assert_eq!(model.disturbances(20), ["restart 1"]);
}

#[test]
fn a_member_that_a_change_broke_is_kept_and_then_repaired() {
    let model = running(3);
    let ids = model.ids();
    let mut model = model.after(&[Event::Configure { variant: 0, breaks: true }]);
    assert_eq!(model.settle().unwrap().health.reason, "ChangeFailed");
    let mut model = model.after(&[Event::Configure { variant: 0, breaks: false }]);
    assert!(model.settle().unwrap().health.is_ready());
    assert_eq!(model.ids(), ids);
}

#[test]
fn no_replacement_is_announced_for_a_member_that_a_change_broke() {
    let mut model = running(3).after(&[Event::Configure { variant: 0, breaks: true }]);
    model.settle().unwrap();
    let decision = model.decide_with(|observed| {
        let (ordinal, pod) = observed.pods.iter_mut().find(|(_, pod)| !pod.ready).unwrap();
        // Too new to count as a failed change, and down for too long to count as a restart.
        pod.created = model.now;
        observed.unhealthy_since.insert(*ordinal, Time::default());
    });
    assert!(decision.health.message.starts_with("a member is not healthy"), "{decision:?}");
}

#[test]
fn a_damaged_member_is_replaced_also_during_a_rollout() {
    let mut model = running(3).after(&[Event::Configure { variant: 0, breaks: false }, Event::Corrupt(0)]);
    assert!(model.settle().unwrap().health.is_ready());
}

#[test]
fn a_member_that_serves_again_after_a_crash_is_not_repaired() {
    let model = running(3).after(&[Event::Configure { variant: 0, breaks: true }, Event::Run(8)]);
    assert_eq!(model.decide_with(|observed| crashed_recently(observed, 1)).steps, []);
}

#[test]
fn a_lone_member_that_runs_but_never_answers_gets_the_corrected_spec() {
    let model = running(1).after(&[Event::Wait { long: false }, Event::Configure { variant: 0, breaks: false }]);
    let model =
        model.after(&[Event::Reconcile(Default::default()), Event::Blind(true), Event::Run(1), Event::Blind(false)]);
    let decision = model.decide_with(|observed| {
        observed.quorum = None;
        observed.pods.values_mut().for_each(|pod| (pod.engine, pod.ready) = (None, false));
    });
    assert!(matches!(decision.steps[..], [Step::DeletePod { .. }]), "{decision:?}");
}

#[test]
fn a_database_is_not_ready_while_a_member_trusts_a_ca_that_was_dropped() {
    let decision = running(1).decide_with(|observed| {
        observed.certificates = Some(TlsDigests { files: "new".into(), trust: "new".into() });
        observed.pods.values_mut().for_each(|pod| pod.agent.as_mut().unwrap().loaded_trust = Some("old".into()));
    });
    assert!(!decision.health.is_ready() && matches!(decision.steps[..], [Step::RefreshCertificates { .. }]));
}
