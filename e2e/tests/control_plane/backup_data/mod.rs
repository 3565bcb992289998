//! What backup, archive and seed pods do with data, against real engines and real storage but without pods.

mod archive;
mod released;
mod rig;
mod seeding;
mod snapshots;
