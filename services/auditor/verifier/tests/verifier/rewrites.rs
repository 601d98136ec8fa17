//! Each fixture is a contract followed by rewrites of it, with what the verifier must say of each:
//!
//! - `wrong`: an audit's quick check finds a difference, and `verify` finds one that callers see;
//! - `deep`: `verify` finds such a difference, though a quick check need not;
//! - `right`: neither finds any, and every changed line runs.

use gaswise_testkit::rewrites::{Rewrite, parse};
use gaswise_verifier::{Baseline, Check, Effort};
use serde_json::json;

use crate::solc;

fn judge(name: &str, settings: serde_json::Value) {
    let faults = faults_of(name, settings);
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn faults_of(name: &str, settings: serde_json::Value) -> Vec<String> {
    let path = format!("{}/tests/fixtures/{name}.sol", env!("CARGO_MANIFEST_DIR"));
    let fixture = std::fs::read_to_string(path).unwrap();
    let (source, rewrites) = parse(&fixture);
    assert!(!rewrites.is_empty());
    let original = solc::build_with(source, settings.clone());
    let [quick, thorough] = [Effort::Quick, Effort::Thorough].map(|effort| {
        Baseline::explore(&original, &solc::id(name), &solc::options(effort)).unwrap()
    });

    let mut faults = Vec::new();
    for Rewrite { kind, name, edits } in rewrites {
        let rewrite = solc::build_with(&solc::edit(source, &edits), settings.clone());
        let audited = quick.check(&rewrite, &Check::default()).unwrap();
        let verified = thorough.check(&rewrite, &solc::undeclared()).unwrap();
        for (mode, found) in [("audit", audited), ("verify", verified)] {
            match (kind, found.difference) {
                ("right", Some(difference)) => {
                    faults.push(format!("{mode} refused `{name}`:\n{difference}"))
                }
                ("right", None) if !found.missed.is_empty() => {
                    faults.push(format!("{mode} did not reach {:?} of `{name}`", found.missed));
                }
                ("right", None) => assert_eq!(found.storage_only, [""; 0], "{name}"),
                ("deep", None) if mode == "audit" => {}
                ("wrong" | "deep", None) => faults
                    .push(format!("{mode} missed `{name}`, and did not reach {:?}", found.missed)),
                ("wrong" | "deep", Some(difference)) => {
                    assert!(
                        !difference.calls.is_empty() && (mode == "audit" || difference.visible)
                    );
                    assert_ne!(difference.original, difference.rewrite, "{difference}");
                    println!("{mode}, {name}:\n{difference}\n");
                }
                _ => panic!("unknown kind {kind}"),
            }
        }
    }
    faults
}

#[test]
fn aliasing_overflow_and_rounding() {
    judge("Ledger", solc::optimized());
}

#[test]
fn reentry_and_answers_of_other_contracts() {
    judge("Pool", solc::optimized());
}

#[test]
fn loops_arrays_and_copies() {
    judge("Roster", solc::optimized());
}

#[test]
fn time_rare_branches_and_long_sequences() {
    judge("Board", solc::optimized());
}

#[test]
fn bits_casts_and_signatures() {
    judge("Codec", solc::optimized());
}

#[test]
fn children_and_linked_libraries() {
    judge("Nursery", solc::optimized());
}

#[test]
fn textbook_advice_in_the_wrong_place() {
    judge("Bazaar", solc::optimized());
}

#[test]
fn moved_storage() {
    judge("Shelf", solc::optimized());
}

#[test]
fn an_old_compiler_without_the_optimizer() {
    judge("Relic", json!({}));
}

#[test]
#[ignore = "slow: run by tests/run --full"]
fn code_built_via_ir() {
    let settings = json!({"optimizer": {"enabled": true, "runs": 200}, "viaIR": true});
    let names = ["Ledger", "Pool", "Roster", "Board", "Codec", "Nursery", "Shelf"];
    let faults = names.map(|name| faults_of(name, settings.clone())).concat();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
