//! The report of an audit.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What `audit --format json` prints, and what the gateway serves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// False when a budget ran out or a contract failed.
    pub complete: bool,
    pub contracts: Vec<AuditedContract>,
    pub findings: Vec<Finding>,
    pub summary: Summary,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AuditedContract {
    pub name: String,
    pub compiler: String,
    /// The fork whose gas prices the figures use.
    pub fork: String,
    pub outcome: Outcome,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Audited,
    Skipped,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// Stable when lines move.
    pub id: String,
    /// The knowledge-base entry, such as `1.2`.
    pub pattern: String,
    pub rule: String,
    pub origin: Origin,
    pub contract: String,
    /// A function or modifier; null for variables, structs and settings.
    pub function: Option<String>,
    pub file: String,
    pub line: u32,
    pub message: String,
    /// In a bundled library.
    pub vendored: bool,
    pub status: Status,
    /// Why the finding is not verified.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What `--allow` must name before `--fix` applies it.
    pub needs: Vec<Consent>,
    pub gas: Option<Gas>,
    pub diff: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    Rule,
    Model,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// Every changed line ran, nothing differed, and gas fell.
    Verified,
    /// It has no rewrite, or the rewrite was not reached or not run.
    Unverified,
    /// The rewrite did not compile, differed, saved nothing or crossed the code size limit.
    Rejected,
}

/// A side effect of an edit that its owner must accept.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Consent {
    /// A storage slot moves.
    Layout,
    /// Compiler settings change.
    Settings,
    /// A function that it edits gets dearer on average.
    Tradeoff,
    /// A language model wrote it.
    Model,
}

/// Whole-transaction gas, before and after a rewrite.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Gas {
    /// The contract that was deployed and called.
    pub measured_on: String,
    /// Over one deployment plus `--calls` calls, spread over the functions that ran.
    pub saving: i64,
    pub deploy: Change,
    pub code_size: Change,
    pub calls: Vec<CallGas>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub before: u64,
    pub after: u64,
}

/// The mean over the same successful calls on both sides.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CallGas {
    pub function: String,
    pub before: u64,
    pub after: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    /// State-changing functions.
    pub functions: usize,
    /// Those of them that ran to success.
    pub functions_exercised: usize,
    /// All verified edits, measured together.
    pub gas: Option<Gas>,
}
