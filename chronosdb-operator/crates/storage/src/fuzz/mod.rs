//! Damaged files of a destination, and mistyped paths.

mod snapshots;

use std::io::Read;

use fuzzing::{Fuzz, json_round_trip, released, text_round_trip};
use serde_json::json;

use crate::{
    archive::{
        check::{Check, Finding},
        head::{Absence, Head},
        run::Run,
        segment::{Segment, Span},
        timeline::{BaseBackup, Target, Timeline},
    },
    codec::{self, CHECKSUM_BYTES, Checksum},
    fixtures::{INCARNATION, TestStore, at, manifest},
    keys::{self, Key, KeyId},
    layout::{BackupPath, RunName, Scope},
    manifest::Manifest,
};

/// The example of age's specification. A fixed key lets a failing input be run again.
const IDENTITY: &str = "AGE-SECRET-KEY-1GFPYYSJZGFPYYSJZGFPYYSJZGFPYYSJZGFPYYSJZGFPYYSJZGFPQ4EGAEX";
const SEGMENT_HEADER: &[u8] = b"CDBSEG\0\x01";

fn targets() -> [Target; 4] {
    [Target::Snapshot, Target::Latest, Target::Time(at(7)), Target::Revision(7)]
}

fn key() -> Key {
    Key::all_in(IDENTITY).unwrap().remove(0)
}

/// Plans restores from a good backup and a good segment, together with these.
fn plan_restores(more: Option<Manifest>, head: Option<Head>, mut spans: Vec<Span>, checks: Vec<Check>) {
    spans.push(Span { first: 2, last: 8, seen: 8_000_000, key: None });
    let mut run = Run::new(TestStore::run(), spans, head);
    run.checks = checks;
    let manifests = more.into_iter().chain([manifest(INCARNATION, 1, 1)]);
    let bases = manifests.map(|manifest| BaseBackup { path: TestStore::backup(1), manifest }).collect();
    let timeline = Timeline { bases, runs: vec![run] };
    for target in targets() {
        timeline.route(target).map_err(|error| error.to_string()).ok();
    }
}

#[test]
fn manifests() {
    let mut encrypted = manifest(INCARNATION, 5, 5);
    (encrypted.format_version, encrypted.stored.recipient, encrypted.auth_enabled) = (2, Some(key().public()), true);
    Fuzz::json([released("manifest.json"), vec![encrypted.encode().unwrap()]].concat()).run(|bytes| {
        let manifest = Manifest::decode(bytes).ok()?;
        assert_eq!(Manifest::decode(&manifest.encode().unwrap()).unwrap(), manifest);
        manifest.stored.recipient.as_deref().map(keys::abbreviated);
        plan_restores(Some(manifest), None, Vec::new(), Vec::new());
        Some(())
    });
}

#[test]
fn heads() {
    let mark = json!({"revision": 4, "time": at(4)});
    let full = json!({
        "formatVersion": 1, "revision": 9, "time": at(9), "since": at(0), "cause": "compaction", "authAfter": mark,
        "absences": [{"after": mark, "until": at(6)}], "recent": [[8, 1, 0], [9, 0, 2]], "encryptedRecent": "YQ==",
        "growth": {"total": 9_000_000, "samples": [[1, 0], [5, 2_000_000]]}, "later": {"field": 1},
    });
    Fuzz::json([released("head.json"), vec![full.to_string().into()]].concat()).run(|bytes| {
        let mut head = Head::decode(bytes).ok()??;
        // Samples of a total of zero say nothing, and are not written.
        if head.growth.is_empty() {
            head.growth = Default::default();
        }
        let again = Head::decode(&head.encode().unwrap()).unwrap().unwrap();
        assert_eq!(Head { rest: head.rest.clone(), ..again }, head);
        head.note_absence(Absence { after: head.mark, until: at(10) });
        head.growth.note(10, 100);
        head.growth.bytes_after(5);
        plan_restores(Some(manifest(INCARNATION, 5, 5)), Some(head), Vec::new(), Vec::new());
        Some(())
    });
}

#[test]
fn findings() {
    let sample = json!({"time": at(1), "message": "revision 7 differs"}).to_string();
    Fuzz::json([sample]).cases(300).run(|bytes| json_round_trip::<Finding>(bytes).map(drop));
}

