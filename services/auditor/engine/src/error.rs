use std::{io, path::PathBuf};

use serde::{Deserialize, Serialize};

/// Why an audit gave no report, or its edits were not written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Compiler(#[from] gaswise_compiler::Error),
    #[error("the source cannot be analysed: {0}")]
    Analysis(#[from] gaswise_rules::Error),
    #[error("{0}")]
    Input(String),
    #[error(transparent)]
    Workload(#[from] gaswise_workload::Unusable),
    #[error("cannot start threads: {0}")]
    Threads(#[from] rayon::ThreadPoolBuildError),
    #[error("{} changed during the audit, so nothing was written; run it again", .0.display())]
    Changed(PathBuf),
    #[error("{} is read-only, so nothing was written", .0.display())]
    ReadOnly(PathBuf),
    #[error("cannot write {}, so every file is as it was: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
}

impl Error {
    /// Whether the machine is at fault and not the input, so that a later try may succeed.
    pub fn is_transient(&self) -> bool {
        use gaswise_compiler::Error::{Crashed, Unavailable};
        matches!(self, Self::Compiler(Unavailable { .. } | Crashed { .. }) | Self::Threads(_))
    }
}

/// Why a contract or a rewrite was not run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Failure {
    /// Of the rewrite.
    #[error("it does not compile: {0}")]
    CompileError(String),
    /// The original compiles, but cannot be deployed.
    #[error("{0}")]
    Undeployable(String),
    /// The original does not compile, or a tool failed on it.
    #[error("{0}")]
    Original(String),
    #[error("the time budget ran out")]
    OutOfTime,
    /// The rewrite cannot take the original's place in the workload's state.
    #[error("{0}")]
    NotCarried(String),
    /// A tool failed on the rewrite.
    #[error("{0}")]
    Fault(String),
}

impl Failure {
    pub fn overlap() -> Self {
        Self::CompileError("its edits overlap, or do not fit the source".into())
    }

    /// The same failure, where no edit had a part in it.
    pub fn of_the_original(self) -> Self {
        match self {
            Self::CompileError(_) | Self::Fault(_) => Self::Original(self.to_string()),
            other => other,
        }
    }

    /// Whether another run would meet it too, and in the same words.
    pub fn is_lasting(&self) -> bool {
        matches!(self, Self::Undeployable(_) | Self::NotCarried(_))
    }

    pub fn is_of_the_original(&self) -> bool {
        matches!(self, Self::Undeployable(_) | Self::Original(_))
    }

    /// Its words, and what the user can do about it.
    pub fn with_remedy(&self, contract: &str) -> String {
        match self {
            Self::Undeployable(_) => format!(
                "{self}; give its constructor's arguments with --constructor-args '{contract}=VALUE,…'"
            ),
            _ => self.to_string(),
        }
    }
}

impl From<gaswise_workload::NotCarried> for Failure {
    fn from(cause: gaswise_workload::NotCarried) -> Self {
        match cause {
            gaswise_workload::NotCarried::OutOfTime => Self::OutOfTime,
            other => Self::NotCarried(other.to_string()),
        }
    }
}

impl From<gaswise_compiler::Error> for Failure {
    fn from(error: gaswise_compiler::Error) -> Self {
        match error {
            gaswise_compiler::Error::OutOfTime => Self::OutOfTime,
            gaswise_compiler::Error::Source(errors) => {
                Self::CompileError(errors.first().map_or("", |first| first.formatted.trim()).into())
            }
            other => Self::Fault(other.to_string()),
        }
    }
}
