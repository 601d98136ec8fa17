//! Pipelines and contracts for the end-to-end tests and the benchmarks.
#![allow(dead_code, unused_imports, reason = "the tests and the benchmarks each use a part")]

mod build;
mod cluster;

pub use build::{Build, made, word};
pub use cluster::{Cluster, STAGES};
