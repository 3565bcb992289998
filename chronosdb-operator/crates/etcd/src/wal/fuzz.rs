//! Damaged write-ahead logs.

use fuzzing::Fuzz;

use super::*;

/// Each record as its kind, its length and its data, without the checksums that would stop most damage.
fn records() -> Vec<u8> {
    let entry = |index| Entry { kind: 0, term: 2, index, data: vec![1; 40] }.encode_to_vec();
    let records = [
        (CHECKSUM, Vec::new()),
        (METADATA, Metadata { member: 7 }.encode_to_vec()),
        (SNAPSHOT, Snapshot { index: 3, term: 1 }.encode_to_vec()),
        (ENTRY, entry(4)),
        (HARD_STATE, HardState { term: 2, vote: 7, commit: 4 }.encode_to_vec()),
        // One bit away from the highest index.
        (ENTRY, entry(u64::MAX - 2)),
    ];
    records.into_iter().flat_map(|(kind, data)| [vec![kind as u8, data.len() as u8], data].concat()).collect()
}

fn framed(mut records: &[u8]) -> Vec<u8> {
    let (mut log, mut file) = (Log::default(), Vec::new());
    while let [kind, length, rest @ ..] = records {
        let data;
        (data, records) = rest.split_at(rest.len().min((*length).into()));
        file.extend(log.frame_bytes((*kind).into(), data.into()));
    }
    file
}

fn rescue(directory: &Path, bytes: &[u8]) -> Option<()> {
    fs::create_dir_all(directory.join("member/wal")).unwrap();
    fs::write(directory.join("member/wal/0-0.wal"), bytes).unwrap();
    blank_file(directory).unwrap();
    let log = Log::read(directory).ok()?;
    let last = log.last;
    log.commit_all().ok()?;
    let committed = Log::read(directory).unwrap();
    assert!(committed.last > last && committed.state.commit == committed.last.index);
    Some(())
}

#[test]
fn files() {
    let directory = tempfile::tempdir().unwrap();
    let allocated = [framed(&records()), vec![0; 1024]].concat();
    Fuzz::binary([framed(&records()), allocated]).run(|bytes| rescue(directory.path(), bytes));
}

#[test]
fn records_with_right_checksums() {
    let directory = tempfile::tempdir().unwrap();
    Fuzz::binary([records()]).run(|records| rescue(directory.path(), &framed(records)));
}
