//! Mistyped versions and names, and garbled output of etcd's programs.

use chrono::DateTime;
use fuzzing::{Fuzz, text_round_trip};

use crate::{ClusterId, Incarnation, Version, ctl, log::ExitLog, rules, snapshot, support};

#[test]
fn versions() {
    Fuzz::text(["3.5.16", "v3.4.23", "3.7.0-rc.1"]).cases(3000).run_on_text(|text| {
        let (version, usual) = (text_round_trip(text).or(Version::of_build(text))?, Version::new(3, 5, 30));
        rules::check_release(version).and(rules::check_auth(version)).ok();
        support::concern(version, DateTime::<chrono::Utc>::MAX_UTC).map(|concern| concern.to_string());
        for (from, to) in [(version, usual), (usual, version), (version, version)] {
            rules::check_upgrade(from, to).and(rules::check_flags(from, to, &["--snapshot-count=1".into()])).ok();
            snapshot::check_version(from, to).ok();
        }
        Some(())
    });
}

#[test]
fn incarnations_and_ids() {
    Fuzz::text(["1-k3x9qa", "0-00a1b2", "82ee6d08f6c559"]).cases(3000).run_on_text(|text| {
        // It names a directory, so no other text may mean the same.
        let incarnation = text_round_trip::<Incarnation>(text).map(|it| assert_eq!(it.to_string(), text));
        incarnation.or(text_round_trip::<ClusterId>(text).map(drop))
    });
}

#[test]
fn answers_of_etcdctl() {
    let samples = [
        r#"[{"Endpoint": "orders-0", "Status": {"header": {"member_id": 7, "revision": 12}}}]"#,
        r#"{"roles": ["reader", "writer"]}"#,
        r#"{"perm": [{"permType": 2, "key": "L2Ev", "range_end": "L2Ew"}]}"#,
    ];
    Fuzz::json(samples).run(|output| {
        let has_revisions = !ctl::revisions(output).is_empty();
        (has_revisions | ctl::names(output).is_ok() | ctl::grants(output).is_ok()).then_some(())
    });
}

#[test]
fn logs() {
    let samples = [
        r#"{"level": "fatal", "msg": "discovery failed", "error": "wal: crc mismatch"}"#,
        r#"{"level": "panic", "msg": "execute job failed", "panic": "no space left on device"}"#,
        "panic: freepages: failed to get all reachable pages\n\ngoroutine 1 [running]:\n",
    ];
    Fuzz::json(samples).run(|log| {
        let mut echo = Vec::new();
        let text = futures::executor::block_on(ExitLog::read(log, &mut echo)).text();
        assert!(echo == log && text.chars().count() < 400);
        (!text.is_empty()).then_some(())
    });
}
