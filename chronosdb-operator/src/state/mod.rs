//! The state that the operator stores in Kubernetes, and the names of the objects that hold it.

pub mod backup_summary;
pub mod cluster_info;
pub mod job_names;
pub mod labels;
pub mod names;
pub mod outcome;
pub mod prune_protection;
pub mod record;
pub mod user_list;
