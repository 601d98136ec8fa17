//! The gas that real transactions used on each line of source.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where a sample's gas went, in the source as it is deployed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LineProfile {
    /// Those that replayed. Only these are in the figures.
    pub transactions: u64,
    /// Of the whole transactions.
    pub gas: u64,
    /// What the contract's code used itself, before refunds.
    pub own_gas: u64,
    /// The costliest 500, largest first. If there are no more, they add up to `own_gas`.
    pub lines: Vec<LineGas>,
}

impl LineProfile {
    pub const MAX_LINES: usize = 500;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LineGas {
    /// Null for the compiler's own code.
    pub file: Option<String>,
    pub line: Option<u32>,
    pub gas: u64,
    pub text: String,
}
