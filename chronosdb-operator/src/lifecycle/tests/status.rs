//! The status raises no alarm for a planned step, and claims nothing that was not observed.

use super::*;

#[test]
fn no_planned_operation_is_ever_degraded_or_stalled() {
    for replicas in [1, 2, 3, 5] {
        let mut model = running(replicas);
        for event in [
            Event::Configure { variant: 1, breaks: false },
            Event::Upgrade(1),
            Event::Evict(0),
            Event::Hibernate(true),
            Event::Hibernate(false),
            Event::Restore { ordinal: 0, is_saved: true },
            Event::Scale(4),
        ] {
            model = model.after(&[Event::Wait { long: true }, event]);
            let decisions: Vec<_> = (0..80).map(|_| model.turn().unwrap()).collect();
            let is_alarm =
                |it: &&Decision| it.health.is_stalled() || matches!(it.phase, Phase::Degraded | Phase::QuorumLost);
            assert!(
                decisions.iter().find(is_alarm).is_none(),
                "{replicas}, {event:?}: {:?}",
                decisions.iter().find(is_alarm)
            );
            assert!(decisions.last().unwrap().health.is_ready(), "{replicas}, {event:?}");
        }
    }
}

#[test]
fn a_lone_member_may_take_minutes_to_start_and_not_for_ever() {
    let mut model = running(1);
    let began = model.now;
    let mut phase_after = |minutes| {
        model.now = began + Duration::from_mins(minutes);
        let starting = |observed: &mut ObservedState| {
            (observed.quorum, observed.unavailable_since) = (None, Some(began));
            let pod = observed.pods.get_mut(&Ordinal::FIRST).unwrap();
            (pod.ready, pod.has_been_ready, pod.engine, pod.moved) = (false, false, None, began);
        };
        model.decide_with(starting).phase
    };
    assert_eq!([phase_after(3), phase_after(6)], [Phase::Updating, Phase::QuorumLost]);
}

#[test]
fn probes_that_time_out_are_not_taken_for_a_lost_leader() {
    let model = running(3).after(&[Event::Wait { long: false }]);
    let after = |seconds| {
        model.decide_with(|observed| {
            (observed.quorum, observed.unavailable_since) = (None, Some(model.now - Duration::from_secs(seconds)));
            let statuses = observed.pods.values_mut().flat_map(|pod| &mut pod.engine);
            statuses.for_each(|status| (status.current, status.leader) = (false, Some(MemberId(1))));
        })
    };
    assert_eq!((after(6).phase, after(6).health.reason), (Phase::Running, "Checking"));
    assert!(after(30).health.reason == UNREACHABLE && after(30).health.message.contains("is unknown"));
}

#[test]
fn a_container_that_ran_out_of_memory_is_named_with_its_limit_and_no_restore_is_advised() {
    let model = running(1).after(&[Event::Wait { long: false }]);
    let decision = model.decide_with(|observed| {
        (observed.quorum, observed.unavailable_since) = (None, Some(Time::default()));
        let pod = observed.pods.get_mut(&Ordinal::FIRST).unwrap();
        (pod.ready, pod.agent, pod.engine, pod.is_out_of_memory) = (false, None, None, true);
        pod.memory_limit = Some("48Mi".into());
        pod.trouble = Some(operator_core::pod::Trouble { reason: "Crashing", message: String::new() });
    });
    let message = decision.health.message;
    assert!(message.contains("ran out of memory, with a limit of 48Mi") && !message.contains("Restore"), "{message}");
}

#[test]
fn a_new_pod_whose_readiness_flickers_is_still_starting() {
    let model = running(3).after(&[Event::Wait { long: false }]);
    let ago = |seconds| model.now - Duration::from_secs(seconds);
    let phase = |unhealthy_since| {
        let flickering = |observed: &mut ObservedState| {
            observed.unhealthy_since.insert(Ordinal(1), unhealthy_since);
            let pod = observed.pods.get_mut(&Ordinal(1)).unwrap();
            (pod.ready, pod.moved) = (false, ago(40));
        };
        model.decide_with(flickering).phase
    };
    assert_eq!([phase(ago(45)), phase(ago(20)), phase(ago(5))], [Phase::Updating, Phase::Degraded, Phase::Running]);
}

#[test]
fn the_first_member_of_a_rollout_may_be_slow_and_none_may_stay_unready() {
    let model = running(3).after(&[Event::Wait { long: true }]);
    let phase = |minutes, answers: bool| {
        let since = model.now - Duration::from_mins(minutes);
        let starting = |observed: &mut ObservedState| {
            observed.record.as_mut().unwrap().revision = "new".into();
            let pod = observed.pods.get_mut(&Ordinal(2)).unwrap();
            (pod.revision, pod.ready, pod.has_been_ready) = ("new".into(), false, false);
            (pod.created, pod.moved, pod.changed) = (since, since, since);
            pod.engine.take_if(|_| !answers);
        };
        model.decide_with(starting).phase
    };
    assert_eq!([phase(2, false), phase(6, false), phase(6, true)], [Phase::Updating, Phase::Degraded, Phase::Degraded]);
}
