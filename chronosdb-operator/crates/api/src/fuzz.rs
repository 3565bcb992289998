//! Mistyped lengths of time and sizes.

use chrono::{DateTime, TimeDelta};
use fuzzing::{Fuzz, json_round_trip, text_round_trip};
use operator_core::quantity;

use crate::{
    interval::Interval,
    values::{IntervalOrNever, Size, in_binary_units},
};

#[test]
fn intervals() {
    Fuzz::text(["90s", "1h30m", "999999d999999d", "1d2h3m4s"]).cases(4000).run_on_text(|text| {
        json_round_trip::<IntervalOrNever>(serde_json::json!(text).to_string().as_bytes());
        let length = text_round_trip::<Interval>(text)?.duration();
        assert_eq!(Interval::from(length).to_string().parse::<Interval>().unwrap().duration(), length);
        DateTime::UNIX_EPOCH.checked_add_signed(TimeDelta::from_std(length).unwrap()).unwrap();
        Some(())
    });
}

#[test]
fn quantities() {
    Fuzz::text(["8Gi", "1.5G", "500m", "129e6", "+.5Ki", "7Ei"]).cases(4000).run_on_text(|text| {
        let thousandths = quantity::thousandths(text)?;
        assert_eq!(quantity::thousandths(&format!("{thousandths}m")), Some(thousandths));
        let size = json_round_trip::<Size>(serde_json::json!(text).to_string().as_bytes())?;
        assert!(quantity::thousandths(&in_binary_units(size.bytes())).is_some());
        Some(())
    });
}
