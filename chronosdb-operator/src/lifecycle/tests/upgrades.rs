//! Upgrades move one member at a time, and stop or roll back when a check fails.

use super::*;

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
fn a_canary_that_flaps_is_rolled_back() {
    let mut model = running(3).after(&[Event::Wait { long: false }, Event::Upgrade(1)]);
    model.run_until(UpgradePhase::Rolling);
    let steps = model.decide_with(|observed| crashed_recently(observed, 2)).steps;
    assert!(
        matches!(steps.last(), Some(Step::Record(it)) if it.upgrade.as_ref().unwrap().phase == UpgradePhase::RollingBack)
    );
}
