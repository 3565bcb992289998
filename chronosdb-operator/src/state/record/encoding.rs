//! The record as JSON: validates stored text, and preserves on each write the fields that this release does not know.

use chronosdb_protocol::Ordinal;
use serde::Deserialize;
use serde_json::Value;

use super::fields::{Original, Record};

/// Format 2 has the same fields as format 1. It makes the first release refuse a record that it would misread, or whose
/// data it would destroy.
const NEWEST_FORMAT: u64 = 2;
/// Every release writes these fields, even when they are null. So a missing one was misspelt or removed.
const NULLABLE_FIELDS: [&str; 6] = ["cluster", "starting", "upgrade", "replacingSince", "spaceRepair", "restore"];

/// The result of parsing a stored record.
#[derive(Clone, Debug, PartialEq)]
pub enum ParsedRecord {
    Valid(Box<Record>),
    Damaged { serial: Option<u64>, cause: String },
    Newer { format: u64 },
}

impl ParsedRecord {
    pub fn of(text: &str) -> Self {
        let json: Value = match serde_json::from_str(text) {
            Ok(json) => json,
            Err(error) => return Self::Damaged { serial: None, cause: format!("it is not JSON: {error}") },
        };
        if let Some(format) = json["format"].as_u64().filter(|format| *format > NEWEST_FORMAT) {
            return Self::Newer { format };
        }
        match decode(&json) {
            Ok(mut record) => {
                let has_more = serde_json::to_value(&record).is_ok_and(|known| known != json);
                record.original = Original(has_more.then(|| json.into()));
                Self::Valid(record.into())
            }
            Err(cause) => Self::Damaged { serial: json["serial"].as_u64(), cause },
        }
    }

    pub fn valid(&self) -> Option<&Record> {
        if let Self::Valid(record) = self { Some(record) } else { None }
    }

    pub fn serial(&self) -> Option<u64> {
        match self {
            Self::Valid(record) => Some(record.serial),
            Self::Damaged { serial, .. } => *serial,
            Self::Newer { .. } => None,
        }
    }
}

fn decode(json: &Value) -> Result<Record, String> {
    let record = Record::deserialize(json).map_err(|error| format!("{:.200}", error.to_string()))?;
    #[cfg(test)]
    if crate::removable_guards::Guard::Record.is_removed() {
        return Ok(record);
    }
    if let Some(field) = NULLABLE_FIELDS.iter().find(|field| json.get(field).is_none()) {
        Err(format!("missing field `{field}`"))
    } else if record.cluster.is_none() && !(record.members.is_empty() && record.stopped) {
        Err("it has members, and no `cluster`".into())
    } else if record.cluster.is_some() && record.members.is_empty() {
        Err("it has a cluster, and no `members`".into())
    } else if !(1..=Ordinal::MAX_COUNT).contains(&record.replicas)
        || record.members.keys().any(|ordinal| ordinal.0 >= Ordinal::MAX_COUNT)
    {
        Err("it has an impossible number of members".into())
    } else if ordinals_of_volumes(&record).any(|ordinal| ordinal.0 >= Ordinal::MAX_COUNT) {
        Err("it names a volume that no member can have".into())
    } else if i64::try_from(record.serial).is_err() {
        // It must be possible to count on from it.
        Err("it has an impossible `serial`".into())
    } else if record.incarnation().is_some_and(|present| record.replaced.contains(present)) {
        Err("it lists the present data as replaced".into())
    } else {
        Ok(record)
    }
}

fn ordinals_of_volumes(record: &Record) -> impl Iterator<Item = Ordinal> {
    let target = record.restore.iter().filter_map(|lock| Some(lock.target.as_ref()?.ordinal));
    target.chain(record.set_aside.iter().map(|copy| copy.ordinal))
}

impl Record {
    pub fn encode(&self) -> serde_json::Result<String> {
        let mut json = serde_json::to_value(self)?;
        if let Some(original) = &self.original.0 {
            let known = serde_json::to_value(Self::deserialize(&**original)?)?;
            keep_unknown(original, &known, &mut json);
        }
        // The first release would delete claims that hold set-aside data, replay an archive across a break or a
        // defect, seed over the data that is to be rescued, store backups unencrypted or in the wrong place, start an
        // empty database for an external one, and give the gateway root's certificate again.
        let needs_2 = !self.set_aside.is_empty()
            || self.archive_run.is_some()
            || self.archive_proof.as_ref().is_some_and(|it| it.proof.defect.is_some())
            || self.awaits_rescue
            || self.needs_newer_workers
            || !self.key_secrets.is_empty()
            || (self.external.is_some() && self.cluster.is_none())
            || self.settings.access().needs_anonymous_certificate();
        json["format"] = if needs_2 { 2 } else { 1 }.into();
        serde_json::to_string(&json)
    }
}

