//! One scrape, in Prometheus' text format.

#[derive(Debug)]
pub struct Metrics(pub String);

impl Metrics {
    /// The values of a metric's series that carry these labels.
    pub fn values(&self, name: &str, labels: &[(&str, &str)]) -> Vec<f64> {
        let value = |line: &str| {
            let (series, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let has = |(key, value): &(&str, &str)| {
                ['{', ','].iter().any(|c| series.contains(&format!("{c}{key}=\"{value}\"")))
            };
            ((series.is_empty() || series.starts_with('{')) && labels.iter().all(has)).then(|| value.parse().ok())?
        };
        self.0.lines().filter_map(value).collect()
    }

    /// The first such value, if there is a series.
    pub fn get(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        self.values(name, labels).first().copied()
    }

    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.values(name, labels).iter().sum()
    }
}
