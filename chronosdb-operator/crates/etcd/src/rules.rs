//! Which etcd releases may run, and which upgrades are allowed.

use crate::{
    flags,
    series::{NEWEST, OLDEST, Series},
    version::Version,
};

/// etcd 3.6's default for `--snapshot-count`: the number of log entries between Raft snapshots.
pub const SNAPSHOT_COUNT: u64 = 10_000;

pub fn check_release(version: Version) -> Result<(), String> {
    let series = Series::of(version);
    if version.series() != (3, series.minor) {
        let (oldest, newest) = (OLDEST.minor, NEWEST.minor);
        return Err(format!("etcd {version} is unknown to this operator, which runs 3.{oldest} to 3.{newest}"));
    }
    let first_safe = series.release(series.first_safe_patch);
    if version < first_safe {
        return Err(format!("etcd {version} can corrupt data; choose {first_safe} or later"));
    }
    Ok(())
}

/// Checks that `from` can be upgraded to `to`. The error names a version to choose instead.
pub fn check_upgrade(from: Version, to: Version) -> Result<(), String> {
    let (Version { major, minor, .. }, series) = (from, Series::of(from));
    let floor = series.release(series.first_upgradable_patch);
    if to.minor < minor {
        Err(format!("etcd cannot go back from {from} to {to}; choose a {major}.{minor} release"))
    } else if to.minor > minor && from < floor {
        Err(format!("etcd {to} cannot follow {from}; upgrade to {floor} or a later {major}.{minor} release first"))
    } else if to.minor - minor > 1 {
        Err(format!("etcd cannot skip from {from} to {to}; upgrade to a {major}.{} release first", minor + 1))
    } else {
        Ok(())
    }
}

/// Checks that a release keeps users to their permissions. The error names a version to choose instead.
pub fn check_auth(version: Version) -> Result<(), String> {
    match Series::fix_for(version, |series| series.first_patch_with_safe_transactions) {
        None => Ok(()),
        Some(fixed @ Version { major, minor, .. }) => Err(format!(
            "in etcd {version} a transaction can bypass a user's permissions; with authentication, choose {fixed} or a \
             later {major}.{minor} release"
        )),
    }
}

/// If a user's watch can see keys beyond its permissions in this release, the first release in which it cannot.
pub fn watch_leak_fixed_in(version: Version) -> Option<Version> {
    Series::fix_for(version, |series| series.first_patch_with_safe_watches)
}

/// Whether the members must take a Raft snapshot before this upgrade.
pub fn needs_snapshot(from: Version, to: Version) -> bool {
    to.minor.checked_sub(from.minor) == Some(1) && Series::of(to).needs_log_snapshot
}

