//! Known problems of a release: security advisories, and the end of life of its series. They only cause warnings, and
//! are only as recent as this operator.

use std::fmt;

use chrono::{DateTime, Utc};

use crate::{
    series::{ADVISORIES, Series},
    version::Version,
};

/// A reason to upgrade. Displays as a message that says which version to choose.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Concern {
    EndOfLife { version: Version },
    KnownHoles { version: Version, fixed_in: Version },
}

pub fn concern(version: Version, now: DateTime<Utc>) -> Option<Concern> {
    let series = Series::of(version);
    if series.end_of_life.is_some_and(|end| now.date_naive() >= end) {
        return Some(Concern::EndOfLife { version });
    }
    let fixed_in =
        series.first_fixed_patch.map(|patch| series.release(patch)).filter(|fixed_in| version < *fixed_in)?;
    Some(Concern::KnownHoles { version, fixed_in })
}

impl Concern {
    pub fn reason(self) -> &'static str {
        match self {
            Self::EndOfLife { .. } => "EndOfLife",
            Self::KnownHoles { .. } => "KnownVulnerabilities",
        }
    }
}

impl fmt::Display for Concern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::EndOfLife { version: version @ Version { major, minor, .. } } => write!(
                f,
                "etcd {version} is past its end of life and gets no more fixes; set spec.version to a {major}.{} release",
                minor.saturating_add(1),
            ),
            Self::KnownHoles { version, fixed_in: fixed_in @ Version { major, minor, .. } } => {
                write!(
                    f,
                    "etcd {version} has {ADVISORIES}; set spec.version to {fixed_in} or a later {major}.{minor} release"
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reason(version: &str, day: &str) -> Option<&'static str> {
        concern(version.parse().unwrap(), format!("{day}T00:00:00Z").parse().unwrap()).map(Concern::reason)
    }

    #[test]
    fn holes_end_with_the_release_that_closed_them() {
        for (last_with, first_without) in [("3.5.32", "3.5.33"), ("3.6.13", "3.6.14"), ("3.7.0", "3.7.1")] {
            assert_eq!(reason(last_with, "2027-01-01"), Some("KnownVulnerabilities"));
            assert_eq!(reason(first_without, "2027-01-01"), None);
        }
    }

    #[test]
    fn a_series_ends_on_its_day_whatever_the_patch() {
        assert_eq!(reason("3.4.99", "2027-01-01"), Some("EndOfLife"));
        assert_eq!([reason("3.5.36", "2027-07-31"), reason("3.5.36", "2027-08-01")], [None, Some("EndOfLife")]);
        assert_eq!(reason("3.6.14", "2027-08-01"), None);
    }

    #[test]
    fn the_highest_minor_version_can_be_named() {
        let concern = Concern::EndOfLife { version: Version::new(2, u32::MAX, 0) };
        assert!(concern.to_string().starts_with("etcd 2.4294967295.0 is past its end of life"));
    }
}
