//! The z3 command: which one to run, and talking to it.

mod install;
mod process;

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};

pub use process::Process;
use serde::{Deserialize, Serialize};

/// Reports are the same on any machine that has this release.
pub const VERSION: &str = "5.5.0";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Z3Config {
    /// Absent: the pinned release, from the PATH or from its makers' wheel.
    pub command: Option<PathBuf>,
    /// Where to install it.
    pub folder: PathBuf,
    /// Where the wheel's path is looked for. Absent: it is never fetched.
    pub download_url: Option<String>,
}

/// It is looked for when a proof first needs it, and only once.
#[derive(Debug)]
pub struct Z3 {
    config: Z3Config,
    found: OnceLock<Result<(PathBuf, String), String>>,
}

impl Z3Config {
    /// Where z3's makers publish their wheels.
    pub const DOWNLOAD_URL: &str = "https://files.pythonhosted.org/packages";

    pub fn at(command: PathBuf) -> Self {
        Self { command: Some(command), folder: PathBuf::new(), download_url: None }
    }
}

impl Z3 {
    pub fn new(config: Z3Config) -> Self {
        Self { config, found: OnceLock::new() }
    }

    /// The command, and the release that it says it is.
    pub fn find(&self) -> Result<(&Path, &str), &str> {
        match self.found.get_or_init(|| install::find(&self.config)) {
            Ok((command, version)) => Ok((command, version)),
            Err(cause) => Err(cause),
        }
    }

    /// Why there is none, if a proof has needed it.
    pub fn why_missing(&self) -> Option<&str> {
        self.found.get()?.as_ref().err().map(String::as_str)
    }

    pub(crate) fn start(&self) -> Result<Process, String> {
        Process::start(self.find().map_err(|_| "z3 is missing")?.0, process::PATIENCE)
    }
}
