//! The default backup claim.

use super::*;

#[test]
fn a_claim_that_may_hold_backups_is_never_deleted() {
    let corrected = database_info(json!({"destination": {"volume": {"size": "5Gi"}}}));
    let deletes = |field: &str, value: Value| {
        let spec = json!({"resources": {"requests": {"storage": "5Ti"}}, field: value});
        let observed = ObservedBackups { default_claim: Some(from(json!({"spec": spec}))), ..with(vec![]) };
        matches!(first(&corrected, &observed, 9).steps[..], [PolicyStep::DeleteEmptyClaim { .. }])
    };
    assert!(deletes("volumeName", Value::Null));
    assert!(!deletes("volumeName", json!("v")) && !deletes("selector", json!({})));
    assert!(!deletes("dataSource", json!({"kind": "VolumeSnapshot", "name": "s"})));
}

#[test]
fn a_size_that_was_a_mistake_is_taken_back() {
    let corrected = database_info(json!({"destination": {"volume": {"size": "1Gi"}}}));
    let planned = |request: &str, ours: u64, resize_refusal| {
        let default_claim = Some(from(json!({
            "metadata": {"annotations": {"db.novacraft.com/resized-to": ours.to_string()}},
            "spec": {"volumeName": "v", "resources": {"requests": {"storage": request}}},
            "status": {"capacity": {"storage": "1Gi"}},
        })));
        first(&corrected, &ObservedBackups { default_claim, resize_refusal, ..with(vec![]) }, 9)
    };
    let least: u64 = 1025 << 20;
    assert_eq!(planned("5Ti", 5 << 40, None).steps, [PolicyStep::ResizeClaim(from(json!(least.to_string())))]);
    assert_eq!(planned("1025Mi", least, None).steps, []);
    assert_eq!(planned("9Gi", 5 << 40, None).steps, [], "somebody else asked for that");
    let refused = planned("5Ti", 5 << 40, Some((least, "forbidden".into())));
    assert_eq!((&refused.steps[..], condition(&refused, BACKUP_VOLUME_DIFFERS)), (&[][..], (true, "ResizeRefused")));
}
