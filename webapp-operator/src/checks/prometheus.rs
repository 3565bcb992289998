//! Asks Prometheus, and compares its answer with the bounds.

use reqwest::{Client, StatusCode, Url};
use serde_json::Value;

use super::finding::{Finding, cause};
use crate::{
    api::CheckResult,
    manifest::{items, text},
};

const MAX_ANSWER_BYTES: usize = 256 << 10;

#[derive(Debug, PartialEq)]
pub(crate) struct Query {
    pub(crate) text: String,
    pub(crate) min: Option<f64>,
    pub(crate) max: Option<f64>,
}

impl Query {
    /// An error is the reason why the result is unknown.
    pub(super) async fn ask(&self, client: &Client, url: &Url) -> Result<Finding, String> {
        let unreachable = |error: reqwest::Error| format!("cannot reach Prometheus: {}", cause(&error));
        let mut url = url.clone();
        url.query_pairs_mut().append_pair("query", &self.text);
        let mut answer = client.get(url).send().await.map_err(unreachable)?;
        let mut body = Vec::new();
        while let Some(chunk) = answer.chunk().await.map_err(unreachable)? {
            body.extend(chunk);
            if body.len() > MAX_ANSWER_BYTES {
                return Err("the query returns too many series; aggregate them, as with sum()".into());
            }
        }
        self.read(answer.status(), &body)
    }

    fn read(&self, status: StatusCode, body: &[u8]) -> Result<Finding, String> {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        match body["error"].as_str() {
            Some(error) => Err(format!("Prometheus refuses the query: {error:.300}")),
            None if body["status"] != "success" => Err(format!("Prometheus answered {status} without a result")),
            None => self.judge(&body["data"]),
        }
    }

    fn judge(&self, data: &Value) -> Result<Finding, String> {
        let samples: Vec<&Value> = match text(&data["resultType"]) {
            "scalar" => vec![&data["result"]],
            "vector" => items(&data["result"]).iter().map(|series| &series["value"]).collect(),
            other => {
                return Err(format!("the query returns a {other:.20}, and must return an instant vector or a scalar"));
            }
        };
        // A ratio of no requests is NaN.
        let values: Vec<f64> =
            samples.iter().filter_map(|sample| text(&sample[1]).parse().ok()).filter(|it: &f64| !it.is_nan()).collect();
        let breach = |value: &f64| {
            let below = self.min.filter(|min| value < min).map(|min| format!("{value} is below the minimum, {min}"));
            below.or_else(|| {
                self.max.filter(|max| value > max).map(|max| format!("{value} is above the maximum, {max}"))
            })
        };
        match (values.iter().find_map(breach), values.first()) {
            (Some(breach), _) => Ok((CheckResult::Fail, breach)),
            (None, Some(value)) => Ok((CheckResult::Pass, value.to_string())),
            (None, None) => Err("the query returns no data".into()),
        }
    }
}

#[cfg(test)]
mod fuzz {
    use super::*;

    #[test]
    fn answers() {
        let samples = [
            r#"{"status": "success", "data": {"resultType": "vector", "result": [{"value": [1.5, "0.001"]}]}}"#,
            r#"{"status": "success", "data": {"resultType": "scalar", "result": [1.5, "7e2"]}}"#,
        ];
        let query = Query { text: String::new(), min: Some(0.0), max: Some(0.01) };
        fuzzing::Fuzz::json(samples).run(|body| {
            let (result, seen) = query.read(StatusCode::OK, body).map_err(|why| assert!(why.len() < 2000)).ok()?;
            assert!(result != CheckResult::Pass || (0.0..=0.01).contains(&seen.parse::<f64>().unwrap()));
            Some(())
        });
    }
}
