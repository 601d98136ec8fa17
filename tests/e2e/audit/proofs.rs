//! Proofs in `audit` and `verify`.

use gaswise_schemas::report::{ProofResult, Report, Status};
use gaswise_testkit::solidity::project;
use serde_json::Value;

use super::{Ran, audit, command, finding, report, verify};

/// One edit that is proved, and one that is proved only for short loops.
const TILL: &str = "// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

contract Till {
    uint256 public sales;
    uint256[] private prices;

    function sell(uint256 price) external {
        sales += 1;
        prices.push(price);
    }

    function has(uint256 price) external view returns (bool found) {
        uint256 count = prices.length;
        for (uint256 i; i < count; ++i) {
            if (prices[i] == price) found = true;
        }
    }
}
";
const OPTIONS: [&str; 3] = ["--optimizer=on", "--min-saving=0", "--allow=layout,tradeoff"];

fn result(report: &Report, rule: &str) -> Option<ProofResult> {
    finding(report, rule).proof.as_ref().map(|proof| proof.result)
}

#[test]
fn a_required_proof_keeps_a_bounded_edit_out_of_the_patch() {
    let folder = project(&[("Till.sol", TILL)]);
    let all = report(&folder, &OPTIONS);
    assert_eq!(result(&all, "checked-arithmetic"), Some(ProofResult::Proved));
    assert_eq!(result(&all, "finished-search"), Some(ProofResult::Bounded));
    assert!(all.patch.unwrap().contains("break"));
    let proved = report(&folder, &[&OPTIONS[..], &["--require-proof"]].concat()).patch.unwrap();
    assert!(proved.contains("unchecked") && !proved.contains("break"), "{proved}");
    for format in ["text", "markdown", "sarif"] {
        let shown = audit(&folder, &[&OPTIONS[..], &["--format", format]].concat()).exits(0).stdout;
        assert!(
            shown.contains("roof: bounded (Till: ") && shown.contains("up to 2 trips in has"),
            "{shown}"
        );
    }
    let none = report(&folder, &[&OPTIONS[..], &["--no-proof"]].concat());
    assert_eq!(result(&none, "checked-arithmetic"), None);
    audit(&folder, &["--no-proof", "--require-proof"]).refuses("cannot be used with");
}

#[test]
fn an_audit_without_z3_proves_what_it_can_and_says_so() {
    let folder = project(&[("Till.sol", TILL)]);
    let mut missing = command(&folder, &[&OPTIONS[..], &["--format=json"]].concat());
    let report: Report = Ran::of(missing.env("GASWISE_Z3", "/no/such/z3")).exits(0).json();
    assert_eq!(finding(&report, "finished-search").status, Status::Verified);
    assert_eq!(result(&report, "checked-arithmetic"), Some(ProofResult::Proved));
    assert!(report.notes.iter().any(|note| note.contains("/no/such/z3")), "{:?}", report.notes);
}

fn compare(body: &str, [old, new]: [&str; 2], exit: i32) -> Value {
    let source = format!("pragma solidity 0.8.30; contract C {{ {body} }}");
    let folder = project(&[("Before.sol", &source), ("After.sol", &source.replace(old, new))]);
    let ran = verify(folder.path().join("Before.sol"), folder.path().join("After.sol"));
    ran.exits(exit).json::<Value>()["contracts"][0].take()
}

#[test]
fn verify_refuses_a_counter_that_wraps_late_and_proves_one_that_cannot() {
    let (body, edit) = (
        "uint32 public n; function add() external { n += 1; }",
        ["n += 1;", "unchecked { n += 1; }"],
    );
    let wraps = compare(body, edit, 1);
    assert_eq!(wraps["outcome"], "differs");
    assert!(
        wraps["counterexample"]["calls"][0]
            .as_str()
            .unwrap()
            .ends_with("add(), with n = 4294967295")
    );
    assert_eq!(compare(&body.replace("uint32", "uint256"), edit, 0)["proof"]["result"], "proved");
}

#[test]
fn verify_does_not_pass_a_difference_behind_a_hash() {
    let body = format!(
        "function f(uint key) external pure returns (uint) {{
            if (keccak256(abi.encode(key)) != 0x{}) return 0; return 1; }}",
        "5e".repeat(32)
    );
    let found = compare(&body, ["return 1", "return 2"], 1);
    assert_eq!(
        (&found["outcome"], &found["reason_code"]),
        (&"at-risk".into(), &"possible-difference".into())
    );
}
