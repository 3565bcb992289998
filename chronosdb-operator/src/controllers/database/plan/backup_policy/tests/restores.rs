//! A restore's lock, and `spec.restoreFrom`.

use super::*;

#[test]
fn the_lock_of_a_restore_that_failed_or_is_gone_is_freed() {
    let mut locked = database_info(json!({}));
    locked.record.restore = Some(RestoreLock { name: "r".into(), uid: "holder".into(), ..Default::default() });
    let steps = |uid, phase| {
        let spec = json!({"database": "orders", "source": {"revision": 1}});
        let restore = from(json!({"metadata": metadata("r", uid), "spec": spec, "status": {"phase": phase}}));
        first(&locked, &ObservedBackups { restores: vec![Arc::new(restore)], ..with(vec![]) }, 9).steps
    };
    let unlock = [PolicyStep::Record(locked.record.with(|record| record.restore = None).into())];
    assert_eq!(steps("holder", "Preparing"), []);
    assert_eq!(steps("holder", "Failed"), unlock);
    assert_eq!(steps("same-name-other-uid", "Pending"), unlock);
}

#[test]
fn restore_from_is_ignored_once_there_is_data_and_says_so() {
    let running = DatabaseInfo { restore_from: Some(from(json!({"backupName": "b"}))), ..database_info(json!({})) };
    assert_eq!(first(&running, &with(vec![]), 9).children, []);
    assert_eq!(condition(&first(&running, &with(vec![]), 9), RESTORE_FROM_IGNORED), (true, "HasData"));
    assert_eq!(first(&DatabaseInfo { cluster: None, ..running }, &with(vec![]), 9).children.len(), 1);
}

#[test]
fn restore_from_is_tried_again_when_the_spec_has_changed() {
    let new = |policy| DatabaseInfo {
        cluster: None,
        restore_from: Some(from(json!({"backupName": "b"}))),
        ..database_info(policy)
    };
    let asked = first(&new(json!({})), &with(vec![]), 9).children[0].manifest().clone();
    for (status, reason) in [
        (json!({"phase": "Failed", "message": "out of memory"}), "RestoreFailed"),
        (json!({"phase": "Preparing", "blocked": "no node"}), "RestoreBlocked"),
    ] {
        let initial_restore = Some(ChronosDBRestore { status: Some(from(status)), ..from(asked.clone()) });
        let observed = ObservedBackups { initial_restore, ..with(vec![]) };
        assert_eq!(first(&new(json!({})), &observed, 9).stall.unwrap().reason, reason);
        assert_eq!(first(&new(json!({"serviceAccountName": "other"})), &observed, 9).children, []);
    }
}
