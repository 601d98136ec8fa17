use std::{io, path::PathBuf};

/// Why an audit gave no report, or its edits were not written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Compiler(#[from] gaswise_compiler::Error),
    #[error("the source cannot be analysed: {0}")]
    Analysis(#[from] gaswise_rules::Error),
    #[error("{0}")]
    Input(String),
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
    pub fn is_passing(&self) -> bool {
        use gaswise_compiler::Error::{Crashed, Unavailable};
        matches!(self, Self::Compiler(Unavailable { .. } | Crashed { .. }) | Self::Threads(_))
    }
}
