//! Valid inputs to start from.

use std::fs;

use walkdir::WalkDir;

/// The files that past releases wrote whose names end in `suffix`, in the order of their paths.
pub fn released(suffix: &str) -> Vec<Vec<u8>> {
    let entries = WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../e2e/fixtures")).sort_by_file_name();
    let paths = entries.into_iter().map(|entry| entry.expect("the fixtures can be listed").into_path());
    let files: Vec<_> = paths
        .filter(|path| path.to_string_lossy().ends_with(suffix))
        .map(|path| fs::read(path).expect("a fixture can be read"))
        .collect();
    assert!(!files.is_empty(), "no fixture ends in {suffix}");
    files
}