/// Copies into `next` the fields that `original` has and `known` lacks, wherever their parent object still exists.
fn keep_unknown(original: &Value, known: &Value, next: &mut Value) {
    if known == next {
        return next.clone_from(original);
    }
    let (Value::Object(original), Value::Object(next)) = (original, next) else { return };
    for (name, value) in original {
        match (known.get(name), next.get_mut(name)) {
            (Some(known), Some(next)) => keep_unknown(value, known, next),
            (None, None) => drop(next.insert(name.clone(), value.clone())),
            (Some(_), None) | (None, Some(_)) => {}
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::json;

    use super::*;
    use crate::state::record::restore::SetAside;

    /// A record as the first release stores it, which all later releases must read. Never change it.
    pub fn format_1() -> Value {
        let engine = |version: &str| json!({"name": version, "version": version, "image": "etcd", "repository": null});
        let at = "2030-01-01T00:00:00Z";
        json!({
            "format": 1, "serial": 7, "owner": "u", "slots": 3, "stopped": false, "agentImage": "agent", "revision": "r",
            "cluster": {"incarnation": "1-abcdef", "clusterId": "a", "memberId": "b", "revision": 1},
            "members": {"0": {"id": "b", "learner": false, "claim": "c"}},
            "starting": {"cause": "Resume", "since": at},
            "engine": engine("3.5.16"),
            "settings": {
                "resources": null, "placement": {}, "podLabels": {}, "podAnnotations": {}, "imagePullSecrets": null,
                "quotaBytes": 1, "compactAfterSeconds": 2, "extraFlags": [], "restartedAt": null,
            },
            "upgrade": {
                "from": engine("3.5.16"), "to": engine("3.5.30"), "phase": "RolledBack", "since": at, "backup": "b",
                "cause": "c", "failedGeneration": 2,
            },
            "replacingSince": at,
            "spaceRepair": {"since": at, "revision": 5, "defragmented": [1]},
            "restore": {"name": "n", "uid": "u"},
            "restored": ["x"],
        })
    }

    pub fn read(change: impl FnOnce(&mut Value)) -> ParsedRecord {
        let mut json = format_1();
        change(&mut json);
        ParsedRecord::of(&json.to_string())
    }

    fn written(record: &Record) -> Value {
        serde_json::from_str(&record.encode().unwrap()).unwrap()
    }

    #[test]
    fn a_record_of_format_1_is_read_without_loss() {
        assert_eq!(json!(read(|_| {}).valid()), format_1());
        assert_eq!(read(|json| *json = json!({"format": 3})), ParsedRecord::Newer { format: 3 });
    }

    #[test]
    fn a_record_that_has_lost_its_cluster_is_damaged_and_not_new() {
        let edits: [fn(&mut Value); 4] = [
            |json| json["cluster"] = Value::Null,
            |json| json["clustre"] = json.as_object_mut().unwrap().remove("cluster").unwrap(),
            |json| json["members"] = json!({}),
            |json| json["upgrade"]["phase"] = json!("OfALaterRelease"),
        ];
        for edit in edits {
            assert!(matches!(read(edit), ParsedRecord::Damaged { serial: Some(7), .. }));
        }
    }

    #[test]
    fn fields_of_a_later_release_survive_a_write() {
        let add = |json: &mut Value| {
            for part in ["", "/members/0", "/settings", "/upgrade/to", "/spaceRepair"] {
                json.pointer_mut(part).unwrap()["later"] = json!([part]);
            }
        };
        let next = read(add).valid().unwrap().with(|record| {
            (record.settings.quota_bytes, record.space_repair) = (9, None);
        });
        let mut expected = format_1();
        add(&mut expected);
        (expected["serial"], expected["settings"]["quotaBytes"], expected["spaceRepair"]) =
            (json!(8), json!(9), json!(null));
        assert_eq!(written(&next), expected);
    }

    #[test]
    fn the_format_is_raised_only_while_the_first_release_would_do_harm() {
        let mut record = read(|_| {}).valid().unwrap().clone();
        record.replaced.push("0-before".parse().unwrap());
        record.ledger.note_failed("y".into(), "u".into());
        assert_eq!(written(&record)["format"], 1);
        let incarnation = "0-before".parse().unwrap();
        record.set_aside.push(SetAside { incarnation, ordinal: Ordinal(0), directory: None, bytes: None });
        assert_eq!(written(&record)["format"], 2);

        let mut record = ParsedRecord::of(&record.encode().unwrap()).valid().unwrap().clone();
        record.set_aside.clear();
        assert_eq!(written(&record)["format"], 1);
        record.settings.auth = true;
        assert_eq!(written(&record)["format"], 2);
    }

    #[test]
    fn a_record_with_an_impossible_number_is_damaged() {
        let edits: [fn(&mut Value); 3] = [
            |json| json["serial"] = json!(u64::MAX),
            |json| json["restore"]["target"] = json!({"slot": 255, "claim": "c"}),
            |json| json["setAside"] = json!([{"incarnation": "0-before", "slot": 9}]),
        ];
        for edit in edits {
            assert!(matches!(read(edit), ParsedRecord::Damaged { .. }));
        }
    }
}