/// Refuses a move to a series that might not start with the user's flags.
pub fn check_flags(from: Version, to: Version, extra: &[String]) -> Result<(), String> {
    let removed = extra.iter().filter_map(|flag| flags::removed(to, flag)).filter(|_| from.series() != to.series());
    let mut cures: Vec<_> = removed.map(|flag| flag.to_string()).collect();
    let count = extra.iter().rev().find_map(|flag| flag.strip_prefix("--snapshot-count="));
    if needs_snapshot(from, to) && count.is_some_and(|it| !it.parse().is_ok_and(|it: u64| it <= SNAPSHOT_COUNT)) {
        cures.push(format!("lower --snapshot-count to {SNAPSHOT_COUNT} until the upgrade is completed"));
    }
    if cures.is_empty() {
        return Ok(());
    }
    Err(format!("etcd {to} would not start with engine.extraFlags as they are: {}", cures.join("; ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(from: &str, to: &str) -> Result<(), String> {
        check_release(to.parse().unwrap()).and_then(|()| check_upgrade(from.parse().unwrap(), to.parse().unwrap()))
    }

    #[test]
    fn patches_go_both_ways_and_minors_one_up() {
        for (from, to) in [
            ("3.5.16", "3.5.30"),
            ("3.5.30", "3.5.16"),
            ("3.4.23", "3.5.16"),
            ("3.5.32", "3.6.1"),
            ("3.6.11", "3.7.1"),
            ("3.6.1", "3.6.2"),
            ("3.7.1", "3.7.0"),
        ] {
            assert_eq!(check(from, to), Ok(()));
        }
    }

    #[test]
    fn a_refusal_names_the_possible_step() {
        let refusals = [
            ("3.4.23", "3.6.1", "a 3.5 release first"),
            ("3.5.16", "3.4.23", "choose a 3.5 release"),
            ("3.4.23", "3.5.2", "3.5.3 or later"),
            ("3.5.16", "3.6.1", "3.5.32 or a later"),
            ("3.6.10", "3.7.1", "3.6.11 or a later 3.6"),
            ("3.5.36", "3.7.1", "a 3.6 release first"),
            ("3.5.30", "3.7.1", "3.5.32 or a later 3.5 release first"),
            ("3.7.1", "3.6.14", "choose a 3.7 release"),
            ("3.7.1", "3.8.0", "runs 3.4 to 3.7"),
            ("3.5.16", "4.0.0", "runs 3.4 to 3.7"),
        ];
        for (from, to, advice) in refusals {
            assert!(check(from, to).unwrap_err().contains(advice), "{from} to {to}");
        }
    }

    #[test]
    fn users_need_safe_transactions_and_are_warned_of_leaking_watches() {
        let auth = |text: &str| check_auth(text.parse().unwrap());
        for (unsafe_release, cure) in [("3.4.40", "3.5.30"), ("3.5.29", "3.5.30"), ("3.6.10", "3.6.11")] {
            assert!(auth(unsafe_release).unwrap_err().contains(&format!("choose {cure} or")));
        }
        assert_eq!(["3.5.30", "3.6.11", "3.7.0"].map(auth), [Ok(()), Ok(()), Ok(())]);
        let leak = |text: &str| watch_leak_fixed_in(text.parse().unwrap()).map(|fixed| fixed.patch);
        assert_eq!(["3.5.32", "3.6.13", "3.7.0"].map(leak), [Some(33), Some(14), Some(1)]);
        assert_eq!(["3.5.33", "3.6.14", "3.7.1"].map(leak), [None; 3]);
    }

    #[test]
    fn a_flag_that_the_next_series_lacks_is_named_with_its_successor() {
        let check = |from: &str, to: &str, flag: &str| {
            check_flags(from.parse().unwrap(), to.parse().unwrap(), &["--snapshot-count=5".into(), flag.into()])
        };
        let refusals = [
            (
                "--experimental-warning-apply-duration=1s",
                "replace --experimental-warning-apply-duration with --warning-apply-duration",
            ),
            ("--experimental-initial-corrupt-check", "with --feature-gates=InitialCorruptCheck=true"),
            ("--experimental-enable-lease-checkpoint=false", "with --feature-gates=LeaseCheckpoint=false"),
        ];
        for (flag, cure) in refusals {
            assert!(check("3.6.14", "3.7.1", flag).unwrap_err().ends_with(cure), "{flag}");
            assert_eq!((check("3.5.36", "3.6.14", flag), check("3.6.11", "3.6.14", flag)), (Ok(()), Ok(())));
        }
        assert!(check("3.5.36", "3.6.14", "--enable-v2=false").unwrap_err().ends_with("remove --enable-v2"));
        assert!(check("3.6.14", "3.7.1", "--snapshot-count=100000").unwrap_err().contains("lower --snapshot-count"));
        assert_eq!(check("3.6.14", "3.7.1", "--cors=--experimental-x"), Ok(()));
    }

    #[test]
    fn the_highest_minor_version_has_no_successor() {
        let highest = Version::new(3, u32::MAX, 0);
        assert_eq!(check_upgrade(highest, highest), Ok(()));
        assert!(!needs_snapshot(highest, Version::new(3, 0, 0)));
    }
}
