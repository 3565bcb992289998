//! Damaged snapshots, in each wrapping.

use std::{fs, io::Write};

use chronosdb_etcd::{
    Version,
    secret::MountedSecret,
    snapshot::{SnapshotInfo, check_version},
};
use flate2::{Compression, write::GzEncoder};
use fuzzing::{Fuzz, peak_memory, released};
use tempfile::{NamedTempFile, TempDir};

use super::{IDENTITY, key, with_checksum};
use crate::{
    codec::CHECKSUM_BYTES,
    keys::{self, Keys},
    manifest::Manifest,
    plain_snapshot,
};

fn snapshots() -> Vec<Vec<u8>> {
    released("snapshot.db.zst").iter().map(|file| zstd::decode_all(file.as_slice()).unwrap()).collect()
}

#[test]
fn the_samples_are_read_as_their_manifests_describe_them() {
    let file = NamedTempFile::new().unwrap();
    for (snapshot, manifest) in snapshots().into_iter().zip(released("manifest.json")) {
        fs::write(file.path(), snapshot).unwrap();
        let (info, manifest) = (SnapshotInfo::read(file.path()).unwrap(), Manifest::decode(&manifest).unwrap());
        assert_eq!(info.revision, manifest.revision);
        assert_eq!(info.series.map(Version::series), Some(manifest.engine_version.series()));
    }
}

#[test]
fn compressed_and_encrypted() {
    let (secret, target) = (TempDir::new().unwrap(), NamedTempFile::new().unwrap());
    fs::write(secret.path().join(keys::IDENTITY), IDENTITY).unwrap();
    let present = Some(MountedSecret { name: "key".into(), directory: secret.path().into() });
    let keys = Keys { present, others: Vec::new() };

    let (whole, zstd) = (snapshots().remove(0), released("snapshot.db.zst").remove(0));
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(&whole).unwrap();
    let gzip = gzip.finish().unwrap();
    let samples = [key().encrypt(&zstd).unwrap(), zstd::encode_all(gzip.as_slice(), 1).unwrap(), gzip, zstd];
    Fuzz::binary(samples).cases(400).mebibytes(4).run(|file| {
        plain_snapshot::unpack(file, &keys, target.path()).ok()?;
        SnapshotInfo::read(target.path()).ok()?;
        assert!(fs::read(target.path()).unwrap() == whole, "other data was taken for whole");
        Some(())
    });
}

#[test]
fn a_small_file_that_unpacks_to_a_large_one_takes_no_more_memory() {
    let target = NamedTempFile::new().unwrap();
    let zeros = zstd::bulk::compress(&[0; 1 << 20], 1).unwrap().repeat(32);
    let file = [released("snapshot.db.zst").remove(0), zeros].concat();
    let peak = peak_memory(|| plain_snapshot::unpack(file.as_slice(), &Keys::default(), target.path()).unwrap());
    assert!(peak < 4 << 20, "{peak} bytes");
    assert!(SnapshotInfo::read(target.path()).unwrap_err().to_string().contains("checksum is wrong"));
}

#[test]
fn databases_with_a_right_checksum() {
    let file = NamedTempFile::new().unwrap();
    let databases = snapshots().into_iter().map(|whole| whole[..whole.len() - CHECKSUM_BYTES].to_vec());
    Fuzz::binary(databases).mebibytes(4).run(|database| {
        fs::write(file.path(), with_checksum(database)).unwrap();
        let info = SnapshotInfo::read(file.path()).ok()?;
        info.series.map(|series| check_version(Version::new(3, 5, 30), series));
        Some(())
    });
}
