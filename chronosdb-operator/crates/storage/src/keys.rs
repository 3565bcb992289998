//! The age keys with which snapshots and segments are encrypted. No error here quotes a key.

use std::{
    fmt,
    io::{self, BufRead, Cursor, Read, Write},
    str::FromStr,
};

use age::{Decryptor, Encryptor, pq, stream::StreamWriter, x25519};
use anyhow::{Context, Result, anyhow, bail, ensure};
use chronosdb_etcd::secret::MountedSecret;
use serde::{Deserialize, Serialize};

/// The key of a Secret that holds the identities.
pub const IDENTITY: &str = "identity";
const ID_CHARACTERS: usize = 8;
/// A post-quantum public key has 1,959 characters.
const LONGEST_SHOWN: usize = 100;
/// Enough for 600 recipients, or 40 post-quantum ones.
const LONGEST_HEADER: usize = 64 << 10;

/// The Secrets that a pod has. They are read at each use, since keys are rotated under a running pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Keys {
    /// Its first identity encrypts. Without it, new files are not encrypted.
    pub present: Option<MountedSecret>,
    /// Only for decrypting. They may be missing.
    pub others: Vec<MountedSecret>,
}

pub enum Key {
    Classic(x25519::Identity),
    PostQuantum(Box<pq::Identity>),
}

/// The last characters of a public key, which include its checksum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct KeyId([u8; ID_CHARACTERS]);

/// No Secret of the pod has the key that a file needs.
#[derive(Debug, thiserror::Error)]
#[error("it is encrypted for the age key {0}, and {1}")]
pub struct MissingKey(KeyId, String);

impl Key {
    /// Reads what `age-keygen` writes, once or several times over.
    pub fn all_in(text: &str) -> Result<Vec<Self>> {
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
        let parse = |(number, line): (usize, &str)| match (line.parse(), line.parse()) {
            (Ok(classic), _) => Ok(Self::Classic(classic)),
            (_, Ok(post_quantum)) => Ok(Self::PostQuantum(Box::new(post_quantum))),
            _ if line.starts_with("age1") => {
                bail!("line {number} is a public key: give the file that age-keygen wrote")
            }
            _ => bail!("line {number} is not an identity from age-keygen, which begins with AGE-SECRET-KEY-"),
        };
        let keys: Vec<_> =
            lines.filter(|(_, it)| !it.is_empty() && !it.starts_with('#')).map(parse).collect::<Result<_>>()?;
        ensure!(!keys.is_empty(), "it holds no identity");
        Ok(keys)
    }

    fn read(secret: &MountedSecret) -> Result<Vec<Self>> {
        Self::all_in(&secret.text(IDENTITY)?)
            .with_context(|| format!("cannot use {IDENTITY} in the Secret {}", secret.name))
    }

    pub fn public(&self) -> String {
        match self {
            Self::Classic(identity) => identity.to_public().to_string(),
            Self::PostQuantum(identity) => identity.to_public().to_string(),
        }
    }

    pub fn id(&self) -> KeyId {
        KeyId::of(&self.public())
    }

    pub(crate) fn encrypting<W: Write>(&self, output: W) -> io::Result<StreamWriter<W>> {
        let recipient: Box<dyn age::Recipient> = match self {
            Self::Classic(identity) => Box::new(identity.to_public()),
            Self::PostQuantum(identity) => Box::new(identity.to_public()),
        };
        Encryptor::with_recipients([&*recipient].into_iter()).map_err(io::Error::other)?.wrap_output(output)
    }

    pub(crate) fn encrypt(&self, data: &[u8]) -> io::Result<Vec<u8>> {
        let mut writer = self.encrypting(Vec::with_capacity(data.len() + data.len() / 1024 + 4096))?;
        writer.write_all(data)?;
        writer.finish()
    }

    pub(crate) fn decrypt(&self, file: &[u8]) -> Result<Vec<u8>> {
        let mut data = Vec::with_capacity(file.len());
        decrypting(std::slice::from_ref(self), file)?.read_to_end(&mut data)?;
        Ok(data)
    }
}

pub(crate) fn decrypting<R: BufRead>(keys: &[Key], mut file: R) -> Result<impl Read + use<R>> {
    // age holds a header of any length in memory, and parses it anew after each line.
    let mut start = Vec::new();
    file.by_ref().take(LONGEST_HEADER as u64).read_to_end(&mut start).context("cannot decrypt it")?;
    let is_end = |line: &[u8]| line.starts_with(b"---") && line.ends_with(b"\n");
    ensure!(
        start.len() < LONGEST_HEADER || start.split_inclusive(|byte| *byte == b'\n').any(is_end),
        "cannot decrypt it: it does not begin with an age header of at most {} KiB",
        LONGEST_HEADER >> 10
    );
    let identities = keys.iter().map(|key| match key {
        Key::Classic(identity) => identity as &dyn age::Identity,
        Key::PostQuantum(identity) => &**identity,
    });
    Decryptor::new_buffered(Cursor::new(start).chain(file))
        .and_then(|it| it.decrypt(identities))
        .map_err(|error| anyhow!("cannot decrypt it: {error}"))
}

