//! The advisor stage: reads `blocks`, keeps one chain's history and analog index, refits in the
//! background, and writes `advice`.
//!
//! Its output follows from the order of its records alone, however they are batched and whenever it
//! restarts. It knows nothing of nodes, files or HTTP, and leaves every decision to `gaswise-timing`.

mod advisor;
mod generation;
mod metrics;
mod refits;
mod tables;

pub use advisor::{Advisor, AdvisorOptions};

/// The version of everything that the advisor stores.
const FORMAT: u32 = 1;
