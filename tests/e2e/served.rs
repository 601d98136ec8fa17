//! A gaswise that serves HTTP on a port of its own choosing.

use std::process::Command;

use gaswise_testkit::{Process, eventually};
use tempfile::TempDir;

use crate::gaswise;

pub struct Served {
    pub url: String,
    process: Process,
    _folder: TempDir,
}

impl Served {
    /// `demo --serve`, once its first contract has been audited.
    pub fn demo() -> Self {
        let mut demo = Self::start(gaswise().args(["demo", "--serve"]));
        demo.line_after("until you press");
        demo
    }

    /// Runs in an empty folder.
    pub fn start(command: &mut Command) -> Self {
        let folder = TempDir::new().unwrap();
        command.args(["--listen", "127.0.0.1:0"]).current_dir(&folder).env("TMPDIR", folder.path());
        let mut served =
            Self { url: String::new(), process: Process::start(command), _folder: folder };
        served.url = served.line_after("serving on ");
        served
    }

    fn line_after(&mut self, words: &str) -> String {
        eventually(words, || {
            assert_eq!(self.process.ended(), None, "gaswise ended");
            Some(self.process.output().split_once(words)?.1.split_once('\n')?.0.to_owned())
        })
    }
}
