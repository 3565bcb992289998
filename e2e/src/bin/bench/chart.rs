//! Draws time, CPU and memory as bars, for the cases that have several targets.

use crate::report::{Measurement, Report, Row};
use crate::target::Target;

const PANELS: [Measurement; 3] = [Measurement::Time, Measurement::Cpu, Measurement::Peak];
const LABEL_WIDTH: f64 = 170.0;
const PANEL_WIDTH: f64 = 230.0;
const LONGEST_BAR: f64 = 170.0;
const LINE: f64 = 22.0;

pub(crate) fn draw(report: &Report) -> String {
    let left = |panel: usize| LABEL_WIDTH + PANEL_WIDTH * panel as f64;
    // Its rate limit would leave all other bars too short to see.
    let rows: Vec<&Row> = report.rows.iter().filter(|row| row.target != Target::ShippedReplicaSet).collect();
    let cases = rows.chunk_by(|a, b| a.case == b.case).filter(|rows| rows[0].target == Target::Ceiling);
    let (mut body, mut y) = (String::new(), LINE);
    body.extend(
        PANELS.iter().enumerate().map(|(panel, measurement)| text(left(panel), y, "bold", measurement.title())),
    );

    for rows in cases {
        y += LINE * 1.4;
        body += &text(10.0, y, "bold", &rows[0].case);
        for row in rows {
            y += LINE;
            body += &text(20.0, y, "normal", &row.target.to_string());
            let colour = if matches!(row.target, Target::WebApp | Target::PodSet) { "#2a6fdb" } else { "#b4bac2" };
            for (panel, measurement) in PANELS.iter().enumerate() {
                let Some(spread) = row.spread(measurement) else { continue };
                let longest = rows
                    .iter()
                    .filter_map(|row| row.spread(measurement))
                    .map(|it| it.most)
                    .fold(f64::EPSILON, f64::max);
                let [least, median, most] =
                    [spread.least, spread.median, spread.most].map(|it| it / longest * LONGEST_BAR);
                let (x, top, middle) = (left(panel), y - 12.0, y - 4.5);
                body += &format!("<rect x='{x}' y='{top:.1}' width='{median:.1}' height='15' fill='{colour}'/>\n");
                body += &format!("<path d='M{:.1} {middle:.1}H{:.1}' stroke='#1c2128'/>\n", x + least, x + most);
                body += &text(x + most + 6.0, y, "normal", &measurement.format(spread.median));
            }
        }
    }
    y += LINE * 1.6;
    body += &text(
        10.0,
        y,
        "normal",
        "Shorter is better. Bars are medians, and lines span the rounds. Each group has its own scale.",
    );
    let (width, height) = (left(PANELS.len()), (y + LINE).round());
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' font-family='sans-serif' \
         font-size='13' fill='#1c2128'>\n<rect width='100%' height='100%' fill='white'/>\n{body}</svg>\n"
    )
}

fn text(x: f64, y: f64, weight: &str, text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;");
    format!("<text x='{x:.1}' y='{y:.1}' font-weight='{weight}'>{text}</text>\n")
}
