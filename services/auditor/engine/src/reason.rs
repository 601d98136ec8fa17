//! Why a rewrite is not verified: its status, its code for programs, and its words.

use gaswise_rules::Hazard;
use gaswise_schemas::report::Status;
use gaswise_verifier::{Counterexample, Line};
use gaswise_workload::Difference;

use crate::{
    error::Failure,
    evidence::{Exclusion, Pin},
};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Reason {
    #[error("it does not compile: {0}")]
    CompileError(String),
    #[error("it behaves differently:\n{0}")]
    Differs(Counterexample),
    #[error("it behaves differently in {0}")]
    DiffersOnWorkload(Difference),
    #[error("the ABI changes: {}", .0.join("; "))]
    AbiChanged(Vec<String>),
    #[error("it crosses the code size limit")]
    SizeLimit,
    #[error("the storage of {} must not move: {}", .0.contract, .0.why)]
    LayoutPinned(Pin),
    #[error("it saves nothing: the bytecode is the same")]
    SameCode,
    #[error("it saves nothing{}", if *.loss_gas > 0 { format!(": it costs {} gas more", .loss_gas) } else { String::new() })]
    SavesNothing { loss_gas: u64 },
    #[error("{0}")]
    NoRewrite(String),
    #[error("it would also have to edit {}", match .0 {
        Exclusion::File(path) => path.clone(),
        Exclusion::Line { path, line } => format!("{path}:{line}, where a comment disables it"),
    })]
    Excluded(Exclusion),
    #[error("{0}")]
    Hazard(Hazard),
    /// The verifier saw the contract read its gas or code.
    #[error("{0}")]
    Observable(String),
    /// The prover found a path on which the two sides differ, and no input that takes it.
    #[error("it may behave differently: {0}")]
    PossibleDifference(String),
    #[error("not reached: no deployable contract uses this code")]
    Unused,
    #[error("not reached: no call ran {0}")]
    LineNotReached(Line),
    #[error("not reached: no call ran its change to `{0}`")]
    FunctionNotReached(String),
    #[error("not reached: it changes the gas of no transaction in the workload")]
    NotInWorkload,
    #[error("not run on {contract}: {failure}")]
    Failed { contract: String, failure: Failure },
    #[error("it saves less than --min-saving")]
    BelowMinSaving,
    #[error(
        "it saves on deployment, but ordinary calls cost more; give --calls with the number that \
         you expect, or --allow tradeoff"
    )]
    CallsCostMore,
    #[error("not run (--no-verify)")]
    NotRun,
}

impl Reason {
    pub fn code(&self) -> &'static str {
        self.kind().2
    }

    pub fn status(&self) -> Status {
        self.kind().1
    }

    /// Of several reasons, the one with the lowest rank is given.
    pub fn rank(&self) -> u8 {
        self.kind().0
    }

    /// Whether it says only that the edit was not measured, or may not pay.
    pub fn leaves_a_proof_open(&self) -> bool {
        matches!(self.code(), "not-reached" | "undeployable" | "calls-cost-more")
    }

    fn kind(&self) -> (u8, Status, &'static str) {
        use Status::{Rejected, Unverified};
        match self {
            Self::CompileError(_) => (0, Rejected, "compile-error"),
            Self::Differs(_) | Self::DiffersOnWorkload(_) => (1, Rejected, "differs"),
            Self::AbiChanged(_) => (2, Rejected, "abi-changed"),
            Self::SizeLimit => (3, Rejected, "size-limit"),
            Self::LayoutPinned(_) => (4, Rejected, "layout-pinned"),
            Self::SameCode | Self::SavesNothing { .. } => (5, Rejected, "saves-nothing"),
            Self::NoRewrite(_) => (6, Unverified, "no-rewrite"),
            Self::Excluded(_) => (7, Unverified, "excluded"),
            Self::Hazard(hazard) => (8, Unverified, hazard.kind.code()),
            Self::PossibleDifference(_) => (9, Unverified, "possible-difference"),
            Self::Observable(_) => (9, Unverified, "observable"),
            Self::Unused | Self::LineNotReached(_) | Self::FunctionNotReached(_) => {
                (10, Unverified, "not-reached")
            }
            Self::Failed { failure: Failure::Undeployable(_), .. } => {
                (11, Unverified, "undeployable")
            }
            Self::Failed { failure: Failure::OutOfTime, .. } => (11, Unverified, "out-of-time"),
            Self::Failed { failure: Failure::NotCarried(_), .. } => {
                (11, Unverified, "not-replayed")
            }
            Self::Failed { .. } => (11, Unverified, "fault"),
            Self::BelowMinSaving => (12, Unverified, "below-min-saving"),
            Self::NotInWorkload => (12, Unverified, "not-reached"),
            Self::CallsCostMore => (13, Unverified, "calls-cost-more"),
            Self::NotRun => (14, Unverified, "not-run"),
        }
    }
}
