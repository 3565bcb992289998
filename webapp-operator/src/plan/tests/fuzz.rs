//! Damaged revisions and mistyped durations, and the plans that are made from them.

use fuzzing::Fuzz;

use super::{
    release::{on_trial, released},
    *,
};
use crate::{
    names::TRIAL,
    release::trial::Stage,
    revision::{Content, Revision},
};

const STAGES: [Stage; 4] = [
    Stage::PreDeploy,
    Stage::Canary { step: 0, reached: Some(Time::UNIX_EPOCH) },
    Stage::Rolling { weight: 50 },
    Stage::Watching,
];

fn with_durations(port: u16, length: &str) -> WebApp {
    let release = json!({
        "preDeploy": {"command": ["migrate"], "timeout": length}, "watchFor": length, "rollback": "Automatic",
        "canary": {"steps": [{"weight": 50, "pause": length}]},
        "checks": [{"httpGet": {"path": "/"}, "interval": length, "unknownTimeout": length}],
    });
    released(json!({"port": port, "release": release}))
}

#[test]
fn revisions() {
    let apps = [80, 81, 82].map(|port| with_durations(port, "5m"));
    let samples = STAGES.map(|stage| {
        let candidate = on_trial(&apps[0], &apps[1], stage).release.revisions.remove(1);
        json!([candidate.entry.number, candidate.entry.trial, candidate.content]).to_string()
    });
    let mut observed = on_trial(&apps[0], &apps[1], Stage::Watching);
    Fuzz::json(samples).cases(600).run(|json| {
        // Taken apart, since damage to base64 or to JSON in a string would seldom leave it readable.
        let (number, trial, content): (Value, Value, Content) = serde_json::from_slice(json).ok()?;
        let mut stored = Revision::manifest(&apps[1], &observed.release.revisions[0].entry, &content);
        (stored["revision"], stored["metadata"]["annotations"][TRIAL]) = (number, trial.to_string().into());
        let Revision { entry, content } = Revision::read(&stored).ok()?;
        assert_eq!(Revision::read(&Revision::manifest(&apps[1], &entry, &content)).unwrap().entry, entry);
        let candidate = &mut observed.release.revisions[1];
        (candidate.entry, candidate.content) = (entry, content);
        apps[1..].iter().for_each(|app| drop(plan(app, &observed, at(60))));
        Some(())
    });
}

#[test]
fn durations() {
    let observed = STAGES.map(|stage| on_trial(&with_durations(80, "5m"), &with_durations(81, "5m"), stage));
    Fuzz::text(["90s", "1h30m", "99999d99999d", "Manual"]).cases(150).run_on_text(|text| {
        observed.iter().for_each(|observed| drop(plan(&with_durations(81, text), observed, at(60))));
        Some(())
    });
}
