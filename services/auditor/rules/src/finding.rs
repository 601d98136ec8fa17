//! What a rule reports.

use std::ops::Range;

use gaswise_bytecode::storage::{Limit, Remap};
use gaswise_schemas::report::Consent;

use crate::{
    Rule,
    ast::Node,
    rewrite::patch::{Claims, Patch},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub rule: &'static str,
    /// The knowledge-base entry, such as `1.2`.
    pub pattern: &'static str,
    /// Where the code is declared; empty at file level.
    pub contract: String,
    /// A function or modifier; none for variables, structs and settings.
    pub function: Option<String>,
    pub file: String,
    pub span: Range<usize>,
    pub line: u32,
    pub message: String,
    /// Unique in the program, and the same when lines move.
    pub key: String,
    pub needs: Vec<Consent>,
    /// Whether it pays depends on how the contract is really used, so made-up calls cannot judge it.
    pub needs_workload: bool,
    pub rewrite: Rewrite,
    claims: Claims,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rewrite {
    /// Reported only.
    None { reason: String },
    /// The edits are disjoint, and sorted by file and range.
    Source { edits: Vec<Edit>, representations: Vec<Representation> },
    /// Enable the optimizer, with the best of these `runs` values.
    Optimizer { runs: Vec<u64> },
    /// Reported only: clones could stand in for full copies of the contract `created`.
    Clones { created: String },
}

/// Replaces a range of bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    pub file: String,
    pub range: Range<usize>,
    pub text: String,
}

/// How a state variable is stored differently on purpose. `contract` declares it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Representation {
    /// It became constant or immutable.
    Removed { contract: String, variable: String },
    /// Each old value, with the new value that stands for it. With none, it always equals another variable.
    Remapped { contract: String, variable: String, values: Vec<(u64, u64)> },
    /// A narrower type rests on its staying below this limit.
    Bounded { contract: String, variable: String, limit: Limit },
}

impl Representation {
    /// What the verifier has to know of it. Where a value has moved to, its name tells.
    pub fn remap(&self) -> Option<Remap> {
        match self.clone() {
            Self::Removed { .. } => None,
            Self::Remapped { contract, variable, values } => {
                Some(Remap { contract, variable, values, limit: None })
            }
            Self::Bounded { contract, variable, limit } => {
                Some(Remap { contract, variable, values: Vec::new(), limit: Some(limit) })
            }
        }
    }
}

impl Finding {
    /// A finding that no rule made. The caller fills in its place, message and key.
    pub fn outside(rule: &'static str, pattern: &'static str, rewrite: Rewrite) -> Self {
        let (contract, function, file, span, line, message, key, needs, claims) =
            Default::default();
        Self {
            rule,
            pattern,
            contract,
            function,
            file,
            span,
            line,
            message,
            key,
            needs,
            needs_workload: false,
            rewrite,
            claims,
        }
    }

    /// Whether only one of the two may be applied before the rules run again. The edits of findings
    /// that do not conflict may be applied together, sorted by start and then by end.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        match (&self.rewrite, &other.rewrite) {
            (Rewrite::Source { edits: ours, .. }, Rewrite::Source { edits: theirs, .. }) => {
                self.claims.clash_with(&other.claims)
                    || ours.iter().any(|edit| other.claims.forbid(edit))
                    || theirs.iter().any(|edit| self.claims.forbid(edit))
                    || ours.iter().any(|a| theirs.iter().any(|b| a.collides_with(b)))
            }
            (Rewrite::Optimizer { .. }, Rewrite::Optimizer { .. }) => true,
            _ => false,
        }
    }
}

impl Edit {
    fn collides_with(&self, other: &Self) -> bool {
        let (a, b) = (&self.range, &other.range);
        // Whole new lines may go in at one place in either order.
        let same_point = a == b && !(self.text.ends_with('\n') && other.text.ends_with('\n'));
        self.file == other.file && (same_point || (a.start < b.end && b.start < a.end))
    }
}

/// A finding as its rule writes it.
pub(crate) struct Draft<'p> {
    at: Node<'p>,
    subject: String,
    message: String,
    needs: Vec<Consent>,
    needs_workload: bool,
    /// None when the patch could not be made without harm.
    rewrite: Option<Rewrite>,
    claims: Claims,
}

impl<'p> Draft<'p> {
    /// `subject` tells it apart from the rule's other findings in the same function.
    pub fn new(at: Node<'p>, subject: &str, message: String, patch: Patch) -> Self {
        let (rewrite, claims) = patch.finish();
        Self {
            at,
            subject: subject.into(),
            message,
            needs: Vec::new(),
            needs_workload: false,
            rewrite,
            claims,
        }
    }

    pub fn without_edits(at: Node<'p>, subject: &str, message: String, rewrite: Rewrite) -> Self {
        let (needs, needs_workload, claims) = Default::default();
        Self {
            at,
            subject: subject.into(),
            message,
            needs,
            needs_workload,
            rewrite: Some(rewrite),
            claims,
        }
    }

    pub fn needing(mut self, consent: Consent) -> Self {
        self.needs.push(consent);
        self
    }

    /// Marks a guess that only real transactions can settle.
    pub fn on_workload(self) -> Self {
        Self { needs_workload: true, ..self }
    }

    pub fn finish(self, rule: &Rule) -> Option<Finding> {
        let file = self.at.file();
        let contract = self.at.contract().map_or("", Node::name);
        let callable = self.at.callable();
        let signature = callable.map(Node::signature).unwrap_or_default();
        let subject: String = self.subject.split_whitespace().collect();
        file.audited.then_some(Finding {
            rule: rule.name,
            pattern: rule.pattern,
            contract: contract.into(),
            function: callable.map(|callable| callable.name().into()),
            file: file.path.clone(),
            span: self.at.span(),
            line: file.line_number(self.at.span().start),
            message: self.message,
            key: format!("{}:{}:{contract}:{signature}:{subject}", rule.name, file.path),
            needs: self.needs,
            needs_workload: self.needs_workload,
            rewrite: self.rewrite?,
            claims: self.claims,
        })
    }
}