#[test]
fn file_names() {
    let span = Span { first: 9, last: 12, seen: 12_000_000, key: None };
    let encrypted = Span { key: Some(key().id()), ..span };
    let check = Check { after: 3, until: 8, is_proven: false };
    let samples = [span.file_name(), encrypted.file_name(), check.file_name(), format!("{INCARNATION}.1798271999")];
    Fuzz::text(samples).cases(3000).run_on_text(|name| {
        let (span, check, run) = (Span::from_file_name(name), Check::from_file_name(name), RunName::parse(name));
        let written = span.map(Span::file_name).or(check.map(Check::file_name)).or(run.map(|run| run.to_string()))?;
        assert_eq!(written, name);
        plan_restores(None, None, span.into_iter().collect(), check.into_iter().collect());
        Some(())
    });
}

#[test]
fn paths() {
    let backup = TestStore::backup(1);
    Fuzz::text(["shop/orders".into(), format!("/old/{backup}/"), backup.manifest().to_string()]).run_on_text(|text| {
        text_round_trip::<BackupPath>(text).inspect(|path| {
            assert_eq!(BackupPath::of_manifest(&path.manifest()).as_ref(), Some(path));
            path.backup_name();
        });
        let scope: Scope = text.parse().ok()?;
        assert!(scope.database().backups().as_ref().split('/').all(|part| part != ".."));
        assert_eq!(json_round_trip(json!(scope).to_string().as_bytes()), Some(scope));
        Some(())
    });
}

#[test]
fn identities() {
    Fuzz::text([format!("# created: today\r\n{IDENTITY}\n\n{IDENTITY}\n")]).cases(200).run_on_text(|text| {
        KeyId::of(text).text();
        Key::all_in(text).map_err(|error| assert!(!format!("{error:#}").contains("GFPYYSJZ"))).ok().map(drop)
    });
}

/// Reads it with the name and the directory of the first released segment, and a limit that the inputs can reach.
fn read_segment(bytes: &[u8]) -> Option<()> {
    let (history, span) = ("1-ubahzp".parse().unwrap(), Span { first: 2, last: 5, seen: 0, key: None });
    let segment = Segment::from_bytes_within(bytes, &history, span, 1 << 20).ok()?;
    assert_eq!(Segment::from_bytes(&segment.to_bytes().unwrap(), &history, span).unwrap(), segment);
    let mut head = Head::default();
    for change in &segment.changes {
        head.recent.note(change);
        targets().iter().for_each(|target| drop(target.includes(change).map_err(|error| error.to_string())));
    }
    Some(())
}

fn with_checksum(covered: &[u8]) -> Vec<u8> {
    [covered, &Checksum::of(covered).bytes()].concat()
}

fn segment_without_checksum() -> Vec<u8> {
    let mut file = released(".seg").remove(0);
    file.truncate(file.len() - CHECKSUM_BYTES);
    file
}

#[test]
fn encrypted_segments() {
    let (key, whole) = (key(), released(".seg").remove(0));
    Fuzz::binary([key.encrypt(&whole).unwrap()]).cases(200).run(|file| {
        assert_eq!(key.decrypt(file).ok()?, whole);
        Some(())
    });
}

#[test]
fn segments_with_a_right_checksum() {
    Fuzz::binary([segment_without_checksum()]).mebibytes(8).run(|covered| read_segment(&with_checksum(covered)));
}

fn segment_message() -> Vec<u8> {
    let (file, mut message) = (segment_without_checksum(), Vec::new());
    codec::decoder(&file[SEGMENT_HEADER.len()..], None).unwrap().read_to_end(&mut message).unwrap();
    message
}

fn compressed(data: &[u8]) -> Vec<u8> {
    zstd::bulk::compress(data, 1).unwrap()
}

#[test]
fn segments_that_are_damaged_before_compression() {
    Fuzz::binary([segment_message()])
        .mebibytes(4)
        .run(|message| read_segment(&with_checksum(&[SEGMENT_HEADER, &compressed(message)].concat())));
}

#[test]
fn segments_that_unpack_to_much_more() {
    // How often 512 KiB of a pattern follow the message, the pattern, and the message. The patterns are empty changes,
    // empty operations and unknown fields.
    let samples = [b"\0\x12\0", b"\0\x22\0", b"\0\x18\x01"].map(|start| [&start[..], &segment_message()].concat());
    Fuzz::binary(samples).cases(1500).mebibytes(4).run(|input| {
        let ([count, pattern @ ..], message) = input.split_first_chunk::<3>()?;
        let rest = (*count > 0).then(|| compressed(&pattern.repeat(1 << 18)).repeat((*count).into()));
        read_segment(&with_checksum(&[SEGMENT_HEADER, &compressed(message), &rest.unwrap_or_default()].concat()))
    });
}
