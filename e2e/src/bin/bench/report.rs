//! The measurements of all rounds, as medians with their range.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Value, json};

use crate::target::Target;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Measurement {
    Time,
    Cpu,
    ServerCpu,
    Peak,
    Idle,
    MedianDelay,
    TailDelay,
    Writes,
    /// Those of one verb, resource and status code.
    WritesOf(String),
    Other(&'static str),
}

pub(crate) type Measurements = Vec<(Measurement, f64)>;

const COLUMNS: [Measurement; 8] = [
    Measurement::Time,
    Measurement::Cpu,
    Measurement::ServerCpu,
    Measurement::Peak,
    Measurement::Idle,
    Measurement::MedianDelay,
    Measurement::TailDelay,
    Measurement::Writes,
];

impl Measurement {
    pub(crate) fn title(&self) -> &str {
        match self {
            Self::Time => "Time, s",
            Self::Cpu => "CPU, s",
            Self::ServerCpu => "API server's CPU, s",
            Self::Peak => "Peak, MiB",
            Self::Idle => "Idle, MiB",
            Self::MedianDelay => "Delay p50, ms",
            Self::TailDelay => "Delay p99, ms",
            Self::Writes => "Writes",
            Self::WritesOf(what) => what,
            Self::Other(title) => title,
        }
    }

    pub(crate) fn format(&self, value: f64) -> String {
        let decimals = match self {
            Self::Writes | Self::WritesOf(_) => 0,
            Self::Time | Self::Cpu | Self::ServerCpu => 2,
            _ => 1,
        };
        format!("{value:.decimals$}")
    }
}

/// The percentiles of delays from a spec's change to its child's.
pub(crate) fn delays(mut samples: Vec<f64>) -> Measurements {
    samples.sort_by(f64::total_cmp);
    let percentile = |percent: usize| samples[(samples.len() * percent).div_ceil(100) - 1];
    vec![(Measurement::MedianDelay, percentile(50)), (Measurement::TailDelay, percentile(99))]
}

#[derive(Default)]
pub(crate) struct Report {
    /// Those of a case stand together.
    pub(crate) rows: Vec<Row>,
}

pub(crate) struct Row {
    pub(crate) case: String,
    pub(crate) target: Target,
    samples: BTreeMap<Measurement, Vec<f64>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Spread {
    pub(crate) least: f64,
    pub(crate) median: f64,
    pub(crate) most: f64,
}

impl Row {
    pub(crate) fn spread(&self, measurement: &Measurement) -> Option<Spread> {
        let mut samples = self.samples.get(measurement)?.clone();
        if let (Measurement::WritesOf(_), Some(rounds)) = (measurement, self.samples.get(&Measurement::Writes)) {
            samples.resize(rounds.len(), 0.0);
        }
        samples.sort_by(f64::total_cmp);
        let last = samples.len() - 1;
        Some(Spread {
            least: samples[0],
            median: samples[last / 2].midpoint(samples[last.div_ceil(2)]),
            most: samples[last],
        })
    }

    fn cell(&self, measurement: &Measurement) -> String {
        let Some(Spread { least, median, most }) = self.spread(measurement) else { return String::new() };
        let [least, median, most] = [least, median, most].map(|value| measurement.format(value));
        if least == most { median } else { format!("{median} ({least}–{most})") }
    }
}

impl Report {
    pub(crate) fn add(
        &mut self,
        case: &str,
        target: &Target,
        measurements: impl IntoIterator<Item = (Measurement, f64)>,
    ) {
        let rows = &mut self.rows;
        let at = rows.iter().position(|row| row.case == case && row.target == *target).unwrap_or_else(|| {
            let at = rows.iter().rposition(|row| row.case == case).map_or(rows.len(), |last| last + 1);
            rows.insert(at, Row { case: case.into(), target: target.clone(), samples: BTreeMap::new() });
            at
        });
        measurements
            .into_iter()
            .for_each(|(measurement, value)| rows[at].samples.entry(measurement).or_default().push(value));
    }

    /// A row's median over that of another target in the same case.
    pub(crate) fn ratio(&self, row: &Row, measurement: &Measurement, other: &Target) -> Option<f64> {
        let other = self.rows.iter().find(|it| it.case == row.case && it.target == *other)?;
        Some(row.spread(measurement)?.median / other.spread(measurement)?.median)
    }

    fn ratios(&self, row: &Row) -> [Option<f64>; 2] {
        [
            self.ratio(row, &Measurement::Time, &Target::Ceiling),
            self.ratio(row, &Measurement::Cpu, &Target::TunedReplicaSet),
        ]
    }

    pub(crate) fn json(&self) -> Value {
        let row = |row: &Row| {
            let measurements = row.samples.iter().filter_map(|(measurement, samples)| {
                let Spread { least, median, most } = row.spread(measurement)?;
                Some((measurement.title(), json!({"median": median, "min": least, "max": most, "samples": samples})))
            });
            let [time, cpu] = self.ratios(row);
            json!({
                "case": row.case, "contender": row.target.to_string(), "figures": measurements.collect::<Value>(),
                "timeOverCeiling": time, "cpuOverTunedReplicaSet": cpu,
            })
        };
        self.rows.iter().map(row).collect()
    }
}

/// A table in Markdown: medians, with the least and the most.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let titles = COLUMNS.each_ref().map(Measurement::title).join(" | ");
        writeln!(f, "| Case | Contender | Time / ceiling | CPU / tuned | {titles} | Details |")?;
        writeln!(f, "|{}", "---|".repeat(COLUMNS.len() + 5))?;
        for row in &self.rows {
            let ratios =
                self.ratios(row).map(|ratio| ratio.map_or(String::new(), |ratio| format!("{ratio:.2}"))).join(" | ");
            let cells = COLUMNS.each_ref().map(|measurement| row.cell(measurement)).join(" | ");
            let rest = row.samples.keys().filter(|measurement| !COLUMNS.contains(measurement));
            let details: Vec<_> =
                rest.map(|measurement| format!("{}: {}", measurement.title(), row.cell(measurement))).collect();
            writeln!(f, "| {} | {} | {ratios} | {cells} | {} |", row.case, row.target, details.join("; "))?;
        }
        Ok(())
    }
}
