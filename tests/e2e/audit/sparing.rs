//! Shared builds and evidence on disk spare work, and change no figure.

use std::path::Path;

use gaswise_schemas::report::{Report, Status};
use gaswise_testkit::solidity::{project, write};

use super::{Ran, audit, read};

const RULES: &str = "--rule=repeated-storage-read,loop-counter";

/// Two edits that save 100 gas a call, three that save 60, and one that no call reaches.
const TILL: &str = "// SPDX-License-Identifier: MIT
pragma solidity 0.8.19;

interface IRate { function rate() external view returns (uint256); }

contract Till {
    uint256 limit;
    uint256 step;

    function set(uint256 value) external {
        limit = value;
        step = value >> 1;
    }

    function left(uint256 used) external view returns (uint256) {
        if (used > limit) return limit;
        return limit / (used | 1);
    }

    function steps(IRate other) external view returns (uint256) {
        uint256 used = other.rate();
        if (used > step) return step;
        return step / (used | 1);
    }

    function hidden(uint256 key) external view returns (uint256) {
        require(uint256(keccak256(abi.encode(key))) == 7);
        if (key > limit) return limit;
        return limit / (key | 1);
    }

    function a(uint256 x) external pure returns (uint256) {
        for (uint256 i; i < 1; ++i) x ^= 1;
        return x;
    }

    function b(uint256 x) external pure returns (uint256) {
        for (uint256 i; i < 1; ++i) x ^= 2;
        return x;
    }

    function c(uint256 x) external pure returns (uint256) {
        for (uint256 i; i < 1; ++i) x ^= 3;
        return x;
    }
}
";

fn run(folder: impl AsRef<Path>, cache: impl AsRef<Path>, options: &[&str]) -> Ran {
    let cache = format!("--cache-dir={}", cache.as_ref().display());
    audit(folder, &[&[RULES, "--no-proof", "--format=json", &cache], options].concat())
}

fn compiles(ran: &Ran) -> usize {
    let count = ran.stderr.split("solc ran ").nth(1).and_then(|rest| rest.split(' ').next());
    count.unwrap().parse().unwrap()
}

#[test]
fn a_screen_spares_builds_and_each_shown_figure_is_the_edits_own() {
    // Ballast keeps each small edit far from 1% of the deployment.
    let ballast = format!("    string public name = \"{}\";\n    uint256 limit;", "x".repeat(3000));
    let folder = project(&[("Till.sol", &TILL.replace("    uint256 limit;", &ballast))]);
    let [screened, alone] = ["--min-saving=90", "--min-saving=0"]
        .map(|least| run(&folder, project(&[]), &[least]).exits(0));
    assert!(compiles(&screened) < compiles(&alone), "{}{}", screened.stderr, alone.stderr);
    let [screened, alone]: [Report; 2] = [screened.json(), alone.json()];
    assert_eq!((screened.findings.len(), screened.summary.below_min_saving), (3, 3));
    for finding in &screened.findings {
        let own = alone.findings.iter().find(|other| other.id == finding.id).unwrap();
        assert_eq!((&finding.gas, &finding.reason_code), (&own.gas, &own.reason_code));
    }
}

#[test]
fn evidence_outlives_a_comment_and_nothing_that_bears_on_it() {
    let rate = "pragma solidity 0.8.19;\ncontract Rate { uint256 public rate = 5; }";
    let other = rate.replace("Rate", "Other").replace("rate", "other");
    let folder = project(&[("Till.sol", TILL), ("Rate.sol", rate), ("Other.sol", &other)]);
    let cache = project(&[]);
    let entries = || std::fs::read_dir(cache.path().join("evidence")).unwrap().count();
    let first = run(&folder, &cache, &[]).exits(0);
    let again = |options: &[&str]| {
        let before = entries();
        let ran = run(&folder, &cache, options).exits(0);
        (entries() - before, ran)
    };

    let moved = TILL.replace("contract Till {", "// A till.\n\ncontract Till { // Open.");
    write(folder.path().join("Till.sol"), moved);
    let (new_evidence, warm) = again(&[]);
    assert!(first.stdout.contains("no call ran Till.sol:28"), "{}", first.stdout);
    assert!(warm.stdout.contains("no call ran Till.sol:30"), "{}", warm.stdout);
    assert_eq!(new_evidence, 0);
    assert_eq!(warm.stdout, run(&folder, project(&[]), &[]).stdout);

    // `Rate` is no part of `Till`'s build, but answers its calls in each comparison.
    let [unrelated, called] = ["Other.sol", "Rate.sol"].map(|name| {
        let path = folder.path().join(name);
        write(&path, read(&path).replace("= 5", "= 6"));
        again(&[]).0
    });
    assert!(unrelated < called, "{unrelated} and {called}");
    assert_ne!(again(&["--calls=7"]).1.stdout, warm.stdout);
}

#[test]
fn a_run_that_is_cut_short_writes_what_was_checked_and_the_next_goes_on() {
    let (folder, cache) = (project(&[("Till.sol", TILL)]), project(&[]));
    let whole: Report = run(&folder, project(&[]), &[]).exits(0).json();
    let first = whole.findings.iter().find(|one| one.function.as_deref() == Some("steps")).unwrap();
    let patch = run(&folder, &cache, &["--id", &first.id]).exits(0).json::<Report>().patch;

    let copy = project(&[("Till.sol", TILL)]);
    let cut: Report = run(&copy, &cache, &["--fix", "--budget=0s"]).exits(2).json();
    assert_eq!((cut.fix.unwrap().applied, cut.patch), (vec![first.id.clone()], patch));
    assert_ne!(read(copy.path().join("Till.sol")), TILL);
    let verified = cut.findings.iter().filter(|one| one.status == Status::Verified);
    assert_eq!(Vec::from_iter(verified), [first]);
    let about_time = Vec::from_iter(cut.notes.iter().filter(|note| note.contains("time")));
    assert!(about_time.len() == 2 && about_time[1].contains("patch holds"), "{about_time:?}");

    assert_eq!(run(&folder, &cache, &[]).exits(0).json::<Report>(), whole);
}
