//! Where code can run, and what an edit may therefore not do to it.
//!
//! A rewrite must hold wherever its code runs, not only when an account calls it with plenty of gas.
//! [`Context`] reads that from the whole project, and errs towards "it may". It then judges an edit
//! by the code before and after, whoever wrote it. Each submodule answers one question.

mod aliasing;
mod assembly;
mod budget;
mod calldata;
mod calls;
mod change;
mod code_read;
mod dirty_bits;
mod foreign;
mod gas_read;
mod generator;
mod hazard;
mod memory;
mod repetition;
mod return_data;
mod shadowing;
mod shared;
mod static_call;

use std::collections::BTreeSet;

use calls::{Entry, Names};
use change::Change;
pub use hazard::{Hazard, HazardKind};

use crate::{
    Program,
    ast::{Flavor, Kind, Node},
};

/// What the contracts of a project do to each other. Calls go through interfaces and across
/// compilations, so functions and contracts are known here by name.
#[derive(Debug)]
pub struct Context {
    /// The functions that may run on a fixed amount of gas.
    budgeted: Names,
    /// The functions that the project calls with `STATICCALL`.
    called_statically: Names,
    /// The contracts whose code may run on another account's storage.
    foreign: Names,
    /// Those of them that the project delegates single functions to.
    modules: Names,
    /// The functions whose use of gas the project can see.
    metered: Names,
    code_reads: code_read::Reads,
}

/// The kind of account that may run a contract's code on its own storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Host {
    /// A proxy or a clone, which forwards every call to that code.
    Proxy,
    /// A wallet or a diamond, which has other code too.
    Module,
}

impl Context {
    /// `programs` are all compilations of the original. `behind_proxy` says that a proxy outside
    /// them is known to delegate to it.
    pub fn new(programs: &[&Program], behind_proxy: bool) -> Self {
        let contracts: Vec<_> = (programs.iter())
            .flat_map(|&program| deployed(program).into_iter().map(move |c| (program, c)))
            .collect();
        let entries: Vec<_> = contracts.iter().flat_map(|&(p, c)| Entry::all(p, c)).collect();
        let code = contracts.iter().map(|&(_, contract)| contract);
        let calls: Vec<_> = code.clone().flat_map(|c| calls::outgoing(c.reach())).collect();
        let (foreign, modules) = foreign::contracts(&contracts, behind_proxy);
        Self {
            budgeted: budget::functions(&entries, &calls),
            called_statically: static_call::functions(&entries, &calls),
            foreign,
            modules,
            metered: gas_read::functions(&contracts, &entries),
            code_reads: code_read::Reads::new(code),
        }
    }

    pub fn host(&self, contract: &str) -> Option<Host> {
        let module = self.modules.why(contract).map(|_| Host::Module);
        module.or(self.foreign.why(contract).map(|_| Host::Proxy))
    }

    /// What may go wrong where no test looks, if `before` becomes `after`. Files that `after` lacks
    /// count as unchanged.
    pub fn hazards(&self, before: &Program, after: &Program) -> Vec<Hazard> {
        let change = Change::new(before, after);
        let mut hazards = Vec::from_iter(shared::hazard(&change));
        for contract in deployed(before) {
            hazards.extend(self.code_reads.hazard(&change, contract));
            if !change.settings_differ() && change.first_in(contract.reach()).is_none() {
                continue;
            }
            hazards.extend(foreign::hazard(&self.foreign, &change, contract));
            hazards.extend(generator::hazard(&change, contract));
            for entry in Entry::all(before, contract) {
                hazards.extend(budget::hazard(&self.budgeted, &change, &entry));
                hazards.extend(static_call::hazard(&self.called_statically, &change, &entry));
                hazards.extend(gas_read::hazard(&self.metered, &change, &entry));
                hazards.extend(memory::hazard(&change, &entry));
            }
        }
        for (old, new) in change.code() {
            hazards.extend(repetition::hazard(&change, old, new));
            hazards.extend(dirty_bits::hazard(old, new));
            hazards.extend(return_data::hazard(old, new));
            hazards.extend(calldata::hazard(&change, old, new));
            hazards.extend(aliasing::hazard(&change, old, new));
            hazards.extend(shadowing::hazard(old, new));
        }
        if before.compiler.via_ir != after.compiler.via_ir {
            for code in before.live_callables() {
                hazards.extend(dirty_bits::with_other_code_generator(code));
                hazards.extend(repetition::with_other_code_generator(code));
            }
        }
        let mut seen = BTreeSet::new();
        hazards.retain(|hazard| seen.insert((hazard.kind, hazard.file.clone(), hazard.line)));
        hazards
    }
}

/// The project's own contracts and libraries, other than tests and mere bases, with all that they
/// create.
fn deployed(program: &Program) -> BTreeSet<Node<'_>> {
    let stands_alone = |contract: &Node| {
        let is_base = contract.derived().any(|c| c != *contract && c.file().audited);
        contract.file().audited
            && contract.flavor() != Flavor::Interface
            && (contract.is_deployable() || !is_base)
            && !contract.is_test()
    };
    program.tree.of_kind(Kind::Contract).filter(stands_alone).flat_map(Node::with_created).collect()
}
