//! The three model stages of RAGas: hypotheses, learning and synthesis.
//!
//! Models only propose. Every rewrite goes to the caller's [`Judge`], and this crate knows nothing
//! of how that compiles or measures it. What a model says is untrusted throughout.

mod calibration;
mod code;
mod edits;
mod hypotheses;
mod learning;
mod panel;
mod parts;
mod prompts;
mod review;
mod settings;
mod synthesis;

use std::ops::Range;

use gaswise_schemas::report::ModelBasis;

pub use review::{Outcome, Reasoner};
pub use settings::{Settings, Thresholds, Variant};

/// A file to review.
pub struct Source<'a> {
    pub path: &'a str,
    pub text: &'a str,
    /// Its contracts to leave out, such as bundled libraries.
    pub skipped: Vec<String>,
}

/// A finding of the models, with the rewrite to try.
#[derive(Clone, Debug)]
pub struct Proposal {
    /// The same for each repair of one finding, and free of line numbers.
    pub key: String,
    /// The nearest built-in pattern.
    pub pattern: String,
    pub file: String,
    /// Empty outside any contract.
    pub contract: String,
    pub function: Option<String>,
    pub span: Range<usize>,
    pub message: String,
    /// Sorted, disjoint, and all in `file`. Without any, the finding is only reported.
    pub edits: Vec<Edit>,
    pub basis: ModelBasis,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    pub range: Range<usize>,
    pub text: String,
}

pub enum Verdict {
    Verified {
        diff: String,
        saving_gas: i64,
    },
    /// A compiler error or a counterexample, which the model may mend.
    Faulty(String),
    /// Not verified, for a reason that another try would not change.
    Closed,
}

/// Decides on proposals, and keeps the findings.
pub trait Judge {
    /// Whether a verified finding of this built-in pattern already rewrites this code.
    fn covers(&self, file: &str, span: &Range<usize>, pattern: &str) -> bool;

    /// A later proposal with the same key replaces the earlier one.
    fn judge(&mut self, proposal: &Proposal) -> Verdict;
}
