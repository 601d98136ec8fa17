//! The kinds of saving that matter on real transactions, each against a rewrite that has it.

use std::path::Path;

use gaswise_testkit::{
    shared,
    solidity::{copy, entries, project},
};
use serde_json::Value;

use super::{read, report, verify};

/// What `verify` measures for a rewrite, over one deployment and 100 calls.
fn saving(original: &Path, rewrite: &Path) -> i64 {
    let verification = verify(original, rewrite).exits(0).json::<Value>();
    let contracts = verification["contracts"].as_array().unwrap();
    contracts.iter().filter_map(|contract| contract["gas"]["saving"].as_i64()).sum()
}

#[test]
#[ignore = "slow: run by tests/run --full"]
fn the_fix_of_each_kind_saves_four_fifths_of_what_its_reference_saves() {
    let Some(cases) = shared("cases/savings") else { return };
    let cases = entries(&cases);
    assert!(cases.len() >= 10);
    let mut short = Vec::new();
    for case in cases {
        let (original, folder) = (case.join("original"), project(&[]));
        copy(&original, folder.path());
        let options = ["--fix", "--allow=layout,tradeoff", "--skip-rule=6.1,6.2", "--no-proof"];
        report(&folder, &options);
        let ours = saving(&original, folder.path());
        let theirs = saving(&original, &case.join("better"));
        println!("{}: {ours} against {theirs}", case.display());
        if theirs <= 0 || 5 * ours < 4 * theirs {
            short.push((case, read(folder.path().join("C.sol"))));
        }
    }
    assert_eq!(short, []);
}

#[test]
fn a_fix_keeps_to_the_line_length_of_foundry_toml() {
    let source = "// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

contract Ledger {
    mapping(address => uint256) public depositedAmounts;

    function set(uint256 value) external {
        depositedAmounts[msg.sender] = value;
    }

    function split() external view returns (uint256) {
        require(
            depositedAmounts[msg.sender] != 7, \"unlucky\"
        );
        return depositedAmounts[msg.sender] / 3;
    }
}
";
    let config = "[profile.default]\noptimizer = true\n\n[fmt]\nline_length = 60\n";
    let folder = project(&[("foundry.toml", config), ("src/Ledger.sol", source)]);
    report(&folder, &["--fix", "--rule=repeated-storage-read"]);
    let wrapped = "        uint256 depositedAmount =
            depositedAmounts[msg.sender];
        require(depositedAmount != 7, \"unlucky\");
";
    let fixed = read(folder.path().join("src/Ledger.sol"));
    assert!(fixed.contains(wrapped), "{fixed}");
}
