//! Which members are replaced, and which are left alone.

use super::*;

#[test]
fn members_that_only_the_operator_cannot_reach_are_not_replaced() {
    let model = running(3);
    let ids = model.ids();
    let mut model = model.after(&[Event::Blind(true)]);
    let verdict = model.settle().unwrap();
    assert_eq!((verdict.phase, verdict.health.reason), (Phase::Degraded, UNREACHABLE));

    let model = model.after(&[Event::Blind(false), Event::Run(2)]);
    let one_unresponsive = model.decide_with(|observed| {
        observed.pods.entry(Ordinal(1)).and_modify(|pod| (pod.engine, pod.agent) = (None, None));
        observed.down_since.insert(Ordinal(1), Time::default());
    });
    assert_eq!((one_unresponsive.steps, model.ids()), (Vec::new(), ids));
}

#[test]
fn without_a_quorum_nothing_is_touched() {
    let mut model = running(3).after(&[Event::NodeDies(1), Event::Wipe(2), Event::Evict(2), Event::Tick, Event::Tick]);
    model.now += Duration::from_secs(86_400);
    assert_eq!(model.disturbances(20), [""; 0]);
    let decision = model.turn().unwrap();
    assert_eq!(decision.phase, Phase::QuorumLost);
    assert!(
        decision
            .health
            .message
            .contains("Only if their volumes are gone for good, create a ChronosDBRestore with source.survivor")
    );
}

#[test]
fn without_a_quorum_the_least_destructive_remedy_is_advised() {
    let advice = |replicas, events: &[Event]| {
        let decision = running(replicas).after(events).settle().unwrap();
        assert_eq!(decision.phase, Phase::QuorumLost);
        decision.health.message
    };
    let typo = advice(1, &[Event::Configure { variant: 0, breaks: true }]);
    assert!(typo.contains("correct the spec") && !typo.contains("Restore"), "{typo}");
    let rescue = advice(3, &[Event::LoseAllBut(1)]);
    assert!(
        rescue.contains("Too few have their data: create a ChronosDBRestore with source.survivor")
            && !rescue.contains("backup"),
        "{rescue}"
    );
    assert!(advice(3, &[Event::LoseAllBut(8)]).contains("Restore a backup"));
}

#[test]
fn a_member_that_does_not_answer_is_not_restarted_without_a_quorum() {
    let model =
        running(3).after(&[Event::LoseAllBut(0), Event::Wipe(0), Event::Configure { variant: 0, breaks: false }]);
    let mut model = model.after(&[Event::Run(8), Event::Wait { long: false }]);
    let steps = model.reconcile(Faults { unresponsive: Some(Ordinal(0)), ..Faults::default() }).unwrap().steps;
    assert!(!steps.iter().any(|step| matches!(step, Step::DeletePod { ordinal: Ordinal(0), .. })), "{steps:?}");
}

#[test]
fn members_that_vanish_from_the_membership_keep_their_volumes() {
    let decision = running(3).decide_with(|observed| {
        observed.quorum.as_mut().unwrap().members.retain(|ordinal, _| ordinal.0 == 0);
        // What an agent reports before it has read its volume.
        observed.pods.get_mut(&Ordinal(1)).unwrap().agent = Some(Default::default());
    });
    assert_eq!((decision.health.reason, decision.steps), ("MemberVanished", Vec::new()));
}

#[test]
fn a_replacement_waits_for_a_slot() {
    let mut model = running(3).after(&[Event::Wipe(1)]);
    model.replacements_are_full = true;
    assert_eq!(model.settle().unwrap().health.reason, "ReplacementQueued");
    model.replacements_are_full = false;
    assert!(model.settle().unwrap().health.is_ready());
    assert!(!is_replacing(model.record.as_ref().unwrap(), model.now));
    let forged = model.record.unwrap().with(|record| record.replacing_since = Some(Time::MAX_UTC));
    assert!(!is_replacing(&forged, model.now));
}

#[test]
fn a_lone_member_whose_files_vanished_is_left_running() {
    let mut model = running(1).after(&[Event::Wipe(0), Event::Configure { variant: 0, breaks: false }]);
    assert_eq!(model.disturbances(10), [""; 0]);
    assert_eq!(model.turn().unwrap().health.reason, "DataAtRisk");
}

fn alarmed<const N: usize>(model: &Model, sums: [u32; N]) -> Decision {
    model.decide_with(|observed| {
        observed.pods.values_mut().for_each(|pod| pod.engine.as_mut().unwrap().corrupt = true);
        differ(observed, sums);
    })
}

#[test]
fn a_corrupt_alarm_is_shown_and_stops_all_steps_unless_a_majority_agrees() {
    let scaling = running(3).after(&[Event::Scale(1)]);
    for decision in [alarmed(&scaling, [1, 2, 3]), alarmed(&scaling, [1, 1, 1]), alarmed(&running(2), [1, 2])] {
        assert_eq!((decision.health.reason, decision.steps), ("Corrupt", Vec::new()));
    }
    assert!(alarmed(&running(3), [2, 1, 1]).health.message.starts_with("replacing db-0: its data differs"));
}

#[test]
fn a_member_that_ran_out_of_memory_says_so_for_an_hour_and_stays() {
    let model = running(3);
    let mut observed = model.observe(Default::default()).unwrap();
    let memory = OutOfMemory { limit_bytes: Some(64 << 20) };
    let agent = observed.pods.get_mut(&Ordinal(1)).unwrap().agent.as_mut().unwrap();
    agent.oom_kill = Some(OomKill { at: model.now, memory });
    let message = |minutes| {
        View::new(&model.desired, &observed, model.now + chrono::TimeDelta::minutes(minutes))
            .unwrap()
            .message(Ordinal(1))
    };
    assert!(message(1).unwrap().ends_with("etcd ran out of memory, with a limit of 64Mi"));
    assert_eq!(message(61), None);
    assert_eq!(decide(&model.desired, &observed, model.now).steps, []);
}

#[test]
fn a_member_is_replaced_as_long_as_one_other_agrees_to_it() {
    for agreeing in [0, 1, 2, 4].map(Ordinal) {
        let mut model = running(5);
        let ids = model.ids();
        model.refusing = Ordinal::first(5).filter(|ordinal| *ordinal != agreeing).collect();
        let mut model = model.after(&[Event::Wipe(3), Event::Evict(3)]);
        assert!(model.settle().unwrap().health.is_ready(), "{agreeing}");
        assert_ne!(model.ids()[3], ids[3]);
    }
}

#[test]
fn members_that_all_keep_refusing_a_new_one_are_reported() {
    let mut model = running(2).after(&[Event::Scale(3)]);
    model.refusing = Ordinal::first(2).collect();
    assert!((0..20).any(|_| !model.turn().unwrap().health.is_stalled() && model.refusal.is_some()));
    model.now += Duration::from_secs(60);
    let health = model.turn().unwrap().health;
    assert!(health.is_stalled() && health.reason == "MembershipRefused", "{health:?}");
    assert!(health.message.starts_with("db-2 is joining, but the members keep refusing: unhealthy cluster"));
    model.refusing.clear();
    assert!(model.settle().unwrap().health.is_ready());
}
