//! The continuous archive: every change of a database, stored so that any point of its history can be restored.

pub mod archiver;
mod backlog;
pub mod catalog;
mod continuity;
#[cfg(test)]
pub mod fixtures;
mod follower;
pub mod head;
mod pending;
pub mod run;
pub mod segment;
mod survey;
pub mod timeline;
