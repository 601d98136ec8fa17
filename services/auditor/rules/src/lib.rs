//! Finds gas waste in solc's typed AST, and proposes a rewrite for each find.
//!
//! `analysis` answers what code may read, write, call or revert on, `plan` which values should share
//! a slot, `rewrite` turns decisions into text edits,
//! and `rules` has one file a rule. `context` says where code can run, and judges any
//! edit by that, a rule's or not. This crate does no I/O, and knows nothing of compilers, projects
//! or the verifier.

mod analysis;
mod context;
mod finding;
mod plan;
mod program;
mod rewrite;
mod rules;

use gaswise_solidity::ast;

pub use context::{Context, Hazard, HazardKind, Host};
pub use finding::{Edit, Finding, Representation, Rewrite};
pub use gaswise_solidity::ast::{Error, Source};
pub use program::{Compiler, Program};
pub use rules::{Rule, rules};
