//! What a plan does besides applying children.

use operator_core::{Event, Meta, Time};

use crate::{checks::Probe, revision_store::Write};

#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    /// Sets the WebApp's own `spec.replicas`.
    Scale(u32),
    Revise(Box<Write>),
    /// Records an Event, which the steps before it have made true.
    Announce(Event),
    /// Says when this canary may be deleted.
    MarkDrained(Meta, Time),
    /// Begins a sample of the check with this ID.
    Sample(String, Probe),
}
