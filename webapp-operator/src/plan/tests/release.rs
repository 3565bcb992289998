//! How a trial shapes the children. Its own decisions are simulated in `crate::release`.

use operator_core::{Meta, Owner};

use super::*;
use crate::{
    api::WebAppSpec,
    manifest::overlay,
    names::{HANDOVER, TRIAL_NUMBER},
    observed::StoredRevision,
    release::trial::{Entry, Failure, Main, Mode, Stage, Trial},
    revision::Content,
    revision_store::Write,
};

const CANARY: Stage = Stage::Canary { step: 0, reached: None };

pub(super) fn released(more: Value) -> WebApp {
    let release = json!({"canary": {"steps": [{"weight": 50, "pause": "Manual"}]}, "rollback": "Automatic"});
    app(overlay(json!({"release": release, "replicas": 2}), &more))
}

fn revision(app: &WebApp, number: i64, stage: Stage, base: Option<Main>) -> StoredRevision {
    let template = manifest(
        &WebApp { spec: WebAppSpec { release: None, ..app.spec.clone() }, ..app.clone() },
        &Observed::default(),
        "Deployment",
    )["spec"]["template"]
        .take();
    let trial =
        Trial { stage, started: at(0), since: at(0), base, pre_deployed: false, was_good: false, failure: None };
    let entry = Entry { hash: template["metadata"]["annotations"][TEMPLATE].as_str().unwrap().into(), number, trial };
    let owner = Some(Owner { kind: "WebApp".into(), name: "shop".into(), uid: "1".into() });
    StoredRevision { entry, content: Content { template, spec: None }, meta: Meta { owner, ..Meta::default() } }
}

/// `stable` serves, and `candidate` is on trial.
pub(super) fn on_trial(stable: &WebApp, candidate: &WebApp, stage: Stage) -> Observed {
    let mut observed = deployed(stable, counts(2, 2, 2));
    let stable = revision(stable, 1, Stage::Completed, None);
    let candidate = revision(candidate, 2, stage, Some(stable.entry.main(Mode::Normal)));
    observed.release.revisions = vec![stable, candidate];
    observed
}

fn fail(observed: &mut Observed, app: &WebApp) {
    let settings = crate::release::policy::Policy::of(&app.spec).unwrap().digest;
    observed.release.revisions[1].entry.trial.failure =
        Some(Failure { evidence: "bad".into(), settings, rolled_back: true });
}

fn add_pod(observed: &mut Observed, annotations: Value, status: Value) {
    let owner = json!({"kind": "ReplicaSet", "name": "a", "uid": "1", "controller": true});
    let metadata =
        json!({"name": "shop-a", "creationTimestamp": at(0), "annotations": annotations, "ownerReferences": [owner]});
    observed.pods.push(Arc::new(Object::parse(&json!({"metadata": metadata, "status": status}).to_string()).unwrap()));
}

fn unschedulable() -> Value {
    json!({"conditions": [{"type": "PodScheduled", "reason": "Unschedulable"}]})
}

fn stored(app: &WebApp, observed: &Observed, seconds: i64) -> Option<Entry> {
    plan(app, observed, at(seconds)).steps.into_iter().find_map(|step| match step {
        Step::Revise(write) => match *write {
            Write::Create(entry, _) | Write::Update(entry, _) => Some(entry),
            Write::Delete(_) => None,
        },
        _ => None,
    })
}

fn named(app: &WebApp, observed: &Observed, kind: &str, name: &str) -> Value {
    let all = children(app, observed);
    all.iter().map(Child::manifest).find(|it| it["kind"] == kind && it["metadata"]["name"] == name).unwrap()["spec"]
        .clone()
}

#[test]
fn the_services_fit_the_stable_pods_and_leave_out_a_canary_with_another_port() {
    let on_port = |port: u16| released(json!({"port": port, "service": {"ports": [{"port": 80, "targetPort": port}]}}));
    let (candidate, observed) = (on_port(9090), on_trial(&on_port(8080), &on_port(9090), CANARY));
    let target = |name| named(&candidate, &observed, "Service", name)["ports"][0]["targetPort"].clone();
    assert_eq!([target("shop"), target("shop-canary")], [8080, 9090]);
    assert_eq!(
        named(&candidate, &observed, "Deployment", "shop-canary")["template"]["metadata"]["labels"][APP_LABEL],
        "shop.isolated"
    );
}

#[test]
fn a_mistake_in_the_spec_stops_a_trial_from_going_on_and_not_from_failing() {
    let candidate = released(json!({"args": ["new"]}));
    let mistaken = released(json!({"args": ["new"], "readinessProbe": {"tcpSocket": {"port": "nope"}}}));
    let mut observed = on_trial(&released(json!({})), &candidate, CANARY);
    assert_eq!(
        (plan(&mistaken, &observed, at(0)).health.reason, stored(&mistaken, &observed, 0)),
        ("InvalidSpec", None)
    );

    let crash = json!({"name": "webapp", "lastState": {"terminated": {"exitCode": 3, "finishedAt": at(1)}}});
    add_pod(
        &mut observed,
        json!({crate::names::GUEST_OF: "shop", TRIAL_NUMBER: "2"}),
        json!({"containerStatuses": [crash]}),
    );
    assert!(stored(&mistaken, &observed, 2).unwrap().is_rolled_back());
    assert_eq!(
        named(&mistaken, &observed, "Deployment", "shop")["template"],
        observed.release.revisions[0].content.template
    );
}

