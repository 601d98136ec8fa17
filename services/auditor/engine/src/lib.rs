//! Audits a project: find, rewrite, compile, verify, report.
//!
//! Rules and models propose a `Candidate`. Each later step only adds `Evidence`, and `decide` alone
//! turns evidence into a status. The report is built from both, once, at the end. To check something
//! new, add a kind of evidence, a step that gathers it, and what `decide` makes of it.
//!
//! The crate knows nothing of command lines, buses or output formats, and only [`Audit::write`]
//! changes a file.

mod analysis;
mod arguments;
mod audit;
mod candidate;
mod decide;
mod diff;
mod error;
pub mod eval;
mod evidence;
mod examine;
mod fingerprint;
mod fix;
mod gate;
mod heat;
mod joint;
mod models;
mod onchain;
mod options;
mod patches;
mod propose;
mod prove;
mod reason;
mod replay;
mod report;
mod run;
mod scenes;
mod schedule;
mod screen;
mod settings;
mod silence;
mod snapshot;
mod store;
mod vendored;
pub mod verify;
mod write;

pub use audit::{Audit, audit};
pub use error::Error;
pub use gaswise_compiler::{LoadOptions, Project, Solc};
pub use gaswise_prover::{Z3, Z3_VERSION, Z3Config};
pub use gaswise_verifier::{Effort, Fork};
pub use gaswise_workload::Profile;
pub use gate::new_savings_above;
pub use models::teach;
pub use options::{Fixing, MODEL_RULE, Models, Observer, Options, Progress, Selection};
pub use replay::profile;
