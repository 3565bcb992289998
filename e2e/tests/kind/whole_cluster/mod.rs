//! The tests that need the cluster to themselves. Each must wait for all that are running, so they come last: tests
//! start in the order of their names.

mod charts;
mod election;
mod nodes;
