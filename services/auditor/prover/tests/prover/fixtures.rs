//! Each rewrite in a fixture is marked with what the prover must say of it. A name that ends in
//! `| variable old new …` also declares how that variable is stored.

use std::path::Path;

use gaswise_bytecode::{ContractId, storage::Remap};
use gaswise_prover::Verdict;
use gaswise_testkit::{rewrites, solidity::entries};
use serde_json::{Value, json};

use crate::{FILE, Z3, build, kind, optimized, prove};

/// Each rewrite's kind and name, with its verdict.
fn verdicts(fixture: &Path, settings: &Value) -> Vec<(String, String, Verdict)> {
    let (text, name) = (std::fs::read_to_string(fixture).unwrap(), fixture.file_stem().unwrap());
    let (source, all) = rewrites::parse(&text);
    let (original, id) =
        (build(source, settings.clone()), ContractId::new(FILE, name.to_str().unwrap()));
    let verdict = |rewrite: rewrites::Rewrite| {
        let remap = rewrite.name.split_once(" | ").map(|(_, declared)| {
            let words = Vec::from_iter(declared.split(' '));
            let number = |word: &str| word.parse().unwrap();
            let values =
                words[1..].chunks(2).map(|pair| (number(pair[0]), number(pair[1]))).collect();
            Remap { contract: id.name.clone(), variable: words[0].into(), values, limit: None }
        });
        let rewritten = build(&rewrites::edit(source, &rewrite.edits), settings.clone());
        let verdict = prove([&original, &rewritten], &id, remap.as_slice(), &Z3);
        println!(
            "{} {}: {} ({})",
            rewrite.kind,
            rewrite.name,
            kind(&verdict),
            verdict.proof.detail
        );
        (rewrite.kind.into(), rewrite.name.into(), verdict)
    };
    all.into_iter().map(verdict).collect()
}

fn judge(name: &str, settings: Value) {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/{name}.sol"));
    let mut all = verdicts(&fixture, &settings);
    assert!(!all.is_empty());
    all.retain(|(expected, _, verdict)| expected != kind(verdict));
    assert!(all.is_empty(), "{all:#?}");
}

#[test]
fn arithmetic_thresholds_hashes_and_loops() {
    judge("Tally", optimized());
}

#[test]
fn moved_narrowed_merged_and_removed_variables() {
    judge("Depot", optimized());
}

#[test]
fn calls_reentry_logs_and_locks() {
    judge("Escrow", json!({"optimizer": {"enabled": true}, "evmVersion": "cancun"}));
}

/// The verdicts on `Main` as it is, and with these replacements.
fn edited(source: &str, edits: &[(&str, &str)], settings: Value) -> [&'static str; 2] {
    let source = format!("pragma solidity 0.8.30; {source}");
    let rewrite = edits.iter().fold(source.clone(), |text, (old, new)| text.replace(old, new));
    let [original, rewrite] = [source, rewrite].map(|text| build(&text, settings.clone()));
    let main = ContractId::new(FILE, "Main");
    [&original, &rewrite].map(|other| kind(&prove([&original, other], &main, &[], &Z3)))
}

#[test]
fn a_renamed_member_is_not_taken_for_zero() {
    let source = "contract Main { struct S { uint256 fee; uint256 cap; } S s;
        function set(uint256 v) external { s.fee = v; }
        function quote(uint256 x) external view returns (uint256) { if (s.fee == 77) return 0; return x; } }";
    let edits = [("if (s.fee == 77) return 0;", ""), ("fee", "rate")];
    assert!(matches!(edited(source, &edits, optimized()), ["proved", "differs" | "unknown"]));
}

#[test]
fn a_changed_library_is_noticed_by_either_code_generator() {
    let source = "library L { function next(uint256 x) public pure returns (uint256) { return x | 1; } }
        contract Main { function f(uint256 x) external pure returns (uint256) { return L.next(x); } }";
    for via_ir in [false, true] {
        let settings = json!({"optimizer": {"enabled": true}, "viaIR": via_ir});
        assert_eq!(edited(source, &[("x | 1", "x | 3")], settings)[1], "unknown");
    }
}

#[test]
fn memory_that_no_transaction_can_pay_for_is_not_proved() {
    let source = "contract Main { function f(uint256 x) external pure returns (uint256) {
        assembly { mstore(0x80, x) return(0x80, 32) } } }";
    assert_eq!(edited(source, &[("0x80", "0x800000")], optimized()), ["proved", "unknown"]);
}

#[test]
fn no_wrong_rewrite_of_the_verifiers_is_proved_and_no_right_one_is_refuted() {
    let folder = gaswise_testkit::root().join("services/auditor/verifier/tests/fixtures");
    let (mut wrong, mut faults) = (0, Vec::new());
    for fixture in entries(&folder) {
        let settings = if fixture.ends_with("Relic.sol") { json!({}) } else { optimized() };
        for (expected, name, verdict) in verdicts(&fixture, &settings) {
            let refused: &[_] =
                if expected == "right" { &["differs", "doubt"] } else { &["proved"] };
            wrong += usize::from(expected != "right");
            faults.extend(refused.contains(&kind(&verdict)).then_some((name, verdict)));
        }
    }
    assert!(wrong >= 72 && faults.is_empty(), "of {wrong}: {faults:#?}");
}
