//! What differs between etcd's series. To support another, add its row to [`SERIES`].

use chrono::NaiveDate;

use crate::version::Version;

/// The releases `3.<minor>.*`. Each `first_*` field is the first patch release for which its statement holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Series {
    pub(crate) minor: u32,
    /// Earlier releases can corrupt data, and are refused.
    pub(crate) first_safe_patch: u32,
    /// etcd's upgrade guide requires at least this patch release before an upgrade to the next series.
    pub(crate) first_upgradable_patch: u32,
    /// No known etcd security advisory affects it. `None` if the series never got the fixes.
    pub(crate) first_fixed_patch: Option<u32>,
    /// A nested transaction cannot bypass a user's permissions. `None` if the series never got the fix.
    pub(crate) first_patch_with_safe_transactions: Option<u32>,
    /// A watch sees only the keys that its user may read. `None` if the series never got the fix.
    pub(crate) first_patch_with_safe_watches: Option<u32>,
    /// The first day without fixes, if one has been announced.
    pub(crate) end_of_life: Option<NaiveDate>,
    /// A restore can raise the revision, so that watchers never see it go backwards.
    first_patch_with_revision_bump: u32,
    /// It has the flag `--unsafe-no-fsync`.
    first_patch_without_fsync: u32,
    /// The program that restores snapshots.
    pub(crate) restore_tool: &'static str,
    /// The prefix, in this series, of the flags that began as experimental.
    pub(crate) experimental_prefix: &'static str,
    /// It still takes `--experimental-*`.
    pub(crate) has_experimental_flags: bool,
    /// It still takes the flags of the v2 API.
    pub(crate) has_v2_flags: bool,
    /// The gRPC gateway, which connects to its own member, can be given a client certificate for that.
    pub(crate) has_gateway_certificate: bool,
    /// Members must take a Raft snapshot before they upgrade to it from the previous series, since each start replays
    /// the log from the last snapshot.
    pub(crate) needs_log_snapshot: bool,
}

const V3_4: Series = Series {
    minor: 4,
    first_safe_patch: 0,
    first_upgradable_patch: 0,
    first_fixed_patch: None,
    first_patch_with_safe_transactions: None,
    first_patch_with_safe_watches: None,
    // Already past its end of life. The exact day does not matter.
    end_of_life: Some(NaiveDate::MIN),
    first_patch_with_revision_bump: 27,
    first_patch_without_fsync: 10,
    restore_tool: "etcdctl",
    experimental_prefix: "experimental-",
    has_experimental_flags: true,
    has_v2_flags: true,
    has_gateway_certificate: false,
    needs_log_snapshot: false,
};

const V3_5: Series = Series {
    minor: 5,
    first_safe_patch: 3,
    // Releases before 3.5.26 can leave stale data behind that 3.6 mistakes for members.
    first_upgradable_patch: 32,
    first_fixed_patch: Some(33),
    first_patch_with_safe_transactions: Some(30),
    first_patch_with_safe_watches: Some(33),
    end_of_life: NaiveDate::from_ymd_opt(2027, 8, 1),
    first_patch_with_revision_bump: 10,
    first_patch_without_fsync: 0,
    restore_tool: "etcdutl",
    has_gateway_certificate: true,
    ..V3_4
};

const V3_6: Series = Series {
    minor: 6,
    first_safe_patch: 0,
    first_upgradable_patch: 11,
    first_fixed_patch: Some(14),
    first_patch_with_safe_transactions: Some(11),
    first_patch_with_safe_watches: Some(14),
    end_of_life: None,
    first_patch_with_revision_bump: 0,
    experimental_prefix: "",
    has_v2_flags: false,
    ..V3_5
};

const V3_7: Series = Series {
    minor: 7,
    first_upgradable_patch: 0,
    first_fixed_patch: Some(1),
    first_patch_with_safe_transactions: Some(0),
    first_patch_with_safe_watches: Some(1),
    has_experimental_flags: false,
    // 3.7 panics on the v2 requests that 3.5 logs whenever a member starts. A database with few writes can still have
    // those in its log after all its time on 3.6.
    needs_log_snapshot: true,
    ..V3_6
};

/// The series that the operator runs, oldest first.
pub(crate) const SERIES: [Series; 4] = [V3_4, V3_5, V3_6, V3_7];
pub(crate) const OLDEST: Series = SERIES[0];
pub(crate) const NEWEST: Series = SERIES[SERIES.len() - 1];

/// The newest security advisories. They affect every release before its series' `first_fixed_patch`.
pub(crate) const ADVISORIES: &str = "a denial of service that needs no certificate (GHSA-6vch-q96h-7gc3), and watches that see beyond \
                     their permission (GHSA-xg4h-6gfc-h4m8)";

impl Series {
    /// The series of `version`. For an unsupported version, the nearest supported series.
    pub(crate) fn of(version: Version) -> Self {
        SERIES.into_iter().rfind(|series| series.release(0) <= version).unwrap_or(OLDEST)
    }

    /// The first release that has a fix, unless `version` has it. It is of a later series if this one never got the fix.
    pub(crate) fn fix_for(version: Version, patch: fn(&Self) -> Option<u32>) -> Option<Version> {
        let mut from_here = SERIES.into_iter().filter(|series| series.minor >= Self::of(version).minor);
        from_here.find_map(|series| Some(series.release(patch(&series)?))).filter(|fixed| version < *fixed)
    }

    pub(crate) fn release(self, patch: u32) -> Version {
        Version::new(3, self.minor, patch)
    }
}

/// Whether a restore can raise the revision, so that watchers never see it go backwards.
pub fn can_bump_revision(version: Version) -> bool {
    let series = Series::of(version);
    version >= series.release(series.first_patch_with_revision_bump)
}

pub(crate) fn can_skip_fsync(version: Version) -> bool {
    let series = Series::of(version);
    version >= series.release(series.first_patch_without_fsync)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_has_no_gaps() {
        assert!(SERIES.array_windows().all(|[one, next]| one.minor + 1 == next.minor));
    }

    #[test]
    fn a_backported_feature_begins_with_its_patch_in_each_series() {
        let bumps = |text: &str| can_bump_revision(text.parse().unwrap());
        assert_eq!(["3.4.26", "3.4.27", "3.5.9", "3.5.10", "3.6.0"].map(bumps), [false, true, false, true, true]);
        let skips_fsync = |text: &str| can_skip_fsync(text.parse().unwrap());
        assert_eq!(["3.4.9", "3.4.10", "3.5.3"].map(skips_fsync), [false, true, true]);
    }
}
