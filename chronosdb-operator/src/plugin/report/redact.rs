//! Redacts credentials that users have put outside Secrets.

use std::collections::BTreeSet;

use serde_json::Value;

const REDACTED: &str = "REDACTED";
/// The variables that the operator sets itself.
const OWN_VARIABLES: [&str; 2] = ["CHRONOSDB_", "OPERATOR_"];
/// The value of a variable with such a name is also taken out of logs and messages.
const SENSITIVE_NAMES: [&str; 6] = ["KEY", "SECRET", "TOKEN", "PASS", "CREDENTIAL", "AUTH"];
const SHORTEST_CREDENTIAL: usize = 6;
/// Suffixes of the annotations in which kubectl, kapp and Fleet keep a copy of the whole manifest.
const MANIFEST_COPIES: [&str; 3] = ["/last-applied-configuration", "/original", "/applied"];

#[derive(Default)]
pub struct Redactor {
    credentials: BTreeSet<String>,
}

impl Redactor {
    /// Also reaches JSON that is kept as text, as the record is.
    pub fn clean_json(&mut self, json: &mut Value) {
        match json {
            Value::Object(fields) => {
                fields.retain(|name, _| !MANIFEST_COPIES.iter().any(|end| name.ends_with(end)));
                fields.remove("managedFields");
                let variables = fields.get_mut("env").and_then(Value::as_array_mut);
                variables.into_iter().flatten().for_each(|variable| self.clean_variable(variable));
                fields.values_mut().for_each(|field| self.clean_json(field));
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.clean_json(item)),
            Value::String(text) => {
                let Some((prefix, inner)) = text.find('{').map(|at| text.split_at(at)) else { return };
                let Ok(original) = serde_json::from_str::<Value>(inner) else { return };
                let mut cleaned = original.clone();
                self.clean_json(&mut cleaned);
                if cleaned != original {
                    *text = format!("{prefix}{cleaned}");
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    fn clean_variable(&mut self, variable: &mut Value) {
        let name = variable["name"].as_str().unwrap_or_default().to_ascii_uppercase();
        let is_own = OWN_VARIABLES.iter().any(|start| name.starts_with(start));
        let Some(Value::String(value)) = variable.get_mut("value").filter(|_| !is_own) else { return };
        let value = std::mem::replace(value, REDACTED.into());
        // A proxy's address needs no scheme.
        let password = value.rsplit_once('@').and_then(|(user, _)| Some(user.rsplit_once(':')?.1));
        let whole = SENSITIVE_NAMES.iter().any(|word| name.contains(word)).then_some(value.trim());
        let long = password.into_iter().chain(whole).filter(|text| text.len() >= SHORTEST_CREDENTIAL);
        self.credentials.extend(long.map(String::from));
    }

    pub fn clean_text(&self, text: String) -> String {
        // In reverse order, so that a credential is replaced before another that is its prefix.
        let text = self.credentials.iter().rev().fold(text, |text, credential| text.replace(credential, REDACTED));
        let mut pieces = text.split("://");
        let first = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(first, |clean, piece| {
            let end = piece.find(|it: char| it.is_whitespace() || "/\"".contains(it)).unwrap_or(piece.len());
            match piece.split_at(end).0.rfind('@') {
                Some(at) => clean + "://" + REDACTED + piece.split_at(at).1,
                None => clean + "://" + piece,
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_literal_value_survives_in_a_field_an_annotation_the_record_or_a_log() {
        let env = json!([
            {"name": "HTTPS_PROXY", "value": "me:hidden-1@proxy:3128"},
            {"name": "aws_secret_access_key", "value": "hidden-2"},
            {"name": "OTHER", "value": "hidden-3"},
            {"name": "FROM", "valueFrom": {"secretKeyRef": {"name": "shown-1"}}},
            {"name": "CHRONOSDB_QUOTA_BYTES", "value": "shown-2"},
        ]);
        let mut object = json!({
            "metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hidden-4"}},
            "spec": {"backup": {"env": env}, "args": [format!("--order={}", json!({"env": env}))]},
            "data": {"record": json!({"settings": {"env": env}}).to_string()},
        });
        let mut redactor = Redactor::default();
        redactor.clean_json(&mut object);
        let text = redactor.clean_text(format!("{object}\nproxy me:hidden-1@proxy refused hidden-2"));
        assert!(!text.contains("hidden") && text.contains("shown-1") && text.contains("shown-2"), "{text}");
    }

    #[test]
    fn a_url_loses_its_user_and_password_and_nothing_else() {
        let clean = |text: &str| Redactor::default().clean_text(text.into());
        assert_eq!(clean("via http://a:p@ss@proxy:1/x and s3://b"), "via http://REDACTED@proxy:1/x and s3://b");
        let plain = r#""docker://host/etcd@sha256:1" "https://a" me@example.com"#;
        assert_eq!(clean(plain), plain);
    }
}

#[cfg(test)]
mod fuzz {
    use serde_json::json;

    use super::*;

    #[test]
    fn objects_and_logs() {
        let env = json!({"env": [{"name": "HTTPS_PROXY", "value": "http://me:password@proxy:3128"}]});
        let sample = json!({"spec": env, "args": [format!("--order={env}")], "message": "via s3://a:b@c/d"});
        fuzzing::Fuzz::json([sample.to_string()]).run_on_text(|text| {
            // Whatever else an object holds, a credential beside it is taken out.
            let own = json!({"env": [{"name": "TOKEN", "value": "hidden-1"}]});
            let parsed = serde_json::from_str::<Value>(text).ok();
            let (mut object, mut redactor) = (json!([parsed, own]), Redactor::default());
            redactor.clean_json(&mut object);
            assert!(!redactor.clean_text(format!("{object} {text} hidden-1")).contains("hidden-1"));
            parsed.map(drop)
        });
    }
}
