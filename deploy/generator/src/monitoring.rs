//! Each operator's alert rules and Grafana dashboard, put together from the parts in `deploy/monitoring`.

use serde_json::{Value, json};

use crate::files::read;
use crate::json::{ValueExt, document};
use crate::operator::Operator;

const PANEL_WIDTH: usize = 8;
const PANEL_HEIGHT: usize = 8;
const PANELS_PER_ROW: usize = 3;

/// A Prometheus rule file.
pub fn alerts(operator: Operator) -> Value {
    json!({"groups": [{"name": operator.name(), "rules": parts(operator, "alerts", rule_parts(operator))}]})
}

/// The `tests` of a file for `promtool test rules`.
pub fn alert_tests(operator: Operator) -> Vec<Value> {
    parts(operator, "tests", rule_parts(operator))
}

pub fn dashboard(operator: Operator) -> Value {
    let names: &[_] = match operator {
        Operator::WebApp => &["release", "common"],
        Operator::PodSet => &["common"],
        Operator::ChronosDb => &["database", "common"],
    };
    let source = json!({"type": "prometheus", "uid": "${datasource}"});
    let (mut panels, mut y) = (Vec::new(), 0);
    for row in parts(operator, "dashboards", names) {
        panels.push(json!({"type": "row", "title": row["row"], "gridPos": {"x": 0, "y": y, "w": 24, "h": 1}}));
        y += 1;
        for line in row["panels"].items().chunks(PANELS_PER_ROW) {
            panels.extend(line.iter().enumerate().map(|(column, it)| panel(it, &source, column * PANEL_WIDTH, y)));
            y += PANEL_HEIGHT;
        }
    }
    panels.iter_mut().zip(1..).for_each(|(panel, id)| panel["id"] = json!(id));
    json!({
        "uid": format!("novacraft-{}", prefix(operator)),
        "title": format!("NovaCraft / {}", operator.kind()),
        "tags": ["novacraft"],
        "schemaVersion": 39,
        "refresh": "30s",
        "time": {"from": "now-6h", "to": "now"},
        "templating": {"list": [
            {"name": "datasource", "type": "datasource", "query": "prometheus"},
            {
                "name": "namespace", "type": "query", "datasource": source, "refresh": 2,
                "query": format!("label_values({}_ready, namespace)", prefix(operator)),
                "multi": true, "includeAll": true, "allValue": ".*", "current": {"text": "All", "value": "$__all"},
            },
        ]},
        "panels": panels,
    })
}

fn panel(panel: &Value, source: &Value, x: usize, y: usize) -> Value {
    let queries = panel["queries"].as_object().expect("a panel's queries").iter().zip('A'..);
    let targets = queries.map(|((legend, query), id)| json!({"refId": id, "expr": query, "legendFormat": legend}));
    json!({
        "type": "timeseries",
        "title": panel["title"],
        "datasource": source,
        "gridPos": {"x": x, "y": y, "w": PANEL_WIDTH, "h": PANEL_HEIGHT},
        "fieldConfig": {"defaults": {"unit": panel["unit"].as_str().unwrap_or("short")}, "overrides": []},
        "targets": targets.collect::<Value>(),
    })
}

fn rule_parts(operator: Operator) -> &'static [&'static str] {
    match operator {
        Operator::WebApp => &["workload", "release", "common"],
        Operator::PodSet => &["workload", "common"],
        Operator::ChronosDb => &["database", "common"],
    }
}

/// Keeps a common alert quiet for a WebApp whose release is in one of these phases.
fn unless_release_is(operator: Operator, phases: &str) -> String {
    let clause = format!(r#" unless max by (namespace, name) (webapp_release_phase{{phase=~"{phases}"}})"#);
    if operator == Operator::WebApp { clause } else { String::new() }
}

fn prefix(operator: Operator) -> String {
    operator.kind().to_lowercase()
}

/// The lists in these files, joined, with the operator's names filled in.
fn parts(operator: Operator, folder: &str, names: &[&str]) -> Vec<Value> {
    let part = |name| {
        let text = read(&format!("deploy/monitoring/{folder}/{name}.yaml"));
        let text = text.replace("<Kind>", operator.kind()).replace("<prefix>", &prefix(operator));
        let text = text.replace("<unless-failed-release>", &unless_release_is(operator, "Failed|RolledBack"));
        let text = text.replace("<unless-on-trial>", &unless_release_is(operator, "Canary|Paused|Watching"));
        document(&text.replace("<operator>", operator.name())).items().to_vec()
    };
    names.iter().flat_map(part).collect()
}
