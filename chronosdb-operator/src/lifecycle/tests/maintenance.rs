//! What waits for the maintenance window, and what never does.

use chronosdb_etcd::admin::EndpointStatus;

use super::*;

const CHANGE: Event = Event::Configure { variant: 1, breaks: false };

fn closed(events: &[Event]) -> Model {
    let mut model = running(3);
    model.desired.window = WindowState::ClosedUntil(Time::MAX_UTC);
    model.after(events)
}

fn waits(model: &Model, change: impl FnOnce(&mut ObservedState)) -> Vec<String> {
    let mut observed = model.observe(Default::default()).unwrap();
    change(&mut observed);
    waiting(&View::new(&model.desired, &observed, model.now).unwrap())
}

fn statuses(observed: &mut ObservedState, change: impl Fn(&mut EndpointStatus)) {
    observed.pods.values_mut().flat_map(|pod| &mut pod.engine).for_each(change);
}

#[test]
fn restarts_upgrades_and_defragmenting_wait_and_are_named() {
    let mut model = closed(&[CHANGE, Event::Upgrade(1)]);
    assert_eq!(model.disturbances(20), [""; 0]);
    let fragmented = |observed: &mut ObservedState| statuses(observed, |status| status.size = 200 << 20);
    let decision = model.decide_with(fragmented);
    assert!(decision.health.is_ready() && decision.steps.is_empty(), "{decision:?}");
    assert_eq!(waits(&model, fragmented).len(), 3);

    model.desired.window = WindowState::Open;
    model.run_until(UpgradePhase::Completed);
    assert_eq!(model.record.unwrap().settings, model.desired.settings);
}

#[test]
fn a_window_that_closes_stops_a_restart_between_members_and_lets_an_upgrade_end() {
    let mut model = running(3).after(&[CHANGE]);
    assert_eq!((0..10).find_map(|_| model.disturbances(1).pop()).unwrap(), "restart 2");
    model.desired.window = WindowState::Invalid(String::new());
    assert_eq!(model.disturbances(20), [""; 0]);
    assert_eq!(waits(&model, |_| {}), ["the restart of db-0, db-1"]);

    let mut model = running(3).after(&[Event::Upgrade(1)]);
    model.run_until(UpgradePhase::Canary);
    model.desired.window = WindowState::ClosedUntil(Time::MAX_UTC);
    model.run_until(UpgradePhase::Completed);
}

#[test]
fn a_change_that_waits_does_not_keep_a_dead_member_from_being_replaced() {
    let model = closed(&[CHANGE, Event::Run(3)]);
    let ids = model.ids();
    let mut model = model.after(&[Event::NodeDies(1)]);
    assert!(model.settle().unwrap().health.is_ready());
    assert!(model.ids() != ids && model.record.unwrap().settings != model.desired.settings);
}

#[test]
fn a_member_that_a_change_broke_is_repaired_outside_the_window() {
    let mut model = running(3).after(&[Event::Configure { variant: 0, breaks: true }]);
    assert_eq!(model.settle().unwrap().health.reason, "ChangeFailed");
    model.desired.window = WindowState::ClosedUntil(Time::MAX_UTC);
    let mut model = model.after(&[CHANGE]);
    assert_eq!(model.disturbances(20), ["restart 2"]);
    assert!(model.turn().unwrap().health.is_ready());
}

#[test]
fn a_full_quota_and_an_expiring_certificate_do_not_wait() {
    let model = closed(&[CHANGE, Event::Run(3)]);
    let steps = model.decide_with(|observed| statuses(observed, |status| status.out_of_space = true)).steps;
    assert!(matches!(&steps[..], [Step::Record(it)] if it.settings == model.desired.settings), "{steps:?}");

    let mut model = closed(&[]);
    let rotating = |observed: &mut ObservedState| {
        observed.certificates = Some(TlsDigests { files: String::new(), trust: "new".into() });
        observed.pods.values_mut().for_each(|pod| pod.agent.as_mut().unwrap().loaded_trust = Some("old".into()));
    };
    let held = model.decide_with(rotating);
    assert!(held.health.is_ready() && held.steps.is_empty(), "{held:?}");
    model.desired.certificate_is_ending = true;
    assert!(matches!(model.decide_with(rotating).steps[..], [Step::DeletePod { .. }, ..]));
}

#[test]
fn the_one_member_that_has_the_new_settings_is_still_replaced_when_it_dies() {
    let mut model = running(3).after(&[CHANGE]);
    assert_eq!((0..10).find_map(|_| model.disturbances(1).pop()).unwrap(), "restart 2");
    model.desired.window = WindowState::ClosedUntil(Time::MAX_UTC);
    let model = model.after(&[Event::Run(10)]);
    let ids = model.ids();
    let mut model = model.after(&[Event::NodeDies(2)]);
    assert!(model.settle().unwrap().health.is_ready());
    assert_ne!(model.ids(), ids);
}

#[test]
fn a_waiting_change_is_applied_for_a_restore_and_for_a_pod_that_it_may_make_schedulable() {
    let mut model = closed(&[]);
    model.desired.settings.placement.priority_class_name = Some("high".into());
    let model = model.after(&[Event::Run(3)]);
    let changes: [fn(&mut ObservedState); 2] = [
        |observed| observed.record.as_mut().unwrap().restore = Some(Default::default()),
        |observed| {
            let pod = observed.pods.get_mut(&Ordinal(1)).unwrap();
            (pod.ready, pod.agent, pod.engine) = (false, None, None);
            pod.trouble = Some(operator_core::pod::Trouble { reason: "Unschedulable", message: String::new() });
        },
    ];
    for change in changes {
        let steps = model.decide_with(change).steps;
        assert!(matches!(&steps[..], [Step::Record(it)] if it.settings == model.desired.settings), "{steps:?}");
    }
}

#[test]
fn fragmented_members_are_defragmented_with_the_leader_last() {
    let model = running(3);
    let next = |fragmented: &[u8]| {
        let decision = model.decide_with(|observed| {
            for ordinal in fragmented {
                let pod = observed.pods.get_mut(&Ordinal(*ordinal)).unwrap();
                pod.drained = Some(Time::default());
                pod.engine.as_mut().unwrap().size = 200 << 20;
            }
        });
        decision.steps.into_iter().find_map(|step| {
            if let Step::EtcdCall(ordinal, request) = step { Some((ordinal.0, request)) } else { None }
        })
    };
    assert_eq!(next(&[0, 1]), Some((1, AdminCall::Defragment)));
    assert!(matches!(next(&[0]), Some((0, AdminCall::MoveLeader(_)))));
    assert_eq!(next(&[]), None);
}

#[test]
fn defragmenting_waits_for_a_backup() {
    let decision = running(3).decide_with(|observed| {
        observed.is_being_backed_up = true;
        observed.pods.values_mut().for_each(|pod| pod.engine.as_mut().unwrap().size = 200 << 20);
    });
    assert!(decision.steps.is_empty() && decision.health.is_ready());
}
