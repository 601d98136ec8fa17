//! Finds gas waste in solc's typed AST, and proposes a rewrite for each find.
//!
//! `ast` is the typed view of the compiler's output, `analysis` answers what code may read, write,
//! call or revert on, `rewrite` turns decisions into text edits, and `rules` has one file a rule.
//! This crate does no I/O, and knows nothing of compilers, projects or the verifier: a rule has to
//! be right by its own analysis.

mod analysis;
mod ast;
mod finding;
mod program;
mod rewrite;
mod rules;

pub use analysis::sensitivity::Sensitivity;
pub use finding::{Edit, Finding, Representation, Rewrite};
pub use program::{Compiler, Error, Program, Source};
pub use rules::{Rule, rules};
