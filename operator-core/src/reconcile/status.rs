//! Works out the status that a reconcile should leave, and whether it differs from the one that is there.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{Condition, Event, Failure, Gauge, Health, Object, Patch, Plan, Time, conditions::STALLED, reasons};

pub(super) struct Report {
    pub(super) health: Health,
    pub(super) gauges: Option<Vec<Gauge>>,
    /// Missing if no plan was made. The old fields and conditions then stay.
    fields: Option<Map<String, Value>>,
    conditions: Vec<Condition>,
    unknown: Vec<&'static str>,
    own_conditions: &'static [&'static str],
    events: Vec<Event>,
}

pub(super) struct Update {
    pub(super) difference: Difference,
    pub(super) patch: Patch,
    pub(super) events: Vec<Event>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Difference {
    None,
    /// Only counts and messages changed, so the write can wait a moment.
    Progress,
    State,
}

impl Report {
    pub(super) fn new<Step, Status: Serialize>(
        plan: Option<Plan<Step, Status>>,
        failure: Option<&Failure>,
        own_conditions: &'static [&'static str],
    ) -> serde_json::Result<Self> {
        let Some(mut plan) = plan else {
            let health =
                failure.map_or_else(|| Health::reconciling(reasons::PENDING, ""), |failure| failure.health(None));
            let (gauges, conditions, unknown, events) = Default::default();
            return Ok(Self { health, gauges, fields: None, conditions, unknown, own_conditions: &[], events });
        };
        if failure.is_some() && plan.health.is_ready() {
            plan.events.retain(|event| event.reason != plan.health.reason);
        }
        let health = match failure {
            Some(failure) => failure.health(Some(plan.health)),
            None => plan.health,
        };
        let mut status = serde_json::to_value(plan.status)?;
        // The API server drops nulls, and the comparison must not find them missing.
        crate::children::drop_nulls(&mut status);
        let fields = Some(if let Value::Object(fields) = status { fields } else { Map::new() });
        Ok(Self {
            health,
            gauges: Some(plan.gauges),
            fields,
            conditions: plan.conditions,
            unknown: plan.unknown,
            own_conditions,
            events: plan.events,
        })
    }

    /// `generation` is the one that was planned for. `object` is the latest, and may be of a later one.
    pub(super) fn update(mut self, object: &Object, generation: i64, now: Time) -> serde_json::Result<Update> {
        #[derive(Deserialize)]
        struct Stored {
            #[serde(default)]
            status: Value,
        }

        let Stored { status: old } = object.decode()?;
        let before = old["conditions"].as_array().map(Vec::as_slice).unwrap_or_default();
        let ours: Vec<Condition> = self.health.conditions().into_iter().chain(self.conditions).collect();
        let is_ours = |name: &str| self.own_conditions.contains(&name) || ours.iter().any(|ours| ours.name == name);
        let theirs = before.iter().filter(|old| !old["type"].as_str().is_some_and(is_ours)).cloned();
        let conditions: Vec<Value> = ours
            .iter()
            .map(|ours| ours.render(before, !self.unknown.contains(&ours.name), generation, now))
            .chain(theirs)
            .collect();

        let was_stalled_for_this_reason = (before.iter())
            .any(|old| old["type"] == STALLED && old["status"] == "True" && old["reason"] == self.health.reason);
        let has_event = self.events.iter().any(|event| event.reason == self.health.reason);
        if self.health.is_stalled() && !was_stalled_for_this_reason && !has_event {
            self.events.push(Event::warning(self.health.reason, self.health.message));
        }

        let mut new = Value::Object(self.fields.or_else(|| old.as_object().cloned()).unwrap_or_default());
        new["observedGeneration"] = generation.into();
        new["conditions"] = conditions.into();
        let difference = match () {
            () if new == old => Difference::None,
            () if self.events.is_empty() && state_of(&new) == state_of(&old) => Difference::Progress,
            () => Difference::State,
        };
        // The resource version keeps the patch from hitting a recreated resource, or conditions that others just wrote.
        let patch = Patch::Json(json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": object.meta.resource_version.to_string()},
            {"op": "add", "path": "/status", "value": new},
        ]));
        Ok(Update { difference, patch, events: self.events })
    }
}

fn state_of(status: &Value) -> Vec<&Value> {
    let conditions = status["conditions"].as_array().into_iter().flatten();
    let states = conditions.flat_map(|condition| [&condition["type"], &condition["status"], &condition["reason"]]);
    states.chain([&status["observedGeneration"], &status["phase"]]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn update(old: &Value, count: u32, health: Health, seconds: i64) -> (Update, Value) {
        let object = Object::parse(&json!({"metadata": {}, "status": old}).to_string()).unwrap();
        let plan = Plan::<(), _>::new(json!({"count": count, "absent": null}), health);
        let report = Report::new(Some(plan), None, &["Own"]).unwrap();
        let update = report.update(&object, 2, Time::from_timestamp(seconds, 0).unwrap()).unwrap();
        let Patch::Json(operations) = &update.patch else { unreachable!() };
        let status = operations[1]["value"].clone();
        (update, status)
    }

    #[test]
    fn the_passing_of_time_is_no_difference() {
        let (_, first) = update(&Value::Null, 1, Health::ready("Fine", ""), 0);
        assert_eq!(update(&first, 1, Health::ready("Fine", ""), 60).0.difference, Difference::None);
        assert_eq!(update(&first, 2, Health::ready("Fine", ""), 60).0.difference, Difference::Progress);
        assert_eq!(update(&first, 1, Health::reconciling("Busy", ""), 60).0.difference, Difference::State);
    }

    #[test]
    fn conditions_of_others_stay_and_our_outdated_ones_go() {
        let old = json!({"conditions": [{"type": "Own"}, {"type": "Theirs"}]});
        let (_, status) = update(&old, 1, Health::ready("Fine", ""), 0);
        let names: Vec<_> = status["conditions"].as_array().unwrap().iter().map(|found| &found["type"]).collect();
        assert_eq!(names, ["Ready", "Reconciling", "Stalled", "Theirs"]);
    }

    #[test]
    fn readiness_that_a_failure_overrides_is_not_announced() {
        let mut plan = Plan::<(), _>::new(json!({}), Health::ready("Fine", ""));
        plan.events.push(Event::normal("Fine", ""));
        assert_eq!(Report::new(Some(plan), Some(&Failure::stalled("Taken", "")), &[]).unwrap().events, []);
    }

    #[test]
    fn a_stall_is_announced_once() {
        let (first, status) = update(&Value::Null, 1, Health::stalled("Stuck", "why"), 0);
        assert_eq!(first.events, [Event::warning("Stuck", "why")]);
        assert_eq!(update(&status, 2, Health::stalled("Stuck", "why"), 9).0.events, []);
    }
}
