//! The continuous archive: every change of a database, stored so that any point of its history can be restored.

pub mod continuity;
pub mod head;
pub mod run;
pub mod segment;
pub mod timeline;