#[test]
fn a_job_that_is_added_after_a_failure_runs() {
    let candidate = released(json!({"args": ["new"]}));
    let mut observed = on_trial(&released(json!({})), &candidate, CANARY);
    observed.release.revisions.pop();
    let begun = stored(&candidate, &observed, 0).unwrap();
    observed.release.revisions.push(StoredRevision { entry: begun, ..revision(&candidate, 2, CANARY, None) });
    fail(&mut observed, &candidate);
    assert_eq!(stored(&candidate, &observed, 0), None);
    let cured = released(json!({"args": ["new"], "release": {"preDeploy": {"command": ["migrate"]}}}));
    assert_eq!(stored(&cured, &observed, 0).unwrap().trial.stage, Stage::PreDeploy);
}

#[test]
fn a_rollout_has_a_deadline_also_when_its_deployment_keeps_none() {
    let candidate = released(json!({"args": ["new"]}));
    let mut observed = on_trial(&released(json!({})), &candidate, Stage::Rolling { weight: 0 });
    report(&mut observed, &candidate, "Deployment", counts(2, 2, 0));
    let annotations = json!({TEMPLATE: observed.release.revisions[1].entry.hash});
    add_pod(&mut observed, annotations, unschedulable());
    assert_eq!([599, 600].map(|seconds| stored(&candidate, &observed, seconds).is_some()), [false, true]);
}

#[test]
fn a_rollback_stops_a_serving_pod_only_to_make_room() {
    let candidate = released(json!({"args": ["new"], "strategy": {"rollingUpdate": {"maxUnavailable": 1}}}));
    let mut observed = on_trial(&released(json!({})), &candidate, Stage::Watching);
    fail(&mut observed, &candidate);
    let unavailable = |observed: &Observed| {
        named(&candidate, observed, "Deployment", "shop")["strategy"]["rollingUpdate"]["maxUnavailable"].clone()
    };
    assert_eq!(unavailable(&observed), 0);
    add_pod(&mut observed, json!({}), unschedulable());
    assert_eq!(unavailable(&observed), 1);
}

#[test]
fn there_is_no_canary_beside_adopted_pods() {
    let mut observed = on_trial(&released(json!({})), &released(json!({"args": ["broken"]})), Stage::Watching);
    observed.deployment.as_mut().unwrap().metadata.annotations.insert(HANDOVER.into(), "starting".into());
    assert_eq!(
        stored(&released(json!({"args": ["fixed"]})), &observed, 0).unwrap().trial.stage,
        Stage::Rolling { weight: 0 }
    );
}

#[test]
fn a_failed_rollout_does_not_resume_with_the_bad_revision() {
    let never = |suspended: bool| released(json!({"args": ["new"], "release": {}, "suspended": suspended}));
    let mut observed = on_trial(&released(json!({})), &never(false), Stage::Rolling { weight: 0 });
    fail(&mut observed, &never(false));
    observed.release.revisions[1].entry.trial.failure.as_mut().unwrap().rolled_back = false;
    assert_eq!(named(&never(false), &observed, "Deployment", "shop")["paused"], true);
    assert!(stored(&never(true), &observed, 0).unwrap().is_rolled_back());
}

#[test]
fn taking_the_present_step_away_starts_the_canary_over() {
    let candidate = released(json!({"args": ["new"]}));
    let observed = on_trial(&released(json!({})), &candidate, Stage::Canary { step: 1, reached: Some(at(0)) });
    let next = stored(&candidate, &observed, 0).unwrap();
    assert_eq!((next.number, next.trial.stage), (3, CANARY));
}

#[test]
fn a_fix_goes_around_a_canary_that_serves_alone() {
    let candidate = released(json!({"args": ["new"]}));
    let mut observed = on_trial(&released(json!({})), &candidate, CANARY);
    let canary = json!({"spec": named(&candidate, &observed, "Deployment", "shop-canary")});
    observed.release.canary = Some((Meta::default(), serde_json::from_value(canary).unwrap()));
    let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    add_pod(&mut observed, json!({crate::names::GUEST_OF: "shop", TRIAL_NUMBER: "2"}), ready);
    assert_eq!(
        stored(&released(json!({"args": ["fix"]})), &observed, 0).unwrap().trial.stage,
        Stage::Rolling { weight: 0 }
    );
}

#[test]
fn the_services_leave_a_canarys_pods_out_until_the_last_has_stopped() {
    let own = |args: Value| released(json!({"selector": {"matchLabels": {"app": "store"}}, "args": args}));
    let candidate = own(json!(["new"]));
    let mut observed = on_trial(&own(json!([])), &candidate, CANARY);
    fail(&mut observed, &candidate);
    let is_narrowed =
        |observed: &Observed| named(&candidate, observed, "Service", "shop")["selector"][APP_LABEL].is_string();
    assert!(!is_narrowed(&observed));
    add_pod(&mut observed, json!({crate::names::GUEST_OF: "shop", TRIAL_NUMBER: "2"}), json!({}));
    assert!(is_narrowed(&observed));
}

#[test]
fn a_request_that_outlasted_the_revisions_names_no_new_trial() {
    let mut shop = released(json!({}));
    shop.metadata.annotations = Some([(crate::api::annotations::ABORT.into(), "abc/7".into())].into());
    assert_eq!(stored(&shop, &Observed::default(), 0).unwrap().number, 8);
}

#[test]
fn a_jobs_pod_has_the_revisions_settings_and_none_of_a_servers() {
    let release = json!({"preDeploy": {"command": ["migrate"]}});
    let proxy = json!({"name": "proxy", "image": "proxy:1", "ports": [{"containerPort": 5432, "hostPort": 5432}]});
    let candidate = released(
        json!({"args": ["serve"], "env": [{"name": "A"}], "restricted": true, "extraContainers": [proxy], "release": release}),
    );
    insta::assert_yaml_snapshot!(manifest(
        &candidate,
        &on_trial(&released(json!({})), &candidate, Stage::PreDeploy),
        "Job"
    ));
}
