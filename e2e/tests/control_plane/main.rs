//! The operators' binaries against a real control plane without nodes: `make test-control-plane`.

mod harness;
