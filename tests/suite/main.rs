//! The integration tests: one binary, so that they share database servers. `scripts/test` runs them.

pub mod support;

mod admin;
mod catalog;
mod check_and_route;
mod config;
mod copy;
mod firewall;
mod fuzzed;
mod limits;
mod mishaps;
mod partition;
mod plans;
mod pools;
mod protocol;
mod random;
mod reshard;
mod sandbox;
mod sequence;
mod service;
mod split;
mod sql_cases;
mod transactions;
mod transcripts;
mod walkthrough;
