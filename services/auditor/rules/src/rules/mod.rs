//! The rules: one file each, whose doc comment is its page in the manual.

use crate::{Program, finding::Draft};

/// One kind of waste, and how to find it.
#[derive(Debug)]
pub struct Rule {
    pub name: &'static str,
    /// The knowledge-base entry, such as `1.2`.
    pub pattern: &'static str,
    doc: &'static str,
    pub(crate) check: for<'p> fn(&'p Program) -> Vec<Draft<'p>>,
}

impl Rule {
    /// The first paragraph of its documentation, on one line.
    pub fn summary(&self) -> String {
        let lines = self.doc.lines().map(str::trim).take_while(|line| !line.is_empty());
        lines.collect::<Vec<_>>().join(" ")
    }

    /// What it finds and why, with a before and after, in Markdown.
    pub fn documentation(&self) -> String {
        self.doc.lines().flat_map(|line| [line.strip_prefix(' ').unwrap_or(line), "\n"]).collect()
    }
}

/// Declares the file's rule, which its function `check` carries out.
macro_rules! rule {
    ($(#[doc = $doc:literal])+ $name:literal, $pattern:literal) => {
        $(#[doc = $doc])+
        pub const RULE: super::Rule =
            super::Rule { name: $name, pattern: $pattern, doc: concat!($($doc, "\n"),+), check };
    };
}

mod constant_variable;
mod immutable_variable;
mod optimizer_off;
mod optimizer_runs;
mod storage_length_in_loop;

/// Of two findings that conflict, that of the earlier rule is likely to save more.
static RULES: &[Rule] = &[
    optimizer_off::RULE,
    optimizer_runs::RULE,
    constant_variable::RULE,
    immutable_variable::RULE,
    storage_length_in_loop::RULE,
];

pub fn rules() -> impl Iterator<Item = &'static Rule> {
    RULES.iter()
}
