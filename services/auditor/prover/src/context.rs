//! What all paths of one proof share.

use std::collections::BTreeSet;

use alloy_primitives::U256;
use gaswise_bytecode::storage::Remap;

use crate::{
    calldata::Input,
    code::{Code, Contract},
    explore::Mirror,
    facts::Facts,
    solver::Solver,
    storage::Relation,
    term::{Term, Terms},
    z3::Z3,
};

/// What one of the solver's units counts for.
const SOLVER_WEIGHT: u64 = 16;

pub struct Context<'a> {
    pub terms: Terms,
    pub solver: Solver<'a>,
    pub relation: Relation<'a>,
    pub codes: [Code<'a>; 2],
    pub input: Input,
    /// The constructors are running.
    pub deploys: bool,
    /// Storage is compared by slot, with no layout.
    pub is_raw: bool,
    /// It has been, so the relation has not seen every write.
    pub was_raw: bool,
    /// Instructions so far, with a charge for each fork.
    pub steps: u64,
    /// Absent where every write has to be seen, or slots have moved.
    pub mirror: Option<Mirror>,
    pub assumptions: BTreeSet<Assumption>,
}

/// What a proof rests on, beside what every proof does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Assumption {
    #[error("{0} stays at most {1}, as the rule's analysis says")]
    Limit(String, U256),
    #[error("no variable is added to 2^48 times")]
    Counting,
    #[error("slots that the code names by a constant hash belong to no declared variable")]
    ForeignSlots,
    #[error("`gasleft()` gives both sides the same")]
    SameGas,
    #[error("nothing makes a static call to {0}, where one side may write and the other not")]
    NotStatic(String),
    #[error("delegated code leaves storage well-formed")]
    Delegates,
}

impl<'a> Context<'a> {
    /// Ready to run the constructors.
    pub fn new(contracts: [&'a Contract; 2], remaps: &'a [Remap], z3: &'a Z3) -> Self {
        let mut terms = Terms::new();
        Self {
            relation: Relation::new(&mut terms, contracts, remaps),
            terms,
            solver: Solver::new(z3),
            codes: contracts.map(|contract| Code::new(&contract.creation)),
            input: Input::EMPTY,
            deploys: true,
            is_raw: false,
            was_raw: false,
            steps: 0,
            mirror: None,
            assumptions: BTreeSet::new(),
        }
    }

    /// The work so far, in units of about an instruction.
    pub fn spent(&self) -> u64 {
        self.steps + self.terms.work + SOLVER_WEIGHT * self.solver.spent
    }

    /// Whether a test holds wherever the facts do.
    pub fn shows(&mut self, facts: &Facts, test: Term) -> bool {
        facts.decide(&mut self.terms, test) == Some(true) || {
            let (test, value) = self.terms.literal(test);
            self.solver.rules_out_nearby(&self.terms, &facts.literals, (test, !value))
                || self
                    .solver
                    .rules_out(&self.terms, &[&facts.literals[..], &[(test, !value)]].concat())
        }
    }
}
