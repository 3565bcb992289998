//! Which backups a database no longer keeps. Pure.

use std::cmp::Reverse;

use chrono::TimeDelta;
use chronosdb_api::{backup::BackupPhase, policy::Retention};
use chronosdb_storage::manifest::Trigger;
use operator_core::Time;

use crate::state::backup_summary::BackupSummary;

/// Enough to see a pattern in the causes.
const FAILURES_KEPT: usize = 3;
/// How often the archive gets a new base without a schedule, which bounds how much a restore replays.
pub const NEW_BASE_EVERY: TimeDelta = TimeDelta::days(1);

/// The completed backups to remove with their data.
pub fn expired<'a>(
    backups: &'a [BackupSummary],
    database_uid: &str,
    retention: &Retention,
    now: Time,
) -> Vec<&'a BackupSummary> {
    let count = retention.count.and_then(|count| usize::try_from(count).ok()).unwrap_or(usize::MAX);
    let too_old = |backup: &BackupSummary| {
        let age = (now - backup.time()).to_std().unwrap_or_default();
        retention.max_age.as_ref().is_some_and(|max_age| age > max_age.duration())
    };
    let all = newest_first(backups, database_uid, BackupPhase::Completed);
    let last_counted = counted(&all).into_iter().rev().nth(count.saturating_sub(1));
    let older = all.into_iter().enumerate().skip(1);
    older.filter(|(nth, it)| last_counted.is_some_and(|last| *nth > last) || too_old(it)).map(|(_, it)| it).collect()
}

/// The positions of the backups that count towards `retention.count`, oldest first. Base backups count once a day at
/// most: the contents of a destination can make the archiver ask for more, and those must not push out the others.
fn counted(newest_first: &[&BackupSummary]) -> Vec<usize> {
    let mut last: Option<Time> = None;
    let mut counts = |backup: &BackupSummary| {
        let counts =
            backup.trigger == Trigger::Schedule || last.is_none_or(|last| backup.time() - last >= NEW_BASE_EVERY);
        last = if counts { Some(backup.time()) } else { last };
        counts
    };
    newest_first.iter().enumerate().rev().filter(|(_, backup)| counts(backup)).map(|(nth, _)| nth).collect()
}

/// The failed backups whose objects can go: they have left nothing in the destination.
pub fn spent_failures<'a>(backups: &'a [BackupSummary], database_uid: &str) -> Vec<&'a BackupSummary> {
    let older = newest_first(backups, database_uid, BackupPhase::Failed).into_iter().skip(FAILURES_KEPT);
    older.filter(|backup| backup.status.path.is_none()).collect()
}

fn newest_first<'a>(backups: &'a [BackupSummary], database_uid: &str, phase: BackupPhase) -> Vec<&'a BackupSummary> {
    let mut ours: Vec<_> =
        backups.iter().filter(|it| it.recurs_for(database_uid) && !it.expired && it.phase() == phase).collect();
    ours.sort_by_key(|backup| Reverse((backup.time(), backup.status.revision)));
    ours
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use chronosdb_storage::fixtures::at;
    use proptest::{collection::vec, option, prelude::*, sample::select};
    use strum::VariantArray;

    use super::*;
    use crate::controllers::shared::fixtures::{UID, backup_summary};

    fn backups() -> impl Strategy<Value = Vec<BackupSummary>> {
        let phases = &[BackupPhase::Running, BackupPhase::Completed, BackupPhase::Completed, BackupPhase::Failed];
        let one =
            ("[a-z]{12}", 0..1000_i64, select(Trigger::VARIANTS), select(&phases[..]), select(&[UID, "earlier"][..]));
        let backup = |(name, second, trigger, phase, uid): (String, _, _, _, &str)| BackupSummary {
            database_uid: Some(uid.into()),
            ..backup_summary(&name, trigger, phase, second)
        };
        vec(one.prop_map(backup), 0..60)
    }

    #[test]
    fn age_decides_and_not_the_name() {
        let done = |name, second| backup_summary(name, Trigger::Schedule, BackupPhase::Completed, second);
        let backups = [done("nightly-10", 10), done("nightly-9", 9)];
        assert_eq!(expired(&backups, UID, &Retention { count: Some(1), max_age: None }, at(20)), [&backups[1]]);
    }

    #[test]
    fn a_burst_of_bases_pushes_out_no_backup_and_daily_ones_do() {
        const DAY: i64 = 86_400;
        let done = |trigger, second: i64| backup_summary(&second.to_string(), trigger, BackupPhase::Completed, second);
        let keep_two = Retention { count: Some(2), max_age: None };
        let mut backups = vec![done(Trigger::Schedule, 1), done(Trigger::Schedule, 2)];
        backups.extend((3..50).map(|second| done(Trigger::Archive, second)));
        assert_eq!(expired(&backups, UID, &keep_two, at(3 * DAY)).len(), 0);
        backups.extend([done(Trigger::Archive, DAY + 50), done(Trigger::Archive, 2 * DAY + 50)]);
        assert_eq!(expired(&backups, UID, &keep_two, at(3 * DAY)).len(), 49);
    }

    proptest! {
        #[test]
        fn retention_removes_only_what_it_may_and_all_that_it_should(
            backups in backups(),
            count in option::of(1..5),
            max_age in option::of(1..1500_u64),
        ) {
            let retention = Retention { count, max_age: max_age.map(|age| Duration::from_secs(age).into()) };
            let removed = expired(&backups, UID, &retention, at(1000));
            let is_eligible = |it: &&BackupSummary| {
                matches!(it.trigger, Trigger::Schedule | Trigger::Archive)
                    && it.phase() == BackupPhase::Completed
                    && it.database_uid.as_deref() == Some(UID)
            };
            prop_assert!(removed.iter().all(is_eligible));

            let mut kept: Vec<Time> = backups.iter().filter(is_eligible).filter(|it| !removed.contains(it)).map(BackupSummary::time).collect();
            kept.sort();
            prop_assert_eq!(kept.last().copied(), backups.iter().filter(is_eligible).map(BackupSummary::time).max());
            prop_assert!(removed.iter().all(|gone| kept.iter().all(|&kept| gone.time() <= kept)));

            let (limit, oldest) = (count.map_or(usize::MAX, |count| count as usize), at(1000 - max_age.unwrap_or(1000) as i64));
            let scheduled = backups.iter().filter(is_eligible).filter(|it| it.trigger == Trigger::Schedule && !removed.contains(it)).count();
            prop_assert!(scheduled <= limit && kept.iter().rev().skip(1).all(|&time| time >= oldest));
            prop_assert!(scheduled == limit || removed.iter().all(|gone| gone.time() < oldest));
        }

        #[test]
        fn failures_do_not_pile_up(backups in backups()) {
            let failed = backups.iter().filter(|it| it.recurs_for(UID) && it.phase() == BackupPhase::Failed).count();
            let spent = spent_failures(&backups, UID);
            prop_assert_eq!(failed - spent.len(), failed.min(FAILURES_KEPT));
            prop_assert!(spent.iter().all(|it| it.phase() == BackupPhase::Failed && it.trigger.recurs()));
        }
    }
}
