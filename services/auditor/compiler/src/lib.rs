//! Turns projects and explorer files into solc's output: typed ASTs and bytecode.
//!
//! It finds or installs the right compiler, keeps it warm and caches what it returns. It runs none
//! of a project's scripts, and knows nothing of rules, findings or the EVM.

mod error;
mod project;
mod solc;

pub use error::{Diagnostic, Error};
pub use project::{
    ConfigError, Deployment, FoundryConfig, LoadOptions, Project, Role, SourceFile, Unit, read_json,
};
pub use semver::Version;
pub use solc::{Cache, Solc, SolcConfig, SolcSource};
