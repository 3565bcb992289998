//! Shell completion. kubectl runs this with the words so far, and reads one candidate from each line.

use std::{process::ExitCode, time::Duration};

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches};
use operator_core::plugin::Connection;

use super::{cli::Cli, session::Session};

/// The name by which kubectl finds it.
pub(crate) const COMPLETER: &str = "kubectl_complete-webapp";
/// Tells the shell not to offer file names.
const NO_FILES: &str = ":4";
const TIMEOUT: Duration = Duration::from_secs(3);

pub(super) async fn run(mut words: Vec<String>) -> Result<ExitCode> {
    let typed = words.pop().unwrap_or_default();
    let mut cli = Cli::command().ignore_errors(true).disable_help_subcommand(true);
    cli.build();
    let matches = cli.try_get_matches_from_mut([COMPLETER.into()].iter().chain(&words)).unwrap_or_default();
    let chosen = matches.subcommand().and_then(|(name, matches)| Some((cli.find_subcommand(name)?, matches)));
    let flags = || chosen.map_or(&cli, |(command, _)| command).get_arguments().filter(|flag| !flag.is_positional());
    let is_last = |flag: &clap::Arg| {
        let names = [flag.get_long().map(|it| format!("--{it}")), flag.get_short().map(|it| format!("-{it}"))];
        words.last().is_some_and(|last| names.contains(&Some(last.clone())))
    };
    let candidates: Vec<String> = match (flags().find(|flag| flag.get_action().takes_values() && is_last(flag)), chosen)
    {
        (Some(flag), _) => flag.get_possible_values().iter().map(|value| value.get_name().into()).collect(),
        _ if typed.starts_with('-') => flags().filter_map(|flag| Some(format!("--{}", flag.get_long()?))).collect(),
        (None, None) => cli.get_subcommands().map(|command| command.get_name().into()).collect(),
        (None, Some((_, matches))) if matches.contains_id("app") => Vec::new(),
        (None, Some((_, matches))) => {
            let names = async { Session::open(&Connection::from_arg_matches(matches)?).await?.names().await };
            // A cluster that does not answer has nothing to offer.
            tokio::time::timeout(TIMEOUT, names).await.ok().and_then(Result::ok).unwrap_or_default()
        }
    };
    candidates.iter().filter(|candidate| candidate.starts_with(&typed)).for_each(|candidate| println!("{candidate}"));
    println!("{NO_FILES}");
    Ok(ExitCode::SUCCESS)
}
