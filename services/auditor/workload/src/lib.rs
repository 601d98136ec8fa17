//! Real transactions: reads them, checks each against its record, and runs them on a rewrite.
//!
//! A [`Workload`] is a list of transactions that each run alone, whether they came from a chain, a
//! Foundry test or a broadcast. A [`Replay`] finds compiled contracts in it by their code, and then
//! compares a rewrite with them, or profiles them.
//!
//! The crate knows nothing of compilers, rules, nodes or files.

mod carry;
mod contract;
mod difference;
mod digest;
mod error;
mod hooks;
mod profile;
mod read;
mod replay;
mod rewrite;
mod scenes;
mod transaction;
mod usage;

pub use difference::Difference;
pub use error::{NotCarried, ReadError, Reason, Unusable};
pub use profile::{Ceiling, FunctionGas, Profile, VariableGas};
pub use read::{ForgeSettings, MAX_TRANSACTIONS, Tests, Workload, check_record};
pub use replay::{Counts, Replay};
pub use rewrite::{Compared, Measured, Rewrite};
