//! Adopting drops no request, and leaves nothing that works against the app.

use operator_core::Kind;

use super::*;
use crate::{
    manifest::overlay,
    names::{ADOPT, AUTOSCALER, BUDGET, DEPLOYMENT, HANDOVER, INGRESS, SERVICE},
    observed::Foreign,
};

fn adopter(more: Value) -> WebApp {
    app(overlay(json!({"adopt": true, "port": 8080, "replicas": 2}), &more))
}

/// As `kubectl create deployment` and `kubectl expose` leave it.
fn running() -> Observed {
    let labels = json!({"run": "shop"});
    let template =
        json!({"metadata": {"labels": {"run": "shop", "tier": "web"}}, "spec": {"containers": [{"name": "a"}]}});
    let spec = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": template});
    let adoptees = vec![(DEPLOYMENT, "shop".into()), (SERVICE, "shop".into())];
    let mut observed = Observed { adoptees, live_template: Some(template), ..Observed::default() };
    store(&mut observed, &json!({"kind": "Deployment", "spec": spec, "status": counts(2, 2, 2)}));
    let spec = json!({"type": "ClusterIP", "selector": labels, "ports": [{"port": 80, "targetPort": 8080}]});
    store(&mut observed, &json!({"kind": "Service", "metadata": {"name": "shop"}, "spec": spec}));
    observed
}

fn blocker(app: &WebApp, observed: &Observed) -> Option<String> {
    let plan = plan(app, observed, at(0));
    assert_eq!(plan.children.is_none(), plan.health.is_stalled());
    plan.health.is_stalled().then_some(plan.health.message)
}

#[test]
fn the_service_stays_as_it_is_for_the_running_pods() {
    let service = manifest(&adopter(json!({})), &running(), "Service");
    assert_eq!(service["spec"]["selector"], json!({"run": "shop"}));
    assert_eq!(service["spec"]["ports"], json!([{"port": 80, "protocol": "TCP", "targetPort": 8080}]));
}

