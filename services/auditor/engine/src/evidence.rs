//! What is known about a rewrite: facts, with no verdict.

use std::{collections::BTreeMap, sync::Arc};

use gaswise_prover::Verdict;
use gaswise_rules::Hazard;
use gaswise_schemas::report::{Basis, CallGas, Gas, Proof};
use gaswise_verifier::{Comparison, ContractId, Line};
use gaswise_workload::{Difference, Measured};

use crate::{analysis::SubjectId, candidate::Setting, error::Failure};

#[derive(Clone, Debug)]
pub enum Evidence {
    /// The finding has no rewrite, for this reason.
    NoRewrite(String),
    /// It edits code that the user has put out of bounds.
    Excluded(Exclusion),
    /// No deployable contract holds the edited code.
    Unused,
    /// The storage of an edited contract, or of one derived from it, must not move.
    Pinned(Pin),
    /// The edited code can run in a context where the edit may change what it does.
    Hazard(Hazard),
    /// It could not be built, or run on this contract.
    Failed { contract: String, failure: Failure },
    /// It ran beside the original.
    Compared(Compared),
    /// It ran in one build with edits to other code, which showed that it cannot be verified.
    Screened {
        /// A changed line that no call ran.
        missed: Option<Line>,
        /// It saves too little to be shown.
        is_small: bool,
    },
    /// The workload ran on it.
    Replayed(Replayed),
    /// The prover was asked about it.
    Proved(Proved),
    /// No call ran its change to this function.
    Unreached(String),
    /// An edited function costs more, or a caller of one does.
    CostlierFunction,
    /// This derived contract costs more in all.
    CostlierContract(String),
    /// What each of the compiler's settings saved.
    SettingsTried(Vec<(Setting, i64)>),
    /// After about this many calls to one copy, its clone would have cost as much.
    CloneBreakEven(u64),
}

#[derive(Clone, Debug)]
pub struct Compared {
    pub subject: SubjectId,
    pub comparison: Arc<Comparison>,
    /// Present if this contract's storage must not move.
    pub pin: Option<Pin>,
}

#[derive(Clone, Debug)]
pub struct Proved {
    pub verdict: Verdict,
    /// False where something else shows that the prover's states may be out of the contract's reach.
    pub is_binding: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Replayed {
    pub difference: Option<Difference>,
    /// By contract and function.
    pub calls: BTreeMap<(ContractId, String), Measured>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pin {
    pub contract: String,
    pub why: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exclusion {
    /// A dependency, a test, or a file outside the target or the chosen paths.
    File(String),
    /// A comment disables the rule there.
    Line { path: String, line: u32 },
}

impl Evidence {
    pub fn compared(&self) -> Option<&Compared> {
        match self {
            Self::Compared(compared) => Some(compared),
            _ => None,
        }
    }

    pub fn replayed(&self) -> Option<&Replayed> {
        match self {
            Self::Replayed(replayed) => Some(replayed),
            _ => None,
        }
    }

    pub fn proof(&self) -> Option<&Proof> {
        match self {
            Self::Proved(proved) => Some(&proved.verdict.proof),
            _ => None,
        }
    }

    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Failed { failure, .. } => Some(failure),
            _ => None,
        }
    }
}

impl Compared {
    /// Whether the edit changed this contract's code, and every changed line of it ran.
    pub fn measures_the_edit(&self) -> bool {
        !self.comparison.same_code && self.comparison.missed.is_empty()
    }
}

impl Replayed {
    pub fn saving(&self) -> i64 {
        self.calls.values().map(Measured::saving).sum()
    }

    /// Whether one transaction saves this much, which a function's mean may hide.
    pub fn ever_saves(&self, gas: u64) -> bool {
        self.calls.values().any(|sums| sums.largest_saving >= gas)
    }

    /// Whether any function's gas changed.
    pub fn is_touched(&self) -> bool {
        self.calls.values().any(|sums| sums.before != sums.after)
    }
}

/// An estimate, with the workload's calls in place of the made-up ones if it was replayed.
pub fn figures(estimate: &Gas, evidence: &[Evidence]) -> Gas {
    let Some(replayed) = evidence.iter().find_map(Evidence::replayed) else {
        return estimate.clone();
    };
    let calls = replayed.calls.iter().map(|((contract, function), sums)| {
        let mean = |sum: u64| (sum + sums.count / 2) / sums.count.max(1);
        CallGas {
            function: match contract.name == estimate.measured_on {
                true => function.clone(),
                false => format!("{}.{function}", contract.name),
            },
            before: mean(sums.before),
            after: mean(sums.after),
            view: sums.view,
            count: Some(sums.count),
            ..CallGas::default()
        }
    });
    Gas {
        basis: Basis::Workload,
        saving: replayed.saving(),
        calls: calls.collect(),
        ..estimate.clone()
    }
}
