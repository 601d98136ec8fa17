//! What `--fix` writes, and what it leaves alone.

use std::{fs, os::unix::fs::PermissionsExt};

use gaswise_schemas::report::{Consent, Status};
use gaswise_testkit::solidity::{contents, fixture, project};
use serde_json::json;

use super::{ALLOW_ALL, METER, audit, finding, read, report, verify};

#[test]
fn an_edit_waits_for_its_consent_and_a_second_run_changes_nothing() {
    let (folder, original) = (fixture("ledger"), fixture("ledger"));
    let owned = folder.path().join("src/Owned.sol");
    let without = report(&folder, &["--fix"]);
    assert_eq!(finding(&without, "immutable-variable").needs, [Consent::Layout]);
    assert!(!read(&owned).contains("immutable"));

    fs::set_permissions(&owned, fs::Permissions::from_mode(0o640)).unwrap();
    let fix = report(&folder, &["--fix", "--allow=layout"]).fix.unwrap();
    assert!(read(&owned).contains("address public immutable owner; // für immer"));
    assert!(fix.gas[0].saving > 0);
    assert_eq!(fs::metadata(&owned).unwrap().permissions().mode() & 0o777, 0o640);
    for untouched in ["lib", "test", "foundry.toml"] {
        assert_eq!(
            contents(&folder.path().join(untouched)),
            contents(&original.path().join(untouched))
        );
    }
    verify(&original, &folder).exits(0);

    let fixed = contents(folder.path());
    assert_eq!(report(&folder, &["--fix", "--allow=layout"]).fix.unwrap().applied, [""; 0]);
    assert_eq!(contents(folder.path()), fixed);
}

#[test]
fn a_byte_order_mark_and_windows_line_ends_stay() {
    let source = format!("\u{feff}{}", METER.replace('\n', "\r\n"));
    let folder = project(&[("Meter.sol", &source)]);
    audit(folder.path().join("Meter.sol"), &["--fix"]).exits(0);
    let fixed = read(folder.path().join("Meter.sol"));
    assert_ne!(fixed, source);
    assert!(fixed.starts_with("\u{feff}// SPDX"));
    assert_eq!(fixed.matches('\n').count(), fixed.matches("\r\n").count());
}

#[test]
fn code_that_reads_its_own_gas_or_hash_is_never_fixed() {
    for probe in ["gasleft() % 2 == 0", "uint256(address(this).codehash) % 2 == 0"] {
        let source = METER.replace("if (used > limit)", &format!("if (used > limit || {probe})"));
        let folder = project(&[("Meter.sol", &source)]);
        let report = report(&folder, &["--fix", ALLOW_ALL]);
        assert!(
            report.findings.iter().all(|finding| finding.status != Status::Verified),
            "{probe}"
        );
        assert_eq!(read(folder.path().join("Meter.sol")), source);
    }
}

#[test]
fn a_lock_that_stores_other_values_needs_the_layout_consent() {
    let source = "pragma solidity 0.8.30;
        contract Gate {
            uint256 private shut;
            function pass(address to) external {
                require(shut == 0);
                shut = 1;
                (bool ok,) = to.call('');
                shut = 0;
                require(ok);
            }
        }";
    let folder = project(&[("Gate.sol", source)]);
    let report = report(&folder, &["--fix", "--rule=zero-one-lock"]);
    let lock = finding(&report, "zero-one-lock");
    assert_eq!((lock.status, &lock.needs[..]), (Status::Verified, &[Consent::Layout][..]));
    assert_eq!(read(folder.path().join("Gate.sol")), source);
}

/// Making `sum`'s parameter `calldata` is one finding, with an edit in each file.
const SUMS: [&str; 2] = [
        "pragma solidity 0.8.30; import './Sums.sol';
        contract Main { function sum(uint256[] memory items) external pure returns (uint256) { return Sums.of_(items); } }",
        "pragma solidity 0.8.30; library Sums {
            function of_(uint256[] memory items) internal pure returns (uint256 total) {
                for (uint256 i; i < items.length; i++) total += items[i];
            } }",
];

#[test]
fn a_finding_in_one_file_never_edits_another_that_is_excluded() {
    let [main, sums] = SUMS;
    let fix = |sums: &str, options: &[&str]| {
        let folder = project(&[("Main.sol", main), ("Sums.sol", sums)]);
        let report = report(&folder, &[options, &["--fix", "--rule=memory-parameter"]].concat());
        let code = finding(&report, "memory-parameter").reason_code.clone();
        (code, read(folder.path().join("Sums.sol")) == sums)
    };
    assert_eq!(fix(sums, &[]), (None, false));
    let excluded = (Some("excluded".into()), true);
    assert_eq!(fix(sums, &["--skip-path=Sums.sol"]), excluded);
    assert_eq!(fix(sums, &["--path=Main.sol"]), excluded);
    assert_eq!(fix(&format!("// gaswise-disable\n{sums}"), &[]), excluded);

    let sources = json!({
        "Main.sol": {"content": main.replace("./Sums", "@x/y/Sums")},
        "@x/y/Sums.sol": {"content": sums},
    });
    let input = json!({"sources": sources, "settings": {"optimizer": {"enabled": true}}});
    let answer = json!({"SourceCode": format!("{{{input}}}"), "ContractName": "Main", "CompilerVersion": "v0.8.30"});
    let folder = project(&[("answer.json", &answer.to_string())]);
    let answer = folder.path().join("answer.json");
    let withheld = report(&answer, &["--rule=memory-parameter"]);
    let edit = finding(&withheld, "memory-parameter");
    assert_eq!((edit.status, edit.vendored), (Status::Verified, true));
    assert_eq!(edit.needs, [Consent::Vendored]);
    assert_eq!(withheld.patch.unwrap(), "");
    let allowed = report(&answer, &["--rule=memory-parameter", "--allow=vendored"]);
    assert!(allowed.patch.unwrap().contains("+++ b/@x/y/Sums.sol"));
}

#[test]
fn a_small_saving_is_counted_but_neither_listed_nor_applied() {
    let folder = project(&[("Meter.sol", METER)]);
    let options = ["--fix", "--rule=repeated-storage-read"];
    let small = report(&folder, &[&options[..], &["--min-saving=1000"]].concat());
    assert_eq!((small.findings.len(), small.summary.below_min_saving), (0, 1));
    assert_eq!(read(folder.path().join("Meter.sol")), METER);
    assert_eq!(report(&folder, &options).fix.unwrap().applied.len(), 1);
}

#[test]
fn fewer_runs_are_verified_only_once_the_user_accepts_costlier_calls() {
    let source = read(fixture("ledger").path().join("src/Owned.sol")).replace("abstract ", "");
    let source = source.replace("constructor", "mapping(address => uint64) public paid;
        function pay(address to, uint64 n) external { require(n > 0, 'nothing to pay'); paid[to] += n; }
        constructor");
    let config = "[profile.default]\noptimizer = true\noptimizer_runs = 1000000";
    let folder = project(&[("foundry.toml", config), ("src/Owned.sol", &source)]);
    let edit = |more: &[&str]| {
        let report = report(&folder, &[&["--rule=optimizer-runs"], more].concat());
        finding(&report, "optimizer-runs").clone()
    };
    let assumed = edit(&[]);
    assert_eq!(assumed.reason_code.as_deref(), Some("calls-cost-more"));
    assert!(assumed.break_even_calls > Some(100));
    for option in ["--calls=100", "--allow=tradeoff"] {
        assert_eq!(edit(&[option]).status, Status::Verified);
    }
}
