//! Decides which record to trust: the one in the ConfigMap, one of the claims' copies, or none. Does no I/O.

use chronosdb_etcd::Incarnation;
use chronosdb_protocol::Ordinal;

use super::{encoding::ParsedRecord, fields::Record};
use crate::state::names::Names;

#[derive(Clone, Debug, PartialEq)]
pub enum RecordState {
    /// There is neither a record nor a copy.
    Absent,
    Current(Box<Record>),
    Recoverable(Recovery),
    /// Nothing may be done until a person has fixed the problem.
    Unusable {
        reason: &'static str,
        message: String,
    },
}

/// A copy that is to be written over the ConfigMap.
#[derive(Clone, Debug, PartialEq)]
pub struct Recovery {
    pub copy: Box<Record>,
    /// What is wrong with the ConfigMap, if it is not merely missing or older.
    pub damage: Option<String>,
}

pub fn choose_record(names: &Names, stored: Option<ParsedRecord>, copies: &[(Ordinal, ParsedRecord)]) -> RecordState {
    let config_map = names.record().name;
    let damaged = |message| RecordState::Unusable { reason: "RecordDamaged", message };
    let mut all = stored.iter().chain(copies.iter().map(|(_, copy)| copy));
    if let Some(ParsedRecord::Newer { format }) = all.find(|it| matches!(it, ParsedRecord::Newer { .. })) {
        let message =
            format!("a newer operator has written this database's record, in format {format}; upgrade the operator");
        return RecordState::Unusable { reason: "NewerRecord", message };
    }

    let valid = || copies.iter().filter_map(|(ordinal, copy)| Some((*ordinal, copy.valid()?)));
    let best = valid().map(|(_, copy)| copy).max_by_key(|copy| copy.serial);
    let record = stored.as_ref().and_then(ParsedRecord::valid);
    let newest = best.into_iter().chain(record).map(|it| it.serial).max();
    // An unreadable record may be the only evidence of a later step.
    let is_ahead = |serial: Option<u64>| newest.is_none() || serial > newest;
    if let Some(ParsedRecord::Damaged { serial, cause }) = &stored
        && is_ahead(*serial)
    {
        let remedy = if best.is_some() { "delete it to use the older copy on the claims" } else { REMEDY_WITHOUT_COPY };
        return damaged(format!(
            "ConfigMap {config_map} cannot be read: {cause}. The data is untouched. If the operator was rolled back, \
             upgrade it again; otherwise undo the edit, or {remedy}"
        ));
    }
    for (ordinal, copy) in copies {
        if let ParsedRecord::Damaged { serial, cause } = copy
            && is_ahead(*serial)
        {
            return damaged(format!(
                "the newest copy of the record, on claim {}, cannot be read: {cause}. The data is untouched. If the \
                 operator was rolled back, upgrade it again; otherwise undo the edit, or remove the claim's annotation \
                 {RECORD_COPY_ANNOTATION}",
                names.claim(*ordinal).name,
            ));
        }
    }

    match (record, best) {
        (Some(record), best) if best.is_none_or(|best| best.serial <= record.serial) => {
            let is_confirmed = valid().any(|(_, copy)| copy.cluster.is_some() && copy.cluster == record.cluster);
            match valid().find(|(_, copy)| !is_confirmed && contradicts(copy, record)) {
                None => RecordState::Current(record.clone().into()),
                Some((ordinal, _)) => damaged(format!(
                    "ConfigMap {config_map} and its copy on claim {} name different clusters. The data is untouched. \
                     Undo the edit, or delete the ConfigMap to use the copy",
                    names.claim(ordinal).name,
                )),
            }
        }
        (_, Some(best)) => {
            let damage = if let Some(ParsedRecord::Damaged { cause, .. }) = stored { Some(cause) } else { None };
            RecordState::Recoverable(Recovery { copy: best.clone().into(), damage })
        }
        (_, None) => RecordState::Absent,
    }
}

/// The annotation that holds a claim's copy of the record.
pub const RECORD_COPY_ANNOTATION: &str = "db.novacraft.com/record";
const REMEDY_WITHOUT_COPY: &str = "delete it and create a ChronosDBRestore with source.survivor";

