//! Tests of single lifecycle guarantees, run on the simulation's model.

mod corrections;
mod maintenance;
mod status;

use std::time::Duration;

use chronosdb_api::database_status::{Phase, UpgradePhase};
use chronosdb_etcd::{MemberId, admin::AdminCall, flags, volume::Content};
use chronosdb_protocol::{
    Ordinal,
    agent_state::{Activity, OomKill},
    out_of_memory::OutOfMemory,
    tls_files::TlsDigests,
};
use operator_core::Time;

use super::{
    decide,
    desired::WindowState,
    healing::is_replacing,
    maintenance::waiting,
    observed::{AgentFault, Claim, ObservedState, Pod, Resize, TaskProgress},
    quorum::UNREACHABLE,
    simulation::{
        Event, Faults,
        model::{Model, engine},
    },
    step::{Decision, Step},
    view::View,
};
use crate::config::catalog::Engine;

fn running(replicas: u8) -> Model {
    let mut model = Model::new(replicas);
    assert!(model.settle().unwrap().health.is_ready());
    model
}

impl Model {
    fn after(mut self, events: &[Event]) -> Self {
        events.iter().for_each(|event| self.apply(*event).unwrap());
        self
    }

    fn ids(&self) -> Vec<MemberId> {
        self.cluster.iter().flat_map(|cluster| cluster.members.values()).map(|peer| peer.id).collect()
    }

    fn decide_with(&self, change: impl FnOnce(&mut ObservedState)) -> Decision {
        let mut observed = self.observe(Default::default()).unwrap();
        change(&mut observed);
        decide(&self.desired, &observed, self.now)
    }

    /// The steps that disrupt a member in the next turns, in order.
    fn disturbances(&mut self, turns: usize) -> Vec<String> {
        let name = |step: Step| match step {
            Step::EtcdCall(ordinal, AdminCall::MoveLeader(_)) => Some(format!("hand over {ordinal}")),
            Step::EtcdCall(_, AdminCall::Remove(_)) => Some("remove".into()),
            Step::SetImage { ordinal, .. } => Some(format!("move {ordinal}")),
            Step::DeletePod { ordinal, .. } => Some(format!("restart {ordinal}")),
            Step::DeleteClaim { ordinal, .. } => Some(format!("delete claim {ordinal}")),
            _ => None,
        };
        (0..turns).flat_map(|_| self.turn().unwrap().steps).filter_map(name).collect()
    }

    fn run_until(&mut self, phase: UpgradePhase) {
        let has_reached = (0..100).any(|_| {
            self.turn().unwrap();
            self.record.iter().flat_map(|record| &record.upgrade).any(|upgrade| upgrade.phase == phase)
        });
        assert!(has_reached, "{phase:?}");
    }
}

#[test]
fn a_converged_database_takes_no_step() {
    assert_eq!(running(3).turn().unwrap().steps, []);
}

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
fn a_claim_without_a_record_forbids_the_bootstrap() {
    let mut model = Model::new(3);
    model.create_claim(Ordinal(2));
    model.apply(Event::Run(20)).unwrap();
    assert!(model.record.is_none() && model.pods.is_empty());
}

#[test]
fn scaling_down_moves_leadership_first_and_deletes_the_volume_last() {
    let mut model = running(3).after(&[Event::Scale(2)]);
    model.cluster.as_mut().unwrap().leader = Some(Ordinal(2));
    assert_eq!(model.disturbances(12), ["hand over 2", "remove", "delete claim 2"]);
}

#[test]
fn an_upgrade_moves_the_followers_and_then_the_leader() {
    let mut model = running(3).after(&[Event::Upgrade(1)]);
    assert_eq!(model.disturbances(40), ["move 2", "move 1", "hand over 0", "restart 0"]);
    assert_eq!(model.record.unwrap().upgrade.unwrap().phase, UpgradePhase::Completed);
}

