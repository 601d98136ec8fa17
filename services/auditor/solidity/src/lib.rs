//! One model of Solidity source: its tokens, solc's releases, the standard JSON that solc is given,
//! the AST that it returns, and the call graph with dispatch resolved.
//!
//! It does no I/O and runs no compiler, and knows nothing of rules, findings or the EVM.

pub mod ast;
mod dispatch;
pub mod explorer;
mod graph;
mod input;
pub mod lexer;
mod lock;
mod reflow;
pub mod release;
pub mod remapping;
mod settings;

pub use graph::{ContractId, ContractKind, MemberId, Reach};
pub use input::{Input, InputError, Selection, Source};
pub use lock::Lock;
pub use reflow::reflow;
pub use semver::Version;
pub use settings::{BytecodeHash, Debugging, EvmVersion, Metadata, Optimizer, Settings};
