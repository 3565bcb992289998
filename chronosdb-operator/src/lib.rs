//! Runs ChronosDB, a replicated database whose engine is etcd.
