//! The events and reports that gaswise reads and writes, and their JSON Schemas.
//!
//! Other programs are written against these types: add fields, never rename or remove them.
//! This crate knows nothing of buses, stores, nodes or compilers.

pub mod advice;
pub mod api;
pub mod block;
pub mod contract;
pub mod dead_letter;
pub mod job;
pub mod json;
pub mod pattern;
pub mod profile;
pub mod report;
pub mod topic;
pub mod transaction;
pub mod usage;
mod wei;

pub use topic::{Event, Topic};
pub use wei::{SignedWei, Wei};