#[test]
fn a_spec_that_would_cost_requests_adopts_nothing() {
    for (spec, words) in [
        (json!({"port": 80}), "leads to port 8080 of the pods"),
        (json!({"service": {"port": 81}}), "port 80/TCP of Service shop is not in the spec"),
        (json!({"service": {"type": "NodePort"}}), "has the type ClusterIP"),
        (json!({"service": {"portName": "web"}}), "is named \"\""),
        (json!({"podLabels": {"new": "yes"}, "service": {"selector": {"new": "yes"}}}), "would lose the running pods"),
        (json!({"selector": {"matchLabels": {"app": "shop"}}}), r#"selector is {"matchLabels":{"run":"shop"}}"#),
    ] {
        let message = blocker(&adopter(spec), &running()).unwrap_or_default();
        assert!(message.contains(words), "{words}: {message}");
    }
}

#[test]
fn one_object_with_an_owner_stops_the_whole_adoption() {
    let mut observed = running();
    observed.foreign.push(Foreign { kind: INGRESS, name: "shop".into(), owner: Some("Thing a".into()) });
    let message = blocker(&adopter(json!({"ingress": {"host": "a.org"}})), &observed).unwrap();
    assert!(message.starts_with("Ingress shop exists and belongs to Thing a"), "{message}");
}

#[test]
fn what_the_spec_does_not_name_is_named() {
    let beside = |kind: Kind, annotations: Value, spec: &Value| {
        let mut observed = running();
        observed
            .neighbours
            .push((kind, json!({"metadata": {"name": "old", "annotations": annotations}, "spec": spec})));
        blocker(&adopter(json!({})), &observed)
    };
    let to = |name: &str| json!({"backend": {"service": {"name": name, "port": {"number": 80}}}});
    for (kind, spec, may_stay) in [
        (AUTOSCALER, json!({"scaleTargetRef": {"kind": "Deployment", "name": "shop"}}), false),
        (SERVICE, json!({"selector": {"tier": "web"}}), false),
        (BUDGET, json!({"selector": {"matchLabels": {"run": "shop"}}}), true),
        (INGRESS, json!({"rules": [{"http": {"paths": [to("shop")]}}]}), true),
    ] {
        assert!(beside(kind.clone(), json!({}), &spec).unwrap().contains(&format!("{} old", kind.name())));
        assert_eq!(beside(kind, json!({ADOPT: "false"}), &spec).is_none(), may_stay);
    }
    assert_eq!(beside(INGRESS, json!({}), &json!({"rules": [{"http": {"paths": [to("shop"), to("blog")]}}]})), None);
}

#[test]
fn adopted_pods_stop_only_after_the_service_has_left_them() {
    let (shop, mut observed) = (adopter(json!({})), running());
    // Applies the plan, and returns whether old pods may stop and whether the Service selects them.
    let step = |observed: &mut Observed, seconds: i64, status: Value| {
        let mut children = json!(plan(&shop, observed, at(seconds)).children);
        children[0]["status"] = status;
        (observed.adoptees, observed.live_template) = (vec![], Some(children[0]["spec"]["template"].clone()));
        children.as_array().unwrap().iter().for_each(|child| store(observed, child));
        (children[0]["spec"]["minReadySeconds"].is_null(), children[1]["spec"]["selector"][APP_LABEL].is_null())
    };
    let start_pod = |observed: &mut Observed| {
        let annotations = json!({TEMPLATE: observed.deployment.as_ref().unwrap().pod_annotation(TEMPLATE)});
        let pod = json!({"metadata": {"annotations": annotations}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        observed.pods.push(Arc::new(Object::parse(&pod.to_string()).unwrap()));
    };
    assert_eq!(step(&mut observed, 0, counts(4, 2, 2)), (false, true));
    start_pod(&mut observed);
    assert_eq!(step(&mut observed, 100, counts(4, 2, 2)), (false, true));
    start_pod(&mut observed);
    for seconds in [100, 200, 209] {
        assert_eq!(step(&mut observed, seconds, counts(4, 2, 2)), (false, false));
    }
    assert_eq!(step(&mut observed, 210, counts(2, 2, 2)), (true, false));
    assert_eq!(step(&mut observed, 211, counts(2, 2, 2)), (true, true));
    assert!(!observed.deployment.as_ref().unwrap().metadata.annotations.contains_key(HANDOVER));
    assert!(plan(&shop, &observed, at(212)).health.is_ready());
}

#[test]
fn a_lower_count_waits_until_the_adopted_pods_get_no_requests() {
    assert_eq!(manifest(&adopter(json!({"replicas": 1})), &running(), "Deployment")["spec"]["replicas"], 2);
}

#[test]
fn what_serves_others_is_neither_adopted_nor_widened() {
    let mut observed = running();
    observed.services[0].spec.selector["tier"] = "web".into();
    assert!(blocker(&adopter(json!({})), &observed).unwrap().contains("would select more pods"));

    let mut observed = running();
    observed.adoptees.push((INGRESS, "shop".into()));
    let spec = json!({"defaultBackend": {"service": {"name": "blog"}}});
    observed.neighbours.push((INGRESS, json!({"metadata": {"name": "shop"}, "spec": spec})));
    let message = blocker(&adopter(json!({"ingress": {"host": "a.org"}})), &observed).unwrap();
    assert!(message.contains("Ingress shop serves something else"), "{message}");
}

#[test]
fn the_adopted_selector_outlasts_adopt() {
    let (shop, observed) = (app(json!({"disruptionBudget": {}})), Observed { adoptees: vec![], ..running() });
    assert_eq!(
        manifest(&shop, &observed, "PodDisruptionBudget")["spec"]["selector"],
        json!({"matchLabels": {"run": "shop"}})
    );
    assert_eq!(plan(&shop, &observed, at(0)).status.selector.unwrap(), "web.novacraft.com/webapp=shop");
}

#[test]
fn the_container_and_its_port_keep_their_names() {
    let mut observed = running();
    let web = json!({"name": "server", "ports": [{"name": "admin", "containerPort": 9000}, {"name": "web", "containerPort": 8080}]});
    observed.live_template.as_mut().unwrap()["spec"]["containers"] = json!([{"name": "log"}, web]);
    let adopted = manifest(&adopter(json!({})), &observed, "Deployment");
    let container = &adopted["spec"]["template"]["spec"]["containers"][0];
    assert_eq!([&container["name"], &container["ports"][0]["name"]], ["server", "web"]);

    store(&mut observed, &adopted);
    observed.live_template = Some(adopted["spec"]["template"].clone());
    assert_eq!(manifest(&adopter(json!({})), &observed, "Deployment")["spec"]["template"], adopted["spec"]["template"]);
}
