//! The Jobs.

pub mod backup;
pub mod seed;
