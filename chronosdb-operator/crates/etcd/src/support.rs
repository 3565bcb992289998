//! What is known against a release: its security advisories, and the end of its series. It is only advice, and only as
//! new as this operator.

use std::fmt;

use chrono::{DateTime, NaiveDate, Utc};

use crate::version::Version;

/// For each series, the first release that no advisory of etcd's own is known to affect.
const FIRST_WITHOUT_HOLES: [Version; 3] = [Version::new(3, 5, 33), Version::new(3, 6, 14), Version::new(3, 7, 1)];
/// The newest of them, which affect every earlier release.
const HOLES: &str = "a denial of service that needs no certificate (GHSA-6vch-q96h-7gc3), and watches that see beyond \
                     their permission (GHSA-xg4h-6gfc-h4m8)";
const OLDEST_MAINTAINED: (u32, u32) = (3, 5);
/// The first day without fixes, for the series that have announced one.
const ENDS: [((u32, u32), Option<NaiveDate>); 1] = [((3, 5), NaiveDate::from_ymd_opt(2027, 8, 1))];

/// It reads as a message with the cure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Concern {
    EndOfLife { version: Version },
    KnownHoles { version: Version, fixed_in: Version },
}

pub fn concern(version: Version, now: DateTime<Utc>) -> Option<Concern> {
    let end = ENDS.iter().find(|(series, _)| *series == version.series()).and_then(|(_, end)| *end);
    if version.series() < OLDEST_MAINTAINED || end.is_some_and(|end| now.date_naive() >= end) {
        return Some(Concern::EndOfLife { version });
    }
    let fixed_in = FIRST_WITHOUT_HOLES.into_iter().find(|it| it.series() == version.series() && version < *it)?;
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
                "etcd {version} is of a series that gets no more fixes; set spec.version to a {major}.{} release",
                minor + 1,
            ),
            Self::KnownHoles { version, fixed_in: fixed_in @ Version { major, minor, .. } } => {
                write!(
                    f,
                    "etcd {version} has {HOLES}; set spec.version to {fixed_in} or a later {major}.{minor} release"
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
}
