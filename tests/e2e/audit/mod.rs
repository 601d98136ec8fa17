//! `audit`, `verify` and `eval`.

mod cases;
mod chain;
mod deploying;
mod engine;
mod faults;
mod fixing;
mod inheritance;
mod output;
mod projects;
mod proofs;
mod real;
mod reported;
mod savings;
mod sparing;
mod storage;
mod targets;
mod traffic;
mod verify;
mod workloads;

use std::{path::Path, process::Command};

use gaswise_schemas::report::{Finding, Report};
use serde::de::DeserializeOwned;

const ALLOW_ALL: &str = "--allow=layout,settings,tradeoff";

/// Waste that needs no consent and few builds: `limit` is read twice on each path.
const METER: &str = "// SPDX-License-Identifier: MIT
pragma solidity >=0.5.0;

contract Meter {
    uint256 public limit;

    function set(uint256 value) external {
        limit = value;
    }

    function left(uint256 used) external view returns (uint256) {
        if (used > limit) return limit;
        return limit / (used | 1);
    }
}
";

struct Ran {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Ran {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
        Self { code: output.status.code().unwrap_or(-1), stdout, stderr }
    }

    #[track_caller]
    fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    fn json<T: DeserializeOwned>(&self) -> T {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}: {}", self.stderr))
    }

    /// Exit 2, with these words on stderr.
    #[track_caller]
    fn refuses(self, words: &str) {
        let Self { stderr, .. } = self.exits(2);
        assert!(stderr.contains(words) && !stderr.contains("panicked"), "{stderr}");
    }
}

fn command(target: impl AsRef<Path>, options: &[&str]) -> Command {
    let mut command = crate::gaswise();
    command.arg("audit").arg(target.as_ref()).args(options);
    command
}

fn audit(target: impl AsRef<Path>, options: &[&str]) -> Ran {
    Ran::of(&mut command(&target, options))
}

/// The report of an audit that succeeds.
#[track_caller]
fn report(target: impl AsRef<Path>, options: &[&str]) -> Report {
    audit(target, &[options, &["--format=json"]].concat()).exits(0).json()
}

fn verify(original: impl AsRef<Path>, rewrite: impl AsRef<Path>) -> Ran {
    let paths = [original.as_ref(), rewrite.as_ref()];
    Ran::of(crate::gaswise().arg("verify").args(paths).arg("--format=json"))
}

#[track_caller]
fn finding<'a>(report: &'a Report, rule: &str) -> &'a Finding {
    let found = report.findings.iter().find(|finding| finding.rule == rule);
    found.unwrap_or_else(|| panic!("no {rule} in {:#?}", report.findings))
}

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap()
}
