//! Which releases may be run, and which may follow which.

use super::Version;

const OLDEST_MINOR: u32 = 4;
const NEWEST_MINOR: u32 = 6;
/// What etcd's upgrade guide asks for. Releases before 3.5.26 can leave data behind that 3.6 takes for members.
const LAST_STEP_BEFORE_3_6: Version = Version::new(3, 5, 32);

pub fn check_release(version: Version) -> Result<(), String> {
    if version.major != 3 || !(OLDEST_MINOR..=NEWEST_MINOR).contains(&version.minor) {
        return Err(format!(
            "etcd {version} is unknown to this operator, which runs 3.{OLDEST_MINOR} to 3.{NEWEST_MINOR}"
        ));
    }
    if version.series() == (3, 5) && version.patch <= 2 {
        return Err(format!("etcd {version} can corrupt data; choose 3.5.3 or later"));
    }
    Ok(())
}

/// The refusal says which step is possible.
pub fn check_upgrade(from: Version, to: Version) -> Result<(), String> {
    let Version { major, minor, .. } = from;
    if to.minor < minor {
        Err(format!("etcd cannot go back from {from} to {to}; choose a {major}.{minor} release"))
    } else if to.minor > minor + 1 {
        Err(format!("etcd cannot skip from {from} to {to}; upgrade to a {major}.{} release first", minor + 1))
    } else if to.minor == 6 && from < LAST_STEP_BEFORE_3_6 {
        Err(format!("etcd {to} cannot follow {from}; upgrade to {LAST_STEP_BEFORE_3_6} or a later 3.5 release first"))
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(from: &str, to: &str) -> Result<(), String> {
        check_release(to.parse().unwrap()).and_then(|()| check_upgrade(from.parse().unwrap(), to.parse().unwrap()))
    }

    #[test]
    fn patches_go_both_ways_and_minors_one_up() {
        for (from, to) in [("3.5.16", "3.5.30"), ("3.5.30", "3.5.16"), ("3.4.23", "3.5.16"), ("3.5.32", "3.6.1")] {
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
            ("3.5.16", "4.0.0", "runs 3.4 to 3.6"),
        ];
        for (from, to, advice) in refusals {
            assert!(check(from, to).unwrap_err().contains(advice), "{from} to {to}");
        }
    }
}
