//! Parses a value, and checks that it is the same after it was written and read again.

use std::{
    fmt::{Debug, Display},
    str::FromStr,
};

use serde::{Serialize, de::DeserializeOwned};

pub fn text_round_trip<T: FromStr + Display + PartialEq + Debug>(text: &str) -> Option<T> {
    let value: T = text.parse().ok()?;
    assert_eq!(value.to_string().parse().ok().as_ref(), Some(&value), "it does not read back");
    Some(value)
}

pub fn json_round_trip<T: Serialize + DeserializeOwned + PartialEq + Debug>(json: &[u8]) -> Option<T> {
    let value: T = serde_json::from_slice(json).ok()?;
    // Not as text, from which serde_json may read a float's last digit differently.
    let written = serde_json::to_value(&value).expect("what was read can be written");
    assert_eq!(T::deserialize(&written).ok().as_ref(), Some(&value), "it does not read back from {written}");
    Some(value)
}
