//! Audits a project: find, rewrite, compile, verify, report.
//!
//! Rules propose and the verifier decides; this crate schedules the builds between them. It knows
//! nothing of command lines, buses or output formats, and only [`Audit::write`] changes a file.

mod analysis;
mod audit;
mod bench;
mod contracts;
mod diff;
mod error;
pub mod eval;
mod fix;
mod gate;
mod joint;
mod models;
mod onchain;
mod options;
mod proposal;
mod reach;
mod run;
mod silence;
mod trial;
mod vendored;
pub mod verify;
mod write;

pub use audit::{Audit, audit};
pub use error::Error;
pub use gaswise_compiler::{LoadOptions, Project, Solc};
pub use gaswise_verifier::Fork;
pub use gate::new_savings_above;
pub use models::{MODEL_RULE, Models, teach};
pub use options::{Observer, Options, Progress, Selection};
