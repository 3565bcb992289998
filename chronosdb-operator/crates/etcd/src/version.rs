//! etcd's version numbers, and what each release can do.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not an etcd version such as 3.5.16")]
pub struct InvalidVersion(String);

impl Version {
    pub const fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self { major, minor, patch }
    }

    /// Parses the version that etcd reports, which may end in a suffix such as `-rc.1`.
    pub fn of_build(text: &str) -> Option<Self> {
        text.trim().split(['-', '+']).next()?.parse().ok()
    }

    /// Major and minor. Releases of one series share their storage format.
    pub fn series(self) -> (u32, u32) {
        (self.major, self.minor)
    }

    /// Whether this version can open a snapshot that `source` wrote: one of its own series or the one before.
    pub fn can_restore(self, source: Self) -> bool {
        self.major == source.major && (source.minor..=source.minor.saturating_add(1)).contains(&self.minor)
    }
}

impl FromStr for Version {
    type Err = InvalidVersion;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |part: &str| part.parse().ok().filter(|_| part.bytes().all(|byte| byte.is_ascii_digit()));
        let parts: Option<Vec<u32>> = text.strip_prefix('v').unwrap_or(text).split('.').map(number).collect();
        match parts.as_deref() {
            Some(&[major, minor, patch]) => Ok(Self { major, minor, patch }),
            _ => Err(InvalidVersion(text.into())),
        }
    }
}

impl TryFrom<String> for Version {
    type Error = InvalidVersion;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(text: &str) -> Version {
        text.parse().unwrap()
    }

    #[test]
    fn versions_compare_by_number() {
        assert!(version("v3.5.9") < version("3.5.16"));
        assert_eq!(version("v3.5.16").to_string(), "3.5.16");
    }

    #[test]
    fn a_version_has_exactly_three_numbers() {
        for text in ["", "3.5", "3.5.16.1", "3.5.x", "3.5.+1", "latest"] {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_builds_suffix_is_no_part_of_its_version() {
        assert_eq!(Version::of_build("3.6.0-rc.5\n"), Some(version("3.6.0")));
    }

    #[test]
    fn a_snapshot_restores_into_its_own_series_or_the_next() {
        assert!(version("3.5.16").can_restore(version("3.5.30")));
        assert!(version("3.5.16").can_restore(version("3.4.23")));
        assert!(!version("3.4.23").can_restore(version("3.5.16")));
        assert!(!version("3.6.0").can_restore(version("3.4.23")));
        assert!(version("3.7.1").can_restore(version("3.6.1")) && !version("3.7.1").can_restore(version("3.5.36")));
    }
}