impl Keys {
    /// The key for new files.
    pub fn for_writing(&self) -> Result<Option<Key>> {
        Ok(self.present.as_ref().map(Key::read).transpose()?.into_iter().flatten().next())
    }

    pub(crate) fn all(&self) -> Vec<Key> {
        self.secrets().flat_map(Key::read).flatten().collect()
    }

    pub fn find(&self, id: KeyId) -> Result<Key, MissingKey> {
        self.all().into_iter().find(|key| key.id() == id).ok_or_else(|| {
            let lacks = |secret| match Key::read(secret) {
                Ok(_) => format!("the Secret {} does not have it", secret.name),
                Err(error) => format!("{error:#}"),
            };
            let causes = self.secrets().map(lacks).reduce(|all, next| format!("{all}; {next}"));
            let remedy = "Add its identity to the Secret that encryption.secret names";
            MissingKey(id, format!("{}. {remedy}", causes.as_deref().unwrap_or("no key was given")))
        })
    }

    fn secrets(&self) -> impl Iterator<Item = &MountedSecret> {
        self.present.iter().chain(&self.others)
    }
}

/// A public key for a status or a message. [`KeyId::of`] gives the same for it.
pub fn abbreviated(public: &str) -> String {
    if public.len() > LONGEST_SHOWN { format!("{public:.16}...{}", KeyId::of(public).text()) } else { public.into() }
}

impl KeyId {
    pub fn of(public: &str) -> Self {
        Self(public.as_bytes().last_chunk().copied().unwrap_or([b'0'; ID_CHARACTERS]))
    }

    pub fn text(self) -> String {
        String::from_utf8_lossy(&self.0).into()
    }
}

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "age1...{}", self.text())
    }
}

impl FromStr for KeyId {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(text.len() == ID_CHARACTERS && text.bytes().all(|it| it.is_ascii_alphanumeric()), "not a key's ID");
        Ok(Self::of(text))
    }
}

impl TryFrom<String> for KeyId {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<KeyId> for String {
    fn from(id: KeyId) -> Self {
        id.text()
    }
}

#[cfg(test)]
mod tests {
    use age::secrecy::ExposeSecret;

    use super::*;
    use crate::fixtures::identity;

    #[test]
    fn an_identity_file_is_read_however_it_was_saved() {
        let (classic, post_quantum) = (identity(), pq::Identity::generate().to_string());
        let clean = format!("{classic}\n{}", post_quantum.expose_secret());
        let typed =
            format!("\u{feff}# created: today\r\n  {classic} \r\n\r\n# old\r\n{}\r\n", post_quantum.expose_secret());
        let publics = |text| Key::all_in(text).unwrap().iter().map(Key::public).collect::<Vec<_>>();
        assert_eq!(publics(&typed), publics(&clean));
        for key in Key::all_in(&typed).unwrap() {
            assert_eq!(key.decrypt(&key.encrypt(b"data").unwrap()).unwrap(), b"data");
            assert_eq!(KeyId::of(&abbreviated(&key.public())), key.id());
            assert!(abbreviated(&key.public()).len() <= LONGEST_SHOWN);
        }
    }

    #[test]
    fn a_mistake_is_named_by_its_line_and_never_quoted() {
        let identity = identity();
        let public = Key::all_in(&identity).unwrap()[0].public();
        let refusal = |text: &str| format!("{:#}", Key::all_in(text).err().unwrap());
        assert!(refusal(&format!("# key\n{public}")).starts_with("line 2 is a public key"));
        assert_eq!(refusal("# nothing\n"), "it holds no identity");
        let cut = refusal(&identity[..identity.len() - 1]);
        assert!(cut.starts_with("line 1 is not an identity") && !cut.contains(&identity[16..30]), "{cut}");
    }

    #[test]
    fn a_header_without_an_end_is_not_read_to_the_end_of_the_file() {
        let key = Key::all_in(&identity()).unwrap().remove(0);
        let data = vec![7; 4 * LONGEST_HEADER];
        assert!(key.decrypt(&key.encrypt(&data).unwrap()).unwrap() == data);
        let file = [b"age-encryption.org/v1\n".as_slice(), &data].concat();
        let mut unread = file.as_slice();
        let refusal = decrypting(&[key], &mut unread).err().unwrap();
        assert!(refusal.to_string().contains("64 KiB"), "{refusal}");
        assert_eq!(file.len() - unread.len(), LONGEST_HEADER);
    }
}
