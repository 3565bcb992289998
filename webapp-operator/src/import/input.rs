//! Reads manifests as kubectl does.

use serde_json::Value;
use serde_saphyr::options::DuplicateKeyPolicy;

use crate::manifest::text;

/// What YAML's aliases may add to one file. A few lines of them can stand for gigabytes.
const ALIASES_ADD: Size = Size { values: 100_000, text_bytes: 16 << 20 };
/// Of a list's `apiVersion` and `kind` together, which each of its items may get.
const LONGEST_TYPE: usize = 400;

#[derive(Clone, Copy)]
struct Size {
    values: usize,
    text_bytes: usize,
}

impl Size {
    fn subtract(&mut self, value: &Value) {
        let names = value.as_object().into_iter().flat_map(|fields| fields.keys().map(String::len));
        for bytes in names.chain([text(value).len()]) {
            (self.values, self.text_bytes) = (self.values.saturating_sub(1), self.text_bytes.saturating_sub(bytes));
        }
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.subtract(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.subtract(field)),
            _ => {}
        }
    }
}

pub(super) struct Document {
    pub(super) object: Value,
    /// As it was written, with its comments, if it was a YAML document of its own.
    pub(super) source: Option<String>,
}

impl Document {
    pub(super) fn kind(&self) -> &str {
        text(&self.object["kind"])
    }

    /// Whether it is of this kind, in one of these API groups.
    pub(super) fn is(&self, kind: &str, groups: &[&str]) -> bool {
        self.kind() == kind && groups.contains(&text(&self.object["apiVersion"]).rsplit_once('/').unwrap_or_default().0)
    }

    pub(super) fn name(&self) -> &str {
        text(&self.object["metadata"]["name"])
    }

    pub(super) fn namespace(&self) -> &str {
        text(&self.object["metadata"]["namespace"])
    }

    /// Charts often name the namespace in only some of their objects.
    pub(super) fn is_beside(&self, other: &Self) -> bool {
        self.namespace() == other.namespace() || self.namespace().is_empty() || other.namespace().is_empty()
    }
}

pub(super) fn read(text: &str) -> Result<Vec<Document>, String> {
    let text = text.trim_start_matches('\u{feff}');
    let mut documents = Vec::new();
    // Several JSON objects in a row, as jq prints them, are no YAML.
    if let Ok(values) = serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<Value>, _>>() {
        values.into_iter().try_for_each(|value| add(value, None, &mut documents))?;
        return Ok(documents);
    }
    let mut left = ALIASES_ADD;
    for (line, source) in split(text) {
        // Without aliases, a document stays within this.
        left = Size { values: left.values + source.len(), text_bytes: left.text_bytes + 2 * source.len() };
        let options = serde_saphyr::options! {
            duplicate_keys: DuplicateKeyPolicy::LastWins,
            legacy_octal_numbers: true,
            with_snippet: false,
            // `kubectl get` prints a whole namespace as one document.
            budget: serde_saphyr::budget! { max_events: usize::MAX, max_nodes: left.values, max_total_scalar_bytes: left.text_bytes },
        };
        let parsed = serde_saphyr::from_str_with_options(&source, options).map_err(explain);
        let added =
            parsed.inspect(|value| left.subtract(value)).and_then(|value| add(value, Some(source), &mut documents));
        added.map_err(|error| format!("the document that starts at line {line}: {error}"))?;
    }
    Ok(documents)
}

fn explain(error: serde_saphyr::Error) -> String {
    let text = error.to_string();
    // Within an alias, the parser passes on only the text of its error.
    if ["budget breached: Nodes", "budget breached: ScalarBytes"].iter().any(|words| text.contains(words)) {
        let Size { values, text_bytes } = ALIASES_ADD;
        return format!("aliases add more than {values} values or {} MiB of text to the file", text_bytes >> 20);
    }
    text
}

/// Each document with the number of its first line.
fn split(text: &str) -> Vec<(usize, String)> {
    let mut documents = vec![(1, String::new())];
    for (line, number) in text.lines().zip(1..) {
        let rest = ["---", "..."].iter().find_map(|marker| line.strip_prefix(marker));
        match (
            rest.filter(|rest| rest.is_empty() || rest.starts_with([' ', '\t'])).map(str::trim),
            documents.last_mut(),
        ) {
            (Some(""), _) => documents.push((number + 1, String::new())),
            (Some(rest), _) => documents.push((number, format!("{rest}\n"))),
            (None, last) => last.into_iter().for_each(|(_, source)| source.extend([line, "\n"])),
        }
    }
    documents
}

fn add(mut value: Value, source: Option<String>, documents: &mut Vec<Document>) -> Result<(), String> {
    let kind = text(&value["kind"]).to_owned();
    if let Some(of) = kind.strip_suffix("List").filter(|_| value.get("items").is_some()) {
        let version = Some(text(&value["apiVersion"]).to_owned()).filter(|it| !it.is_empty());
        let version = version.filter(|it| !of.is_empty() && it.len() + of.len() <= LONGEST_TYPE);
        for mut item in value["items"].as_array_mut().map(std::mem::take).unwrap_or_default() {
            // The API server leaves the type out of a list's items.
            if let Some(version) = version.as_deref().filter(|_| item.is_object() && item["kind"].is_null()) {
                (item["kind"], item["apiVersion"]) = (of.into(), version.into());
            }
            add(item, None, documents)?;
        }
        return Ok(());
    }
    match value {
        Value::Null => Ok(()),
        Value::Array(items) => items.into_iter().try_for_each(|item| add(item, None, documents)),
        // What Helm prints before a chart from a registry.
        Value::Object(fields) if fields.keys().all(|key| key == "Pulled" || key == "Digest") => Ok(()),
        mut object if !kind.is_empty() && object["apiVersion"].is_string() => {
            make_whole(&mut object);
            documents.push(Document { object, source });
            Ok(())
        }
        _ => Err("it is no Kubernetes object, as it lacks apiVersion or kind".into()),
    }
}

/// kubectl sends `129e6` and `2.0` as integers.
fn make_whole(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => {
            let whole =
                number.as_f64().filter(|it| it.fract() == 0.0).and_then(|it| format!("{it:.0}").parse::<i64>().ok());
            *number = whole.map_or(number.clone(), Into::into);
        }
        Value::Array(items) => items.iter_mut().for_each(make_whole),
        Value::Object(fields) => fields.values_mut().for_each(make_whole),
        _ => {}
    }
}
