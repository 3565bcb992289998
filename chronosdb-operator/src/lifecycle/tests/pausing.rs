//! Pausing and hibernating.

use super::*;

#[test]
fn a_pause_changes_nothing_and_still_reports() {
    let mut model = running(3).after(&[Event::Wipe(1), Event::Upgrade(1)]);
    model.desired.paused = true;
    let decision = model.turn().unwrap();
    assert_eq!((decision.steps, decision.phase, decision.health.reason), (Vec::new(), Phase::Degraded, "Paused"));
}

#[test]
fn a_pause_that_holds_back_hibernation_does_not_report_it_as_done() {
    let mut model = running(3);
    (model.desired.paused, model.desired.hibernated) = (true, true);
    let decision = model.turn().unwrap();
    assert!(decision.health.is_stalled() && decision.health.message.starts_with("not hibernating: spec.paused"));
    assert_eq!((decision.steps, decision.phase), (Vec::new(), Phase::Running));
}

#[test]
fn a_pause_does_not_keep_the_volumes_tied_to_the_resource() {
    let mut model = running(1);
    model.desired.paused = true;
    let steps =
        model.decide_with(|observed| observed.claims.values_mut().for_each(|it| it.owner = Some("first".into()))).steps;
    assert!(matches!(steps[..], [Step::CopyRecord { .. }]));
}

#[test]
fn hibernation_names_the_node_that_holds_it_up() {
    let mut model = running(3).after(&[Event::NodeDies(1), Event::Hibernate(true)]);
    assert_eq!(model.settle().unwrap().health.reason, "NodeUnreachable");
}
