//! Pipelines and contracts for the end-to-end tests and the benchmarks.
#![allow(dead_code, unused_imports, reason = "the tests and the benchmarks each use a part")]

mod build;
mod cluster;
mod relayed;
mod wallet;

pub use build::{Build, made, word};
pub use cluster::{Cluster, STAGES};
pub use relayed::{GWEI, Relayed, held_for, payment, quantity, rpc};
pub use wallet::{Raw, Wallet};