#[test]
fn an_unhealthy_cluster_waits_in_validating() {
    let mut model = running(3).after(&[Event::NodeDies(1), Event::Upgrade(1)]);
    assert_eq!(model.disturbances(20), [""; 0]);
    assert_eq!(model.record.unwrap().upgrade.unwrap().phase, UpgradePhase::Validating);
}

#[test]
fn a_rollback_stands_until_the_spec_changes() {
    let mut model = running(3).after(&[Event::Upgrade(3)]);
    model.run_until(UpgradePhase::RolledBack);
    assert_eq!(model.settle().unwrap().health.reason, "UpgradeRolledBack");
    assert_eq!(model.disturbances(20), [""; 0]);
    model.after(&[Event::Upgrade(2)]).run_until(UpgradePhase::Completed);
}

#[test]
fn past_the_point_of_no_return_only_another_release_of_the_new_series_helps() {
    let mut model = running(1).after(&[Event::Upgrade(3)]);
    model.settle().unwrap();
    model.desired.engine = Ok(engine("3.4.23"));
    model.settle().unwrap();
    assert_eq!(model.record.as_ref().unwrap().engine, engine("3.5.99"));
    model.after(&[Event::Upgrade(2)]).run_until(UpgradePhase::Completed);
}

#[test]
fn a_failed_backup_or_differing_hashes_stop_an_upgrade() {
    let mut model = running(3).after(&[Event::Upgrade(1)]);
    model.run_until(UpgradePhase::BackingUp);
    let failed = model.decide_with(|observed| {
        observed.upgrade_backup = Some(TaskProgress::Failed { since: model.now, cause: "full".into() })
    });
    assert_eq!(failed.health.reason, "UpgradeBackupFailed");
    model.run_until(UpgradePhase::Verifying);
    assert_eq!(model.decide_with(|observed| differ(observed, [1, 2, 3])).health.reason, "HashesDiffer");
    assert_eq!(model.decide_with(|observed| differ(observed, [1, 2, 1])).health.reason, "Replacing");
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
fn a_damaged_record_is_taken_from_the_claims_and_a_forged_one_stops_all_steps() {
    for edit in 0..5 {
        let model = running(3);
        let ids = model.ids();
        let mut model = model.after(&[Event::EditRecord(edit)]);
        let expected = if matches!(edit, 2 | 3) { "RecordDamaged" } else { "Healthy" };
        assert_eq!(model.settle().unwrap().health.reason, expected);
        let mut model = model.after(&[Event::DeleteRecord]);
        assert!(model.settle().unwrap().health.is_ready());
        assert_eq!(model.ids(), ids);
    }
}

#[test]
fn authentication_is_recorded_even_while_a_restore_holds_the_lock() {
    let decision = running(1).decide_with(|observed| {
        (observed.record.as_mut().unwrap().restore, observed.has_auth) = (Some(Default::default()), Some(true));
    });
    assert!(matches!(&decision.steps[..], [Step::Record(record)] if record.auth_since.is_some()), "{decision:?}");
}

#[test]
fn a_record_that_was_made_for_a_rescue_seeds_nothing_and_stops_the_first_release() {
    let mut model = running(1);
    model.volumes.values_mut().for_each(|volume| volume.copy = None);
    let mut model = model.after(&[Event::DeleteRecord]);
    assert_eq!(model.settle().unwrap().health.reason, "RecordMissing");
    let Some(Step::Record(record)) = model.decide_with(|observed| observed.rescue_is_waiting = true).steps.pop() else {
        panic!()
    };
    assert!(record.encode().unwrap().contains(r#""format":2"#));
    model.record = Some(*record);
    assert_eq!(model.settle().unwrap().health.reason, "RecordMissing");
}

fn directories(model: &Model) -> Vec<usize> {
    model.volumes.values().map(|volume| volume.data.len()).collect()
}

#[test]
fn a_restore_deletes_the_old_data_once_it_is_backed_up() {
    let mut model = running(3).after(&[Event::Restore { ordinal: 1, is_saved: true }]);
    assert!(model.settle().unwrap().health.is_ready());
    assert_eq!((directories(&model), model.record.unwrap().set_aside), (vec![1, 1, 1], vec![]));
}

#[test]
fn set_aside_data_outlasts_healing_and_scaling_until_it_is_discarded() {
    let mut model = running(3).after(&[Event::Restore { ordinal: 1, is_saved: false }]);
    assert!(model.settle().unwrap().health.is_ready());
    for event in [Event::Corrupt(2), Event::Scale(1), Event::Scale(2)] {
        model = model.after(&[event]);
        assert!(model.settle().unwrap().health.is_ready(), "{event:?}");
        let kept = model.volumes.values().flat_map(|volume| &volume.data).filter(|it| it.content == Content::SetAside);
        assert_eq!((kept.count(), model.record.as_ref().unwrap().set_aside.len()), (3, 3), "{event:?}");
    }
    let mut model = model.after(&[Event::Discard]);
    model.settle().unwrap();
    assert_eq!((directories(&model), model.record.unwrap().set_aside), (vec![1, 1], vec![]));
}

#[test]
fn a_claim_that_is_kept_counts_for_the_data_that_its_last_member_wrote() {
    let mut model = running(3).after(&[Event::Restore { ordinal: 1, is_saved: false }]);
    model.settle().unwrap();
    model = model.after(&[Event::Scale(1)]);
    model.settle().unwrap();
    model = model.after(&[Event::Wipe(0), Event::Evict(0)]);
    assert!(model.settle().unwrap().health.message.contains("the volume of a former one"));

    // Only what was set aside before is given up.
    let mut model = model.after(&[Event::Discard, Event::Restore { ordinal: 0, is_saved: false }]);
    model.settle().unwrap();
    assert_eq!(model.volumes.len(), 3);
}

#[test]
fn a_database_that_starts_over_remembers_the_restores_of_an_earlier_one_of_the_same_name() {
    let model = running(1).after(&[Event::Restore { ordinal: 0, is_saved: true }, Event::Run(8)]);
    let mut model = model.after(&[Event::RecreateResource, Event::LoseAllBut(8)]);
    assert!(model.settle().unwrap().health.is_ready());
    assert_eq!(model.record.unwrap().restored.len(), 1);
}

#[test]
fn a_volume_that_could_not_be_saved_from_its_dead_node_is_kept_and_named() {
    let mut model = running(3).after(&[Event::NodeDies(1), Event::NodeDies(2), Event::Tick, Event::Rescue]);
    let health = model.settle().unwrap().health;
    assert!(health.reason == "VolumeKept" && health.message.contains("data-db-1"), "{health:?}");
    assert!(model.after(&[Event::Discard]).settle().unwrap().health.is_ready());
}

#[test]
fn a_claim_with_unknown_contents_is_not_deleted() {
    let mut model = running(1);
    model.create_claim(Ordinal(4));
    model.volumes.get_mut(&Ordinal(4)).unwrap().claim.bound = true;
    assert_eq!(model.disturbances(10), [""; 0]);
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

fn differ<const N: usize>(observed: &mut ObservedState, sums: [u32; N]) {
    observed.hashes.values_mut().zip(sums).for_each(|(hash, sum)| hash.sum = sum);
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
fn a_database_is_never_ready_at_another_size_than_the_spec_has() {
    let mut model = running(5).after(&[Event::Scale(3)]);
    for _ in 0..20 {
        let lagging = model.decide_with(|observed| observed.stateful_set.as_mut().unwrap().follows_record = false);
        assert!(!lagging.health.is_ready());
        model.turn().unwrap();
    }
}

fn crashed_recently(observed: &mut ObservedState, ordinal: u8) {
    let pod = observed.pods.get_mut(&Ordinal(ordinal)).unwrap();
    pod.agent.as_mut().unwrap().activity = Activity::Crashing { cause: String::new() };
    pod.moved = Time::default();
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

/// Three members on 3.6, whose spec asks for 3.7.
fn upgrading_to_3_7() -> Model {
    let release = |text: &str| {
        let (version, image) = (text.parse().unwrap(), format!("etcd:v{text}"));
        Ok(Engine { name: text.into(), version, image, repository: None })
    };
    let mut model = Model::new(3);
    model.desired.engine = release("3.6.14");
    assert!(model.settle().unwrap().health.is_ready());
    model.desired.engine = release("3.7.1");
    model
}

#[test]
fn an_experimental_flag_refuses_3_7_until_it_is_replaced() {
    for is_under_way in [false, true] {
        let mut model = upgrading_to_3_7();
        if is_under_way {
            model.run_until(UpgradePhase::Validating);
        }
        model.desired.settings.extra_flags = vec!["--experimental-memory-mlock".into()];
        let health = model.settle().unwrap().health;
        assert!(health.reason == "UpgradeRefused" && health.message.contains("with --memory-mlock"), "{health:?}");

        model.desired.settings.extra_flags = vec!["--memory-mlock".into()];
        assert!(model.settle().unwrap().health.is_ready());
        assert_eq!(model.record.unwrap().engine.name, "3.7.1");
    }
}

#[test]
fn no_member_moves_to_3_7_until_all_have_snapshotted_their_logs() {
    for backup_first in [false, true] {
        let mut model = upgrading_to_3_7();
        model.desired.backup_first = backup_first;
        model.run_until(UpgradePhase::Validating);
        let steps = model.decide_with(|_| {}).steps;
        assert!(matches!(steps[..], [.., Step::EtcdCall(_, AdminCall::SnapshotLog), Step::Record(_)]), "{steps:?}");
    }
}

#[test]
fn a_pod_that_still_has_our_flag_for_3_5_is_recreated_before_3_7() {
    let with_old_flag = |observed: &mut ObservedState| {
        let flag = flags::corruption_check("3.5.36".parse().unwrap(), &[]);
        observed.pods.get_mut(&Ordinal(2)).unwrap().flags.extend(flag);
    };
    let mut model = upgrading_to_3_7();
    model.run_until(UpgradePhase::Validating);
    let steps = model.decide_with(with_old_flag).steps;
    assert!(steps.iter().any(|step| matches!(step, Step::DeletePod { ordinal: Ordinal(2), .. })), "{steps:?}");
    assert_eq!(running(3).decide_with(with_old_flag).steps, []);
}

#[test]
fn a_member_that_serves_again_after_a_crash_is_not_repaired() {
    let model = running(3).after(&[Event::Configure { variant: 0, breaks: true }, Event::Run(8)]);
    assert_eq!(model.decide_with(|observed| crashed_recently(observed, 1)).steps, []);
}

#[test]
fn a_canary_that_flaps_is_rolled_back() {
    let mut model = running(3).after(&[Event::Wait { long: false }, Event::Upgrade(1)]);
    model.run_until(UpgradePhase::Rolling);
    let steps = model.decide_with(|observed| crashed_recently(observed, 2)).steps;
    assert!(
        matches!(steps.last(), Some(Step::Record(it)) if it.upgrade.as_ref().unwrap().phase == UpgradePhase::RollingBack)
    );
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
fn hibernation_names_the_node_that_holds_it_up() {
    let mut model = running(3).after(&[Event::NodeDies(1), Event::Hibernate(true)]);
    assert_eq!(model.settle().unwrap().health.reason, "NodeUnreachable");
}

#[test]
fn a_database_is_not_ready_while_a_member_trusts_a_ca_that_was_dropped() {
    let decision = running(1).decide_with(|observed| {
        observed.certificates = Some(TlsDigests { files: "new".into(), trust: "new".into() });
        observed.pods.values_mut().for_each(|pod| pod.agent.as_mut().unwrap().loaded_trust = Some("old".into()));
    });
    assert!(!decision.health.is_ready() && matches!(decision.steps[..], [Step::RefreshCertificates { .. }]));
}
