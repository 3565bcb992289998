//! How commands print: as JSON, or as text in aligned columns.

use std::fmt::Write;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Output {
    Text,
    Json,
}

/// Empty if there are no rows.
pub fn titled<const N: usize>(titles: [&str; N], mut rows: Vec<[String; N]>) -> String {
    if !rows.is_empty() {
        rows.insert(0, titles.map(String::from));
    }
    table(rows)
}

pub fn table<const N: usize>(rows: Vec<[String; N]>) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    rows.iter().fold(String::new(), |mut text, row| {
        let line: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        writeln!(text, "{}", line.trim_end()).ok();
        text
    })
}
