//! Why a file could not be read.

use std::{
    io,
    path::{Path, PathBuf},
};

/// Names the file, the place in it and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct Error {
    path: PathBuf,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it holds no blocks")]
    Empty,
    /// Some other kind of file, which a folder may hold beside its parts.
    #[error("{0}")]
    NotBlocks(String),
    #[error("{0}")]
    Bad(String),
}

impl Problem {
    pub fn in_file(self, path: &Path) -> Error {
        Error { path: path.to_owned(), problem: self }
    }
}

/// A cell as messages show it: short, and with no control characters.
pub(crate) fn quoted(text: &str) -> String {
    let start: String = text.chars().take(60).collect();
    format!("{start:?}{}", if start.len() < text.len() { "…" } else { "" })
}
