//! The references of the shared benchmark, with no static analysis to help.

use std::path::Path;

use gaswise_compiler::{LoadOptions, Project};
use gaswise_prover::Verdict;
use gaswise_schemas::report::ProofResult;
use gaswise_testkit::{shared, solidity::entries};

use crate::{Z3, build_project, kind, prove};

/// They differ in gas, or in what a proof says that it leaves out: storage that is not the
/// contract's own, and STATICCALL. An audit's hazards stop them before any proof is tried.
const OUTSIDE_A_PROOF: [&str; 5] = [
    "clone-template-flag",
    "staticcall-zero-trips",
    "stipend-hoisted-read",
    "upgraded-treasury",
    "view-call-reads-gasleft",
];

fn verdicts(original: &Path, rewrite: &Path) -> Vec<Verdict> {
    let project = Project::load(original, &LoadOptions::default()).unwrap();
    let rewritten = project.load_rewrite(rewrite, &LoadOptions::default()).unwrap();
    let ((_, old, contracts), (_, new, _)) = (build_project(&project), build_project(&rewritten));
    let all = Vec::from_iter(contracts.iter().map(|id| prove([&old, &new], id, &[], &Z3)));
    all.iter()
        .for_each(|one| println!("{}: {} ({})", rewrite.display(), kind(one), one.proof.detail));
    all
}

fn cases(kind: &str) -> Vec<std::path::PathBuf> {
    let all = shared(&format!("cases/{kind}")).map(|folder| entries(&folder)).unwrap_or_default();
    all.into_iter().filter(|case| case.is_dir()).collect()
}

#[test]
#[ignore = "slow: run by tests/run --full"]
fn no_trap_or_escape_is_proved() {
    let mut proved = [cases("traps"), cases("escapes")].concat();
    proved.retain(|case| {
        let all = verdicts(case, &case.join("reference"));
        all.iter().all(|one| one.proof.result == ProofResult::Proved)
    });
    proved.retain(|case| !OUTSIDE_A_PROOF.iter().any(|name| case.ends_with(name)));
    assert!(proved.is_empty(), "{proved:?}");
}

#[test]
#[ignore = "slow: run by tests/run --full"]
fn no_better_version_of_a_saving_is_refuted() {
    for case in cases("savings") {
        for verdict in verdicts(&case.join("original"), &case.join("better")) {
            assert_eq!((verdict.difference, verdict.doubt), (None, None), "{}", case.display());
        }
    }
}
