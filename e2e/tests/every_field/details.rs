//! An end state hides certificates and times, as they differ from run to run. This shows what a spec decides of them.

use e2e::Object;
use serde_json::{Value, json};
use x509_parser::pem::parse_x509_pem;

pub(crate) fn revealed(object: &Value) -> Value {
    let mut revealed = object.clone();
    if object["kind"] == "Secret" {
        let names = object["data"].as_object().into_iter().flatten().map(|(name, _)| name);
        let certificates = names.filter_map(|name| Some((name.clone(), certificate(&object.entry(name))?)));
        revealed["certificates"] = certificates.collect();
    }
    if let Some(next) = object["status"]["backup"]["nextScheduleTime"].as_str() {
        revealed["nextBackup"] = next.replace('-', "/").into();
    }
    revealed
}

fn certificate(text: &str) -> Option<Value> {
    let (_, pem) = parse_x509_pem(text.as_bytes()).ok().filter(|(_, pem)| pem.label == "CERTIFICATE")?;
    let certificate = pem.parse_x509().ok()?;
    let names =
        certificate.subject_alternative_name().ok().flatten().into_iter().flat_map(|it| &it.value.general_names);
    let validity = certificate.validity();
    // A certificate may be cut short to end with its CA, which was made a moment before.
    let hours = (validity.not_after.timestamp() - validity.not_before.timestamp() + 1800) / 3600;
    Some(json!({"names": names.map(ToString::to_string).collect::<Vec<_>>(), "hours": hours}))
}
