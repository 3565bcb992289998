//! Damaged state and mistyped settings of a database, and the plans that are made from them.

use chrono::TimeDelta;
use chronosdb_api::{ChronosDB, destination::Destination};
use chronosdb_protocol::Ordinal;
use chronosdb_storage::fixtures::{at, from};
use fuzzing::{Fuzz, json_round_trip, released};
use serde_json::{Value, json};

use super::{observe::Observed, plan::plan, schedule::Schedule};
use crate::{
    config::{Config, catalog::Catalog},
    lifecycle::{ObservedState, decide, simulation::model::Model},
    state::{
        record::{Record, copies::choose_record, encoding::ParsedRecord, store::ENTRY},
        user_list::UserList,
    },
};

/// The record of a settled database, those of each operation under way, and what past releases wrote.
fn record_samples(settled: &Record) -> Vec<String> {
    let (engine, cluster, since) = (&settled.engine, json!(settled.cluster), at(0));
    let mut built = cluster.clone();
    (built["incarnation"], built["sourceRevision"], built["keyCount"]) = ("2-bbbbbb".into(), 7.into(), 3.into());
    let proof = json!({"proven": {"revision": 7, "time": since}, "workPerSecond": 900});
    let changes = [
        json!({"later": {"field": [1]}, "replacingSince": since, "authSince": since, "historyDroppedAt": since}),
        json!({"starting": {"cause": "Restore", "since": since}, "replaced": ["0-aaaaaa"]}),
        json!({"upgrade": {"from": engine, "to": engine, "phase": "Rolling", "since": since}}),
        json!({"spaceRepair": {"since": since, "revision": 7, "defragmented": [0]}}),
        json!({"restore": {"name": "r", "uid": "u", "since": since, "target": {"slot": 1, "claim": "c"}, "built": built}}),
        json!({"setAside": [{"incarnation": "0-aaaaaa", "slot": 2, "directory": "d", "bytes": 7}]}),
        json!({"ledger": {"backups": [{"destination": {"volume": {}}, "names": ["a"]}, {"destination": {}, "names": ["b"]}]}}),
        json!({"archiveProof": {"incarnation": cluster["incarnation"], "backup": "b", "revision": 7, "proof": proof}}),
        json!({"external": {"clusterId": "c1", "quietSince": 7, "takenAt": 7}}),
    ];
    let changed = changes.map(|change| {
        let mut record = json!(settled);
        record.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        record.to_string()
    });
    let entry = |file: Vec<u8>| serde_json::from_slice::<Value>(&file).unwrap()["data"][ENTRY].as_str().unwrap().into();
    released("objects/record.json").into_iter().map(entry).chain(changed).collect()
}

#[test]
fn records() {
    let mut model = Model::new(3);
    model.settle().unwrap();
    let (state, settled) = (model.observe(Default::default()).unwrap(), model.record.clone().unwrap());
    let spec = json!({"replicas": 3, "backup": {"schedule": "@daily", "continuous": {"enabled": true}}});
    let database: ChronosDB =
        from(json!({"metadata": {"namespace": "ns", "name": "db", "uid": "first"}, "spec": spec}));
    let (config, copies) = (Config::default(), [(Ordinal::FIRST, ParsedRecord::Valid(settled.clone().into()))]);

    Fuzz::json(record_samples(&settled)).cases(1500).run_on_text(|text| {
        let parsed = ParsedRecord::of(text);
        choose_record(&model.desired.names, Some(parsed.clone()), &copies);
        let record = parsed.valid()?;
        let again = ParsedRecord::of(&record.encode().unwrap());
        assert_eq!(&Record { format: record.format, ..again.valid().unwrap().clone() }, record);

        let next = record.with(|next| {
            next.ledger.note_backup("c".into(), Destination::default());
            if let Some((target, built)) =
                record.restore.as_ref().and_then(|it| it.target.as_ref().zip(it.built.as_ref()))
            {
                next.commit_restore(target.ordinal, &built.seeded, false, "agent", model.now);
            }
        });
        next.encode().unwrap();
        let state = ObservedState { record: Some(record.clone()), ..state.clone() };
        decide(&model.desired, &state, model.now);
        plan(&config, &database, &Observed { state, ..Observed::default() }, model.now);
        Some(())
    });
}

#[test]
fn user_lists() {
    let entry = json!({"uid": "u", "databaseUid": "d", "username": "app", "password": "p", "applied": "a", "later": 1});
    let sample = json!({"clusterId": "c1", "users": {"team-a/app": entry}, "later": [1]}).to_string();
    Fuzz::json([sample]).run(|json| json_round_trip::<UserList>(json).map(drop));
}

#[test]
fn schedules() {
    let samples = ["30 2 * * *", "*/20 1-5,9 L JAN-MAR *", "0 0 15W * *", "0 0/12 * * 5#3", "0 0 29 2 *", "@weekly"];
    let now = at(1_901_145_600);
    Fuzz::text(samples).cases(1500).run_on_text(|text| {
        let schedule = Schedule::parse(text, "Europe/Berlin").ok()?;
        assert!(schedule.next(now).is_none_or(|next| next > now));
        let after = now - TimeDelta::days(3);
        assert!(schedule.due(after, now).is_none_or(|due| after < due && due <= now));
        Some(())
    });
}

#[test]
fn catalogs() {
    let sample = json!({"1.2.3": {"version": "3.5.30", "image": "etcd:ours", "digest": "sha256:00"}}).to_string();
    Fuzz::json([sample])
        .cases(500)
        .run_on_text(|text| text.parse::<Catalog>().ok()?.resolve("1.2.3", None, "etcd", []).ok().map(drop));
}
