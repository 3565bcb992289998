//! The `import` command: turns Deployments, and the objects around them, into WebApps.

mod convert;
mod defaults;
mod fields;
mod input;
mod labels;
mod output;
mod routing;
mod scaling;
mod schema;
mod server;
mod services;
#[cfg(test)]
mod tests;
mod workload;

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use convert::{Options, convert};

/// Print manifests with each Deployment turned into a WebApp
///
/// Its Services, Ingress, HTTPRoute, autoscaler and disruption budget become part of it. All else is printed as it is.
/// The exit code is 0 if everything was carried over, 1 if something was not, and 2 if the input cannot be read.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// YAML or JSON, or - for standard input. May be repeated
    #[arg(short, long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(args: &Args) -> ExitCode {
    import(args).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::from(2)
    })
}

fn import(args: &Args) -> Result<ExitCode, String> {
    let mut documents = Vec::new();
    for file in &args.files {
        let is_stdin = file == Path::new("-");
        let name = if is_stdin { "standard input".into() } else { file.display().to_string() };
        let text = if is_stdin { io::read_to_string(io::stdin()) } else { fs::read_to_string(file) };
        let read = text.map_err(|error| error.to_string()).and_then(|text| input::read(&text));
        documents.extend(read.map_err(|error| format!("cannot read {name}: {error}"))?);
    }
    if documents.is_empty() {
        return Err("the input has no Kubernetes object".into());
    }
    let converted = convert(documents, args.options);
    let text = output::write(&converted.documents)?;
    converted.notes.iter().for_each(|note| eprintln!("{note}"));
    io::stdout().write_all(text.as_bytes()).map_err(|error| format!("cannot print: {error}"))?;
    Ok(if converted.notes.iter().any(|note| note.is_loss) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
