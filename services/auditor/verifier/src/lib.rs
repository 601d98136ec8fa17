//! Runs a contract and its rewrite side by side in revm, compares what they do, and measures gas.
//!
//! [`Baseline::explore`] searches the original once for calls that reach its code.
//! [`Baseline::check`] replays those calls on a rewrite, then searches around the changed lines.
//!
//! The crate knows nothing of compilers, files, rules or clocks. Budgets count EVM instructions,
//! so the same input gives the same answer on any machine.

mod actors;
mod artifact;
mod baseline;
mod check;
mod comparison;
mod dice;
mod error;
mod evm;
mod one_off;
mod options;
mod program;
mod search;
mod step;
mod storage;

pub use artifact::{Build, ContractId, OUTPUTS};
pub use baseline::{Baseline, FunctionReach};
pub use comparison::{Comparison, Counterexample, Line, Side, Verdict};
pub use error::Error;
pub use options::{Check, Effort, Fork, Options, Remap, StoragePolicy};
