//! Ready and the URL claim only what serves.

use super::*;
use crate::{
    names::{INGRESS, SERVICE},
    observed::{Foreign, Published},
};

const IN_CLUSTER: &str = "http://shop.team.svc";

fn address(address: &str) -> Value {
    json!({"loadBalancer": {"ingress": [{"ip": address}]}})
}

fn outcome(app: &WebApp, observed: &Observed) -> (&'static str, String) {
    let plan = plan(app, observed, at(0));
    (plan.health.reason, plan.status.url.unwrap())
}

fn answer(gateway: &str, accepted: &str, generation: i64) -> Value {
    let condition = json!({"type": "Accepted", "status": accepted, "reason": "Why", "observedGeneration": generation});
    json!({"parentRef": {"name": gateway, "namespace": "team", "kind": "Gateway"}, "conditions": [condition]})
}

#[test]
fn an_ingress_serves_once_it_has_a_class_and_an_address() {
    let ingress =
        json!({"host": "*.a.org", "extraHosts": ["a.org"], "path": "/shop", "tlsSecretName": "tls", "className": "x"});
    let mut shop = app(json!({"ingress": ingress}));
    let mut observed = deployed(&shop, counts(1, 1, 1));
    assert_eq!(outcome(&shop, &observed), ("IngressPending", IN_CLUSTER.into()));
    report(&mut observed, &shop, "Ingress", address("10.0.0.1"));
    assert_eq!(outcome(&shop, &observed), ("Available", "https://a.org/shop".into()));
    // A controller leaves its address behind when the class changes.
    observed.lacks_ingress_class = true;
    assert_eq!(outcome(&shop, &observed), ("IngressClassMissing", IN_CLUSTER.into()));
    shop.spec.ingress.as_mut().unwrap().assume_served = Some(true);
    assert_eq!(outcome(&shop, &observed), ("Available", "https://a.org/shop".into()));
}

#[test]
fn a_route_serves_once_each_parent_has_accepted_it_as_it_is_now() {
    let shop = app(json!({"route": {"parentRefs": [{"name": "a"}, {"name": "b"}], "hostnames": ["b.org"]}}));
    let after = |parents: Value| {
        let mut observed = deployed(&shop, counts(1, 1, 1));
        report(&mut observed, &shop, "HTTPRoute", json!({"parents": parents}));
        observed.route.as_mut().unwrap().metadata.generation = 2;
        outcome(&shop, &observed)
    };
    let first = answer("a", "True", 2);
    assert_eq!(after(json!([first, answer("b", "True", 2)])), ("Available", "http://b.org".into()));
    assert_eq!(after(json!([first])), ("RoutePending", IN_CLUSTER.into()));
    assert_eq!(after(json!([first, answer("b", "True", 1)])), ("RoutePending", IN_CLUSTER.into()));
    assert_eq!(after(json!([first, answer("b", "False", 2)])), ("RouteRefused", IN_CLUSTER.into()));
}

#[test]
fn a_pending_load_balancer_stalls_in_the_end() {
    let mut shop = app(json!({"service": {"type": "LoadBalancer", "port": 81}}));
    let mut observed = deployed(&shop, counts(1, 1, 1));
    let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": at(0)});
    shop.status = serde_json::from_value(json!({"conditions": [unready]})).unwrap();
    let health = [10, 300].map(|after| plan(&shop, &observed, at(after)).health);
    assert_eq!(
        health.map(|it| (it.reason, it.is_stalled())),
        [("LoadBalancerPending", false), ("LoadBalancerPending", true)]
    );
    report(&mut observed, &shop, "Service", address("fd00::1"));
    assert_eq!(outcome(&shop, &observed), ("Available", "http://[fd00::1]:81".into()));
}

#[test]
fn a_route_without_the_gateway_api_stalls_and_the_rest_is_applied() {
    let shop = app(json!({"route": {"parentRefs": [{"name": "public"}]}}));
    let plan = plan(&shop, &Observed { lacks_gateway_api: true, ..deployed(&shop, counts(1, 1, 1)) }, at(0));
    assert_eq!((plan.health.reason, plan.children.unwrap().len()), ("GatewayApiMissing", 2));
}

#[test]
fn an_autoscaler_that_cannot_scale_is_named_and_the_app_stays_ready() {
    let shop = app(json!({"autoscaling": {"maxReplicas": 3}}));
    let mut observed = deployed(&shop, counts(1, 1, 1));
    assert_eq!(plan(&shop, &observed, at(0)).unknown, [SCALING_ACTIVE]);
    let failure = json!({"type": "ScalingActive", "status": "False", "message": "missing request for cpu"});
    report(&mut observed, &shop, "HorizontalPodAutoscaler", json!({"conditions": [failure]}));
    let plan = plan(&shop, &observed, at(0));
    assert!(plan.health.is_ready() && plan.health.message.ends_with("cannot scale: missing request for cpu"));
    assert_eq!((plan.conditions[0].holds, plan.conditions[0].reason), (false, "AutoscalerFailing"));
}

#[test]
fn an_ingress_outlasts_its_missing_service_and_not_a_foreign_one() {
    let shop = app(json!({"ingress": {"host": "a.org"}}));
    assert!(manifest(&shop, &Observed::default(), "Ingress").is_null());
    let mut observed = Observed { services: vec![], ..deployed(&shop, counts(1, 1, 1)) };
    observed.published.push(Published { kind: INGRESS, name: "shop".into(), services: vec!["shop".into()] });
    assert!(children(&shop, &observed).contains(&Child::kept(INGRESS, "shop")));
    observed.foreign.push(Foreign { kind: SERVICE, name: "shop".into(), owner: None });
    assert!(manifest(&shop, &observed, "Ingress").is_null());
    assert_eq!(plan(&shop, &observed, at(0)).status.url, None);
}
