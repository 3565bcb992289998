mod fuzz;
mod generated;
mod round_trip;

use serde_json::{Value, json};

use super::{
    convert::{Options, convert},
    input, output,
};

const SHOP: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop, labels: {app: shop}}
spec:
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      containers:
        - {name: web, image: 'shop:1', ports: [{name: http, containerPort: 8080}], readinessProbe: {tcpSocket: {port: http}}}
      volumes: [{name: keys, secret: {secretName: keys, defaultMode: 256}}]
---
apiVersion: v1
kind: Service
metadata: {name: shop, labels: {app: shop}}
spec: {selector: {app: shop}, ports: [{name: http, port: 80, targetPort: http}]}
";

struct Imported {
    text: String,
    notes: String,
    has_loss: bool,
}

impl Imported {
    fn of(text: &str, options: Options) -> Self {
        let converted = convert(input::read(text).unwrap(), options);
        Self {
            text: output::write(&converted.documents).unwrap(),
            notes: converted.notes.iter().map(|note| format!("{note}\n")).collect(),
            has_loss: converted.notes.iter().any(|note| note.is_loss),
        }
    }
}

fn import(text: &str) -> Imported {
    Imported::of(text, Options::default())
}

fn objects(text: &str) -> Vec<Value> {
    input::read(text).unwrap().into_iter().map(|document| document.object).collect()
}

#[test]
fn an_app_with_all_its_parts_is_short_to_read() {
    let imported = import(include_str!("store.yaml"));
    assert!(!imported.has_loss);
    insta::assert_snapshot!(format!("{}\n{}", imported.text, imported.notes));
}

#[test]
fn input_as_people_and_tools_write_it_gives_the_same() {
    let [deployment, service] = <[Value; 2]>::try_from(objects(SHOP)).unwrap();
    let mut untyped = service.clone();
    untyped.as_object_mut().unwrap().retain(|name, _| !["kind", "apiVersion"].contains(&name.as_str()));
    for text in [
        format!("\u{feff}{}", SHOP.replace('\n', "\r\n")),
        format!("Pulled: a\nDigest: b\n---\n# A comment\n---\n{}...\n---\n", SHOP.replace("---", "--- # next\n\n---")),
        SHOP.replace("256", "0400").replace("8080", "808e1"),
        SHOP.replace("{name: web,", "{name: other, env: null, args: [], resources: {}, name: web,"),
        SHOP.replacen("labels: {app: shop}", "labels: &app {app: shop}", 1).replacen(
            "Labels: {app: shop}",
            "Labels: {<<: *app}",
            1,
        ),
        format!("{deployment:#}\n{service}"),
        json!([service, deployment]).to_string(),
        json!({"apiVersion": "v1", "kind": "List", "items": [deployment, service]}).to_string(),
        format!("{deployment}\n---\n{}", json!({"apiVersion": "v1", "kind": "ServiceList", "items": [untyped]})),
    ] {
        assert_eq!(import(&text).text, import(SHOP).text, "{text}");
    }
}

#[test]
fn text_that_looks_like_something_else_stays_text() {
    let values = [
        "on",
        "y",
        "No",
        "0644",
        "1e3",
        "1_000",
        "0x1F",
        "~",
        "12:30",
        "2020-01-01",
        "",
        " a ",
        "a: b #c",
        "a\n b\n\n",
        "<<",
        "=",
    ];
    let mut all = objects(SHOP);
    all[0]["spec"]["template"]["spec"]["containers"][0]["args"] = json!(values);
    let text = import(&json!(all).to_string()).text;
    assert_eq!(objects(&text)[0]["spec"]["args"], json!(values));
    // kubectl reads YAML 1.1.
    assert!(values[..8].iter().all(|value| !text.contains(&format!("- {value}\n"))), "{text}");
}

#[test]
fn all_else_is_printed_as_it_was_written() {
    let rest = "# Settings\nkind: ConfigMap   # odd\napiVersion: v1\ndata: {a: 'on'}\n---\napiVersion: apps/v1\nkind: StatefulSet\nmetadata: {name: db}\n";
    let imported = import(&format!("{SHOP}---\n{rest}"));
    assert!(imported.text.ends_with(rest) && !imported.has_loss, "{}", imported.text);
    assert!(imported.notes.contains("StatefulSet db: left as it is, since a WebApp's pods have no lasting names"));
}

