//! Data that may be the last copy stays until the user discards it.

use super::*;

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
