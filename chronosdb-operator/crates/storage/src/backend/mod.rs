//! The kinds of destination.

pub mod s3;
pub mod served;
