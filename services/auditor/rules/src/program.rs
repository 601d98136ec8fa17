//! One compilation, ready to be asked about.

use std::{collections::HashMap, sync::OnceLock};

use gaswise_bytecode::storage::Usage;
use semver::Version;

use crate::{
    Finding,
    analysis::{
        Index,
        layout::storage_of,
        pinning::{OVERRULE, Pin},
    },
    ast::{Error, Kind, Node, Source, Tree},
    rules,
};

/// The compiler and the settings that decide which rewrites compile and pay.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Compiler {
    pub version: Version,
    pub optimizer: bool,
    pub runs: u64,
    pub via_ir: bool,
    /// Whether the release and the target EVM have `transient` variables.
    pub transient_variables: bool,
}

/// All sources of one compilation, analysed.
pub struct Program {
    pub(crate) tree: Tree,
    pub(crate) compiler: Compiler,
    pub(crate) index: Index,
    /// What a workload touches.
    pub(crate) usage: OnceLock<Vec<Usage>>,
}

impl Program {
    /// Give every source of the compilation, since a write in any of them counts.
    pub fn new(sources: &[Source], compiler: Compiler) -> Result<Self, Error> {
        let tree = Tree::read(sources)?;
        let index = Index::new(&tree, &compiler);
        Ok(Self { tree, compiler, index, usage: OnceLock::new() })
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// What every rule finds. Of two findings that conflict, the earlier should be applied first.
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = self.findings_for_workload();
        findings.retain(|finding| !finding.needs_workload);
        findings
    }

    /// The same, with the guesses that only real transactions can settle.
    pub fn findings_for_workload(&self) -> Vec<Finding> {
        let mut seen = HashMap::<String, usize>::new();
        let mut findings: Vec<Finding> = rules()
            .flat_map(|rule| (rule.check)(self).into_iter().filter_map(|draft| draft.finish(rule)))
            .collect();
        for finding in &mut findings {
            let count = seen.entry(finding.key.clone()).or_default();
            *count += 1;
            if *count > 1 {
                finding.key = format!("{}#{count}", finding.key);
            }
        }
        findings
    }

    /// Why this contract's storage may never move, if it looks upgradeable, is delegated to, or is
    /// read by slot number.
    pub fn pinned_layout(&self, file: &str, contract: &str) -> Option<String> {
        self.pin(self.contract_named(file, contract)?).map(Pin::to_string)
    }

    /// Which contracts get no findings about storage because of a guess, and how to overrule it.
    pub fn notes(&self) -> Vec<String> {
        const MOST_NAMED: usize = 3;
        let guess = |contract| match self.pin(contract)? {
            Pin::Guess(why) if storage_of(contract).any(|variable| variable.file().audited) => {
                Some(format!("{} ({why})", contract.name()))
            }
            _ => None,
        };
        let contracts = self.tree.of_kind(Kind::Contract).filter(|c| c.is_deployable());
        let mut guesses: Vec<_> = contracts.filter_map(guess).collect();
        if guesses.len() > MOST_NAMED {
            let more = guesses.split_off(MOST_NAMED).len();
            guesses.push(format!("{more} more"));
        }
        let note = format!(
            "A guess withholds findings that move storage, or rest on who writes it, for {}. \
             For each, {OVERRULE}.",
            guesses.join("; ")
        );
        Vec::from_iter((!guesses.is_empty()).then_some(note))
    }

    fn contract_named(&self, file: &str, name: &str) -> Option<Node<'_>> {
        self.tree.of_kind(Kind::Contract).find(|c| c.name() == name && c.file().path == file)
    }
}

impl Compiler {
    /// Whether this is release `0.minor.patch` or a later one.
    pub(crate) fn since(&self, minor: u64, patch: u64) -> bool {
        (self.version.major, self.version.minor, self.version.patch) >= (0, minor, patch)
    }
}