/// Whether `record`, which is no older than `copy`, cannot have resulted from it by any series of writes.
fn contradicts(copy: &Record, record: &Record) -> bool {
    #[cfg(test)]
    if crate::removable_guards::Guard::Record.is_removed() && record.cluster.is_none() {
        return false;
    }
    let generation = |it: &Record| it.incarnation().map(Incarnation::generation);
    let has_moved_on = generation(record) > generation(copy) && record.restored != copy.restored;
    copy.cluster.is_some() && copy.cluster != record.cluster && !has_moved_on
}

#[cfg(test)]
mod tests {
    use operator_core::Key;
    use serde_json::{Value, json};

    use super::*;
    use crate::state::record::encoding::tests::read;

    fn at(serial: u64, incarnation: &str) -> ParsedRecord {
        read(|json| (json["serial"], json["cluster"]["incarnation"]) = (json!(serial), json!(incarnation)))
    }

    fn broken(serial: u64) -> ParsedRecord {
        read(|json| (json["serial"], json["cluster"]) = (json!(serial), Value::Null))
    }

    fn verdict(stored: Option<ParsedRecord>, copies: &[ParsedRecord]) -> String {
        let copies: Vec<_> = Ordinal::all().zip(copies.iter().cloned()).collect();
        match choose_record(&Names(Key::new("ns", "db")), stored, &copies) {
            RecordState::Absent => "absent".into(),
            RecordState::Current(record) => format!("current {}", record.serial),
            RecordState::Recoverable(it) => {
                format!("copy {}{}", it.copy.serial, it.damage.map_or("", |_| " over damage"))
            }
            RecordState::Unusable { reason, .. } => reason.into(),
        }
    }

    #[test]
    fn missing_damaged_and_newer_are_three_cases() {
        let (good, newer) = (at(7, "1-abcdef"), ParsedRecord::Newer { format: 9 });
        assert_eq!(verdict(None, &[]), "absent");
        assert_eq!(verdict(None, &[at(6, "1-abcdef"), good.clone()]), "copy 7");
        assert_eq!(verdict(Some(broken(7)), std::slice::from_ref(&good)), "copy 7 over damage");
        assert_eq!(verdict(Some(ParsedRecord::of("{")), std::slice::from_ref(&good)), "copy 7 over damage");
        assert_eq!(verdict(Some(broken(7)), &[]), "RecordDamaged");
        assert_eq!(verdict(Some(newer.clone()), std::slice::from_ref(&good)), "NewerRecord");
        assert_eq!(verdict(Some(good), &[newer]), "NewerRecord");
    }

    #[test]
    fn an_older_copy_never_stands_in_for_a_newer_text_that_cannot_be_read() {
        assert_eq!(verdict(Some(broken(8)), &[at(7, "1-abcdef")]), "RecordDamaged");
        assert_eq!(verdict(None, &[at(7, "1-abcdef"), broken(8)]), "RecordDamaged");
        assert_eq!(verdict(None, &[ParsedRecord::of("")]), "RecordDamaged");
        assert_eq!(verdict(Some(at(8, "1-abcdef")), &[broken(8)]), "current 8");
    }

    #[test]
    fn a_record_that_names_another_cluster_than_its_copies_is_believed_only_after_a_restore() {
        let unseeded =
            read(|json| (json["cluster"], json["members"], json["stopped"]) = (json!(null), json!({}), json!(true)));
        for edited in [unseeded, at(7, "1-abcdeg"), at(9, "1-abcdeg"), at(9, "2-abcdef")] {
            assert_eq!(verdict(Some(edited), &[at(7, "1-abcdef")]), "RecordDamaged");
        }
        let mut restored = at(8, "2-abcdef").valid().unwrap().clone();
        restored.note_restored("y".into());
        assert_eq!(verdict(Some(ParsedRecord::Valid(restored.into())), &[at(7, "1-abcdef")]), "current 8");
        assert_eq!(verdict(Some(at(7, "1-abcdef")), &[at(7, "1-abcdeg"), at(7, "1-abcdef")]), "current 7");
    }
}
