//! A cron schedule in a time zone.

use chrono_tz::Tz;
use chronosdb_api::policy::BackupPolicy;
use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule, Seconds, Year},
};
use operator_core::Time;

pub struct Schedule {
    cron: Cron,
    zone: Tz,
}

impl Schedule {
    /// None without a schedule. The error is for the user.
    pub fn of(policy: &BackupPolicy) -> Option<Result<Self, String>> {
        policy.schedule.as_ref().map(|text| Self::parse(text, policy.time_zone.as_deref().unwrap_or("UTC")))
    }

    pub fn parse(text: &str, zone: &str) -> Result<Self, String> {
        let zone = zone.parse().map_err(|_| format!("timeZone {zone:?} is not an IANA name such as Europe/Berlin"))?;
        // As in classic cron: a run at fixed times happens once on the days that the clocks change, and one with a
        // wildcard follows the clock.
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .sloppy_ranges(true)
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .build();
        let pattern = if text.trim() == "@midnight" { "@daily" } else { text.trim() };
        let cron = parser.parse(pattern).map_err(|error| {
            let fields = "minute 0-59, hour 0-23, day 1-31, month 1-12, weekday 0-7";
            format!("schedule {text:?} is not valid ({fields}): {}", error.to_string().trim_end_matches('.'))
        })?;
        let schedule = Self { cron, zone };
        schedule.next(Time::UNIX_EPOCH).ok_or_else(|| format!("schedule {text:?} names a day that never comes"))?;
        Ok(schedule)
    }

    /// The first run strictly after `time`.
    pub fn next(&self, time: Time) -> Option<Time> {
        let time = Time::from_timestamp(time.timestamp(), 0)?.with_timezone(&self.zone);
        self.cron.find_next_occurrence(&time, false).ok().map(|next| next.to_utc())
    }

    /// The latest run in `(after, now]`. All that were missed before it collapse into this one.
    pub fn due(&self, after: Time, now: Time) -> Option<Time> {
        let is_due = |second| self.next(Time::from_timestamp(second, 0)?).filter(|next| *next <= now);
        // Bisecting over forward searches keeps this in step with `next` when clocks change, in at most 32 steps.
        let (mut low, mut high) = (after.timestamp(), now.timestamp());
        let mut latest = is_due(low)?;
        while high - low > 1 {
            let middle = low.midpoint(high);
            match is_due(middle) {
                Some(due) => (low, latest) = (middle, due),
                None => high = middle,
            }
        }
        Some(latest)
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;
    use proptest::{prelude::*, sample::select};

    use super::*;

    fn runs(text: &str, zone: &str, from: &str, count: usize) -> Vec<String> {
        let schedule = Schedule::parse(text, zone).unwrap();
        let runs = std::iter::successors(from.parse().ok(), |&time| schedule.next(time));
        runs.skip(1).take(count).map(|time| time.format("%d %H:%M").to_string()).collect()
    }

    #[test]
    fn a_run_in_the_skipped_hour_happens_right_after_it() {
        let runs = runs("30 2 * * *", "Europe/Berlin", "2030-03-30T00:00:00Z", 3);
        assert_eq!(runs, ["30 01:30", "31 01:00", "01 00:30"]);
    }

    #[test]
    fn a_run_in_the_repeated_hour_happens_once() {
        let runs = runs("30 2,14 * * *", "Europe/Berlin", "2030-10-27T00:00:00Z", 3);
        assert_eq!(runs, ["27 00:30", "27 13:30", "28 01:30"]);
    }

    #[test]
    fn an_hourly_run_stays_hourly_through_the_repeated_hour() {
        let runs = runs("@hourly", "Europe/Berlin", "2030-10-26T23:30:00Z", 3);
        assert_eq!(runs, ["27 00:00", "27 01:00", "27 02:00"]);
    }

    #[test]
    fn schedules_are_read_as_people_type_them() {
        for text in ["@daily", "@midnight", " 0  0 * * * ", "0 0 * * MON-SUN", "0 0/24 * * *"] {
            assert_eq!(runs(text, "UTC", "2030-01-01T12:00:00Z", 1), ["02 00:00"], "{text}");
        }
    }

    #[test]
    fn what_can_never_run_is_refused_with_the_cause() {
        for (text, zone, cause) in
            [("0 25 * * *", "UTC", "hour 0-23"), ("0 0 30 2 *", "UTC", "never"), ("@daily", "Berlin", "IANA")]
        {
            assert!(Schedule::parse(text, zone).err().unwrap().contains(cause), "{text}");
        }
    }

    proptest! {
        /// Starts in the two days before the clocks change in Europe, America or Lord Howe.
        #[test]
        fn the_run_that_is_due_is_the_last_that_was_missed(
            text in select(&["30 2 * * *", "0 2,3 * * *", "*/20 * * * *", "15 1 * * 0", "@hourly", "@daily"][..]),
            zone in select(&["UTC", "Europe/Berlin", "America/New_York", "Australia/Lord_Howe"][..]),
            day in select(&["03-09", "03-30", "04-05", "10-04", "10-26", "11-02"][..]),
            offset in 0..172_800_i64,
            away in 0..172_800_i64,
        ) {
            let schedule = Schedule::parse(text, zone).unwrap();
            let after = format!("2030-{day}T00:00:00Z").parse::<Time>().unwrap() + TimeDelta::seconds(offset);
            let now = after + TimeDelta::seconds(away);
            let runs = std::iter::successors(schedule.next(after), |&time| schedule.next(time));
            let due = schedule.due(after, now);
            prop_assert_eq!(due, runs.take_while(|&time| time <= now).last());
            prop_assert_eq!(schedule.due(due.unwrap_or(after), now), None);
            prop_assert!(schedule.next(now).unwrap() > now);
        }
    }
}
