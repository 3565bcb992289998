//! Wrong edits of JSON that leave it JSON: extreme values, other types, and fields that are lost or added.

use serde_json::{Value, json};

use super::{dice::Dice, text};

const TIMES: [&str; 6] = [
    "+262142-12-31T23:59:59.999999999Z",
    "-262143-01-01T00:00:00Z",
    "9999-12-31T23:59:59-23:59",
    "0000-01-01T00:00:00Z",
    "1970-01-01T00:00:00Z",
    "2016-12-31T23:59:60Z",
];

pub(crate) fn damage(dice: &mut Dice, bytes: &mut Vec<u8>, other: &[u8]) {
    let Some(mut root) = serde_json::from_slice::<Value>(bytes).ok().filter(|_| dice.below(10) > 0) else {
        return text::damage(dice, bytes, other);
    };
    let mut donor = serde_json::from_slice(other).unwrap_or_default();
    let copied = choose(dice, &mut donor).take();
    let value = choose(dice, &mut root);
    change(dice, value, copied);
    *bytes = root.to_string().into();
}

/// Puts an extreme value and one of another type in each place of the samples, once each and in a random order. Chance
/// alone would take long to try them all.
pub(crate) fn sweep(dice: &mut Dice, samples: &[Vec<u8>]) -> impl Iterator<Item = Vec<u8>> + use<> {
    let roots: Vec<Value> = samples.iter().map(|sample| serde_json::from_slice(sample).unwrap_or_default()).collect();
    let mut edits = Vec::new();
    for (nth, root) in roots.iter().enumerate() {
        let mut pointers = Vec::new();
        list(root, String::new(), &mut pointers);
        for pointer in pointers {
            let values = root.pointer(&pointer).map(extremes).unwrap_or_default();
            edits.extend(values.into_iter().map(|value| (nth, pointer.clone(), value)));
        }
    }
    dice.shuffle(&mut edits);
    edits.into_iter().map(move |(nth, pointer, value)| {
        let mut root = roots[nth].clone();
        *root.pointer_mut(&pointer).expect("it was listed") = value;
        root.to_string().into()
    })
}

fn extremes(value: &Value) -> Vec<Value> {
    match value {
        Value::Number(_) => {
            vec![0.into(), 255.into(), u32::MAX.into(), i64::MIN.into(), i64::MAX.into(), u64::MAX.into()]
        }
        Value::String(text) if is_time(text) => vec![TIMES[0].into(), TIMES[1].into()],
        Value::Array(_) => vec![json!([]), json!(1)],
        Value::Object(_) => vec![json!({}), json!(1)],
        Value::String(_) | Value::Bool(_) | Value::Null => vec![json!(""), json!(1)],
    }
}

fn is_time(text: &str) -> bool {
    text.ends_with('Z') && text.contains(':')
}

fn change(dice: &mut Dice, value: &mut Value, copied: Value) {
    match (dice.below(10), &mut *value) {
        (0, _) => *value = copied,
        (1, _) => {
            *value =
                dice.pick(&[json!(null), json!(true), json!(1), json!(0.5), json!(""), json!([]), json!({})]).clone()
        }
        (2, _) if dice.below(4) == 0 => {
            let wrap = *dice.pick(&[|inner| Value::Array(vec![inner]), |inner| Value::from_iter([("a", inner)])]);
            *value = (0..dice.amount(8)).fold(value.take(), |inner, _| wrap(inner));
        }
        (_, Value::Null) => *value = copied,
        (_, Value::Bool(flag)) => *flag = !*flag,
        (_, Value::Number(_)) => *value = serde_json::from_str(&dice.boundary().to_string()).unwrap_or_default(),
        (..8, Value::String(time)) if is_time(time) => *time = (*dice.pick(&TIMES)).into(),
        (_, Value::String(string)) => {
            let mut bytes = std::mem::take(string).into_bytes();
            damage(dice, &mut bytes, copied.as_str().unwrap_or_default().as_bytes());
            *string = String::from_utf8_lossy(&bytes).into();
        }
        (..6, Value::Array(items)) => drop(items.drain(dice.range(items.len()))),
        (_, Value::Array(items)) => {
            let item = items.get(dice.below(items.len())).cloned().unwrap_or(copied);
            items.extend(vec![item; dice.amount(8)]);
        }
        (kind, Value::Object(fields)) => {
            let name = fields.keys().nth(dice.below(fields.len())).cloned().unwrap_or_default();
            let removed = fields.remove(&name).unwrap_or(copied);
            if kind >= 7 {
                let mut name = name.into_bytes();
                text::damage(dice, &mut name, b"");
                fields.insert(String::from_utf8_lossy(&name).into(), removed);
            }
        }
    }
}

/// Any value in the tree, each as likely as the others.
fn choose<'a>(dice: &mut Dice, root: &'a mut Value) -> &'a mut Value {
    let mut pointers = Vec::new();
    list(root, String::new(), &mut pointers);
    root.pointer_mut(dice.pick::<String>(&pointers)).expect("it was listed")
}

fn list(value: &Value, pointer: String, pointers: &mut Vec<String>) {
    for (name, field) in value.as_object().into_iter().flatten() {
        list(field, format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1")), pointers);
    }
    for (nth, item) in value.as_array().into_iter().flatten().enumerate() {
        list(item, format!("{pointer}/{nth}"), pointers);
    }
    pointers.push(pointer);
}
