//! The report's files. All of them pass through redaction and the limits on size.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Write},
    path::Path,
};

use flate2::{Compression, write::GzEncoder};
use operator_core::Time;
use serde_json::Value;

use super::redact::Redactor;

pub const MISSING: &str = "missing.txt";
const MOST_FILE_BYTES: usize = 2 << 20;
const MOST_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Bundle {
    files: Vec<(String, String)>,
    bytes: usize,
    missing: Vec<String>,
    redactor: Redactor,
}

impl Bundle {
    pub fn add_json(&mut self, path: &str, mut json: Value) {
        self.redactor.clean_json(&mut json);
        self.add_text(path, &format!("{json:#}\n"));
    }

    /// Of a text that is too long, the last lines are kept.
    pub fn add_text(&mut self, path: &str, mut text: &str) {
        if text.len() > MOST_FILE_BYTES {
            let end = text.split_at(text.ceil_char_boundary(text.len() - MOST_FILE_BYTES)).1;
            text = end.split_once('\n').unwrap_or_default().1;
            self.miss(path, "only its last 2 MiB are here");
        }
        if self.bytes + text.len() > MOST_BYTES {
            return self.miss(path, "the report is full");
        }
        self.bytes += text.len();
        self.files.push((path.into(), text.into()));
    }

    pub fn add_answer(&mut self, path: &str, answer: anyhow::Result<String>) {
        match answer {
            Ok(text) => self.add_text(path, &text),
            Err(error) => self.miss(path, error),
        }
    }

    pub fn miss(&mut self, what: &str, why: impl Display) {
        self.missing.push(format!("{what}: {}\n", format!("{why:#}").trim().replace('\n', " ")));
    }

    /// Returns how many things are missing.
    pub fn write(self, path: &Path, folder: &str, now: Time) -> io::Result<usize> {
        let mut archive = tar::Builder::new(GzEncoder::new(File::create(path)?, Compression::default()));
        // Text is redacted last, since only now are all the credentials known.
        for (name, text) in self.files.into_iter().chain([(MISSING.into(), self.missing.concat())]) {
            let (text, mut header) = (self.redactor.clean_text(text), tar::Header::new_gnu());
            header.set_size(text.len() as u64);
            header.set_mode(0o644);
            header.set_mtime(now.timestamp().unsigned_abs());
            archive.append_data(&mut header, format!("{folder}/{name}"), text.as_bytes())?;
        }
        archive.into_inner()?.finish()?.flush()?;
        Ok(self.missing.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_log_keeps_its_last_whole_lines_and_the_report_has_a_limit() {
        let (mut bundle, log) = (Bundle::default(), "\u{20ac}uro\n".repeat(400_000) + "last\n");
        (0..40).for_each(|nth| bundle.add_text(&nth.to_string(), &log));
        let (_, kept) = &bundle.files[0];
        assert!(kept.len() <= MOST_FILE_BYTES && kept.starts_with('\u{20ac}') && kept.ends_with("last\n"));
        assert_eq!(bundle.files.len(), 32);
        assert_eq!(bundle.missing.last().unwrap(), "39: the report is full\n");
    }
}
