//! What an operator's binary needs in order to be a kubectl plugin too.

use std::{
    error::Error,
    fmt::Write,
    path::{Path, PathBuf},
};

use clap::Args;
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};

/// Whether the program was started under this name.
pub fn is_run_as(name: &str) -> bool {
    std::env::args_os().next().is_some_and(|program| Path::new(&program).file_stem() == Some(name.as_ref()))
}

// kubectl's own flags.
#[derive(Args, Clone)]
pub struct Connection {
    /// The namespace. Default: the context's
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// The kubeconfig file to use
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
}

impl Connection {
    /// A client with the user's own credentials, and the namespace.
    pub async fn open(&self) -> Result<(Client, String), Box<dyn Error + Send + Sync>> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = match &self.kubeconfig {
            Some(file) => Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?,
            None if self.context.is_some() => Config::from_kubeconfig(&options).await?,
            None => Config::infer().await?,
        };
        let namespace = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        Ok((config.try_into()?, namespace))
    }
}

/// The name in `orders`, or in `cdb/orders` and the other forms that kubectl takes and prints for one of these `kinds`.
pub fn resource_name<'a>(text: &'a str, kinds: &[&str]) -> Option<&'a str> {
    let Some((kind, name)) = text.split_once('/') else { return Some(text) };
    let kind = kind.split('.').next().unwrap_or_default().to_lowercase();
    (kinds.contains(&kind.as_str()) && !name.contains('/')).then_some(name)
}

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

/// Text in aligned columns.
pub fn table<const N: usize>(rows: Vec<[String; N]>) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    rows.iter().fold(String::new(), |mut text, row| {
        let line: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        writeln!(text, "{}", line.trim_end()).ok();
        text
    })
}