#[test]
fn what_is_not_carried_is_named_with_its_field() {
    let scaler = "---\n{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: a}, spec: {scaleTargetRef: {name: shop}}}";
    for (text, words) in [
        (SHOP.replace("  template:", "  paused: true\n  template:"), "Deployment shop: spec.paused is not carried"),
        (SHOP.replace("{name: web,", "{name: web, envs: [a],"), "spec.template.spec.containers[0].envs is not carried"),
        (SHOP.replace("{name: web,", "{name: web, resources: {limit: {cpu: 1}},"), "spec.resources.limit is no field"),
        (
            SHOP.replace("{name: web,", "{name: web, env: [{name: A, value: 1}],"),
            "spec.env[0].value is 1, and must be text",
        ),
        (
            SHOP.replace("  template:", "  minReadySeconds: 4000\n  template:"),
            "spec.minReadySeconds is 4000, and a WebApp takes at most 3600",
        ),
        (SHOP.replace("{name: web,", "{name: web, volumeMounts: [{name: a, mountPath: /a}],"), "has no volume named a"),
        (SHOP.replacen("name: shop", "name: 1.shop", 1), "left as it is, since a WebApp's metadata.name"),
        (
            SHOP.replace("      volumes:", "      initContainers: [busybox]\n      volumes:"),
            "spec.initContainers[0] is \"busybox\"",
        ),
        (
            SHOP.replace("[{name: http, containerPort: 8080}]", "{containerPort: 8080}"),
            "containers[0].ports is not carried",
        ),
        (
            SHOP.replace("metadata: {labels:", "metadata: {annotations: [a], labels:"),
            "template.metadata.annotations is not carried",
        ),
        (SHOP.replace("image: 'shop:1',", ""), "spec.image is missing"),
        (format!("{SHOP}{scaler}"), "ScaledObject a: spec.scaleTargetRef names the Deployment"),
    ] {
        let imported = import(&text);
        assert!(imported.has_loss && imported.notes.contains(words), "{words}: {}", imported.notes);
    }
}

#[test]
fn what_serves_others_too_or_does_not_fit_stays_whole() {
    let canary = SHOP.split("---").next().unwrap().replace("name: shop", "name: canary");
    let ingress = |second: &str| {
        let paths =
            ["shop", second].map(|name| json!({"backend": {"service": {"name": name, "port": {"number": 80}}}}));
        json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": second}, "spec": {"rules": [{"http": {"paths": paths}}]}})
    };
    for (text, kept, words) in [
        (format!("{SHOP}---{canary}"), "Service", "it selects the pods of shop, canary"),
        (
            SHOP.replace("{selector: {app: shop},", "{selector: {app: shop}, novel: 1,"),
            "Service",
            "no place for spec.novel",
        ),
        (format!("{SHOP}---\n{}", ingress("blog")), "Ingress", "it leads to more than this app"),
        (format!("{SHOP}---\n{0}\n---\n{0}", ingress("shop")), "Ingress", "a WebApp has only one ingress"),
    ] {
        let imported = import(&text);
        let find = |text| objects(text).into_iter().find(|object| object["kind"] == kept).unwrap();
        assert_eq!(find(&imported.text), find(&text));
        assert!(!imported.has_loss && imported.notes.contains(words), "{words}: {}", imported.notes);
    }
}

#[test]
fn the_container_that_serves_gets_the_probe_wherever_it_is_listed() {
    let text = SHOP.replace("containers:\n", "containers:\n        - {name: log, image: log}\n");
    let imported = import(&text.replace(", readinessProbe: {tcpSocket: {port: http}}", ""));
    assert_eq!(objects(&imported.text)[0]["spec"]["extraContainers"][0]["readinessProbe"]["tcpSocket"]["port"], 8080);
    assert!(imported.notes.contains("a readiness probe on port 8080"));
}

#[test]
fn unreadable_input_is_named_with_its_place() {
    let error = |text: &str| input::read(text).err().unwrap();
    assert!(error(&format!("{SHOP}---\na: [")).starts_with("the document that starts at line 19"));
    assert!(error("replicaCount: 1").contains("lacks apiVersion or kind"));
}

#[test]
fn aliases_may_add_only_so_much_to_a_file() {
    let list = |item: &str, count| vec![item; count].join(", ");
    let document = |anchored: &str| {
        format!(
            "---\n{{apiVersion: v1, kind: Map, a: &a {anchored}, b: &b [{}], c: [{}]}}\n",
            list("*a", 4),
            list("*b", 4)
        )
    };
    for document in [document(&format!("[{}]", list("x", 2000))), document(&"x".repeat(400_000))] {
        assert_eq!(input::read(&document).unwrap().len(), 1);
        let error = input::read(&document.repeat(4)).err().unwrap();
        assert!(error.ends_with("aliases add more than 100000 values or 16 MiB of text to the file"), "{error}");
    }
    let plain = format!("{{apiVersion: v1, kind: Map, a: [{}]}}", list("x", 110_000));
    assert_eq!(input::read(&plain).unwrap().len(), 1);
}

#[test]
fn a_lists_items_get_its_type_unless_that_is_too_long_to_be_one() {
    let read = |version: &str| {
        input::read(&json!({"apiVersion": version, "kind": "PodList", "items": [{"spec": {}}]}).to_string())
    };
    assert_eq!(read("v1").unwrap()[0].object, json!({"apiVersion": "v1", "kind": "Pod", "spec": {}}));
    assert!(read(&"v".repeat(1000)).err().unwrap().contains("lacks apiVersion or kind"));
}

#[test]
fn aliases_of_aliases_are_refused_before_they_take_much_memory() {
    let level = |nth: usize| format!("a{0}: &a{0} [{{a: *a{nth}}}, {{a: *a{nth}}}]\n", nth + 1);
    let text = format!("apiVersion: v1\nkind: Map\na0: &a0 x\n{}", (0..25).map(level).collect::<String>());
    let peak = fuzzing::peak_memory(|| assert!(input::read(&text).err().unwrap().contains("aliases add more than")));
    assert!(peak < 64 << 20, "{peak} bytes");
}
