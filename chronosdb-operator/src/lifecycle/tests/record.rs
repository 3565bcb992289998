//! What happens when the record is missing, damaged or locked.

use super::*;

#[test]
fn a_claim_without_a_record_forbids_the_bootstrap() {
    let mut model = Model::new(3);
    model.create_claim(Ordinal(2));
    model.apply(Event::Run(20)).unwrap();
    assert!(model.record.is_none() && model.pods.is_empty());
}

#[test]
fn a_damaged_record_is_taken_from_the_claims_and_a_forged_one_stops_all_steps() {
    for edit in 0..5 {
        let model = running(3);
        let ids = model.ids();
        let mut model = model.after(&[Event::EditRecord(edit)]);
        let expected = if matches!(edit, 2 | 3) { "RecordDamaged" } else { "Healthy" };
        assert_eq!(model.settle().unwrap().health.reason, expected);
        let mut model = model.after(&[Event::DeleteRecord]);
        assert!(model.settle().unwrap().health.is_ready());
        assert_eq!(model.ids(), ids);
    }
}

#[test]
fn authentication_is_recorded_even_while_a_restore_holds_the_lock() {
    let decision = running(1).decide_with(|observed| {
        (observed.record.as_mut().unwrap().restore, observed.has_auth) = (Some(Default::default()), Some(true));
    });
    assert!(matches!(&decision.steps[..], [Step::Record(record)] if record.auth_since.is_some()), "{decision:?}");
}

#[test]
fn a_record_that_was_made_for_a_rescue_seeds_nothing_and_stops_the_first_release() {
    let mut model = running(1);
    model.volumes.values_mut().for_each(|volume| volume.copy = None);
    let mut model = model.after(&[Event::DeleteRecord]);
    assert_eq!(model.settle().unwrap().health.reason, "RecordMissing");
    let Some(Step::Record(record)) = model.decide_with(|observed| observed.rescue_is_waiting = true).steps.pop() else {
        panic!()
    };
    assert!(record.encode().unwrap().contains(r#""format":2"#));
    model.record = Some(*record);
    assert_eq!(model.settle().unwrap().health.reason, "RecordMissing");
}

#[test]
fn a_database_that_starts_over_remembers_the_restores_of_an_earlier_one_of_the_same_name() {
    let model = running(1).after(&[Event::Restore { ordinal: 0, is_saved: true }, Event::Run(8)]);
    let mut model = model.after(&[Event::RecreateResource, Event::LoseAllBut(8)]);
    assert!(model.settle().unwrap().health.is_ready());
    assert_eq!(model.record.unwrap().restored.len(), 1);
}
