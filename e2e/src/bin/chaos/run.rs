//! What operations and checks share during a run.

use crate::{
    clock::log,
    history::{Checker, Revision},
    report::Tally,
    site::Site,
    workload::Workload,
};

pub(crate) struct Run<'a> {
    pub(crate) site: &'a Site,
    pub(crate) workload: Workload,
    pub(crate) checker: Checker,
    pub(crate) round: usize,
    pub(crate) archive_checked_to: Revision,
    pub(crate) tally: Tally,
}

impl Run<'_> {
    pub(crate) fn count(&mut self, fault: &str, hit: &str) {
        log(format!("    {fault} has hit {hit}"));
        *self.tally.faults.entry(fault.into()).or_default() += 1;
    }
}
