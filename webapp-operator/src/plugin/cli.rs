//! The plugin's command line.

use clap::{Parser, Subcommand};
use operator_core::plugin::Connection;

use super::{history::UndoOptions, session::Which, status};

/// The name by which kubectl finds the plugin.
pub(crate) const PROGRAM: &str = "kubectl-webapp";

/// Follows and steers the releases of WebApps
#[derive(Parser)]
#[command(name = PROGRAM, bin_name = "kubectl webapp", version)]
#[command(after_help = "Exit codes: 0 done, 1 failed, 2 wrong usage, 3 still under way (status only).")]
pub(super) struct Cli {
    #[command(subcommand)]
    pub(super) command: Command,
    #[command(flatten)]
    pub(super) connection: Connection,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Show how far the app's rollout or trial has come
    Status(status::Options),
    /// List the app's revisions, and how their trials ended
    History(Which),
    /// End the canary's pause, or the time of watching
    Promote {
        #[command(flatten)]
        which: Which,
        /// Skip all remaining steps of the canary
        #[arg(long)]
        full: bool,
    },
    /// Fail the revision on trial, and roll back
    Abort(Which),
    /// Try the revision again that has failed
    Retry(Which),
    /// Set the spec's pod fields back to those of an earlier revision
    Undo(UndoOptions),
}
