//! Renders the Jobs: those that work on a backup destination, and those that work on a member's volume.

pub mod backup;
pub mod seed;
