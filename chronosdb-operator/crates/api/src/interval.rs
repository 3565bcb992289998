//! Lengths of time as people write them in a spec: `90s`, `1h30m`, `30d`.

use std::{borrow::Cow, fmt, str::FromStr, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A length of time that keeps its original text, so that a resource reads back unchanged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Interval {
    text: String,
    duration: Duration,
}

/// The error for text that is not an [`Interval`].
#[derive(Debug, thiserror::Error)]
#[error("{0:?} {REFUSAL}", REFUSAL = Interval::REFUSAL)]
pub struct InvalidInterval(String);

impl Interval {
    /// The pattern that the API server validates against. Everything that matches it also parses.
    pub const PATTERN: &str = "([0-9]{1,6}[dhms]){1,4}";
    /// The most that the pattern can express. It can be added to any time of ours.
    const LONGEST: Duration = Duration::from_hours(4 * 999_999 * 24);
    const REFUSAL: &str = "must be a length of time such as 90s, 5m, 1h30m or 30d";

    /// The schema of a string that matches `pattern` and is not zero. `refusal` is the message for a mismatch.
    pub fn schema(pattern: &str, refusal: &str) -> Schema {
        json_schema!({
            "type": "string",
            "maxLength": 28,
            "x-kubernetes-validations": [
                {"rule": format!("self.matches('^{pattern}$')"), "message": refusal},
                {"rule": "!self.matches('^(0+[dhms])+$')", "message": "must be longer than zero"},
            ],
        })
    }

    /// The parsed value.
    pub fn duration(&self) -> Duration {
        self.duration
    }
}

impl From<Duration> for Interval {
    fn from(duration: Duration) -> Self {
        let seconds = duration.as_secs();
        let parts =
            [(seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
        let text: String = parts.iter().filter(|(n, _)| *n > 0).map(|(n, unit)| format!("{n}{unit}")).collect();
        Self { text: if text.is_empty() { "0s".into() } else { text }, duration: Duration::from_secs(seconds) }
    }
}

impl FromStr for Interval {
    type Err = InvalidInterval;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // humantime knows more units than the schema does, and takes `1M` for a month.
        let plain = text.ends_with(char::is_alphabetic)
            && !text.contains("ms")
            && text.chars().all(|c| c.is_ascii_digit() || "dhms".contains(c));
        match humantime::parse_duration(text) {
            Ok(duration) if plain && duration <= Self::LONGEST => Ok(Self { text: text.into(), duration }),
            _ => Err(InvalidInterval(text.into())),
        }
    }
}

impl TryFrom<String> for Interval {
    type Error = InvalidInterval;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Interval> for String {
    fn from(interval: Interval) -> Self {
        interval.text
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl JsonSchema for Interval {
    fn schema_name() -> Cow<'static, str> {
        "Interval".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        Self::schema(Self::PATTERN, Self::REFUSAL)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_people_type_and_keeps_their_text() {
        for (text, seconds) in [("90s", 90), ("1h30m", 5400), ("30d", 2_592_000), ("999999d999999d", 172_799_827_200)] {
            let interval: Interval = text.parse().unwrap();
            assert_eq!((interval.duration().as_secs(), interval.to_string().as_str()), (seconds, text));
        }
    }

    #[test]
    fn refuses_what_is_ambiguous() {
        for text in ["", "5", "0", "1M", "5ms", "-1s", "1.5h", "soon"] {
            assert!(text.parse::<Interval>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_duration_is_written_in_its_largest_units() {
        assert_eq!(Interval::from(Duration::from_secs(5400)).to_string(), "1h30m");
    }

    #[test]
    fn refuses_only_what_is_longer_than_admission_allows() {
        assert!("999999d".repeat(4).parse::<Interval>().is_ok());
        assert!("99999999999d".parse::<Interval>().is_err());
    }
}
