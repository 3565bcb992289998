//! What backup, archive and seed pods do with data, against real engines and real storage but without pods.

mod archive;
mod auth;
mod buckets;
mod history;
mod outages;
mod released;
mod rescue;
mod seeding;
mod snapshots;
mod test_env;
