//! Value types of the specs, which keep their original text, and validation rules that several fields share.

use std::{borrow::Cow, collections::BTreeMap, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{DeserializeOwned, Error as _},
};
use serde_json::Value;

use crate::interval::{Interval, InvalidInterval};

const NEVER: &str = "Never";

/// A number of bytes, such as `8Gi` or `8G`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Size {
    text: String,
    bytes: u64,
}

impl Size {
    /// A size of `count` GiB.
    pub fn gibibytes(count: u64) -> Self {
        Self { text: format!("{count}Gi"), bytes: count << 30 }
    }

    /// The parsed value.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The size as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }
}

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes =
            operator_core::quantity::units(&text).ok_or_else(|| format!("{text:?} is not a size such as 8Gi"))?;
        Ok(Self { text, bytes })
    }
}

impl From<Size> for String {
    fn from(size: Size) -> Self {
        size.text
    }
}

impl JsonSchema for Size {
    fn schema_name() -> Cow<'static, str> {
        "Size".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "maxLength": 16,
            "x-kubernetes-validations": [{
                "rule": "self.matches('^([1-9][0-9]{0,5}([.][0-9]{1,3})?|0[.][1-9][0-9]{0,2})[MGT]i?$')",
                "message": "must be a size such as 512Mi, 8Gi or 8G",
            }],
        })
    }
}

/// A length of time, or `Never`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct IntervalOrNever(Option<Interval>);

impl IntervalOrNever {
    /// The parsed value, or `None` for `Never`.
    pub fn duration(&self) -> Option<Duration> {
        self.0.as_ref().map(Interval::duration)
    }
}

impl From<Duration> for IntervalOrNever {
    fn from(duration: Duration) -> Self {
        Self(Some(duration.into()))
    }
}

impl TryFrom<String> for IntervalOrNever {
    type Error = InvalidInterval;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        (text != NEVER).then(|| text.parse()).transpose().map(Self)
    }
}

impl From<IntervalOrNever> for String {
    fn from(interval: IntervalOrNever) -> Self {
        interval.0.map_or_else(|| NEVER.into(), Into::into)
    }
}

impl JsonSchema for IntervalOrNever {
    fn schema_name() -> Cow<'static, str> {
        "IntervalOrNever".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let pattern = format!("({NEVER}|{})", Interval::PATTERN);
        Interval::schema(&pattern, "must be a length of time such as 90s, 30m or 1h30m, or Never")
    }
}

/// The schema of a map of labels. It refuses invalid labels early, since the API server would refuse every pod with
/// one.
pub fn labels_schema(_: &mut SchemaGenerator) -> Schema {
    const WORD: &str = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
    json_schema!({
        "type": "object",
        "maxProperties": 256,
        "additionalProperties": {
            "type": "string",
            "maxLength": 63,
            "x-kubernetes-validations": [{
                "rule": format!("self.matches('^({WORD})?$')"),
                "message": "a label's value has only letters, digits and -_. and begins and ends with a letter or digit",
            }],
        },
        "x-kubernetes-validations": [{
            "rule": format!("self.all(name, name.matches('^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?{WORD}$'))"),
            "message": "a label's name is one such as team or example.com/team",
        }],
    })
}

/// Like [`labels_schema`], but it also refuses the labels that the operator sets.
pub fn labels_of_objects(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = labels_schema(generator);
    let reserved = serde_json::json!({
        "rule": "self.all(name, !name.startsWith('db.novacraft.com/') && \
                 !(name in ['app.kubernetes.io/name', 'app.kubernetes.io/instance', 'app.kubernetes.io/managed-by']))",
        "message": "the operator sets db.novacraft.com/*, and app.kubernetes.io/name, instance and managed-by",
    });
    let rules = schema.get_mut("x-kubernetes-validations").and_then(serde_json::Value::as_array_mut);
    rules.into_iter().for_each(|rules| rules.push(reserved.clone()));
    schema
}

/// CEL rules that refuse amounts of memory with which no pod would be admitted or start. `cpu` has no type, so that it
/// can be `0.5`, and no rule can see it.
pub fn resource_rules() -> serde_json::Value {
    let has = |part: &str| format!("has(self.{part}) && has(self.{part}.memory)");
    let text = |part: &str| format!("string(self.{part}.memory)");
    let is_amount = |part: &str| format!("{} && isQuantity({})", has(part), text(part));
    let (request, limit) = (format!("quantity({})", text("requests")), format!("quantity({})", text("limits")));
    let forms = ["requests", "limits"].map(|part| {
        (
            format!("!({}) || isQuantity({})", has(part), text(part)),
            format!("{part}.memory must be such as 512Mi or 2Gi"),
        )
    });
    let order = (
        format!("!({} && {}) || !{request}.isGreaterThan({limit})", is_amount("requests"), is_amount("limits")),
        "requests.memory cannot be above limits.memory".into(),
    );
    // A limit of 0 means no limit.
    let is_tiny = format!("{limit}.isGreaterThan(quantity('0')) && {limit}.isLessThan(quantity('6Mi'))");
    let least = (
        format!("!({} && {is_tiny})", is_amount("limits")),
        "no container starts with so little: write limits.memory such as 512Mi, as m is a thousandth".into(),
    );
    let rules = forms.into_iter().chain([order, least]);
    rules.map(|(rule, message)| serde_json::json!({"rule": rule, "message": message})).collect()
}

/// Decodes one of Kubernetes' types whose quantities have no type in the schema. One that is neither a number nor a
/// string becomes text, so that the mistake is reported and the rest of the spec can still be read.
pub(crate) fn any_quantities<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<T, D::Error> {
    fn spell_out(value: &mut Value, is_quantity: bool, holds_quantities: bool) {
        match value {
            Value::Null | Value::Number(_) | Value::String(_) => {}
            _ if is_quantity => *value = value.to_string().into(),
            Value::Bool(_) => {}
            Value::Array(items) => items.iter_mut().for_each(|item| spell_out(item, false, false)),
            Value::Object(fields) => {
                fields.retain(|_, field| !field.is_null());
                for (name, field) in fields {
                    spell_out(field, holds_quantities || name == "divisor", name == "limits" || name == "requests");
                }
            }
        }
    }

    let mut value = Value::deserialize(deserializer)?;
    spell_out(&mut value, false, false);
    serde_json::from_value(value).map_err(D::Error::custom)
}

/// Decodes a map that a server-side apply has made null as an empty one.
pub(crate) fn or_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, String>, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// For a path in a destination, which must not lead out of it.
pub(crate) fn path_rules() -> serde_json::Value {
    let rule = "!self.matches('(^|/)[.][.]?(/|$)')";
    serde_json::json!([{"rule": rule, "message": "must not hold . or .. as a part of the path"}])
}

/// For the URL of a storage service.
pub(crate) fn endpoint_rules(example: &str) -> serde_json::Value {
    let message = format!("must be a URL such as {example}, without credentials or a query");
    serde_json::json!([{"rule": "self.matches('^https?://[^/@?# ]+(/[^?# ]*)?$')", "message": message}])
}

/// Formats a size for display, such as `20Ki`, `1.5Gi` or `300Mi`.
pub fn in_binary_units(bytes: u64) -> String {
    let units = [(40, "Ti"), (30, "Gi"), (20, "Mi")];
    let (shift, unit) = units.into_iter().find(|(shift, _)| bytes >> shift > 0).unwrap_or((10, "Ki"));
    let amount = bytes as f64 / (1_u64 << shift) as f64;
    format!("{}{unit}", if amount < 10.0 { (amount * 10.0).round() / 10.0 } else { amount.round() })
}
