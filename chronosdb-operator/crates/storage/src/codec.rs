//! The one way that data becomes stored bytes, and back: compressed with Zstandard, and hashed with SHA-256. Snapshots
//! and segments both go through it.

use std::io::{self, Write};

use ring::digest::{Context, SHA256, SHA256_OUTPUT_LEN};

/// The fastest regular level keeps up with etcd on one core.
const COMPRESSION_LEVEL: i32 = 1;
pub(crate) const CHECKSUM_BYTES: usize = SHA256_OUTPUT_LEN;

/// Turns data into stored bytes, piece by piece.
pub(crate) struct Encoder(zstd::stream::write::Encoder<'static, Vec<u8>>);

impl Encoder {
    /// It appends to `output`.
    pub(crate) fn new(output: Vec<u8>) -> io::Result<Self> {
        zstd::stream::write::Encoder::new(output, COMPRESSION_LEVEL).map(Self)
    }

    pub(crate) fn write(&mut self, data: &[u8]) -> io::Result<()> {
        self.0.write_all(data)
    }

    pub(crate) fn finish(&mut self) -> io::Result<()> {
        self.0.do_finish()
    }

    /// The stored bytes so far. The caller may drain them.
    pub(crate) fn output(&mut self) -> &mut Vec<u8> {
        self.0.get_mut()
    }
}

/// Takes stored bytes, and writes their data to `target`. Flush it at the end. It does not detect truncated input: only
/// a [`Checksum`] does.
pub(crate) fn decoder(target: impl Write) -> io::Result<impl Write> {
    zstd::stream::write::Decoder::new(target)
}

/// The hash of stored bytes.
#[derive(Clone)]
pub(crate) struct Checksum(Context);

impl Checksum {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let mut checksum = Self(Context::new(&SHA256));
        checksum.add(bytes);
        checksum
    }

    pub(crate) fn add(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        self.0.clone().finish().as_ref().into()
    }

    /// In the form that a manifest uses: `sha256:` and hex digits.
    pub(crate) fn text(&self) -> String {
        let hex: String = self.bytes().iter().map(|byte| format!("{byte:02x}")).collect();
        format!("sha256:{hex}")
    }
}
